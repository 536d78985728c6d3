//! Jobs inside allocations of Slurm, LSF and Grid Engine, whose commands are mocks.

use crate::cluster::on_cluster;
use crate::support::{EXCHANGES, Outcome, identities, run};

pub const SLURM: &str =
    "export SLURM_JOB_ID=7 SLURM_JOB_NODELIST='node[1-3]' SLURM_TASKS_PER_NODE='2(x2),1'";
const LSF: &str = "export LSB_MCPU_HOSTS='node1 2 node2 2 node3 1 '";
const GRID_ENGINE: &str = r"printf 'node%s all.q UNDEFINED\n' '1 2' '2 2' '3 1' >pe
    export PE_HOSTFILE=$PWD/pe";

/// Runs `commands` at a site that forbids ssh, and then prints the batch system's log.
pub fn at_site(allocation: &str, commands: &str, script: &str) -> Outcome {
    let commands = format!(
        r#"mkdir bin; for name in srun blaunch qrsh; do ln -s $ROOT/ci/rigs/batch bin/$name; done
        ln -s /bin/false bin/ssh
        export PATH=$PWD/bin:$PATH BATCH_LOG=$PWD/log; touch log
        {allocation}
        {commands}
        status=$?; cat log; exit $status"#
    );
    on_cluster(&commands, script)
}

#[test]
#[ignore = "needs root"]
fn each_system_gives_the_hosts_and_starts_the_agents() {
    let job = "ripstop run --fan-out 2 sh -c 'echo $RIPSTOP_JOB_RANK $(hostname); exec $PUPPET'";
    let places = ["0 node1", "1 node1", "2 node2", "3 node2", "4 node3"];
    for (allocation, calls) in [
        (SLURM, &["srun on login"][..]),
        (LSF, &["blaunch on login"]),
        (GRID_ENGINE, &["qrsh on login", "qrsh on login", "qrsh on node1"]),
    ] {
        let mut lines = identities(5, "ripstop");
        lines.extend(places.iter().chain(calls).map(|line| line.to_string()));
        at_site(allocation, job, EXCHANGES).prints(&lines);
    }
}

#[test]
#[ignore = "needs root"]
fn ranks_get_input_the_launchers_variables_and_their_own_hosts_gpus() {
    let job = "echo in | SLURM_CPUS_PER_TASK=8 SLURM_LABELIO=1 CUDA_VISIBLE_DEVICES=9 \
        ripstop run -H node3,node2 sh -c \
        'echo $(cat) $SLURM_CPUS_PER_TASK $CUDA_VISIBLE_DEVICES ${SLURM_OVERLAP-unset}'";
    at_site(SLURM, job, "").prints(&["in 8 3 unset", "8 2 unset", "srun on login"]);
}

#[test]
#[ignore = "needs root"]
fn a_failure_ends_the_whole_step() {
    at_site(SLURM, "ripstop run $PUPPET", "join barrier 4:kill=11 hang")
        .fails(139, "rank 4 on node3 was killed by SIGSEGV");
    let outcome =
        at_site(SLURM, "SLURM_JOB_NODELIST=node4 SLURM_TASKS_PER_NODE=1 ripstop run true", "");
    assert_eq!(outcome.status, 1);
    outcome.says_once("srun: error: no host is called node4");
    outcome.says_once("srun has started no agent on node4");
    outcome.says_once("cannot start host node4");
}

#[test]
#[ignore = "needs root"]
fn ssh_takes_over_from_a_command_that_refuses() {
    let job = "rm bin/*; for name in srun blaunch qrsh; do ln -s /bin/false bin/$name; done
        echo in | KEPT=kept ripstop run --fan-out 2 sh -c 'echo $(hostname) $KEPT $(cat)'";
    for allocation in [SLURM, LSF, GRID_ENGINE] {
        let outcome = at_site(allocation, job, "");
        assert_eq!(outcome.status, 0, "{outcome:?}");
        outcome.says_once("has started no agent on node");
        outcome.has_lines(&[
            "node1 kept in",
            "node1 kept",
            "node2 kept",
            "node2 kept",
            "node3 kept",
        ]);
    }
}

#[test]
#[ignore = "needs root"]
fn ssh_takes_over_where_a_firewall_hides_an_agent() {
    // A rule for routing stands in for the firewall: only sshd can answer.
    let job = "rm bin/ssh
        for family in -4 -6; do
            ip -n node2 $family rule add pref 1 ipproto 6 sport 1024-65534 prohibit
        done
        KEPT=kept ripstop run -N 1 --fan-out 2 sh -c 'echo $(hostname) $KEPT ${SSH_CLIENT:+ssh}'";
    let outcome = at_site(SLURM, job, "");
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.says_once("cannot reach host node2");
    outcome.has_lines(&["node1 kept", "node2 kept ssh", "node3 kept", "srun on login"]);
}

#[test]
#[ignore = "needs root"]
fn the_submitting_hosts_memlock_limit_does_not_reach_the_ranks() {
    let job = "ulimit -Sl 16; ripstop run -H node2 bash -c '[ $(ulimit -Sl) = $(ulimit -Hl) ]'";
    at_site(SLURM, job, "").prints(&["srun on login"]);
}

#[test]
fn variables_that_lead_to_no_allocation_are_passed_over() {
    for variable in
        ["PE_HOSTFILE=/nonesuch", "LSB_DJOB_HOSTFILE=/nonesuch", "PE_HOSTFILE=", "LSB_MCPU_HOSTS="]
    {
        run(&format!("{variable} ripstop run -n 2 echo ran"), "").prints(&["ran", "ran"]);
    }
}

#[test]
#[ignore = "needs root"]
fn ssh_is_used_if_asked_for_or_for_hosts_outside_the_allocation() {
    for options in ["--rsh ssh -H node1", "-launcher ssh -H node1", "-H 192.0.2.1"] {
        let outcome = at_site(SLURM, &format!("ripstop run {options} true"), "");
        outcome.fails(1, "check that you can log in there");
        outcome.has_lines(&[""; 0]);
    }
}

#[test]
fn a_malformed_allocation_is_quoted() {
    run("LSB_MCPU_HOSTS='a 4 b' ripstop run true", "").fails(1, "LSB_MCPU_HOSTS=a 4 b: not under");
    run(r"printf 'a 2 q\nb q\n' >pe; PE_HOSTFILE=pe ripstop run true", "")
        .fails(1, "pe, line 2: not understood");
}
