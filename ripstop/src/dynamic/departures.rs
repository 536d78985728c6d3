//! Noticing that a stranger has ended, so that no wait for it is for ever.
//!
//! One that dies counts as any dead rank does. One that has finalized breaks nothing, since what it
//! sent may yet complete a collective: only the calls that need more of it fail.

use ripstop_fabric::{Awaited, Departure, Pattern};
use serde::{Deserialize, Serialize};

use super::Dynamic;
use crate::progress::{Incoming, Listener, Need, Notice, Progress};
use crate::{Error, ErrorKind, Group};

/// The name of a process that has died. Outside its job only those with a connection to it notice,
/// but it fails a collective for the ranks that wait on others too.
#[derive(Serialize, Deserialize)]
struct Death(u64);

impl Notice for Death {
    const PROTOCOL: u8 = b'x';

    fn key(&self) -> Option<u64> {
        Some(self.0)
    }
}

impl Listener for Dynamic {
    fn on_notice(&self, progress: &mut Progress, notice: &Incoming) {
        let roster = &self.worker().process.roster;
        if let Some(peer) = notice.read().and_then(|Death(name)| roster.job_rank(name))
            && roster.is_stranger(peer)
        {
            self.worker().declare_dead(progress, peer, "has died");
        }
    }

    /// The lowest living rank tells the strangers, of which none may have a connection to the dead.
    fn on_death(&self, Progress { fabric, failures, .. }: &mut Progress, rank: usize, _: &Error) {
        let process = &self.worker().process;
        let is_lowest = !(0..process.rank()).any(|it| failures.lives(it));
        if is_lowest && !process.roster.is_stranger(rank) {
            let living = process.roster.strangers().filter(|&it| failures.check_rank(it).is_ok());
            Death(process.roster.name(rank)).send_directly(fabric, living);
        }
    }

    fn on_tick(&self, progress: &mut Progress) {
        if self.worker().process.roster.has_strangers() {
            while let Some(departure) = progress.fabric.next_departure() {
                self.take_departure(progress, departure);
            }
            self.watch_senders(progress);
            self.watch_voters(progress);
        }
    }
}

impl Dynamic {
    fn take_departure(&self, progress: &mut Progress, Departure { peer, has_died }: Departure) {
        let process = &self.worker().process;
        if has_died {
            let others = (0..process.job_size()).filter(|&it| it != process.rank());
            let living = Vec::from_iter(others.filter(|&it| progress.failures.lives(it)));
            Death(process.roster.name(peer)).send(process, &mut progress.fabric, living);
            return self.worker().declare_dead(progress, peer, "has died");
        }
        let title = process.roster.title(peer);
        let error = format_args!("{title} has ended, or cannot be reached");
        progress.failures.note_departure(peer, Error::new(ErrorKind::RankFailed, error));
        progress.fabric.fail_peer(peer);
    }

    /// Connects to those that a message is awaited from, and fails a wait for any once all are gone.
    fn watch_senders(&self, Progress { fabric, failures, waits, held, .. }: &mut Progress) {
        let receives = fabric.unmatched().into_iter().map(|(id, awaited)| (Some(id), awaited));
        let probes = waits.long.iter().filter_map(|wait| match wait.need {
            Need::Probe(pattern) => Some((None, Awaited::Message(pattern))),
            _ => None,
        });
        for (transfer, awaited) in receives.chain(probes) {
            let table = self.registry.table(held);
            match awaited {
                Awaited::Message(Pattern { peer: Some(peer), .. }) => fabric.watch_peer(peer),
                Awaited::Message(_) => {
                    let carrier = table.carrier(&awaited).filter(|it| it.summary.spans_jobs());
                    let Some(senders) = carrier.map(|it| &it.summary.peers) else { continue };
                    senders.job_ranks().for_each(|peer| fabric.watch_peer(peer));
                    if let Some((transfer, error)) = transfer.zip(failures.check_any(senders).err())
                    {
                        failures.give_up(fabric, transfer, &error);
                    }
                }
                Awaited::Receive { .. } => {}
            }
        }
    }

    /// An agreement goes on without a member that has ended, however it did.
    fn watch_voters(&self, progress: &mut Progress) {
        let agreements = progress.waits.long.iter().filter_map(|wait| match &wait.need {
            Need::Agreement(members) => Some(members),
            _ => None,
        });
        for peer in Vec::from_iter(agreements.flat_map(Group::job_ranks)) {
            progress.fabric.watch_peer(peer);
            if progress.failures.check_rank(peer).is_err() {
                self.worker().declare_dead(progress, peer, "has ended");
            }
        }
    }
}
