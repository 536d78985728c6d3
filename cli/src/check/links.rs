//! Timing the links between hosts, through one rank of each.
//!
//! Each figure is the best of several, since a disturbance only ever makes one worse.

use std::time::{Duration, Instant};

use ripstop::{Communicator, Result};
use serde::{Deserialize, Serialize};

/// In a round each host has one partner. So up to 16 hosts, all pairs are timed.
const MOST_ROUNDS: usize = 15;
const TRIPS: usize = 200;
const SIZES: [usize; 5] = [64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20];
/// A throttled link lets short bursts through, so a size below this counts only if it is the last.
const BEYOND_BURST: usize = 4 << 20;
const REPEATS: usize = 8;
/// A measurement goes no further once it has taken this long.
const ENOUGH: Duration = Duration::from_millis(150);
const DATA: u32 = 0;
const END: u32 = 1;

/// One direction between two hosts, by their places in the report.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) from: usize,
    pub(super) to: usize,
    /// Half a round trip.
    pub(super) latency_us: f64,
    pub(super) gb_per_s: f64,
}

/// Gives the links that lead out of this rank's host.
pub(super) fn time(leaders: &Communicator) -> Result<Vec<Link>> {
    let (me, mut buffer) = (leaders.rank(), vec![1u8; SIZES[SIZES.len() - 1]]);
    let mut links = Vec::new();
    for partner in partners(me, leaders.size()) {
        leaders.barrier()?;
        let Some(other) = partner else { continue };
        for sender in [me.min(other), me.max(other)] {
            match sender == me {
                true => links.push(measure(leaders, other, &buffer)?),
                false => acknowledge(leaders, other, &mut buffer)?,
            }
        }
    }
    Ok(links)
}

/// A round-robin tournament, or rounds spread evenly through one.
fn partners(host: usize, hosts: usize) -> impl Iterator<Item = Option<usize>> {
    // These hosts pair off by their sum. The one left over meets the last, if there is one more.
    let circle = (hosts - 1) | 1;
    let rounds = circle.min(MOST_ROUNDS);
    (0..rounds).map(move |round| {
        let left_over = round * circle / rounds;
        let partner = match host {
            _ if host == circle => left_over,
            _ if host == left_over => circle,
            _ => (2 * left_over + circle - host) % circle,
        };
        (partner < hosts).then_some(partner)
    })
}

fn measure(on: &Communicator, to: usize, buffer: &[u8]) -> Result<Link> {
    let best_trip = |bytes: usize, most: usize| -> Result<Duration> {
        let (began, mut best) = (Instant::now(), Duration::MAX);
        for _ in (0..most).take_while(|&done| done == 0 || began.elapsed() < ENOUGH) {
            let start = Instant::now();
            on.send(&buffer[..bytes], to, DATA)?;
            on.receive::<u8>(&mut [], to, DATA)?;
            best = best.min(start.elapsed());
        }
        Ok(best)
    };
    // The first makes the connection.
    best_trip(0, 1)?;
    let latency_us = best_trip(0, TRIPS)?.as_secs_f64() * 1e6 / 2.0;
    let mut gb_per_s = 0.0;
    for bytes in SIZES {
        best_trip(bytes, 1)?;
        let time = best_trip(bytes, REPEATS)?;
        let earlier = if bytes > BEYOND_BURST { gb_per_s } else { 0.0 };
        gb_per_s = f64::max(earlier, bytes as f64 / time.as_secs_f64() / 1e9);
        if time > ENOUGH / 3 {
            break;
        }
    }
    on.send::<u8>(&[], to, END)?;
    Ok(Link { from: on.rank(), to, latency_us, gb_per_s })
}

fn acknowledge(on: &Communicator, from: usize, buffer: &mut [u8]) -> Result<()> {
    while on.receive(buffer, from, ripstop::Any)?.tag == DATA {
        on.send::<u8>(&[], from, DATA)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn partners_agree_and_few_hosts_all_meet() {
        for hosts in (1..20).chain([53, 100]) {
            let all = Vec::from_iter((0..hosts).map(|it| Vec::from_iter(partners(it, hosts))));
            for (host, rounds) in all.iter().enumerate() {
                for (round, other) in rounds.iter().enumerate() {
                    assert!(other.is_none_or(|it| it != host && all[it][round] == Some(host)));
                }
                let met = rounds.iter().flatten().collect::<BTreeSet<_>>().len();
                assert!(if hosts <= 16 { met == hosts - 1 } else { met >= MOST_ROUNDS - 1 });
            }
        }
    }
}
