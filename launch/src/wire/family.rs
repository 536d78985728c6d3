//! What the launchers of a family of jobs say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::messages::ToAgent;
use super::requests::{Answer, Request};
use crate::request::{Hosts, Load, Pattern, Program};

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
