//! More hosts than the fan-out, so that some agents relay for others.

use rustix::process::{Signal, kill_process};

use crate::puppet::COMMON;
use crate::support::{EXCHANGES, Session, identities, run};

const HOSTS: &str = "--fan-out 2 -H a,b,c:2,d,e,f,g,h,i";

/// The stand-in for ssh notes who logs in where, and refuses unless the test `allows` it.
fn relayed(allows: &str, arguments: &str) -> String {
    format!(
        r#"echo '{allows} || exit 255; echo ${{HOST-login}} $1 >>logins; HOST=$1 exec sh -c "$2"' >login
        ripstop run --rsh 'sh login' {HOSTS} {arguments}"#
    )
}

#[test]
fn no_process_logs_in_to_more_hosts_than_the_fan_out() {
    let logins = ["login a", "a b", "b c", "a d", "d e", "login f", "f g", "g h", "f i"];
    let expected = [identities(10, "ripstop"), logins.map(String::from).into()].concat();
    run(&(relayed("true", "$PUPPET") + " && cat logins"), EXCHANGES).prints(&expected);
}

#[test]
fn replies_leave_each_host_merged_with_those_of_its_branch() {
    // They take two messages if a rank is silent, and one more for each stall of the machine.
    let job = format!(
        r#"echo 'sh -c "$2" | tee from-$1' >login
        ripstop run --rsh 'sh login' --fan-out 2 -H a:8,b:8,c $PUPPET &&
        for host in a b; do grep -ao {COMMON} from-$host | wc -l; done |
            awk '{{ print ($1 >= 1 && $1 < 7 ? "merged" : $1) }}'"#
    );
    for poll in ["poll", "poll=9"] {
        run(&job, &format!("join {poll} leave")).prints(&["merged"; 2]);
    }
}

#[test]
fn input_and_long_output_pass_through_relays() {
    let job = relayed("true", "--stdin all cat <data | wc -l");
    run(&format!("seq 100000 >data; {job}"), "").prints(&["1000000"]);
}

#[test]
fn the_launcher_logs_in_itself_where_hosts_may_not() {
    let job = relayed(r#"[ -z "$HOST" ]"#, "--stdin all cat <data && grep -c ^login logins");
    let expected = [&["piece"; 10][..], &["9"]].concat();
    run(&format!("echo piece >data; {job}"), "").prints(&expected);
    run(&relayed("[ $1 != h ]", "sleep 600"), "").fails(1, "cannot start host h (rank 8)");
}

#[test]
fn a_failure_behind_a_relay_names_its_host() {
    run(&relayed("true", "$PUPPET"), "join barrier 3:kill=6 hang")
        .fails(134, "rank 3 on c was killed by SIGABRT");
}

#[test]
fn a_lost_relay_ends_the_job_and_its_branch() {
    let rank = r"sh -c '[ $RIPSTOP_JOB_RANK != 1 ] ||
        sed -n s/^PPid:./pid\ /p /proc/$PPID/status; exec $PUPPET'";
    let session = Session::start(&relayed("true", rank), "join barrier say=ready hang");
    session.await_lines("ready", 10);
    kill_process(session.await_pid(), Signal::KILL).unwrap();
    session.finish().fails(1, "lost the connection to host b (rank 1)");
}

#[test]
fn a_job_that_survives_depends_on_no_relay() {
    run(&relayed("true", "--survive true && grep -c ^login logins"), "").prints(&["9"]);
}
