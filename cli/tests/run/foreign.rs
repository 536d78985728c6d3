//! Jobs under MPICH's real `mpiexec` and Open MPI's real `prterun`.

use crate::cluster::on_cluster;
use crate::support::{EXCHANGES, Outcome, identities, run};

const HYDRA: &str = "$($ROOT/bench/yardstick/peers)/mpich/bin/mpiexec";
const PRTERUN: &str =
    "$($ROOT/bench/yardstick/peers)/ompi/bin/prterun --allow-run-as-root --map-by :oversubscribe";
const LAUNCHERS: [(&str, &str); 2] = [(HYDRA, "PMI-1"), (PRTERUN, "PMIx")];

/// These launchers do not keep lines whole, so each rank writes a file.
fn under(launcher: &str, options: &str, script: &str) -> Outcome {
    run(
        &format!(
            "{launcher} {options} sh -c 'exec $PUPPET >$$.out'; status=$?; cat *.out; exit $status"
        ),
        script,
    )
}

#[test]
#[ignore = "needs other MPI libraries"]
fn ranks_find_each_other() {
    for (launcher, name) in LAUNCHERS {
        under(launcher, "-n 5", EXCHANGES).prints(&identities(5, name));
    }
    under(HYDRA, "-hosts localhost -iface lo -pmi-port -n 3", EXCHANGES)
        .prints(&identities(3, "PMI-1"));
}

#[test]
#[ignore = "needs other MPI libraries"]
fn replies_get_past_a_silent_rank() {
    under(HYDRA, "-n 7", "join poll=1 poll=4 poll 0:say=done leave").prints(&["done"]);
}

#[test]
#[ignore = "needs other MPI libraries"]
fn programs_have_their_numbers_and_children_run_alone() {
    for (launcher, name) in LAUNCHERS {
        let outcome = under(
            launcher,
            "-n 1 sh -c 'exec $PUPPET >0.out' : -n 1",
            "join who 1:run-child barrier leave",
        );
        let who = |rank| format!("rank {rank} of 2 (launcher: {name}) app {rank}");
        outcome.prints(&[who(0), who(1), "rank 0 of 1 (launcher: none) app 0".into()]);
    }
}

#[test]
#[ignore = "needs other MPI libraries"]
fn an_abort_ends_the_job_with_one_message() {
    for (launcher, _) in LAUNCHERS {
        let outcome = run(
            &format!(
                "{launcher} -n 5 sh -c 'exec $PUPPET 2>>log'; status=$?; cat log >&2; exit $status"
            ),
            "join report=a barrier 2:abort=42 4:abort=42 hang",
        );
        outcome.says_once("notice of a");
        outcome.says_once("giving up");
        assert_eq!(outcome.status, 42, "{outcome:?}");
    }
}

#[test]
#[ignore = "needs root and other MPI libraries"]
fn a_silent_host_ends_a_job_that_mpich_would_leave_hanging() {
    let commands = format!(
        "{HYDRA} -iface bridge0 -hosts node1:2,node2:1,node3:1 $PUPPET >out 2>err &
        await 4 ready
        ip link set node3 down
        until grep silent err >&2; do sleep 0.1; done"
    );
    on_cluster(&commands, "join barrier say=ready hang")
        .fails(0, "rank 3 on node3 is lost, as its host has gone silent");
}
