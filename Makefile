# make                     build the release
# make install PREFIX=DIR  install it (default /usr/local; DESTDIR is honoured)
# make dist                a tarball, a wheel and a .deb in dist/, for any Linux with glibc 2.28
# make demo                run the ping-pong example on two ranks
# make imb [N=2] [IMB=…]   run Intel's prebuilt IMB-MPI1, or the named benchmarks of it
# make test [ONLY=NAME]    install what the tests need and run them, or those whose names match
# make test-release        the last step of a whole `make test`: the packages, and the C tests on what is in them
# make test-long           the tests too slow for that: those marked #[ignore] and named long_…
# make fuzz [FOR=300]      run every fuzz target, or those in ONLY, for so many seconds
# make lint                formatting and static checks
# make bench [SUITES=…]    time the release against Intel MPI, MPICH and Open MPI
# make stage               a quick install with assertions on, in target/stage
#
# VERBS=yes or VERBS=no forces the RDMA transport on or off. By default it is built wherever its
# Debian packages are there or can be installed, except by `make stage`.

PREFIX ?= /usr/local
PROFILE ?= release
CARGO_TARGET_DIR ?= target
N ?= 2
SUITES ?= all
ROUNDS ?= 7
FOR ?= 300

# Paths reach the recipes through the environment, unexpanded, so that any character may be in them.
override PREFIX := $(value PREFIX)
override DESTDIR := $(value DESTDIR)
export PREFIX DESTDIR CARGO_TARGET_DIR VERBS

release := "$$CARGO_TARGET_DIR/local"
on_release := SHRIMPI_TEST_PREFIX=$${SHRIMPI_TEST_PREFIX:-"$$CARGO_TARGET_DIR/dist/tree"}
results := "$$CARGO_TARGET_DIR/bench"

.PHONY: all install dist stage local demo imb test test-release test-long fuzz lint bench clean
.NOTPARALLEL:

all:
	@scripts/build $(PROFILE)

install: all
	@scripts/install $(PROFILE) "$$PREFIX"
	@printf 'shrimpi is installed in %s\n' "$$DESTDIR$$PREFIX"

dist:
	@scripts/dist

stage:
	@VERBS=$${VERBS:-no} scripts/build checked
	@DESTDIR= scripts/install checked "$$CARGO_TARGET_DIR/stage"

# The release, installed inside the build folder.
local:
	@scripts/build release
	@DESTDIR= scripts/install release $(release)

demo:
	@scripts/setup build
	cargo build --release --bin mpiexec --example pingpong
	"$$CARGO_TARGET_DIR/release/mpiexec" -n 2 "$$CARGO_TARGET_DIR/release/examples/pingpong"

imb: local
	wheels=$$(scripts/wheels imb) && $(release)/bin/mpiexec -n $(N) "$$wheels/imb/IMB-MPI1" $(IMB)

test:
	@scripts/test $(ONLY)
	@$(if $(ONLY),,$(MAKE) --no-print-directory test-release)

test-release: dist
	@scripts/test --test suite --ignored packages::
	@$(on_release) scripts/test --test suite abi:: released::the_libraries
	@$(on_release) scripts/test --test c --include-ignored --skip long_valgrind::

test-long: lint
	@scripts/test --ignored long_
	@SHRIMPI_TEST_KILLS=200 scripts/test a_kill_at_any_moment

fuzz:
	@scripts/fuzz $(FOR) $(ONLY)

lint:
	@scripts/lint
	cargo clippy --no-default-features -- -D warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --no-default-features --target-dir "$$CARGO_TARGET_DIR" -- -D warnings

bench: local
	bench/compare --rounds $(ROUNDS) --save $(results) $(release) $(SUITES) sweep
	bench/plot $(results)/sweep.json >$(results)/pingpong.svg
	bench/tables $(results) >$(results)/tables.md

clean:
	cargo clean
