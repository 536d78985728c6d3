//! A rank's connections to its parent and children, and what passes over them.

use std::os::fd::OwnedFd;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::rank::client::lock;
use crate::wire::{Frame, Parcel, RankSet, Replies};

/// What ranks have brought to an exchange, each with its rank.
pub(super) type Parts = Vec<(usize, Vec<u8>)>;

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The sender has left the job, and may now exit.
    Leave,
    Report {
        key: String,
        text: String,
    },
    Abort {
        status: u8,
        message: String,
    },
    Exit {
        status: u8,
    },
    /// Upwards, those of the sender's subtree. Downwards, those of all ranks.
    Parts(Parts),
    Parcel(Parcel),
    Poll(Parcel),
    Replies(Replies),
    /// A rank has died, and the job goes on.
    Failed {
        rank: usize,
        cause: String,
    },
}

pub(super) struct Tree {
    pub(super) rank: usize,
    pub(super) neighbours: Vec<Neighbour>,
    /// Whether it joins all ranks. They all have the same answer.
    pub(super) is_whole: bool,
    /// Whether the pieces into which a death cuts it carry on.
    pub(super) survives: bool,
}

impl Tree {
    pub(super) fn parent(&self) -> Option<&Neighbour> {
        self.neighbours.iter().find(|neighbour| neighbour.rank < self.rank)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Neighbour> {
        self.neighbours.iter().filter(|neighbour| neighbour.rank > self.rank)
    }

    /// Returns whether there is a parent to take it.
    pub(super) fn send_up(&self, message: &Message) -> bool {
        self.parent().is_some_and(|parent| parent.send(&Frame::of(message)))
    }

    pub(super) fn send_down(&self, message: &Message) {
        let frame = Frame::of(message);
        self.children().for_each(|child| _ = child.send(&frame));
    }

    /// Passes a parcel towards its receivers, but not back to the neighbour that it `came_from`.
    pub(super) fn forward(
        &self,
        parcel: Parcel,
        came_from: Option<usize>,
        kind: fn(Parcel) -> Message,
    ) {
        let leads_to_receiver = |neighbour: &&Neighbour| {
            Some(neighbour.rank) != came_from
                && parcel.to.iter().any(|rank| neighbour.leads_to.contains(rank))
        };
        let next = Vec::from_iter(self.neighbours.iter().filter(leads_to_receiver));
        let frame = Frame::of(&kind(parcel));
        next.into_iter().for_each(|neighbour| _ = neighbour.send(&frame));
    }
}

/// A connection to this rank's parent or child.
pub(super) struct Neighbour {
    pub(super) rank: usize,
    pub(super) host: String,
    pub(super) socket: OwnedFd,
    /// The ranks on its side of the connection.
    pub(super) leads_to: RankSet,
    /// Held while sending, so that messages do not mix.
    sending: Mutex<()>,
}

impl Neighbour {
    pub(super) fn new(rank: usize, host: String, socket: OwnedFd, leads_to: RankSet) -> Self {
        Self { rank, host, socket, leads_to, sending: Mutex::default() }
    }

    /// Returns whether the connection still stands.
    pub(super) fn send(&self, frame: &Frame) -> bool {
        let _sending = lock(&self.sending);
        frame.send(&self.socket).is_ok()
    }
}
