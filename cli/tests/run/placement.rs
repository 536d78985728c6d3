//! Binding, on a machine that hwloc pretends: two packages of two cores, with CPUs 900 to 907.

use crate::remote::remotely;
use crate::support::{Outcome, run};

/// The real host has none of these CPUs, which would narrow the choice. The size of the memory
/// makes it this shell's own machine, on which no other test claims cores.
const MACHINE: &str = r#"export HWLOC_SYNTHETIC="package:2 [numa(memory=$$)] core:2 pu:2(indexes=$(seq -s, 900 907))"
    bindings() { ripstop run --report-bindings "$@" 2>&1 | sed 's/.*bound to CPUs* //; s/.*not bound/none/; s/90//g' | paste -sd' '; }"#;

fn on_machine(commands: &str) -> Outcome {
    run(&format!("{MACHINE}\n{commands}"), "")
}

#[test]
fn each_launcher_s_policies_give_their_cpus() {
    let cases = [
        ("-n 3", "0-1 2-3 4-5"),
        ("-n 5", "none none none none none"),
        ("--map-by ppr:1:core", "0-1 2-3 4-5 6-7"),
        ("--map-by ppr:1:hwthread", "0 1 2 3 4 5 6 7"),
        ("--map-by ppr:1:socket:PE=2", "0-3 4-7"),
        ("-npersocket 1", "0-3 4-7"),
        ("-n 3 --map-by socket", "0-1 4-5 2-3"),
        ("-n 3 --map-by socket --rank-by core", "0-1 2-3 4-5"),
        ("-n 2 --bysocket --bind-to-socket", "0-3 4-7"),
        ("-n 2 --use-hwthread-cpus", "0 1"),
        ("-n 2 --map-by slot:hwtcpus:pe=3", "0-2 3-5"),
        ("--cpu-set 3,1", "6-7 2-3"),
        ("-n 1 --cpu-set 1-2 --bind-to none", "2-5"),
        ("--map-by pe-list=2,0:ordered", "4-5 0-1"),
        ("-n 2 -bind-to core:2", "0-3 4-7"),
        ("-n 3 -bind-to user:901+904,902", "1,4 2 1,4"),
        ("--rankfile ranks --bind-to :overload-allowed", "6-7 0-3 2-5"),
        ("-n 1 --map-by rankfile:file=ranks", "6-7"),
    ];
    let ranks = r"printf '# two\r\nrank 1=localhost slot=0:*\r\nrank 0 = localhost slot = 1:1\r\nrank 2=localhost slot=1,2' >ranks";
    let commands: String = cases.map(|(options, _)| format!("\nbindings {options} true")).concat();
    let outcome = on_machine(&format!("{ranks}{commands}"));
    assert_eq!(outcome.lines, cases.map(|(_, cpus)| cpus), "{outcome:?}");
}

#[test]
fn jobs_that_share_a_host_take_the_least_used_cores() {
    let commands = r#"
        hold() { bindings -n $2 sh -c "touch $1.up; until [ -e $1.end ]; do sleep 0.02; done" >$1 &
            until [ -e $1.up ]; do sleep 0.02; done; }
        hold a 1; first=$!; hold b 2
        bindings -n 2 true
        touch a.end; wait $first
        bindings -n 1 true
        touch b.end; wait; cat a b"#;
    assert_eq!(on_machine(commands).lines, ["0-1 6-7", "0-1", "0-1", "2-3 4-5"]);
}

#[test]
fn the_report_names_the_process_and_the_cpus_that_it_really_has() {
    let outcome =
        run("ripstop run --display map -n 1 --bind-to hwthread sh -c 'taskset -cp $$'", "");
    let words: Vec<_> = outcome.lines[0].split([' ', '\'']).collect();
    outcome.says_once(&format!("rank 0 is process {} on", words[1]));
    outcome.fails(0, &format!("bound to CPU {}\n", words[words.len() - 1]));
}

#[test]
fn a_rankfile_names_hosts_outright_or_by_their_place() {
    let job = remotely("-l -H a,b -rf ranks -n 1 printenv HOST : printenv HOST");
    run(&format!("printf 'rank %s slot=0\\n' 0=+n1 1=c 2=+n0 >ranks; {job}"), "")
        .prints(&["[0] b", "[1] c", "[2] a"]);
}

#[test]
fn a_place_that_does_not_exist_is_named() {
    for (lines, options, message) in [
        ("rank 0=localhost slot=4", "", "there is no core 4: the job may use 4"),
        ("rank 0=localhost slot=2:0", "", "no core of package 2"),
        ("rank 1=localhost slot=0", "", "ranks: it has no line for rank 0"),
        ("rank 0=localhost slot=0", "-n 2", "the rankfile has no line for rank 1"),
        (r"rank 0=localhost\nrank 0=localhost", "", "line 2: rank 0 has a line already"),
        ("rank 0=+n0 slot=0", "", "is not among the job's hosts"),
        ("localhost slots=2", "", "is not of the form `rank 0=HOST slot=0-3`"),
    ] {
        on_machine(&format!("printf '{lines}' >ranks; ripstop run -rf ranks {options} true"))
            .fails(1, message);
    }
    on_machine("ripstop run --cpu-set 2-4 true").fails(1, "--cpu-set: there is no core 4");
    on_machine("ripstop run -n 1 --cpu-map 0 true")
        .fails(1, "CPU 0 is not one that the job may use");
    on_machine("ripstop run -n 5 --nooversubscribe true").fails(1, "room for 4 of 5 ranks");
}
