//! A program that was started by hand, as the head of its own family.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};
use std::{env, fs, thread};

use super::client::print_here;
use crate::family::Family;
use crate::linux;
use crate::request::{Launch, Load, Program};
use crate::wire::{Census, Failure};

/// A process has one, however many jobs of one rank it joins.
static FAMILY: OnceLock<Arc<Family>> = OnceLock::new();
/// Whoever calls it ends the process.
static ENDING: Once = Once::new();

pub(super) fn family() -> &'static Arc<Family> {
    FAMILY.get_or_init(|| {
        let executable = find_command();
        let mut launch = Launch::of(Program::new("", [""; 0]));
        if let Some(prefix) = executable.as_ref().ok().and_then(|it| it.ancestors().nth(2)) {
            launch = launch.libraries(prefix.join("lib"));
        }
        Family::new(&launch, Load::of_this_process(), executable, on_census)
    })
}

/// Waits for the spawned jobs, which no other process would watch once this one had ended.
pub(super) fn await_family() {
    let Some(Census { failure, status, .. }) = FAMILY.get().map(|it| it.await_end()) else {
        return;
    };
    if let Some(failure) = failure {
        end(&failure);
    } else if status != 0 {
        let message = format!("ripstop: a spawned job has ended with status {status}");
        end(&Failure { status, message });
    }
}

/// Has the spawned jobs killed. If one has failed, that is the better account of this one's end.
pub(super) fn end_family() {
    FAMILY.get().iter().for_each(|family| family.hang_up());
    await_family();
}

fn on_census(census: &Census) {
    if let Some(failure) = census.failure.clone() {
        // The family is locked meanwhile. Without a thread, the end comes in MPI_Finalize.
        let _ = thread::Builder::new().spawn(move || end(&failure));
    }
}

fn end(failure: &Failure) {
    ENDING.call_once(|| {
        family().hang_up();
        family().await_end();
        print_here(&failure.message);
        linux::exit_now(failure.status)
    });
}

/// The `ripstop` of the installation that this library is in, or else the one in `PATH`.
fn find_command() -> Result<PathBuf, String> {
    let library = linux::file_holding(find_command as *const ()).unwrap_or_default();
    let installed = library.ancestors().skip(2).take(3).map(|prefix| prefix.join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let mut candidates = installed.chain(env::split_paths(&path)).map(|it| it.join("ripstop"));
    let found = candidates.find(|it| Path::is_file(it)).and_then(|it| fs::canonicalize(it).ok());
    found.ok_or_else(|| {
        format!(
            "a program that was started by hand needs the `ripstop` command to spawn, and that is \
             neither installed with {} nor in PATH",
            library.display()
        )
    })
}
