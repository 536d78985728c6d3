//! Three hosts that are network namespaces, reached through a real sshd.

use crate::support::{EXCHANGES, Outcome, identities, run};

/// Runs `commands` on the cluster's login node.
pub fn on_cluster(commands: &str, script: &str) -> Outcome {
    // `await N WORD` waits for that many lines with the word in the file `out`.
    let tools = r#"await() { until [ "$(grep -sc "$2" out)" = "$1" ]; do sleep 0.02; done; }"#;
    run(
        &format!(
            "cat >commands <<'END'\n{tools}\n{commands}\nEND\n$ROOT/ci/rigs/cluster bash commands"
        ),
        script,
    )
}

#[test]
#[ignore = "needs root"]
fn a_job_spans_the_hosts_of_a_host_file() {
    let commands =
        "ripstop run -f $CLUSTER_HOSTFILE sh -c 'echo $RIPSTOP_JOB_RANK $(hostname); exec $PUPPET'";
    let places =
        ["0 node1", "1 node1", "2 node1", "3 node2", "4 node2", "5 node3"].map(String::from);
    on_cluster(commands, EXCHANGES).prints(&[identities(6, "ripstop"), places.into()].concat());
}

#[test]
#[ignore = "needs root"]
fn every_byte_of_arguments_and_environment_arrives() {
    let commands = r#"
        all=$(printf "$(printf '\\%o' $(seq 255))")
        export RIPSTOP_ODD="$all" FI_ODD='$(false) `x` "' "EMPTY="
        mkdir "odd \$dir'" && cd "odd \$dir'" && cp $(which ripstop) .
        show='printf "%s|" "$RIPSTOP_ODD" "$FI_ODD" "${EMPTY-unset}" "$GIVEN" "$(pwd)" "$@"'
        ./ripstop run -H node2 -x GIVEN="$all" bash -c "$show" bash "$all" '' '*' -n >far
        GIVEN="$all" bash -c "$show" bash "$all" '' '*' -n >near
        cmp near far && echo same"#;
    on_cluster(commands, "").prints(&["same"]);
}

#[test]
#[ignore = "needs root"]
fn a_killed_launcher_leaves_nothing_on_any_host() {
    let commands = r#"
        ripstop run -f $CLUSTER_HOSTFILE sh -c 'setsid sleep 600 & $PUPPET' >out &
        await 6 ready
        disown; kill -KILL $!
        for host in node1 node2 node3; do
            until [ $(ip netns pids $host) = $(cat /run/cluster/$host.pid) ] 2>&-; do sleep 0.05; done
        done
        echo clean"#;
    on_cluster(commands, "join say=ready hang").prints(&["clean"]);
}

#[test]
#[ignore = "needs root"]
fn a_silent_host_is_named_and_ends_its_own_ranks() {
    let commands = r#"
        ripstop run --host-timeout 2 -f $CLUSTER_HOSTFILE $PUPPET >out &
        await 6 ready
        ip link set node2 down
        wait $!; status=$?
        while (cd /proc; grep -qsx puppet $(ip netns pids node2 | sed 's|$|/comm|')); do sleep 0.1; done
        exit $status"#;
    on_cluster(commands, "join say=ready hang")
        .fails(1, "host node2 (ranks 3-4) has been silent for 2 s");
}

#[test]
#[ignore = "needs root"]
fn a_wrapper_may_enter_another_network_namespace() {
    on_cluster("ripstop run -n 2 ip netns exec node1 $PUPPET", EXCHANGES)
        .prints(&identities(2, "ripstop"));
}

#[test]
#[ignore = "needs root"]
fn another_user_cannot_join_even_with_the_key() {
    let commands = r#"
        cp puppet /run/puppet
        ripstop run -n 1 python3 -c 'import subprocess, sys; sys.exit(subprocess.run(sys.argv[1:], user=65534).returncode)' /run/$PUPPET"#;
    let outcome = on_cluster(commands, EXCHANGES);
    outcome.says_once("cannot reach the launcher");
    assert_eq!((outcome.status, outcome.lines.len()), (99, 0));
}
