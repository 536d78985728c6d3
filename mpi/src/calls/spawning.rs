//! Spawning jobs, and being spawned.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, iter, slice};

use ripstop::raw::{Engine, Hosts, Program};

use super::ports::{as_class, at_root, rooted};
use super::prelude::*;

type Variable = Cell<Handle<Comm>>;
/// A list of strings that ends with a null pointer, or else `MPI_ARGV_NULL`.
type Arguments = *const *const c_char;

/// The bits of the intercommunicator with this job's parents, or 0.
// Relaxed throughout: the table of handles orders whatever the bits lead to.
static PARENT: AtomicU32 = AtomicU32::new(0);

/// # Safety
/// At the root, `command` and `arguments` are as the standard says.
pub(crate) unsafe fn one(
    command: *const u8,
    arguments: *mut c_void,
    most: c_int,
    info: Handle<Info>,
    root: c_int,
    comm: Handle<Comm>,
    new: &Variable,
    codes: Array<Cell<c_int>>,
) -> Result {
    // SAFETY: as the caller says.
    let read = || Ok(vec![unsafe { Order::read(command.cast(), arguments.cast(), most, info) }?]);
    // SAFETY: the standard asks for room for a code for each process.
    unsafe { spawn(read, root, comm, new, codes) }
}

/// # Safety
/// At the root, each array has `count` items that are as the standard says.
pub(crate) unsafe fn several(
    count: c_int,
    commands: *mut c_void,
    arguments: *mut c_void,
    most: *const c_int,
    infos: *const Handle<Info>,
    root: c_int,
    comm: Handle<Comm>,
    new: &Variable,
    codes: Array<Cell<c_int>>,
) -> Result {
    // SAFETY: as the caller says.
    let read = || unsafe {
        ensure!(count > 0, MPI_ERR_ARG, "count is {count}, but must be at least 1");
        let len = i64::from(count);
        let commands = argument::slice(commands.cast(), "array_of_commands", len, "count")?;
        let most = argument::slice(most, "array_of_maxprocs", len, "count")?;
        let infos = argument::slice(infos, "array_of_info", len, "count")?;
        // A null one is MPI_ARGVS_NULL.
        let lists = (!arguments.is_null())
            .then(|| slice::from_raw_parts(arguments.cast::<Arguments>(), commands.len()));
        let list = |index: usize| lists.map_or(std::ptr::null(), |lists| lists[index]);
        (0..commands.len())
            .map(|it| Order::read(commands[it], list(it), most[it], infos[it]))
            .collect()
    };
    // SAFETY: the standard asks for room for a code for each process.
    unsafe { spawn(read, root, comm, new, codes) }
}

/// # Safety
/// `codes` is `MPI_ERRCODES_IGNORE`, or has room for all the processes that the root asks for.
unsafe fn spawn(
    read: impl FnOnce() -> Result<Vec<Order>>,
    root: c_int,
    comm: Handle<Comm>,
    new: &Variable,
    codes: Array<Cell<c_int>>,
) -> Result {
    let (comm, root) = rooted(comm, root)?;
    let mut programs = Vec::new();
    let counts = at_root(&comm, root, read).map(|orders| {
        let counts = orders.iter().flat_map(|it| [it.granted, it.refused]).collect();
        programs.extend(orders.into_iter().map(|order| order.program));
        counts
    });
    let counts = comm.raw.announce(root, counts).map_err(as_class(MPI_ERR_SPAWN))?;
    let spawned = comm.raw.spawn(root, programs).map_err(as_class(MPI_ERR_SPAWN));
    if codes.address() != MPI_ERRCODES_IGNORE {
        let kinds = [if spawned.is_ok() { MPI_SUCCESS } else { MPI_ERR_SPAWN }, MPI_ERR_SPAWN];
        let runs = kinds.into_iter().cycle().zip(&counts);
        // SAFETY: as the caller says.
        let codes = unsafe { codes.take(counts.iter().sum()) }?;
        write_array(codes, runs.flat_map(|(code, &count)| iter::repeat_n(code, count)));
    }
    new.set(comm.child(Some(spawned?))?);
    Ok(())
}

/// One program of a spawn, and how many of the processes that were asked for it gets.
struct Order {
    program: Program,
    granted: usize,
    refused: usize,
}

