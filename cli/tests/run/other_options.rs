//! The options and files that job scripts bring from Open MPI, MPICH and Intel MPI.

use crate::support::run;

#[test]
fn programs_are_read_from_a_file() {
    let file = r#"printf '%s\r\n' '# the job' '-genv A all' '' '-n 1 -env B "o w n" \' \
        '  sh -c "echo $A $B" # first' '--tag-output -np 2 printenv A' >programs"#;
    for option in ["--app", "-configfile"] {
        run(&format!("{file}; ripstop run {option} programs"), "").prints(&[
            "[0] all o w n",
            "[1] all",
            "[2] all",
        ]);
    }
}

#[test]
fn a_mistake_in_such_a_file_is_named() {
    for (text, message) in [
        (r"-n 1 true\n-n 1 echo \42", "programs, line 2: a quotation mark is never closed"),
        ("# nothing", "programs: it names no program"),
        ("--app programs", "cannot name another"),
    ] {
        let outcome = run(&format!("printf -- '{text}' >programs; ripstop run --app programs"), "");
        outcome.says_once(message);
        assert_eq!(outcome.status, 2);
    }
}

#[test]
fn variables_are_withheld_listed_and_derived() {
    for (options, expected) in [
        ("-genvnone", "- - -"),
        ("-envnone -envlist B", "- 2 -"),
        ("-genvnone -genvlist A,B", "1 2 -"),
        ("-genvexcl A,C", "- 2 -"),
        ("-envexcl B -iface lo", "1 - lo"),
        ("--mca mca_base_env_list 'A=3;B=4'", "3 4 -"),
    ] {
        let show = "sh -c 'echo ${A:--} ${B:--} ${FI_TCP_IFACE:--}'";
        run(&format!("A=1 B=2 ripstop run {options} -n 1 {show}"), "").prints(&[expected]);
    }
}

#[test]
fn a_search_path_comes_before_the_usual_one() {
    run("mkdir own; ln -s /bin/echo own/false; ripstop run --path nowhere:own -n 1 false ran", "")
        .prints(&["ran"]);
}

#[test]
fn the_remote_shell_and_the_hosts_come_in_other_ways_too() {
    let login = r#"echo 'PORT=$2 exec sh -c "$4"' >login; echo a:2 >hosts;"#;
    for command in [
        "ripstop run --default-hostfile hosts -mca plm_rsh_agent 'sh login' -mca plm_rsh_args '-p 7'",
        "HYDRA_HOST_FILE=hosts ripstop run -bootstrap ssh -bootstrap-exec sh -bootstrap-exec-args 'login -p 7'",
    ] {
        run(&format!("{login} {command} printenv PORT"), "").prints(&["7"; 2]);
    }
}

#[test]
fn an_option_that_cannot_matter_gets_one_notice() {
    for (options, notice) in [
        ("--mca btl ^openib -mca pml ob1", "ignoring --mca, which tunes Open MPI"),
        ("--prefix /opt/mpi -q", "ignoring --prefix,"),
        ("-launcher fork", "through ssh"),
        ("-binding 'pin=1;domain=omp'", "see --bind-to"),
        ("-print-all-exitcodes", "the rank that failed first"),
        ("-nameserver=a", "needs no server"),
    ] {
        let outcome = run(&format!("ripstop run {options} -n 1 echo ran"), "");
        outcome.fails(0, notice);
        outcome.has_lines(&["ran"]);
    }
}

#[test]
fn any_other_is_refused_with_the_nearest_thing_to_use() {
    for (options, advice) in [
        ("--xterm 0,1", "--xterm is not offered; use --debug-rank"),
        ("-gpus-per-proc 1", "$MPI_LOCALRANKID"),
        ("--map-by seq", "use --rankfile"),
        ("--output xml", "the directives that work are"),
        ("--preload-binary", "at the same path on every host"),
    ] {
        let outcome = run(&format!("ripstop run {options} -n 1 echo ran"), "");
        outcome.says_once(advice);
        assert_eq!((outcome.status, outcome.lines.len()), (2, 0), "{outcome:?}");
    }
    run("ripstop run --mca pml", "").says_once("--mca needs 2 values");
}
