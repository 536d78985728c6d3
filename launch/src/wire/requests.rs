//! What a rank may ask of the family of jobs that it belongs to, and what their launchers say.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::messages::ToAgent;
use crate::request::{Hosts, Load, Pattern, Program};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Request {
    UniverseSize,
    /// Whether the family has other hosts than its first launcher's, or would with these programs.
    SpansHosts(Vec<Program>),
    /// It is answered once the new job has called the port, or has failed to.
    Spawn {
        programs: Vec<Program>,
        port: String,
    },
    /// The asker's own job has called its parent's port.
    Arrived,
    Publish {
        service: String,
        port: String,
    },
    Unpublish(String),
    LookUp(String),
}

/// An error is a whole sentence for the user.
pub(crate) type Answer = Result<Reply, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Size(usize),
    Truth(bool),
    Port(Option<String>),
}

/// Who has made a request: a rank of some job, and its own number for the request.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Asker {
    pub(crate) rank: usize,
    pub(crate) id: u64,
}

/// From the launcher of a job to its family.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToFamily {
    Request(Asker, Request),
    Failed(Failure),
    /// Its last message.
    Ended {
        status: u8,
    },
}

/// From a family to the launcher of one of its jobs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromFamily {
    Answer(Asker, Answer),
    /// For a spawned job: what the first launcher has told its own agents.
    Order(ToAgent),
    /// For the first launcher.
    Census(Census),
}

/// How the spawned jobs stand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) living: usize,
    /// The first, which ends the whole family.
    pub(crate) failure: Option<Failure>,
    /// The first status other than 0 with which one has ended.
    pub(crate) status: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) status: u8,
    pub(crate) message: String,
}

/// The first message to the launcher of a spawned job, after the version of ripstop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Birth {
    /// Counts the family's spawned jobs from 1.
    pub(crate) number: usize,
    pub(crate) programs: Vec<Program>,
    pub(crate) port: String,
    pub(crate) heritage: Heritage,
    pub(crate) load: Load,
}

/// The options of the first job that hold for all that are spawned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Heritage {
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) hosts: Option<Hosts>,
    pub(crate) is_unbound: bool,
    pub(crate) report_bindings: bool,
    pub(crate) remote_shell: Option<Vec<OsString>>,
    pub(crate) fan_out: usize,
    pub(crate) host_timeout: Duration,
    pub(crate) grace: Option<Duration>,
    pub(crate) libraries: Option<OsString>,
    pub(crate) preload: bool,
    pub(crate) survive: bool,
    pub(crate) prefix: Option<Pattern>,
    pub(crate) merges_output: bool,
}
