//! What an agent puts in a rank's environment.

use std::fmt;
use std::os::fd::RawFd;
use std::str::FromStr;

use super::key::Key;
use super::messages::RANK_PROTOCOL;

/// The names of the variables.
pub(crate) mod variable {
    pub(crate) const CONTACT: &str = "RIPSTOP_JOB_CONTACT";
    pub(crate) const RANK: &str = "RIPSTOP_JOB_RANK";
    /// In milliseconds.
    pub(crate) const HOST_TIMEOUT: &str = "RIPSTOP_JOB_HOST_TIMEOUT";
    /// The port of the rank that has spawned the job, or nothing.
    pub(crate) const PARENT: &str = "RIPSTOP_JOB_PARENT";
    /// What the audit library gives in place of what, as `NAME=PATH:NAME=PATH`.
    pub(crate) const LIBRARIES: &str = "RIPSTOP_JOB_LIBRARIES";

    // For wrapper scripts: ripstop's name, then Open MPI's, then that of MPICH and Intel MPI.
    pub(crate) const RANKS: &[&str] = &[RANK, "OMPI_COMM_WORLD_RANK", "PMI_RANK"];
    pub(crate) const SIZES: &[&str] = &["RIPSTOP_JOB_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];
    pub(crate) const LOCAL_RANKS: &[&str] = &[
        "RIPSTOP_JOB_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_NODE_RANK",
        "MPI_LOCALRANKID",
    ];
    pub(crate) const LOCAL_SIZES: &[&str] =
        &["RIPSTOP_JOB_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"];
}

/// The two ways to an agent. A wrapper around the program may close the inherited socket, as
/// Python does, or hide the name by entering a network namespace, but few do both.
#[derive(Debug, PartialEq)]
pub(crate) struct Contact {
    /// The abstract name on which the agent listens.
    pub(crate) name: String,
    /// An inherited socket through which a rank can hand the agent a connection.
    pub(crate) descriptor: RawFd,
    /// Tells that socket from another that has since been given its number.
    pub(crate) inode: u64,
    pub(crate) key: Key,
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{RANK_PROTOCOL}:{}:{}:{}:{}",
            self.name,
            self.descriptor,
            self.inode,
            hex::encode(self.key.0)
        )
    }
}

impl FromStr for Contact {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [RANK_PROTOCOL, name, descriptor, inode, key] =
                text.split(':').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let key = Key(hex::FromHex::from_hex(key).ok()?);
            Some(Self {
                name: name.into(),
                descriptor: descriptor.parse().ok()?,
                inode: inode.parse().ok()?,
                key,
            })
        };
        parse().ok_or_else(|| {
            "it is of another version than this program's library; use the matching one".into()
        })
    }
}
