//! Proof that the chosen interfaces reach from host to host, before the job depends on them.
//!
//! A provider does not tell an unreachable peer from a busy one: both refuse sends for ever. At the
//! start every rank is polling, so silence then does mean that there is no way through.

use std::ptr;
use std::time::{Duration, Instant};

use super::endpoint::{Address, Endpoint, Label, Refusal};

/// The ranks that `rank` shakes hands with: one on the next host, and those on the host
/// before that pick it. `hosts` gives each rank's host, numbered densely.
pub(super) fn partners(hosts: &[usize], rank: usize) -> Vec<usize> {
    let count = hosts.iter().max().map_or(1, |last| last + 1);
    let ranks_of = |host| (0..hosts.len()).filter(|&r| hosts[r] == host).collect::<Vec<_>>();
    let [before, here, after] =
        [count - 1, 0, 1].map(|step| ranks_of((hosts[rank] + step) % count));
    // Neighbours on a host take different devices, so the shift tries the paths between rails too.
    let pick = |place: usize, among: &[usize]| among[(place + 1) % among.len()];
    let mut partners: Vec<_> = (before.iter().enumerate())
        .filter_map(|(place, &other)| (pick(place, &here) == rank).then_some(other))
        .chain(here.iter().position(|&r| r == rank).map(|place| pick(place, &after)))
        .collect();
    partners.sort_unstable();
    partners.dedup();
    partners
}

/// Exchanges the job's key with each partner, and returns the endpoint with nothing posted on it.
/// If a send fails or time runs out, returns a partner that was not reached.
pub(super) fn handshake(
    endpoint: Endpoint,
    addresses: &[Address],
    partners: &[usize],
    (rank, key): (usize, [u8; 16]),
    timeout: Duration,
) -> Result<Endpoint, usize> {
    let greeting = |rank: usize| [&key[..], &(rank as u64).to_le_bytes()].concat();
    let mine = greeting(rank);
    let mut inbox: Vec<_> = partners.iter().map(|_| vec![0u8; mine.len()]).collect();
    // Bound after the buffers, so that it closes before they are freed.
    let mut endpoint = endpoint;

    let mut unposted: Vec<_> = (0..inbox.len()).map(|buffer| Label::Receive { buffer }).collect();
    unposted.extend(partners.iter().map(|&peer| Label::Send { peer, buffer: 0 }));
    let (mut unheard, mut unsent) = (partners.to_vec(), partners.to_vec());
    let mut completions = Vec::new();
    let start = Instant::now();
    while let Some(&missing) = unheard.first().or(unsent.first()) {
        // SAFETY: the buffers outlive the endpoint unless all operations complete, and one is read
        // only between its completion and its next posting.
        unposted.retain(|&label| unsafe {
            let posted = match label {
                Label::Receive { buffer } => {
                    endpoint.receive(ptr::from_mut(&mut inbox[buffer][..]), label)
                }
                Label::Send { peer, .. } => {
                    endpoint.send(addresses[peer], ptr::from_ref(&mine[..]), label)
                }
                _ => unreachable!("only those are listed"),
            };
            matches!(posted, Err(Refusal::Busy))
        });
        if endpoint.poll(&mut completions).is_err() || start.elapsed() > timeout {
            return Err(missing);
        }
        if completions.is_empty() {
            std::thread::sleep(Duration::from_micros(100));
        }
        for (label, result) in completions.drain(..) {
            match (label, result) {
                (Label::Send { peer, .. }, Ok(_)) => unsent.retain(|&other| other != peer),
                (Label::Send { peer, .. }, Err(_)) => return Err(peer),
                (Label::Receive { buffer }, result) => {
                    let sender = |&peer: &usize| result.is_ok() && inbox[buffer] == greeting(peer);
                    match unheard.iter().position(sender) {
                        Some(at) => drop(unheard.remove(at)),
                        None => unposted.push(label),
                    }
                }
                _ => unreachable!("only those were posted"),
            }
        }
    }
    Ok(endpoint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_are_mutual_and_on_other_hosts() {
        for hosts in [&[0, 1][..], &[0, 0, 0, 1, 1, 2], &[0, 1, 2, 0, 1, 2, 0], &[0, 1, 1, 1, 1]] {
            for rank in 0..hosts.len() {
                let found = partners(hosts, rank);
                assert!(!found.is_empty());
                for peer in found {
                    assert_ne!(hosts[peer], hosts[rank]);
                    assert!(partners(hosts, peer).contains(&rank), "{hosts:?}: {rank}, {peer}");
                }
            }
        }
    }
}
