//! What can go wrong in starting or joining a job.

use std::io;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Why a job could not be started, joined or carried on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job that was asked for cannot be run as it stands.
    #[error("{0}")]
    Request(String),
    /// A file or list that describes the job is malformed.
    #[error("{place}: {problem}")]
    Malformed {
        /// The file and line, or the list.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// The launcher that started this rank cannot be reached or understood.
    #[error("cannot talk to the launcher ({launcher}): {problem}")]
    Launcher {
        /// Which kind of launcher it is.
        launcher: &'static str,
        /// What went wrong.
        problem: String,
    },
    /// An exchange needs a rank that has ended.
    #[error("rank {0} ended before the ranks had exchanged their start-up data")]
    RankGone(usize),
    /// This process joined its job before.
    #[error("this process has joined its job already, and can do so only once")]
    AlreadyJoined,
    /// This rank has left its job.
    #[error("this rank has left its job")]
    Left,
    /// The operating system refused something.
    #[error("cannot {action}: {cause}{}", limit_behind(cause))]
    System {
        /// What was attempted.
        action: String,
        /// The system's reason.
        cause: io::Error,
    },
    /// The host's cores could not be discovered.
    #[error(transparent)]
    Topology(#[from] ripstop_topology::Error),
}

impl Error {
    /// A mistake in the file at `path`, or on one `line` of it.
    pub fn in_file(path: &Path, line: Option<usize>, problem: impl Into<String>) -> Self {
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        Self::Malformed { place: format!("{}{line}", path.display()), problem: problem.into() }
    }
}

/// Says what was being attempted when a system call failed.
pub(crate) trait Attempt<T> {
    fn to(self, action: impl Into<String>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Attempt<T> for Result<T, E> {
    fn to(self, action: impl Into<String>) -> Result<T, Error> {
        self.map_err(|cause| Error::System { action: action.into(), cause: cause.into() })
    }
}

/// Names the resource limit that is likely to be behind `error`, if any is.
fn limit_behind(error: &io::Error) -> String {
    let (resource, name, flag) = match Errno::from_io_error(error) {
        Some(Errno::MFILE) => (Resource::Nofile, "open-file", 'n'),
        Some(Errno::AGAIN) => (Resource::Nproc, "process", 'u'),
        _ => return String::new(),
    };
    let limit = getrlimit(resource).current;
    limit.map_or_else(String::new, |limit| {
        format!("; the {name} limit is {limit}: raise it with `ulimit -{flag}`")
    })
}
