//! Starting jobs, in the spellings that people bring from other launchers.

use crate::support::{EXCHANGES, Session, identities, run};

#[test]
fn ranks_find_each_other() {
    run("$PUPPET", EXCHANGES).prints(&identities(1, "none"));
    for size in [1, 2, 5, 33] {
        run(&format!("ripstop run -n {size} $PUPPET"), EXCHANGES)
            .prints(&identities(size, "ripstop"));
    }
}

#[test]
fn open_mpi_and_mpich_spellings_work() {
    for command in [
        "./mpirun -np 2 --oversubscribe --allow-run-as-root --bind-to none -x A=1 -x B --wd /usr",
        "./mpiexec -ppn 2 -hosts localhost -bind-to=core -genv A 1 -genvall -wdir /usr",
        "./mpiexec -n2 -env A=1 -map-by socket:PE=1 -wdir /usr --",
        "./mpirun -N2 -x A=1 -wdir /usr",
        "ripstop run -H localhost:2 -env A 1 --wdir=/usr",
    ] {
        let links = "ln -s $(which ripstop) mpirun; ln -s $(which ripstop) mpiexec";
        run(&format!("{links}; B=2 {command} sh -c 'echo $A $B $(pwd) $1' sh -n"), "")
            .prints(&["1 2 /usr -n"; 2]);
    }
    run("ripstop run -version", "").prints(&[concat!("ripstop ", env!("CARGO_PKG_VERSION"))]);
}

#[test]
fn a_colon_starts_another_program_unless_it_follows_two_dashes() {
    let expected = [
        "0 of 3 (launcher: ripstop) app 0",
        "1 of 3 (launcher: ripstop) app 1",
        "2 of 3 (launcher: ripstop) app 1",
    ];
    run("ripstop run -n 1 $PUPPET : -np 2 $PUPPET", EXCHANGES)
        .prints(&expected.map(|who| format!("rank {who}")));
    run("ripstop run -x A=all -n 1 -env A own printenv A : -n 1 printenv A", "")
        .prints(&["own", "all"]);
    run("ripstop run -n 1 -- echo a : b", "").prints(&["a : b"]);
}

#[test]
fn each_program_gets_its_own_value_of_a_variable() {
    let show = "-n 1 sh -c 'echo $A $B'";
    run(&format!("ripstop run -l -x A=0 {show} : -x A=1 -x B=1 {show} : {show}"), "")
        .prints(&["[0] 0 1", "[1] 1 1", "[2] 0 1"]);
}

#[test]
fn ranks_are_bound_apart_if_they_fit() {
    // Not from /proc, which on some virtual machines lists CPUs that are not there.
    let show = "sh -c 'taskset -cp $$ | cut -d: -f2'";
    let own = run(show, "").lines;
    let mut bound = run(&format!("ripstop run {show}"), "").lines;
    let cores = bound.len();
    bound.sort();
    bound.dedup();
    assert!(bound.len() == cores && (cores == 1 || !bound.contains(&own[0])), "{bound:?}");
    for options in [
        format!("-n {}", cores + 1),
        "--bind-to none".into(),
        format!("-n 1 -x OMP_NUM_THREADS={cores}"),
    ] {
        let mut lines = run(&format!("ripstop run {options} {show}"), "").lines;
        lines.dedup();
        assert_eq!(lines, own, "{options}");
    }
}

#[test]
fn a_program_that_cannot_run_gets_one_message() {
    run("ripstop run -n 4 nonesuch", "").fails(127, "cannot run nonesuch: not found in PATH");
    run("touch plain; ripstop run -n 4 ./plain", "").fails(126, "try `chmod +x`");
    run("printf '#!/bin/sh\\r\\n' >dos; chmod +x dos; ripstop run -n 4 dos", "")
        .fails(127, "its line endings");
    run("ripstop run -n 4 -wdir nowhere true", "").fails(1, "nowhere does not exist");
    run("ripstop run -f nowhere true", "").fails(1, "cannot read the host file nowhere");
    run("printf 'a\\nb:x\\n' >hosts; ripstop run -f hosts true", "")
        .fails(1, "hosts, line 2: \"x\" is not");
}

#[test]
fn a_bad_option_is_named_and_nothing_runs() {
    for (options, message) in [
        ("-surviv", "a similar argument exists: '--survive'"),
        ("-n 0", "1 or more"),
        ("-n -2", "1 or more"),
        ("--bind-to rack", "use none, hwthread, core"),
        ("--map-by node:spin", "\"spin\" is not a modifier"),
        ("--host 'a;b'", "is not a host name"),
        ("-N 1 echo ran : -N 2", "--ranks-per-host holds for the whole job"),
        ("--timeout soon", "use a number of seconds"),
        ("--cpu-set 3-1", "is not a list such as"),
        ("-outfile-pattern out.%x", "use %r for the rank"),
        ("--stdin 1,2", "use one rank, all or none"),
    ] {
        let outcome = run(&format!("ripstop run {options} echo ran"), "");
        outcome.says_once(message);
        assert_eq!((outcome.status, outcome.lines.len()), (2, 0), "{outcome:?}");
    }
}

#[test]
fn a_batch_allocation_gives_the_hosts() {
    let slurm = "SLURM_JOB_NODELIST=localhost SLURM_TASKS_PER_NODE=3 ripstop run echo ran";
    run(slurm, "").prints(&["ran"; 3]);
    run("yes localhost | head -5 >nodes; PBS_NODEFILE=nodes ripstop run echo ran", "")
        .prints(&["ran"; 5]);
}

#[test]
fn completions_and_manual_pages_know_the_options() {
    let command = "ripstop manpages man; grep -l 'host.-timeout' man/*
        for shell in bash zsh fish; do ripstop completions $shell >$shell; grep -l host-timeout $shell; done";
    run(command, "").prints(&["man/ripstop-run.1", "bash", "zsh", "fish"]);
}

#[test]
fn a_reader_that_has_had_enough_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Session::start_with("ripstop completions zsh >&0", "", writer.into()).finish().prints(&[""; 0]);
}
