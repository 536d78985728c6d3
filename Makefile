# Each target installs the system packages that it lacks. The scripts are in ci/.

PREFIX ?= /usr/local
export STAGE := $(CURDIR)/target/stage
export PATH := $(PATH):$(HOME)/.cargo/bin

.PHONY: demo install stage test soak lint compare tools

## Builds ripstop and prints an allreduce table, with checked results.
demo: tools
	cargo build --release --locked -p ripstop-cli
	target/release/ripstop bench allreduce -n 2 -c

## Installs the command, the MPI libraries, their headers and wrappers under PREFIX.
install: tools
	ci/install "$(PREFIX)"

stage: tools
	ci/install "$(STAGE)"

## The Rust tests, then every suite in ci/suites/.
test: tools
	ci/test

## The longer runs in ci/long/: test-verbs, test-apps and so on.
test-%: stage
	ci/long/$*

## A thousand jobs with ranks killed at random, and a million mixed collectives.
soak: test-soak

lint: tools
	ci/lint

## Times ripstop beside Open MPI, MPICH and Intel MPI.
compare: stage
	ci/compare

tools:
	@ci/tools
