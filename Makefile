# Each target installs the system packages that it lacks. The scripts are in ci/.

PREFIX ?= /usr/local
BUILT := $(abspath $(or $(CARGO_TARGET_DIR),target))
export STAGE := $(BUILT)/stage
export PATH := $(PATH):$(HOME)/.cargo/bin

# These targets build the tests whole. With one unit for each crate that takes less time, even
# optimised. Cargo by itself keeps the incremental build, which is quicker after a small edit.
export CARGO_PROFILE_DEV_CODEGEN_UNITS := 1
export CARGO_PROFILE_DEV_INCREMENTAL := false
export CARGO_PROFILE_DEV_OPT_LEVEL := 2

.PHONY: demo install stage wheel dist test test-fresh test-image soak lint compare compare-hosts compare-torch tools

## Builds ripstop and prints an allreduce table, with checked results.
demo: tools
	cargo build --profile quick --locked -p ripstop-cli
	"$(BUILT)/quick/ripstop" bench allreduce -n 2 -c

## Installs the command, the MPI libraries, their headers and wrappers under PREFIX.
install: tools
	ci/install "$(PREFIX)"

stage: tools
	ci/install "$(STAGE)"

## Packs a Python wheel in target/dist.
wheel: stage
	ci/package/wheel "$(STAGE)" "$(BUILT)/dist"

## Packs an archive that runs wherever it is unpacked, in target/dist.
dist: stage
	ci/package/archive "$(STAGE)" "$(BUILT)/dist"

## Every suite in ci/suites/, or only some: make test SUITES='cargo mpi'.
test: tools
	ci/need python3
	ci/test $(SUITES)

## The longer runs in ci/long/: test-release, test-asan, test-install and so on.
test-%: stage
	ci/long/$*

## These need no installed ripstop.
test-asan test-conda test-flood test-jobs test-many-ranks: tools
	ci/long/$(@:test-%=%)

## These two build in Debian roots of their own.
test-fresh test-image:
	ci/long/$(@:test-%=%)

## A thousand jobs with ranks killed at random, and a million mixed collectives.
soak: test-soak

## Formatting, lints, documentation and licences.
lint: tools
	ci/lint

## Times ripstop beside its peers, and writes the tables of docs/performance.md.
compare: stage
	ci/compare

## Times collectives on two hosts of four ranks against the sum of their parts.
compare-hosts: stage
	ci/need iproute2
	bench/yardstick/hosts "$(STAGE)" --at-most 1.3 --worst 1.75

## Times the PyTorch backend beside Gloo.
compare-torch: stage
	ci/long/torch --compare 2.15

tools:
	@ci/tools
