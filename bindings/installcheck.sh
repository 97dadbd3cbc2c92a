#!/bin/sh
# For `make installcheck`. Builds each example as a user would, from the installed files alone, and runs it.
# An example fails if its answer is wrong.
# shellcheck disable=SC2046,SC2086 # compilers and their flags are lists of words
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PKG_CONFIG_PATH="${libdir:?}/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
examples=${source:?}/bindings
# shellcheck source=../test/mpi/mpirun.sh
. "$source/test/mpi/mpirun.sh"

# on_two_ranks COMMAND...: or on one, if configure found no mpirun.
on_two_ranks() {
    if [ -n "${MPIRUN-}" ]; then on 2 "$@"; else "$@"; fi
}

# flags MODULE: for the shared library, if there is one.
flags() {
    if [ -e "$libdir/libcakrylov.so" ]; then
        echo $($PKG_CONFIG --cflags --libs "$1") "-Wl,-rpath,$libdir"
    else
        $PKG_CONFIG --static --cflags --libs "$1"
    fi
}

echo "== ca-solve"
printf '%%%%MatrixMarket matrix array real symmetric\n2 2\n2\n-1\n2\n' >A.mtx
"${bindir:?}/ca-solve" A.mtx
test -s "${mandir:?}/man1/ca-solve.1"

echo "== C"
$CC "$source/examples/poisson.c" $(flags cakrylov) -lm
./a.out --n 16
if [ -e "$libdir/libcakrylov.a" ]; then
    echo "== C, with the static library"
    $CC "$source/examples/poisson.c" $($PKG_CONFIG --static --cflags --libs cakrylov | sed 's/-lcakrylov/-l:libcakrylov.a/')
    ./a.out --n 16
fi

echo "== C++"
$CXX -std=c++23 "$examples/cmake/example/solve.cpp" $(flags cakrylov)
./a.out

if [ -n "${mpi-}" ]; then
    echo "== MPI"
    $CC "$source/examples/poisson_mpi.c" $(flags cakrylov-mpi) -lm
    on_two_ranks ./a.out 32
fi

if [ -n "${fortran-}" ]; then
    echo "== Fortran"
    $fortran "$examples/fortran/example.f90" $(flags cakrylov-fortran)
    ./a.out
fi

if command -v cmake >/dev/null; then
    echo "== CMake"
    FC=${fortran-} cmake -S "$examples/cmake/example" -B cmake -Dcakrylov_DIR="$libdir/cmake/cakrylov"
    cmake --build cmake
    cmake/solve
    [ -z "${fortran-}" ] || cmake/solve_fortran
    [ -z "${mpi-}" ] || on_two_ranks cmake/poisson_mpi 32
else
    echo "== CMake is skipped: it is not installed"
fi

if [ -n "${python-}" ]; then
    echo "== Python"
    PYTHONPATH=${pyexecdir:?}${PYTHONPATH:+:$PYTHONPATH} "$python" -B "$examples/python/example.py"
fi

if [ -n "${petsc-}" ]; then
    echo "== PETSc"
    $CC "$examples/petsc/example.c" $petsc
    on_two_ranks ./a.out -dll_append "$libdir/libcakrylov_petsc.so" -ksp_type cacg
fi
