//! What the kernel says about this process's threads.

use std::fs;
use std::path::Path;

use crate::threads::ADOPTED;

/// ripstop's own threads, as the kernel cuts their names short. None of them wakes another thread.
const OWN: [&str; 4] = ["ripstop-launch", "ripstop-lifelin", "ripstop-progres", "ripstop-watch"];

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
            name if waiting.contains(&id) || OWN.contains(&name) => {}
            name if name.as_bytes() == ADOPTED.to_bytes() => any_adopted = true,
            _ if field(&status, "State")?.starts_with('S') && is_parked(&thread)? => {
                any_parked = true;
                switches += 1 + field(&status, "voluntary_ctxt_switches")?.parse::<u64>().ok()?;
            }
            _ => return None,
        }
    }
    // A library's thread, or a signal handler, could wake a parked one.
    (!any_parked || !(any_adopted || handles_signals()?)).then_some(switches)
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
    fs::read_to_string("/proc/self/maps").ok()?.lines().find_map(|line| {
        let mut fields = line.split(['-', ' ']);
        let [start, end] = [(); 2].map(|()| usize::from_str_radix(fields.next()?, 16).ok());
        let is_private = line.split(' ').nth(1)?.ends_with('p');
        (start?..end?).contains(&address).then_some(is_private)
    })
}

/// Whether the program catches any signal but those that only come to end it.
fn handles_signals() -> Option<bool> {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM};
    use libc::{SIGTRAP, SIGXCPU, SIGXFSZ};
    let endings = [SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ];
    let faults = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];
    let of_the_c_library = libc::SIGSYS + 1..libc::SIGRTMIN();
    let harmless = endings.into_iter().chain(faults).chain(of_the_c_library);
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let caught = u64::from_str_radix(field(&status, "SigCgt")?, 16).ok()?;
    Some(harmless.fold(caught, |caught, signal| caught & !(1 << (signal - 1))) != 0)
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
