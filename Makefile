# make            builds build/hone
# make demo       optimizes the installed cc1plus and times it before and after
# make test       unit and end-to-end tests; TEST_FLAGS goes to pytest
# make test-long  the longer sweeps
# make fuzz       each parser for FUZZ_SECONDS, under sanitizers; FUZZ_TARGETS chooses some
# make lint       formatting, static analysis and type checks; `make format` mends the first
# make bench      hone beside BOLT; BENCH_FLAGS=--help lists the options
# make install    into PREFIX, which is /usr/local, under DESTDIR; `make uninstall` undoes it
# make deb        a Debian package, in build
# Each target first installs the Debian 12 packages that it lacks.

BUILD ?= build
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
# Only some shells expand the ~ in PREFIX=~/.local.
FULL_PREFIX = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
WERROR ?= OFF
FUZZ_SECONDS ?= 30
# Debian's own interpreter is the one that sees Debian's Python packages.
PYTHON ?= /usr/bin/python3

BUILD_PACKAGES = gcc libc6-dev binutils cmake ninja-build libzydis-dev libzycore-dev \
	libelf-dev libdw-dev libxxhash-dev libzstd-dev libmd-dev libiberty-dev zlib1g-dev
UNIT_PACKAGES = libcmocka-dev libjansson-dev
DEB_PACKAGES = dpkg-dev file
DEMO_PACKAGES = g++ python3
TEST_PACKAGES = $(UNIT_PACKAGES) python3 python3-pytest python3-pytest-xdist python3-pyelftools \
	g++ clang tcc lld mold musl-tools gfortran rustc golang-go valgrind gdb linux-perf systemtap-sdt-dev \
	libpython3.11-testsuite libsqlite3-dev liblua5.4-dev procps strace postgresql-15 redis-tools \
	clang-22 llvm-22 llvm-22-dev lld-22 lcov bolt-22 dwz libdebuginfod1 elfutils \
	chromium chromium-driver python3-selenium graphviz pkgconf csmith libcsmith-dev \
	libclang-22-dev libclang-rt-22-dev duktape-dev make autoconf automake libtool \
	$(DEB_PACKAGES) groff-base bash-completion zsh fish
LINT_PACKAGES = git clang-format clang-tidy shellcheck mypy flake8 eslint $(UNIT_PACKAGES) g++ \
	systemtap-sdt-dev libsqlite3-dev liblua5.4-dev llvm-22-dev
BENCH_PACKAGES = g++ python3 linux-perf valgrind duktape-dev libclang-rt-22-dev llvm-22 clang-22 uftrace \
	libclang1-22 redis-tools rustc $(shell bench/workloads/workloads packages)

CONFIGURE = cmake -G Ninja -S . --log-level=WARNING -DHONE_WERROR=$(WERROR) $(CMAKE_FLAGS)
PYTEST = $(PYTHON) -m pytest tests/e2e --build-directory=$(BUILD) --numprocesses=$(JOBS)

.PHONY: all demo test test-long fuzz unit-build lint format bench install uninstall deb clean
.NOTPARALLEL:

all:
	@scripts/install-packages $(BUILD_PACKAGES)
	@$(CONFIGURE) -B $(BUILD) >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS)

demo: all
	@scripts/install-packages $(DEMO_PACKAGES)
	@$(PYTHON) -m bench.demo --hone $(BUILD)/hone --output $(BUILD)/demo

# The unit tests have a tree of their own: with link-time optimization, each would compile the
# engine anew.
unit-build:
	@scripts/install-packages $(BUILD_PACKAGES) $(UNIT_PACKAGES)
	@$(CONFIGURE) -B $(BUILD)/unit -DHONE_TESTS=ON -DHONE_LTO=OFF >/dev/null
	@cmake --build $(BUILD)/unit --parallel $(JOBS)

test: all unit-build
	@scripts/install-packages $(TEST_PACKAGES)
	ctest --test-dir $(BUILD)/unit --parallel $(JOBS) --output-on-failure --no-tests=error \
		--output-junit ../unit-results.xml
	$(PYTEST) -m 'not long' --junit-xml=$(BUILD)/e2e-results.xml $(TEST_FLAGS)

test-long: all
	@scripts/install-packages $(TEST_PACKAGES) eslint
	$(PYTEST) -m long $(TEST_FLAGS)

fuzz: all
	@scripts/install-packages $(TEST_PACKAGES)
	@cmake -G Ninja -S tests/fuzz -B $(BUILD)/fuzz -DCMAKE_C_COMPILER=clang-22 >/dev/null
	@cmake --build $(BUILD)/fuzz --parallel $(JOBS)
	@PYTHONPATH=.:tests/e2e:tests/hard-cases $(PYTHON) tests/fuzz/fuzz.py --hone $(BUILD)/hone \
		--fuzzer $(BUILD)/fuzz/hone_fuzz --folder $(BUILD)/fuzz/work --seconds $(FUZZ_SECONDS) \
		$(FUZZ_TARGETS)

lint:
	@scripts/install-packages $(BUILD_PACKAGES) $(LINT_PACKAGES)
	@scripts/lint

format:
	@scripts/install-packages git clang-format
	@scripts/lint reformat

bench: all
	@scripts/install-packages $(BENCH_PACKAGES)
	@$(PYTHON) -m bench --hone $(BUILD)/hone --output $(BUILD)/bench $(BENCH_FLAGS)

# After sudo, the manifest would be root's, and stop the next install or package.
install: all
	umask 022 && cmake --install $(BUILD) --prefix "$(FULL_PREFIX)"
	@rm -f $(BUILD)/install_manifest.txt

uninstall:
	@cmake -DPREFIX="$(FULL_PREFIX)" -P cmake/uninstall.cmake

deb: all
	@scripts/install-packages $(DEB_PACKAGES)
	umask 022 && cd $(BUILD) && cpack

clean:
	rm -rf $(BUILD)
