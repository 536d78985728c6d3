//! What the kernel says about this process's threads, and about its host.

use std::fs;
use std::path::Path;

use super::signals;
use crate::threads::ADOPTED;

/// How the names of ripstop's own threads begin. None of them wakes a thread of the program.
const OWN: [&str; 8] = [
    "ripstop-detecto",
    "ripstop-files",
    "ripstop-launch",
    "ripstop-lifelin",
    "ripstop-ops-",
    "ripstop-progres",
    "ripstop-timer",
    "ripstop-unmaps",
];

/// `None` if a thread of the program, other than those `waiting` in ripstop, could make a call.
/// Otherwise a count that changes whenever one of them runs.
///
/// A thread cannot while it is parked: asleep with no time limit, on a lock or condition that only
/// this process can signal. That is how the pools of OpenMP and BLAS idle, and how threads join.
pub(super) fn idle_threads(waiting: &[i32]) -> Option<u64> {
    let (mut switches, mut any_parked, mut any_adopted) = (0, false, false);
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let thread = entry.ok()?.path();
        let id = thread.file_name()?.to_str()?.parse().ok()?;
        let status = fs::read_to_string(thread.join("status")).ok()?;
        match field(&status, "Name")? {
            name if waiting.contains(&id) || OWN.iter().any(|own| name.starts_with(own)) => {}
            name if name.as_bytes() == ADOPTED.to_bytes() => any_adopted = true,
            _ if field(&status, "State")?.starts_with('S') && is_parked(&thread)? => {
                any_parked = true;
                switches += 1 + field(&status, "voluntary_ctxt_switches")?.parse::<u64>().ok()?;
            }
            _ => return None,
        }
    }
    // A library's thread, or a signal handler, could wake a parked one.
    let main_thread_waits = waiting.contains(&(std::process::id() as i32));
    let could_wake = || any_adopted || signals::could_wake_a_thread(main_thread_waits);
    (!any_parked || !could_wake()).then_some(switches)
}

fn is_parked(thread: &Path) -> Option<bool> {
    let call = fs::read_to_string(thread.join("syscall")).ok()?;
    let mut words = call.split(' ');
    if words.next()?.parse() != Ok(libc::SYS_futex) {
        return Some(false);
    }
    let mut arguments = words.map(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let [address, operation, _, time_limit] = [(); 4].map(|()| arguments.next().flatten());
    let operation = operation? as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let is_wait = matches!(operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
    Some(is_wait && time_limit? == 0 && is_private(address?)?)
}

/// Whether no other process shares the memory at `address`.
fn is_private(address: usize) -> Option<bool> {
    Some(ripstop_topology::mappings().iter().find(|it| it.range.contains(&address))?.is_private)
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The bytes that this host's IP interfaces have exchanged with other hosts.
pub(super) fn network_bytes() -> u64 {
    /// Where the bytes received and sent stand among an interface's counters.
    const COLUMNS: [usize; 2] = [0, 8];
    let table = fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    let interfaces = table.lines().filter_map(|line| line.split_once(':'));
    let counters = interfaces.filter(|(name, _)| name.trim() != "lo").flat_map(|(_, counters)| {
        COLUMNS.map(|column| counters.split_whitespace().nth(column)?.parse::<u64>().ok())
    });
    counters.flatten().fold(0, u64::wrapping_add)
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