impl Order {
    /// # Safety
    /// `command` is null or a terminated string, and so is each of `arguments`.
    unsafe fn read(
        command: *const c_char,
        arguments: Arguments,
        most: c_int,
        info: Handle<Info>,
    ) -> Result<Self> {
        ensure!(!command.is_null(), MPI_ERR_ARG, "the command is a null pointer");
        ensure!(most > 0, MPI_ERR_ARG, "maxprocs is {most}, but must be at least 1");
        // SAFETY: as the caller says, and the list is read no further than its end.
        let mut program = unsafe {
            let text = |word| OsString::from(OsStr::from_bytes(CStr::from_ptr(word).to_bytes()));
            let words = (0..).map_while(|it| (!arguments.is_null()).then(|| *arguments.add(it)));
            Program::new(text(command), words.take_while(|word| !word.is_null()).map(text))
        };
        let granted = match info.hint("soft")? {
            Some(soft) => largest_allowed(&soft, most).ok_or_else(|| {
                error!(
                    MPI_ERR_INFO_VALUE,
                    "soft is {soft:?}, which allows no count from 1 to {most}"
                )
            })?,
            None => most as usize,
        };

        let here = env::current_dir()
            .map_err(|cause| error!(MPI_ERR_SPAWN, "cannot find the working directory: {cause}"))?;
        program = program
            .ranks(granted)
            .directory(info.hint("wdir")?.map_or(here.clone(), |it| here.join(it)));
        if let Some(folders) = info.hint("path")? {
            program = program.search_path(folders);
        }
        if let Some(hosts) = hosts(info)? {
            program = program.hosts(hosts);
        }
        for line in info.hint("env")?.unwrap_or_default().lines().filter(|line| !line.is_empty()) {
            let Some((name, value)) = line.split_once('=').filter(|it| !it.0.is_empty()) else {
                return Err(error!(MPI_ERR_INFO_VALUE, "env has {line:?}; write NAME=VALUE"));
            };
            program = program.env(name, value);
        }
        Ok(Self { program, granted, refused: most as usize - granted })
    }
}

fn hosts(info: Handle<Info>) -> Result<Option<Hosts>> {
    let listed = info.hint("host")?.map(|list| list.parse().map_err(|it| format!("host: {it}")));
    let file = info.hint("hostfile")?;
    let read = || file.map(|path| Hosts::read(path.as_ref()).map_err(|it| it.to_string()));
    listed.or_else(read).transpose().map_err(|problem| error!(MPI_ERR_INFO_VALUE, "{problem}"))
}

/// The largest count from 1 to `most` in a list of triplets such as `2:10:2,7`.
fn largest_allowed(soft: &str, most: c_int) -> Option<usize> {
    let largest = |triplet: &str| {
        let numbers = triplet.split(':').map(|it| it.trim().parse::<c_int>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let top = high.min(most.into());
        Some(Some(top - (top - first).rem_euclid(step)).filter(|&it| it >= low.max(1)))
    };
    let each: Vec<_> = soft.split(',').map(largest).collect::<Option<_>>()?;
    each.into_iter().flatten().max().map(|count| count as usize)
}

/// `MPI_UNIVERSE_SIZE`, unless the launcher cannot spawn.
pub(super) fn universe_size() -> Option<c_int> {
    static SIZE: OnceLock<Option<c_int>> = OnceLock::new();
    *SIZE.get_or_init(|| {
        let size = Engine::job().ok()?.universe_size();
        let size = size.inspect_err(|cause| process::warn(&format!("{cause}"))).ok()??;
        Some(size.try_into().unwrap_or(c_int::MAX))
    })
}

/// Joins the group that has spawned this job, if one has. It is part of `MPI_Init`.
pub(super) fn meet_parent() -> Result {
    let met = process::engine().meet_parent().unwrap_or_else(|cause| {
        // The spawn has failed for the parents too. An abort would end them, though they may go on.
        eprintln!("ripstop: a spawned rank cannot meet its parents: {cause}");
        std::process::exit(1)
    });
    if let Some(raw) = met {
        raw.set_name("MPI_COMM_PARENT");
        let parent: Handle<Comm> = Handle::create(Comm::new(raw, MPI_ERRORS_ARE_FATAL.get()?))?;
        PARENT.store(parent.bits(), Relaxed);
    }
    Ok(())
}

pub(super) fn parent() -> Option<Handle<Comm>> {
    Some(PARENT.load(Relaxed)).filter(|&bits| bits != 0).map(Handle::from_bits)
}

/// Notes that a communicator is being freed, in case it is the parent.
pub(super) fn forget(comm: Handle<Comm>) {
    let _ = PARENT.compare_exchange(comm.bits(), 0, Relaxed, Relaxed);
}
