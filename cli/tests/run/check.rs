//! `ripstop check`, on this host and on namespaces with faults put in.

use serde_json::{Value, json};

use crate::batch::{SLURM, at_site};
use crate::cluster::on_cluster;
use crate::support::{Outcome, run};

/// Prints the file on one line after the check, and keeps the status.
const SHOW: &str = r"status=$?; tr -d '\n' <ripstop-check.json; exit $status";

fn report(outcome: &Outcome) -> Value {
    serde_json::from_str(outcome.lines.last().unwrap()).unwrap_or_else(|_| panic!("{outcome:?}"))
}

#[track_caller]
fn assert_shows(outcome: &Outcome, start: &str) {
    let has = |line: &String| line.trim_start().starts_with(start);
    assert!(outcome.lines.iter().any(has), "{start:?} in {:#?}", outcome.lines);
}

#[test]
fn one_rank_has_no_problem() {
    let outcome = run(&format!("ripstop check -N 1; {SHOW}"), "");
    assert_eq!((outcome.status, &*outcome.stderr), (0, ""), "{outcome:?}");
    assert_shows(&outcome, "Collectives: 18 of 18 are right");
    assert_shows(&outcome, "Problems: none");
    let report = report(&outcome);
    assert_eq!((&report["version"], &report["unfinished"]), (&json!(1), &Value::Null));
}

#[test]
fn a_network_that_does_not_open_is_in_the_report() {
    let command = "RIPSTOP_SHM=off RIPSTOP_LIBFABRIC=/nonesuch ripstop check -N 2";
    let outcome = run(&format!("{command}; {SHOW}"), "");
    outcome.fails(1, "the check failed while opening the network");
    let report = report(&outcome);
    assert_eq!(report["hosts"][0]["ranks"], json!([0, 1]));
    assert!(report["problems"][0].as_str().unwrap().contains("/nonesuch"), "{report}");
}

#[test]
fn a_network_that_flips_bits_gives_wrong_results() {
    let commands =
        "cc -Wall -Wextra -Werror -O -shared -fPIC $ROOT/cli/tests/run/bit_flips.c -o flips.so
        RIPSTOP_SHM=off FI_PROVIDER=tcp ripstop run -n 2 env LD_PRELOAD=./flips.so ripstop check";
    let outcome = run(&format!("{commands}; {SHOW}"), "");
    assert_eq!(outcome.status, 1, "{outcome:?}");
    assert_shows(&outcome, "bcast gave a wrong result at rank 0");
    assert_shows(&outcome, "scan gave a wrong result at rank 1");
    let report = report(&outcome);
    let collectives = report["collectives"].as_array().unwrap();
    let right = collectives.iter().filter(|it| it["wrong_at"].is_null());
    assert_eq!(Vec::from_iter(right.map(|it| &it["name"])), ["barrier"]);
    assert_shows(&outcome, "Collectives: 1 of 18 are right");
}

#[test]
fn a_rank_that_never_comes_does_not_keep_the_report() {
    let job = "ripstop run -n 1 ripstop check --timeout 1 : -n 1 sleep 600";
    let outcome = run(&format!("{job}; {SHOW}"), "");
    outcome.fails(1, "it has taken 1 s (see --timeout)");
    assert_eq!(report(&outcome)["unfinished"], "describing the hosts");
}

#[test]
fn a_file_that_cannot_be_written_is_found_first() {
    run("ripstop check -N 2 -o no/file", "").fails(1, "cannot write no/file");
}

#[test]
fn no_file_is_overwritten() {
    let commands = "echo old >ripstop-check.json; ln -s gone ripstop-check-2.json
        ripstop check -N 1 | grep -o 'in [^ ]*json'; cat ripstop-check.json; [ ! -e gone ]";
    run(commands, "").prints(&["in ripstop-check-3.json", "old"]);
    let outcome = run("echo old >f; ripstop check -N 2 -o f; status=$?; cat f; exit $status", "");
    outcome.fails(1, "f exists already");
    outcome.has_lines(&["old"]);
}

#[test]
fn a_host_file_is_read_as_an_editor_has_saved_it() {
    let text = r"\xef\xbb\xbf# rack 1\r\n\r\n localhost\tslots = 1  # old\r\nLOCALHOST:1";
    let outcome =
        run(&format!("printf '{text}' >'my hosts'; ripstop check -f 'my hosts'; {SHOW}"), "");
    assert_eq!(report(&outcome)["hosts"][0]["ranks"], json!([0, 1]));
    run(r"printf 'localhost\nlocalhost slots=x' >f; ripstop check -f f", "").fails(1, "f, line 2");
    run("ripstop check -f none", "").fails(1, "read the host file none");
}

#[test]
#[ignore = "needs root"]
fn a_throttled_link_and_a_low_memlock_limit_are_named() {
    let commands = format!(
        r#"tc -netns node2 qdisc add dev eth0 root tbf rate 40mbit burst 32kb latency 1s
        echo '[ $1 != node3 ] || low="ulimit -l 64;"; exec ssh $1 "$low $2"' >login
        FI_PROVIDER=tcp ripstop check --rsh 'sh login' --hostfile $CLUSTER_HOSTFILE; {SHOW}"#
    );
    let outcome = on_cluster(&commands, "");
    assert_eq!(outcome.status, 1, "{outcome:?}");
    assert_shows(&outcome, "Collectives: 18 of 18 are right");
    assert_shows(&outcome, "node2 is slow to send: 0.00");
    assert_shows(&outcome, "node3 has a memlock limit of 64 KiB");
    let report = report(&outcome);
    assert_eq!(report["links"].as_array().unwrap().len(), 6);
    assert!(report["collective_bytes"].as_u64().unwrap() < 1 << 20, "{report}");
    let host = &report["hosts"][1];
    assert_eq!((&host["name"], &host["ranks"]), (&json!("node2"), &json!([3, 4])));
    assert!(host["provider"].as_str().unwrap().starts_with("tcp"), "{host}");
    assert!(host["devices"].get("eth0").is_some(), "{host}");
}

#[test]
#[ignore = "needs root"]
fn it_checks_a_whole_allocation_without_ssh() {
    let outcome = at_site(SLURM, "FI_PROVIDER=tcp ripstop check -N 1", "");
    assert_shows(&outcome, "Links: 6 timed");
    assert_shows(&outcome, "Collectives: 18 of 18 are right");
    assert_shows(&outcome, "srun on login");
}
