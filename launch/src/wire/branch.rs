//! What is said to and by a relay: an agent that also stands between the launcher and other agents.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::acceptor::Address;
use super::messages::{Assignment, FromAgent, ToAgent};

/// The first message to an agent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Start {
    Alone(Box<Assignment>),
    /// The first of the sites is the relay's own.
    Relay(Vec<Site>, Policy),
}

/// A host, the way to its agent, and what that is to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Site {
    /// Its number among the job's hosts.
    pub(crate) index: usize,
    pub(crate) host: String,
    pub(crate) way: Way,
    pub(crate) assignment: Assignment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Way {
    Fork,
    /// Through this remote shell.
    LogIn(Vec<OsString>),
    /// A batch system has started the agent, which listens here.
    Connect(Address),
}

/// How agents are reached and watched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Policy {
    /// The most other hosts that one process connects to.
    pub(crate) fan_out: usize,
    pub(crate) host_timeout: Duration,
}

/// An order for the host of this index, or else for all in the relay's branch.
pub(crate) type ToRelay = (Option<usize>, ToAgent);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromRelay {
    Beat,
    /// Of the host of this index.
    News(usize, News),
    /// No agent is left in its branch.
    Finished,
}

/// What there is to hear of a host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum News {
    Said(FromAgent),
    /// What its remote shell has written to standard error.
    ShellError(Vec<u8>),
    /// Its agent is gone, as this explains.
    Lost(String),
    /// Its agent never answered, so nothing has started there.
    Unreached {
        why: String,
        by_relay: bool,
    },
}

impl News {
    /// Whether nothing more will be heard of the host.
    pub(crate) fn is_last(&self) -> bool {
        match self {
            Self::Said(message) => {
                matches!(message, FromAgent::Finished { .. } | FromAgent::Refused { .. })
            }
            Self::ShellError(_) => false,
            Self::Lost(_) | Self::Unreached { .. } => true,
        }
    }
}
