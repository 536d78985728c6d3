//! Feeds one rank arbitrary packets between arbitrary calls. It must neither panic nor write
//! outside a receive, nor to one that has ended.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::Union;
use ripstop_topology::Host;

use super::Protocol;
use crate::business_cards::BusinessCards;
use crate::links::Links;
use crate::network::Rkey;
use crate::shm::SharedMemory;
use crate::sink::Sink;
use crate::wire::{Frame, Loan, Source, Terms};
use crate::{Config, Context, Envelope, Error, Mode, OutOfBand, Pattern, Span, Transfer};

const ROOM: usize = 10_000;
const UNTOUCHED: u8 = 0xee;
static DATA: [u8; ROOM] = [1; ROOM];

struct Alone;

impl OutOfBand for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        Ok(vec![mine.to_vec()])
    }
}

#[derive(Clone, Debug)]
enum Step {
    Packet(Frame, Vec<u8>),
    Send(usize, Mode),
    Receive(usize),
    Claim,
    Cancel(usize),
    Abandon(usize),
    Progress,
}

/// Mostly small numbers, which are valid ids, tags and lengths.
fn word() -> impl Strategy<Value = u64> + Clone {
    prop_oneof![6 => Just(0), 6 => 0..6u64, 1 => 0..2 * ROOM as u64, 1 => any::<u64>()]
}

fn step() -> impl Strategy<Value = Step> {
    let len = || prop_oneof![0..6usize, 0..ROOM];
    // With no loan, and with each kind.
    let terms = [0, Loan::ENCLOSED, size_of::<Source>(), size_of::<Rkey>()]
        .map(|loan| vec(word(), (size_of::<Terms>() + loan) / size_of::<u64>()));
    let terms = Union::new(terms).prop_map(|words| bytemuck::cast_slice(&words).to_vec());
    let payload = prop_oneof![Just(vec![]), terms, len().prop_map(|len| vec![1; len])];
    let packet = (0..14u32, word(), [word(), word(), word()], payload);
    prop_oneof![
        3 => packet.prop_map(|(kind, len, words, payload)| {
            Step::Packet(Frame { label: kind | (len as u32) << 8, words }, payload)
        }),
        2 => len().prop_map(|len| Step::Send(len, Mode::Standard)),
        2 => len().prop_map(|len| Step::Send(len, Mode::Synchronous)),
        3 => len().prop_map(Step::Receive),
        1 => Just(Step::Claim),
        1 => any::<usize>().prop_map(Step::Cancel),
        1 => any::<usize>().prop_map(Step::Abandon),
        3 => Just(Step::Progress),
    ]
}

fn run(host: &Host, steps: Vec<Step>) {
    let mut cards = BusinessCards::exchange(&Alone, host, &Config::default(), &[]).unwrap();
    let links = &mut Links::new(
        SharedMemory::open(cards.local_ranks(&[0]), host.caches(), false).unwrap().0,
        None,
        &[0],
        0,
    );
    let mut protocol = Protocol::new(1, host.caches(), false);
    let context = Context::BOOTSTRAP;
    let envelope = Envelope { context, source: 0, tag: 0, stamp: 0 };
    let pattern = Pattern { context, source: None, tag: None, peer: Some(0) };
    let data = |len| Span::Contiguous { address: DATA.as_ptr().cast_mut(), len };
    let mut claims = Vec::new();
    // Each transfer, its buffer, and how much of that it may write.
    let mut started: Vec<(Transfer, Vec<u8>, usize)> = Vec::new();
    for step in steps {
        let mut buffer = vec![UNTOUCHED; 2 * ROOM];
        let mut span = |len| Span::Contiguous { address: buffer.as_mut_ptr(), len };
        let pick = |dice: usize| dice.checked_rem(started.len());
        match step {
            Step::Packet(frame, payload) => _ = protocol.packet(0, frame, &payload),
            Step::Send(len, mode) => {
                // SAFETY: the data is static.
                let send = unsafe { protocol.send(links, 0, &envelope, data(len), mode) };
                started.push((send, buffer, 0));
            }
            Step::Receive(len) => {
                // SAFETY: `started` keeps the buffer.
                let receive = unsafe {
                    match claims.pop() {
                        Some(id) => protocol.receive_stored(links, id, span(len)),
                        None => protocol.receive(links, &pattern, span(len)),
                    }
                };
                started.push((receive, buffer, len));
            }
            Step::Claim => claims.extend(protocol.claim(&pattern).map(|(claimed, _)| claimed.0)),
            Step::Cancel(dice) => _ = pick(dice).map(|at| protocol.cancel(links, started[at].0)),
            Step::Abandon(dice) => {
                let Some((transfer, buffer, writable)) = pick(dice).map(|at| &mut started[at])
                else {
                    continue;
                };
                protocol.abandon(links, *transfer);
                buffer[..std::mem::take(writable)].fill(UNTOUCHED);
            }
            Step::Progress => {
                assert!(matches!(protocol.progress(links), Ok(_) | Err(Error::Malformed { .. })));
            }
        }
    }
    protocol.fail_peer(links, 0, Error::PeerFailed { peer: 0 });
    for (transfer, buffer, writable) in started {
        let is_abandoned = protocol.transfers.get(transfer).is_none();
        let outcome = protocol.transfers.take(transfer);
        assert!(outcome.is_some() || is_abandoned, "a transfer outlived its peer");
        assert!(buffer[writable..] == [UNTOUCHED; 2 * ROOM][writable..]);
    }
}

#[test]
fn no_sequence_of_packets_breaks_a_rank() {
    let host = Host::discover().unwrap();
    proptest!(crate::seeded(2000), |(steps in vec(step(), 0..30))| run(&host, steps));
}
