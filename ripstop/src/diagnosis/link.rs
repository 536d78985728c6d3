//! Tells a dead network from a rank that is computing, and ends the job for the former.
//!
//! During an inquiry, a rank sends a *ping* after whatever it has sent to another host, so it opens
//! no new connection. If it then polls for a whole host timeout and hears nothing, it says so by way
//! of the launcher. If the other has been polling all that time too, only the network can be at
//! fault.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ripstop_fabric::{Fabric, Traffic};
use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::linux;
use crate::process::Process;
use crate::progress::{Incoming, Notice};

/// A rank that lets this long go by between two ticks has not been polling.
const ABSENCE: Duration = Duration::from_millis(500);
/// How often pings are sent and looked at.
const PERIOD: Duration = Duration::from_secs(1);
/// A host that moves this much in a period may have a ping queued behind long messages.
const BUSY_BYTES: u64 = 1 << 20;
/// A rank that computes for hours keeps all that it is told, so it is told ever more seldom, down to
/// once in this many host timeouts.
const MOST_TIMEOUTS: u32 = 60;

#[derive(Serialize, Deserialize)]
enum Probe {
    Ping,
    Pong,
    /// The receiver has left the sender's ping unanswered for a host timeout.
    Silence {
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
    /// The unanswered ones.
    pings: BTreeMap<usize, Ping>,
    /// For each rank that has been pinged, how many packets had been sent to it by then.
    covered: BTreeMap<usize, u64>,
    /// The rank that was last pinged again, in case a link has died under a long transfer.
    last_repeated: usize,
}

struct Ping {
    /// The traffic with its rank, and since when that has stood still.
    traffic: Traffic,
    since: Instant,
    /// How often its rank has been told of the silence.
    told: u32,
}

impl Links {
    pub(super) fn new(process: &'static Process) -> Self {
        let now = Instant::now();
        Self {
            process,
            polling_since: now,
            last_tick: now,
            last_look: now,
            host_bytes: 0,
            pings: BTreeMap::new(),
            covered: BTreeMap::new(),
            last_repeated: 0,
        }
    }

    pub(super) fn on_tick(&mut self, fabric: &mut Fabric, inquiry: &Inquiry) {
        let now = self.note_polling();
        let Some(timeout) = self.process.job.host_timeout() else { return };
        if now < self.last_look + PERIOD {
            return;
        }
        self.last_look = now;
        if inquiry.is_underway() {
            let doubtful = self.doubtful(fabric).into_iter().chain(inquiry.silent());
            for rank in doubtful.filter(|&rank| !self.process.shares_host_with(rank)) {
                self.pings.entry(rank).or_insert_with(|| {
                    Probe::Ping.send_directly(fabric, [rank]);
                    let traffic = fabric.traffic(rank);
                    self.covered.insert(rank, traffic.sent);
                    Ping { traffic, since: now, told: 0 }
                });
            }
        }
        let ranks = self.overdue(fabric, timeout, now);
        if !ranks.is_empty() {
            Probe::Silence { host: linux::host_name() }.relay(self.process, ranks);
        }
    }

    /// The ranks that have been sent something since their last ping, and one of the rest in turn.
    fn doubtful(&mut self, fabric: &Fabric) -> Vec<usize> {
        let in_turn = self.covered.range(self.last_repeated + 1..).chain(&self.covered);
        let repeated = in_turn.map(|(&rank, _)| rank).next();
        self.last_repeated = repeated.unwrap_or(0);
        let is_uncovered =
            |rank: &usize| fabric.traffic(*rank).sent != *self.covered.get(rank).unwrap_or(&0);
        (0..self.process.job_size()).filter(is_uncovered).chain(repeated).collect()
    }

    pub(super) fn on_notice(&mut self, fabric: &mut Fabric, notice: &Incoming) {
        match notice.read() {
            Some(Probe::Ping) => Probe::Pong.send_directly(fabric, [notice.from]),
            Some(Probe::Pong) => _ = self.pings.remove(&notice.from),
            Some(Probe::Silence { host }) => self.answer_for_silence(notice.from, &host),
            None => {}
        }
    }

    /// The ranks whose pings have had their time, which then starts again.
    fn overdue(&mut self, fabric: &Fabric, timeout: Duration, now: Instant) -> Vec<usize> {
        if self.pings.is_empty() {
            return Vec::new();
        }
        let before = std::mem::replace(&mut self.host_bytes, linux::network_bytes());
        let is_busy = self.host_bytes.abs_diff(before) >= BUSY_BYTES;
        let overdue = self.pings.iter_mut().filter_map(|(&rank, ping)| {
            let has_moved = is_busy || ping.traffic != fabric.traffic(rank);
            let patience = timeout * ping.told.clamp(1, MOST_TIMEOUTS);
            let is_overdue = !has_moved && now >= self.polling_since.max(ping.since) + patience;
            if has_moved || is_overdue {
                (ping.traffic, ping.since) = (fabric.traffic(rank), now);
            }
            ping.told += u32::from(is_overdue);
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
