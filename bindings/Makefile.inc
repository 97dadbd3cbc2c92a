cmakedir = $(libdir)/cmake/cakrylov
cmake_DATA = bindings/cmake/cakrylovConfig.cmake bindings/cmake/cakrylovConfigVersion.cmake
EXTRA_DIST += bindings/cmake/example/CMakeLists.txt bindings/cmake/example/solve.cpp

PLUGIN_LDFLAGS = -module -avoid-version -shared
# What installcheck.sh needs to know of each binding that is built.
installed_bindings =
if HAVE_MPI
installed_bindings += mpi=yes MPIRUN='$(MPIRUN)'
endif

include bindings/fortran/Makefile.inc
include bindings/python/Makefile.inc
include bindings/petsc/Makefile.inc

EXTRA_DIST += bindings/.clang-tidy
dist_noinst_SCRIPTS += bindings/installcheck.sh
installcheck-local:
	source='$(abs_top_srcdir)' bindir='$(bindir)' libdir='$(libdir)' mandir='$(mandir)' \
	CC='$(CC) $(CFLAGS) $(LDFLAGS)' CXX='$(CXX) $(CXXFLAGS) $(LDFLAGS)' PKG_CONFIG='$(PKG_CONFIG)' \
	$(installed_bindings) $(SHELL) $(srcdir)/bindings/installcheck.sh
