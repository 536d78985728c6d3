# shellcheck shell=bash
# What the suites that run Rust tests or choose a provider share.
# Source it from the root of the repository.

# Sets these variables to test programs, unless they are set already.
find_tests() {
    [ -z "${ENGINE_JOBS:-}" ] || return 0
    # The whole workspace, as in `make test`, so that nothing is built a second time.
    local built
    built=$(cargo test --workspace --locked --no-run --message-format json-render-diagnostics)
    program() { sed -n "s|.*\"src_path\":\"[^\"]*/$1\".*\"executable\":\"\([^\"]*\)\".*|\1|p" <<<"$built"; }
    UNIT_TESTS=$(program fabric/src/lib.rs)
    FABRIC_JOBS=$(program fabric/tests/jobs/main.rs)
    ENGINE_JOBS=$(program ripstop/tests/jobs/main.rs)
    LAUNCHER_TESTS=$(program cli/tests/run/main.rs)
    KERNEL_UNIT_TESTS=$(program ops/src/lib.rs)
    KERNEL_TESTS=$(program ops/tests/ops/main.rs)
    export UNIT_TESTS FABRIC_JOBS ENGINE_JOBS LAUNCHER_TESTS KERNEL_UNIT_TESTS KERNEL_TESTS
}

# Sets LIBFABRIC_1 and LIBFABRIC_2 to Debian's libfabric 1.17 and conda-forge's 2.x.
find_libfabrics() {
    ci/need libfabric1
    LIBFABRIC_2=$(ci/conda libfabric-2 libfabric=2)/lib/libfabric.so.1
    export LIBFABRIC_1=libfabric.so.1 LIBFABRIC_2
}

# Sets EXCHANGE to exchange.c, built against $STAGE. Suites run at once, so each has its own.
build_exchange() {
    export EXCHANGE=$PWD/target/exchange-${0##*/}
    "$STAGE/bin/mpicc" -Wall -Wextra -Werror -O ci/network/exchange.c -o "$EXCHANGE"
}

# aim PROVIDER LIBFABRIC: sends all traffic of the jobs and tests that follow that way.
aim() {
    echo "-- $1 on $2, at $SECONDS s"
    export FI_PROVIDER=$1 RIPSTOP_LIBFABRIC=$2 RIPSTOP_TEST_LIBFABRIC=$2 RIPSTOP_TEST_TRANSPORT=network
}

# over_tcp COMMAND...: the jobs that COMMAND starts send everything through tcp.
over_tcp() { RIPSTOP_SHM=off FI_PROVIDER=tcp "$@"; }

# passes PROGRAM [OPTION...] [FILTER...]: runs Rust tests. Each filter must match one that passed.
# An option and its value are one word, as in --skip=NAME.
passes() {
    local said passed filter match=-F
    said=$("$@" --show-output 2>&1) || {
        printf '%s\nfailed with status %s: %s\n' "$said" $? "$*" >&2
        return 1
    }
    passed=$(sed -n 's/^    //p' <<<"${said##*successes:}")
    [[ " $* " != *' --exact '* ]] || match=-Fx
    for filter in "${@:2}"; do
        [[ $filter == -* ]] || grep -q $match -- "$filter" <<<"$passed" || {
            echo "failed: no test that passed matches $filter" >&2
            return 1
        }
    done
    [ -n "$passed" ] || { echo "failed: no test that passed matches ${*:2}" >&2; return 1; }
    grep '^test result: ' <<<"$said" | tail -n 1
}

# skip REASON: ends a suite that can check nothing here.
skip() {
    echo "SKIPPED: $1"
    exit 77
}

# ends good|badly PATTERN COMMAND...: COMMAND must end so, and print just one line that matches.
ends() {
    local wanted=$1 pattern=$2 said ended=good
    shift 2
    said=$(timeout -k 5 150 "$@" 2>&1 </dev/null) || ended=badly
    if [ $ended = "$wanted" ] && [ "$(grep -cE -- "$pattern" <<<"$said")" = 1 ]; then
        echo "ok: $pattern"
    else
        printf '%s\nfailed: %s ended %s; expected %s, and once: %s\n' "$said" "$*" $ended "$wanted" "$pattern" >&2
        return 1
    fi
}
