//! All of this rank's windows, and the work that each pass of the wait loop does for them.

use std::cell::RefMut;
use std::mem;

use ripstop_fabric::{Error as Failure, Fabric};
use rustc_hash::FxHashMap;

use super::state::{Link, State};
use super::wire::{Draft, Head, Reader, Reply};
use crate::Error;
use crate::progress::{EXPLANATION_TIME, Failures, Guarded, Held, Listener, Progress, Server};

#[derive(Default)]
pub(crate) struct Windows(Guarded<Table>);

#[derive(Default)]
pub(super) struct Table {
    /// By identity.
    pub(super) states: FxHashMap<u64, State>,
    /// The window and the member of each link that has work to do.
    served: Vec<(u64, usize)>,
}

impl Windows {
    pub(super) fn table<'a>(&'a self, held: &'a Held) -> RefMut<'a, Table> {
        self.0.borrow_mut(held)
    }
}

impl Table {
    /// The state of a window that is open.
    pub(super) fn state(&mut self, window: u64) -> &mut State {
        self.states.get_mut(&window).expect("a window is used only while it is open")
    }

    /// A link that is about to be given work.
    pub(super) fn engage(&mut self, window: u64, rank: usize) -> &mut Link {
        let state = self.states.get_mut(&window).expect("a window is used only while it is open");
        let link = state.link(rank);
        if !mem::replace(&mut link.is_served, true) {
            self.served.push((window, rank));
        }
        link
    }

    fn take_packet(&mut self, fabric: &mut Fabric, peer: usize, packet: Vec<u8>) {
        let mut reader = Reader(&packet);
        let Some(Head { window, holds_replies }) = reader.next() else { return };
        let Some(rank) = self.states.get(&window).and_then(|it| it.members.rank_of(peer)) else {
            if !holds_replies {
                let mut replies = Draft::new(Head { window, holds_replies: true });
                replies.add(&Reply::Gone, 0);
                replies.take().into_iter().for_each(|packet| fabric.request(peer, packet));
            }
            return;
        };
        if holds_replies {
            let link = self.state(window).link(rank);
            if link.outbound.hear(reader).is_none() {
                link.fail(fabric, &unreadable(peer));
            }
        } else {
            let at = packet.len() - reader.0.len();
            self.engage(window, rank).inbound.receive(packet, at);
        }
    }

    /// Says whether anything moved.
    fn advance(&mut self, fabric: &mut Fabric) -> bool {
        let mut moved = false;
        self.served.retain(|(window, rank)| {
            let Some(State { links, own, members, .. }) = self.states.get_mut(window) else {
                return false;
            };
            let link = links.get_mut(rank).expect("it was listed with its link");
            match link.inbound.advance(fabric, own) {
                Some(any) => moved |= any,
                None => link.fail(fabric, &unreadable(members.job_rank(*rank))),
            }
            moved |= link.outbound.advance(fabric);
            link.is_served = link.inbound.is_busy() || link.outbound.is_busy();
            link.is_served
        });
        moved
    }
}

impl Server for Windows {
    fn serve(&self, Progress { fabric, held, .. }: &mut Progress) -> bool {
        let mut table = self.table(held);
        let mut moved = false;
        // A send may take in more packets, and a refusal must not be left behind its transfer.
        loop {
            while let Some((peer, packet)) = fabric.next_request() {
                table.take_packet(fabric, peer, packet);
                moved = true;
            }
            moved |= !table.served.is_empty() && table.advance(fabric);
            if !fabric.has_request() {
                return moved;
            }
        }
    }
}

impl Listener for Windows {
    fn on_death(&self, Progress { fabric, held, .. }: &mut Progress, rank: usize, error: &Error) {
        for state in self.table(held).states.values_mut() {
            if let Some(member) = state.members.rank_of(rank) {
                state.link(member).fail(fabric, error);
            }
        }
    }

    fn on_tick(&self, Progress { fabric, held, failures, .. }: &mut Progress) {
        let Table { states, served } = &mut *self.table(held);
        for (window, rank) in served {
            if let Some(state) = states.get_mut(window) {
                state.link(*rank).inbound.tell_delay();
            }
        }
        states.values_mut().for_each(|state| fail_unreachable(state, fabric, failures));
    }
}

/// Gives up on the targets that the network has lost or that have dropped the window, once a death
/// explains that or no news of one can be expected.
fn fail_unreachable(state: &mut State, fabric: &mut Fabric, failures: &Failures) {
    let expects_news = state.own.worker.process.job.survives();
    let death = failures.check_group(&state.members).err();
    for rank in state.unflushed() {
        let peer = state.members.job_rank(rank);
        let outbound = &mut state.link(rank).outbound;
        if let Some(failure) = fabric.failure_of(peer) {
            outbound.note_symptom(failure.clone());
        }
        let Some((symptom, since)) = outbound.symptom.clone() else { continue };
        match &death {
            Some(death) if outbound.is_gone => outbound.fail(fabric, death),
            _ if expects_news && since.elapsed() < EXPLANATION_TIME => {}
            _ => outbound.fail(fabric, &symptom),
        }
    }
}

#[cold]
fn unreadable(peer: usize) -> Error {
    Failure::Malformed { peer, what: "it is no command or reply of a window" }.into()
}
