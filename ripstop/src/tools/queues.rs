//! The things that wait in a rank, which are counted only when asked.

use ripstop_fabric::Awaited;

use crate::progress::Progress;

/// One kind of thing that waits.
pub struct Queue {
    /// Such as `unexpected_messages`.
    pub name: &'static str,
    /// What it holds.
    pub meaning: &'static str,
    pub(crate) length: fn(&Progress) -> usize,
}

impl Queue {
    /// Those of messages include the ones that collectives exchange.
    pub const ALL: &[Self] = &[
        Self {
            name: "unexpected_messages",
            meaning: "Messages that have arrived, and that no receive has taken",
            length: |progress| progress.fabric.unexpected_messages(),
        },
        Self {
            name: "posted_receives",
            meaning: "Receives that no message has matched",
            length: |progress| unmatched(progress, |it| matches!(it, Awaited::Message(_))),
        },
        Self {
            name: "unmatched_sends",
            meaning: "Sends that cannot end until a receive matches them",
            length: |progress| unmatched(progress, |it| matches!(it, Awaited::Receive { .. })),
        },
        Self {
            name: "operations_in_flight",
            meaning: "Collectives, partitioned messages and their like that have begun and not ended",
            length: |progress| progress.tasks.unfinished().count(),
        },
    ];
}

fn unmatched(progress: &Progress, is_counted: fn(&Awaited) -> bool) -> usize {
    progress.fabric.unmatched().iter().filter(|(_, awaited)| is_counted(awaited)).count()
}
