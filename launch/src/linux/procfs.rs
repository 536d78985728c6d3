//! What `/proc` tells of other processes.

use std::collections::HashMap;
use std::os::fd::IntoRawFd;
use std::path::PathBuf;
use std::{fs, io, iter};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, getppid};

/// The file that this process has mapped at `address`.
pub(crate) fn file_holding(address: *const ()) -> Option<PathBuf> {
    ripstop_topology::mappings().into_iter().find(|it| it.range.contains(&address.addr()))?.file
}

/// The processes that descend from `leader` or are in its session, without `leader` itself.
pub(crate) fn descendants_of(leader: Pid) -> Vec<Pid> {
    // The numbers in another PID namespace's /proc would name the wrong processes.
    if fs::read_link("/proc/self").ok() != Some(std::process::id().to_string().into()) {
        return Vec::new();
    }
    let leader = leader.as_raw_pid();
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for pid in numbered_entries("/proc").into_iter().filter(|&pid| pid != leader) {
        if let Some((parent, session)) = parent_and_session(pid) {
            children.entry(if session == leader { leader } else { parent }).or_default().push(pid);
        }
    }
    let mut descendants = children.remove(&leader).unwrap_or_default();
    let mut visited = 0;
    while let Some(pid) = descendants.get(visited) {
        descendants.extend(children.remove(pid).unwrap_or_default());
        visited += 1;
    }
    descendants.into_iter().filter_map(Pid::from_raw).collect()
}

/// What a process has arranged for a signal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SignalUse {
    /// Nothing, or to ignore it.
    None,
    /// It catches or blocks every signal, as Valgrind does, and a shell that has a trap for its
    /// exit. Most of them still end it.
    AmongAll,
    /// It has a handler for this one, or blocks it so as to wait for it.
    Own,
}

pub(crate) fn signal_use(process: Pid, signal: Signal) -> SignalUse {
    let status = fs::read(format!("/proc/{}/status", process.as_raw_pid())).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let masks = ["SigCgt:", "SigBlk:"].map(|key| {
        let digits = status.lines().find_map(|line| line.strip_prefix(key));
        digits.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok()).unwrap_or(0)
    });
    let holds = |mask: u64, signal: Signal| mask >> (signal.as_raw() - 1) & 1 == 1;
    // Hardly a program has a use for SIGVTALRM in particular.
    if masks.iter().any(|&mask| holds(mask, signal) && !holds(mask, Signal::VTALARM)) {
        SignalUse::Own
    } else if masks.iter().any(|&mask| holds(mask, signal)) {
        SignalUse::AmongAll
    } else {
        SignalUse::None
    }
}

/// Gives this process a mark that its descendants can see: a nameless file, open until it ends.
pub(crate) fn set_marker(mark: &str) -> io::Result<()> {
    let _ = memfd_create(mark, MemfdFlags::CLOEXEC)?.into_raw_fd();
    Ok(())
}

pub(crate) fn an_ancestor_has_marker(mark: &str) -> bool {
    let target = PathBuf::from(format!("/memfd:{mark} (deleted)"));
    let mut files = ancestors()
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok())
        .flatten()
        .flatten();
    files.any(|file| fs::read_link(file.path()).is_ok_and(|link| link == target))
}

/// The file of the library `name` in the nearest ancestor that has loaded it.
pub(crate) fn library_of_an_ancestor(name: &str) -> Option<PathBuf> {
    ancestors().find_map(|pid| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        let mut paths =
            maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
        paths.find(|path| {
            path.file_name().is_some_and(|file| file.to_string_lossy().starts_with(name))
                && path.exists()
        })
    })
}

/// From this process's parent upwards.
fn ancestors() -> impl Iterator<Item = i32> {
    iter::successors(getppid().map(Pid::as_raw_pid), |&pid| {
        Some(parent_and_session(pid)?.0).filter(|&parent| parent > 0)
    })
}

fn parent_and_session(pid: i32) -> Option<(i32, i32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // After the name, which may hold anything, come the state, parent, group and session.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.nth(1)?.parse().ok()?, fields.nth(1)?.parse().ok()?))
}

pub(super) fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
