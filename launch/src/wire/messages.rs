//! What launcher, agents and ranks say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::Event;
use super::key::Key;
use super::parcel::Parcel;
use super::replies::Replies;
use super::requests::{Answer, Request};
use crate::request::{Binding, Readers};

/// Names the messages of ranks, whose library may be older than the launcher. Change it with them.
pub(crate) const RANK_PROTOCOL: &str = "1";
/// The same for the messages between launcher and agent.
pub(crate) const AGENT_PROTOCOL: &str = "5";

/// From the launcher to an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToAgent {
    Beat,
    /// For the ranks' standard input, which an empty one closes.
    Input(Vec<u8>),
    /// Lets the agent send this many more bytes of output.
    OutputTaken(usize),
    /// For every rank that has joined and not left.
    Tell(ToRank),
    /// For one of them.
    TellRank(usize, ToRank),
    /// For those of its receivers that are on the agent's host.
    Deliver(Parcel),
    /// The same, and they will reply.
    Poll(Parcel),
    Signal(i32),
    /// A signal only for the processes that have a use for it, since it would kill the others.
    SignalHandlers(i32),
    /// Ctrl-C, for the debugger.
    Interrupt,
    /// The launcher is about to be stopped: the ranks stop too, and its silence means nothing.
    Suspend,
    Resume,
    /// Ends the job: the ranks get `signal`, and whatever still runs after `grace` is killed.
    Stop {
        signal: Option<i32>,
        grace: Grace,
    },
    /// Starts a stand-in for this rank, which has exited.
    StandIn(usize),
}

/// How long processes get to end by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grace {
    pub(crate) usual: Duration,
    /// For as long as a process that handles the signal lives.
    pub(crate) for_handlers: Duration,
}

/// From an agent to the launcher.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromAgent {
    Beat,
    /// What a rank wrote. An empty one closes the stream.
    Output {
        rank: usize,
        stream: Stream,
        bytes: Vec<u8>,
    },
    InputTaken {
        wants_more: bool,
    },
    Started {
        rank: usize,
        pid: i32,
        /// None if it is not bound.
        cpus: Vec<usize>,
    },
    Joined {
        rank: usize,
    },
    Said {
        rank: usize,
        message: FromRank,
    },
    /// From ranks of its host, or of a relay's whole branch.
    Replies(Replies),
    Ended {
        rank: usize,
        end: End,
    },
    /// The agent has given up, and the job cannot go on.
    Refused {
        status: u8,
        reason: String,
    },
    /// The agent's last message: no process of the job is left on its host.
    Finished {
        advice: Option<String>,
    },
}

impl FromAgent {
    /// The rank that it is about.
    pub(crate) fn rank(&self) -> Option<usize> {
        match *self {
            Self::Output { rank, .. }
            | Self::Started { rank, .. }
            | Self::Joined { rank }
            | Self::Said { rank, .. }
            | Self::Ended { rank, .. } => Some(rank),
            Self::Beat
            | Self::InputTaken { .. }
            | Self::Replies(_)
            | Self::Refused { .. }
            | Self::Finished { .. } => None,
        }
    }
}

/// A rank's first message.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) key: Key,
    pub(crate) rank: usize,
}

/// The answer to [`Hello`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum HelloReply {
    Accepted {
        size: usize,
        app_number: usize,
        survives: bool,
    },
    /// A living process is that rank already, so the caller is a program that the rank has run.
    Taken,
}

/// From a rank to the launcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum FromRank {
    Allgather(Vec<u8>),
    Barrier,
    Leave,
    Abort {
        status: u8,
        message: String,
    },
    Report {
        key: String,
        text: String,
    },
    Relay(Parcel),
    Request {
        id: u64,
        request: Request,
    },
    Poll(Parcel),
    Reply(Replies),
    /// Its next allgather need not have the ranks that exit without joining.
    AllowAbsences,
}

/// From the launcher to ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ToRank {
    Gathered(Vec<Vec<u8>>),
    /// The allgather cannot complete without this rank.
    Missing(usize),
    Released,
    Event(Event),
    Answer {
        id: u64,
        answer: Answer,
    },
    Replies(Replies),
}

/// One host's part of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) job_size: usize,
    /// Each rank, with the index of its program.
    pub(crate) ranks: Vec<(usize, usize)>,
    pub(crate) programs: Vec<Invocation>,
    pub(crate) binding: Binding,
    pub(crate) survives: bool,
    pub(crate) report_bindings: bool,
    /// For a SIGTERM that is sent to the agent itself.
    pub(crate) grace: Grace,
    /// The folder of ripstop's libraries, unless programs are left to find their own.
    pub(crate) libraries: Option<OsString>,
    pub(crate) preload: bool,
    pub(crate) readers: Readers,
    /// Whether the readers' input comes in messages, and is not the agent's own.
    pub(crate) forwards_input: bool,
    pub(crate) merges_output: bool,
    pub(crate) debugged_rank: Option<usize>,
    /// Whether the launcher's output goes to a terminal.
    pub(crate) on_terminal: bool,
    /// Set if the agent is on another host than the launcher.
    pub(crate) host_timeout: Option<Duration>,
}

/// How to run one of the job's programs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    /// Whether it starts from the agent's own variables, but for those that are `unset`.
    pub(crate) inherits_environment: bool,
    pub(crate) unset: Vec<OsString>,
    /// Laid over those, in order.
    pub(crate) environment: Vec<(OsString, OsString)>,
    /// Searched before `PATH`.
    pub(crate) search_path: Option<OsString>,
    pub(crate) directory: Option<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Stream {
    Out,
    Err,
}

/// How a rank's process ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum End {
    Exited(u8),
    Killed(i32),
    /// The process that joined is gone, but the one that was started around it runs on.
    Vanished,
}
