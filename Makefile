# A thin front to CMake. `make help` lists the targets.
BUILD ?= build
PREFIX ?= /usr/local
LTO ?= ON
SANITIZE ?=
WERROR ?= OFF
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 60
# With CURRENT=1, `make test` also tries the newest Python clients, which it fetches with micromamba.
CURRENT ?=
# The values of pytest's --store that `make test-engine` tries.
STORES ?= owner forwarder cluster

MAKEFLAGS += --no-print-directory
export SAKER = $(abspath $(BUILD))/saker

CONFIGURE = cmake -S . -B $(BUILD) -G Ninja -DCMAKE_INSTALL_PREFIX=$(abspath $(PREFIX)) \
	-DSAKER_LTO=$(LTO) -DSAKER_SANITIZE=$(SANITIZE) -DSAKER_WERROR=$(WERROR) >/dev/null
COMPILE = cmake --build $(BUILD) -j $(JOBS) $(if $(TARGET),--target $(TARGET))
PYTEST = $(PYTHON) -m pytest -q
# Black-box tests mostly wait, so more of them run at once than there are cores.
PARALLEL_PYTEST = $(PYTEST) -n $$(($(JOBS) + 2)) --maxprocesses 8 --dist loadgroup
TSAN = $(filter thread,$(SANITIZE))
# Tests on the simulated disk have one thread: ThreadSanitizer would take minutes, and could find nothing.
ONE_THREAD = journal|store

.PHONY: all deps run tests test test-engine test-valkey cluster soak fuzz bench lint format install deb clean help
.NOTPARALLEL:

all: ## Build build/saker and the library. LTO=OFF builds faster
	@$(CONFIGURE)
	@$(COMPILE)

deps: deps-build deps-test deps-deb ## Install the missing Debian packages for building and testing

deps-%:
	@scripts/deps $*

run: deps-build all ## Serve. ARGS are passed to `saker serve`
	$(BUILD)/saker serve $(ARGS)

tests: ## Build the test programs too. TARGET=NAME builds one
	@$(CONFIGURE) -DSAKER_TESTS=ON
	@$(COMPILE)

test: deps $(if $(CURRENT),deps-current) tests ## Run the tests. SANITIZE=address,undefined or thread wants its own BUILD folder
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error $(if $(TSAN),-E '$(ONE_THREAD)')
	$(PARALLEL_PYTEST) tests/blackbox $(if $(CURRENT),--current-clients) \
		$(if $(SANITIZE),-m 'not plain_build$(if $(TSAN), and threads)') $(ARGS)

PROTOCOL_SUITES = memcache resp resp_clients resp_differential resp_server nettyqueue httpsqs native_api \
	native_model native_faults failed_jobs schedules scheduling http_access http_framing sqs_actions sqs_frameworks sqs_wire \
	beanstalk beanstalk_differential access lifecycle crashes
CLUSTER_SUITES = resp native_model native_faults crashes
suites = $(patsubst %,tests/blackbox/test_%.py,$(1))
suites_on = $(call suites,$(if $(filter cluster,$(1)),$(CLUSTER_SUITES),$(PROTOCOL_SUITES)))

test-engine: deps all ## Run the protocols' tests on Redis: through the owner, through another node, and on a Cluster
	$(foreach store,$(STORES),$(PARALLEL_PYTEST) --store=$(store) $(call suites_on,$(store)) $(ARGS) &&) true

test-valkey: export REDIS_SERVER = $(abspath build/tools/bin/valkey-server)
test-valkey: deps deps-valkey tests test-engine ## The same on Valkey, and the tests of the engine store itself
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -R 'store_(engine|forwarding)'
	$(PARALLEL_PYTEST) $(call suites,engine_*) $(ARGS)

cluster: deps-build deps-cluster all ## Run three Redis primaries, three replicas and two saker nodes on loopback
	@$(PYTHON) scripts/cluster.py

soak: deps deps-soak tests ## Run the long tests. ARGS=--soak-minutes=N sets the length of the mixed one
	@scripts/soak $(BUILD) $(PYTHON) $(ARGS)

fuzz: deps-build deps-fuzz ## Fuzz each target, or TARGET=fuzz_NAME, for FUZZ_SECONDS
	@cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=clang -DSAKER_FUZZ=ON \
		-DSAKER_SANITIZE=address,undefined >/dev/null
	@scripts/fuzz build-fuzz $(FUZZ_SECONDS) $(TARGET)

bench: deps-build deps-bench all ## Time saker beside its peers, on two disks. ARGS are passed to bench/compare.py
	@cmake --build $(BUILD) --target bench_limit bench_slow_disk
	$(PYTHON) bench/compare.py --json $(BUILD)/bench.json $(ARGS)
	$(if $(ARGS),,$(if $(wildcard bench/actors/run.sh),bench/actors/run.sh $(BUILD)))

lint: deps-build deps-test deps-lint ## Check the format, the lint rules and the layers
	scripts/lint

format: deps-lint ## Format all code
	scripts/lint --fix

install: all ## Install under PREFIX, or DESTDIR and PREFIX
	@cmake --install $(BUILD)

deb: deps-build deps-deb all ## Build a Debian package in the build folder
	@cd $(BUILD) && cpack

clean: ## Remove what was built
	rm -rf $(BUILD) build-*/

help:
	@awk -F ':.*## ' 'NF == 2 && /^[a-z]/ { printf "make %-12s %s\n", $$1, $$2 }' Makefile
