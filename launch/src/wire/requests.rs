//! What a rank may ask of the family of jobs that it belongs to.

use serde::{Deserialize, Serialize};

use crate::request::Program;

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
