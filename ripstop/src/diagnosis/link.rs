//! Tells a dead network from a rank that is computing, and ends the job for the former.
//!
//! A rank that does not answer an inquiry is sent a *ping*. If the pinger then polls for a whole
//! host timeout and hears nothing, it says so by way of the launcher. If the other has been polling
//! all that time too, only the network can be at fault.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ripstop_fabric::{Fabric, Traffic};
use serde::{Deserialize, Serialize};

use super::linux;
use crate::process::Process;
use crate::progress::{Incoming, Notice};

/// A rank that lets this long go by between two ticks has not been polling.
const ABSENCE: Duration = Duration::from_millis(500);
/// How often pings are sent and looked at.
const PERIOD: Duration = Duration::from_secs(1);
/// A host that moves this much in a period may have a ping queued behind long messages.
const BUSY_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
enum Probe {
    Ping,
    Pong,
    /// These job ranks have left the sender's pings unanswered for a host timeout.
    Silence {
        ranks: Vec<usize>,
        host: String,
    },
}

impl Notice for Probe {
    const PROTOCOL: u8 = b'l';
}

/// This rank's view of its links to other hosts.
pub(super) struct Links {
    process: &'static Process,
    polling_since: Instant,
    last_tick: Instant,
    last_look: Instant,
    /// What the host's interfaces had moved then.
    host_bytes: u64,
    /// For each unanswered ping: the traffic with its rank, and since when that has stood still.
    pings: BTreeMap<usize, (Traffic, Instant)>,
}

impl Links {
    pub(super) fn new(process: &'static Process) -> Self {
        let (now, pings) = (Instant::now(), BTreeMap::new());
        Self { process, polling_since: now, last_tick: now, last_look: now, host_bytes: 0, pings }
    }

    /// `silent` are the job ranks that owe this one an answer.
    pub(super) fn on_tick(&mut self, fabric: &mut Fabric, silent: impl Iterator<Item = usize>) {
        let now = self.note_polling();
        let Some(timeout) = self.process.job.host_timeout() else { return };
        if now < self.last_look + PERIOD {
            return;
        }
        self.last_look = now;
        for rank in silent.filter(|&rank| !self.process.shares_host_with(rank)) {
            self.pings.entry(rank).or_insert_with(|| {
                Probe::Ping.send(fabric, [rank]);
                (fabric.traffic(rank), now)
            });
        }
        let ranks = self.overdue(fabric, timeout, now);
        if !ranks.is_empty() {
            Probe::Silence { ranks, host: linux::host_name() }.relay(self.process.job);
        }
    }

    pub(super) fn on_notice(&mut self, fabric: &mut Fabric, notice: &Incoming) {
        match notice.read() {
            Some(Probe::Ping) => Probe::Pong.send(fabric, [notice.from]),
            Some(Probe::Pong) => _ = self.pings.remove(&notice.from),
            Some(Probe::Silence { ranks, host }) if ranks.contains(&self.process.rank()) => {
                self.answer_for_silence(notice.from, &host);
            }
            _ => {}
        }
    }

    /// The ranks whose pings have had their time, which then starts again.
    fn overdue(&mut self, fabric: &Fabric, timeout: Duration, now: Instant) -> Vec<usize> {
        if self.pings.is_empty() {
            return Vec::new();
        }
        let before = std::mem::replace(&mut self.host_bytes, linux::network_bytes());
        let is_busy = self.host_bytes.abs_diff(before) >= BUSY_BYTES;
        let overdue = self.pings.iter_mut().filter_map(|(&rank, (traffic, since))| {
            let has_moved = is_busy || *traffic != fabric.traffic(rank);
            let is_overdue = !has_moved && now >= self.polling_since.max(*since) + timeout;
            if has_moved || is_overdue {
                (*traffic, *since) = (fabric.traffic(rank), now);
            }
            is_overdue.then_some(rank)
        });
        overdue.collect()
    }

    /// Ends the job, unless this rank's own absence explains why `other` has not heard from it.
    fn answer_for_silence(&mut self, other: usize, other_host: &str) {
        let (job, host, now) = (self.process.job, linux::host_name(), self.note_polling());
        // Ranks that only act as hosts of their own have no link to lose.
        if let Some(timeout) = job.host_timeout()
            && now >= self.polling_since + timeout
            && host != other_host
        {
            let (me, seconds) = (job.rank(), timeout.as_secs());
            let message = format!(
                "ripstop: the link between {other_host} and {host} is dead: ranks {other} and {me} \
                 have both waited {seconds} s and heard nothing, though the launcher reaches both \
                 hosts (see --host-timeout); ending the job"
            );
            job.abort(1, &message);
        }
    }

    /// Gives the time.
    fn note_polling(&mut self) -> Instant {
        let now = Instant::now();
        if now > std::mem::replace(&mut self.last_tick, now) + ABSENCE {
            self.polling_since = now;
        }
        now
    }
}
