libcakrylov_core_la_SOURCES += machines/calibrate.c machines/cpu/probes.c machines/probes.h
if HAVE_CUDA
libcakrylov_core_la_SOURCES += machines/cuda/probes.cu
endif

machinesdir = $(pkgdatadir)/machines
dist_machines_DATA = machines/c2050.machine machines/fpga.machine machines/h100.machine

# These reach the reader and the writer, and so link the core.
check_PROGRAMS += test/test_machine_file test/test_model
test_test_machine_file_SOURCES = test/test_machine_file.c test/machines.h test/market_files.c
test_test_machine_file_LDADD = test/libharness.la libcakrylov_core.la
test_test_model_SOURCES = test/test_model.c test/market_files.c
test_test_model_LDADD = test/libsystems.la libcakrylov_core.la
dist_check_SCRIPTS += test/test_machine_tools.sh
TESTS += test/test_machine_file test/test_model test/test_machine_tools.sh
EXTRA_DIST += test/fixtures/version-1.machine test/fixtures/version-2.machine
