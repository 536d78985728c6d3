//! Noticing that a stranger has ended, so that no wait for it is for ever.
//!
//! One that dies counts as any dead rank does. One that has finalized breaks nothing, since what it
//! sent may yet complete a collective: only the calls that need more of it fail.

use ripstop_fabric::{Awaited, Departure, Pattern};

use super::Dynamic;
use crate::progress::{Listener, Need, Progress};
use crate::{Error, ErrorKind, Group};

impl Listener for Dynamic {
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
        if has_died {
            return self.worker().declare_dead(progress, peer, "has died");
        }
        let title = self.worker().process.roster.title(peer);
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
