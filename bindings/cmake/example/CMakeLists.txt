# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/solve
cmake_minimum_required(VERSION 4.4)
project(example CXX)

find_package(cakrylov 0.1 REQUIRED)

add_executable(solve solve.cpp)
target_compile_features(solve PRIVATE cxx_std_23)
target_link_libraries(solve PRIVATE cakrylov::cakrylov)

if(TARGET cakrylov::mpi)
  enable_language(C)
  add_executable(poisson_mpi ../../../examples/poisson_mpi.c)
  target_link_libraries(poisson_mpi PRIVATE cakrylov::mpi m)
endif()

if(TARGET cakrylov::fortran)
  enable_language(Fortran)
  add_executable(solve_fortran ../../fortran/example.f90)
  target_link_libraries(solve_fortran PRIVATE cakrylov::fortran)
endif()
