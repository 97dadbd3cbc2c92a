libcakrylov_core_la_SOURCES += \
	solvers/arnoldi.h \
	solvers/block_jacobi.c \
	solvers/block_jacobi.h \
	solvers/block_jacobi_passes.h \
	solvers/callback.c \
	solvers/callback.h \
	solvers/callback_passes.h \
	solvers/cg.c \
	solvers/cg.h \
	solvers/cg_careful.c \
	solvers/cg_careful.h \
	solvers/cg_careful_passes.h \
	solvers/cg_kernels.h \
	solvers/cg_logic.h \
	solvers/cg_ranks.c \
	solvers/cg_sweep.h \
	solvers/cg_watch.c \
	solvers/cg_watch.h \
	solvers/chebyshev.c \
	solvers/chebyshev.h \
	solvers/columns.c \
	solvers/columns.h \
	solvers/columns_passes.h \
	solvers/confirm.c \
	solvers/confirm.h \
	solvers/confirm_passes.h \
	solvers/cpu/cg.c \
	solvers/cpu/cg.h \
	solvers/cpu/cg_streamed.c \
	solvers/cpu/cg_sweep.c \
	solvers/cpu/columns.c \
	solvers/cycle.h \
	solvers/gmres.c \
	solvers/gmres.h \
	solvers/gmres_kernel.h \
	solvers/gmres_logic.h \
	solvers/maps.c \
	solvers/maps.h \
	solvers/method.h \
	solvers/null_space.c \
	solvers/null_space.h \
	solvers/pcg.c \
	solvers/pcg.h \
	solvers/pcg_passes.h \
	solvers/progress.h \
	solvers/rescue.c \
	solvers/rescue.h \
	solvers/rescue_passes.h \
	solvers/shifts.c \
	solvers/shifts.h \
	solvers/solver.c \
	solvers/spectrum.c \
	solvers/spectrum.h \
	solvers/spread.c \
	solvers/spread.h \
	solvers/system.c \
	solvers/system.h \
	solvers/system_passes.h \
	solvers/triangle.h

if HAVE_CUDA
libcakrylov_core_la_SOURCES += \
	solvers/cuda/cg.cuh \
	solvers/cuda/cg_resident.cu \
	solvers/cuda/cg_resident.cuh \
	solvers/cuda/cg_resident_classical.cu \
	solvers/cuda/cg_streamed.cu \
	solvers/cuda/cg_sweep.cu \
	solvers/cuda/cg_tiled.cu \
	solvers/cuda/columns.cu \
	solvers/cuda/gmres_resident.cu \
	solvers/cuda/panel.cuh \
	solvers/cuda/passes.cu \
	solvers/cuda/triangle.cuh
endif

check_PROGRAMS += test/test_callbacks test/test_preconditioners
TESTS += test/test_callbacks test/test_preconditioners
test_test_callbacks_SOURCES = test/test_callbacks.c test/maps.c test/maps.h
test_test_callbacks_LDADD = $(SOLVER_TEST_LIBS)
test_test_preconditioners_SOURCES = test/test_preconditioners.c test/maps.c test/maps.h
test_test_preconditioners_LDADD = $(SOLVER_TEST_LIBS)
