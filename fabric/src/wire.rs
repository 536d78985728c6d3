//! The packets that ranks exchange, the same on every transport.
//!
//! A packet is a fixed-size [`Frame`] and a payload. Ranks are trusted to share a byte order.

use bytemuck::{Pod, Zeroable};

use crate::network::Rkey;
use crate::{Context, Envelope, Transfer};

/// The longest buffer that Rust allows; no honest length is greater.
const LENGTH_LIMIT: u64 = isize::MAX as u64;

/// A [`Header`] as it travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    /// The packet's kind in the low byte, and an eager message's length above it.
    pub(crate) label: u32,
    pub(crate) words: [u64; 3],
}

/// What a packet means. `send` and `receive` are ids in the table of the rank that made the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Header {
    /// A message of `len` bytes, sent on credit. The payload is its first piece.
    Eager { envelope: Envelope, len: usize },
    /// The payload is the next piece of the latest eager message.
    More,
    /// The rest of the latest eager message will not come.
    Broken,
    /// A message that stays with its sender until it is matched. The payload is its [`Terms`],
    /// and then a [`Loan`] if the receiver may read it.
    Offer { envelope: Envelope },
    /// The receiver wants `len` bytes of an offer as `Data`.
    Accept { send: Transfer, receive: Transfer, len: usize },
    /// The payload is the next piece of an accepted offer.
    Data { receive: Transfer },
    /// A receive has matched an offer, and wants no more of its bytes.
    Taken { send: Transfer },
    /// The sender wants an offer back, unless it has been matched.
    Withdraw { send: Transfer },
    /// The offer will never be matched.
    Withdrawn { send: Transfer },
    /// The other end of this transfer of yours is gone.
    Abort { transfer: Transfer },
    /// The receiver no longer holds this much of the sender's eager budget.
    Credit { bytes: usize },
    /// The payload is the next piece of `len` bytes that need no receive.
    Unmatched { inbox: Inbox, len: usize },
    /// The sender has run out of memory, which is why it will abandon its transfers.
    OutOfMemory,
}

/// Where a receiver keeps what is sent to it with no envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inbox {
    /// What ranks say about the job. It is not counted as traffic.
    Notices,
    /// Work for the receiver, and answers to that.
    Requests,
}

mod kind {
    pub(super) const EAGER: u8 = 1;
    pub(super) const MORE: u8 = 2;
    pub(super) const BROKEN: u8 = 3;
    pub(super) const OFFER: u8 = 4;
    pub(super) const ACCEPT: u8 = 5;
    pub(super) const DATA: u8 = 6;
    pub(super) const TAKEN: u8 = 7;
    pub(super) const WITHDRAW: u8 = 8;
    pub(super) const WITHDRAWN: u8 = 9;
    pub(super) const ABORT: u8 = 10;
    pub(super) const CREDIT: u8 = 11;
    pub(super) const NOTICE: u8 = 12;
    pub(super) const OUT_OF_MEMORY: u8 = 13;
    pub(super) const REQUEST: u8 = 14;
}

/// What is wrong with a packet.
pub(crate) type Flaw = &'static str;

impl Header {
    /// Out of line, the frame's words are read back behind a store that misses the cache.
    #[inline(always)]
    pub(crate) fn encode(self) -> Frame {
        let frame = |kind: u8, words| Frame { label: kind.into(), words };
        let words_of =
            |e: Envelope| [u64::from(e.context.0) | u64::from(e.source) << 32, e.tag, e.stamp];
        match self {
            Header::Eager { envelope, len } => {
                debug_assert!(len < 1 << 24);
                let label = u32::from(kind::EAGER) | (len as u32) << 8;
                Frame { label, words: words_of(envelope) }
            }
            Header::More => frame(kind::MORE, [0; 3]),
            Header::Broken => frame(kind::BROKEN, [0; 3]),
            Header::Offer { envelope } => frame(kind::OFFER, words_of(envelope)),
            Header::Accept { send, receive, len } => {
                frame(kind::ACCEPT, [send.0, receive.0, len as u64])
            }
            Header::Data { receive } => frame(kind::DATA, [receive.0, 0, 0]),
            Header::Taken { send } => frame(kind::TAKEN, [send.0, 0, 0]),
            Header::Withdraw { send } => frame(kind::WITHDRAW, [send.0, 0, 0]),
            Header::Withdrawn { send } => frame(kind::WITHDRAWN, [send.0, 0, 0]),
            Header::Abort { transfer } => frame(kind::ABORT, [transfer.0, 0, 0]),
            Header::Credit { bytes } => frame(kind::CREDIT, [bytes as u64, 0, 0]),
            Header::Unmatched { inbox: Inbox::Notices, len } => {
                frame(kind::NOTICE, [len as u64, 0, 0])
            }
            Header::Unmatched { inbox: Inbox::Requests, len } => {
                frame(kind::REQUEST, [len as u64, 0, 0])
            }
            Header::OutOfMemory => frame(kind::OUT_OF_MEMORY, [0; 3]),
        }
    }

    #[inline]
    pub(crate) fn decode(Frame { label, words: [a, b, c] }: Frame) -> Result<Header, Flaw> {
        let envelope =
            Envelope { context: Context(a as u32), source: (a >> 32) as u32, tag: b, stamp: c };
        Ok(match label as u8 {
            kind::EAGER => Header::Eager { envelope, len: (label >> 8) as usize },
            kind::MORE => Header::More,
            kind::BROKEN => Header::Broken,
            kind::OFFER => Header::Offer { envelope },
            kind::ACCEPT => {
                Header::Accept { send: Transfer(a), receive: Transfer(b), len: length(c)? }
            }
            kind::DATA => Header::Data { receive: Transfer(a) },
            kind::TAKEN => Header::Taken { send: Transfer(a) },
            kind::WITHDRAW => Header::Withdraw { send: Transfer(a) },
            kind::WITHDRAWN => Header::Withdrawn { send: Transfer(a) },
            kind::ABORT => Header::Abort { transfer: Transfer(a) },
            kind::CREDIT => Header::Credit { bytes: length(a)? },
            kind::NOTICE => Header::Unmatched { inbox: Inbox::Notices, len: length(a)? },
            kind::REQUEST => Header::Unmatched { inbox: Inbox::Requests, len: length(a)? },
            kind::OUT_OF_MEMORY => Header::OutOfMemory,
            _ => return Err("its kind is unknown"),
        })
    }

    /// The send whose offer this may be the last word on, after which its buffer is not read.
    pub(crate) fn answered_offer(&self) -> Option<Transfer> {
        match *self {
            Header::Accept { send, .. } | Header::Taken { send } | Header::Withdrawn { send } => {
                Some(send)
            }
            Header::Abort { transfer } => Some(transfer),
            _ => None,
        }
    }

    /// Whether it counts in [`Traffic`](crate::Traffic).
    #[inline]
    pub(crate) fn is_traffic(&self) -> bool {
        !matches!(self, Header::Credit { .. } | Header::Unmatched { inbox: Inbox::Notices, .. })
    }
}

fn length(word: u64) -> Result<usize, Flaw> {
    if word <= LENGTH_LIMIT { Ok(word as usize) } else { Err("a length is out of range") }
}

impl Frame {
    /// The bytes that it takes at the start of a network packet.
    pub(crate) const BYTES: usize = 32;

    /// Set in the label, above the kind, while the payload lies outside a shared-memory channel.
    pub(crate) const IN_BLOCK: u32 = 0x80;

    /// Writes it at the start of `packet`, and returns the room for the payload.
    #[inline]
    pub(crate) fn prefix(self, packet: &mut [u8]) -> &mut [u8] {
        let (head, payload) = packet.split_at_mut(Self::BYTES);
        let [a, b, c] = self.words;
        head.copy_from_slice(bytemuck::bytes_of(&[self.label.into(), a, b, c]));
        payload
    }

    /// The frame and the payload of a network packet.
    #[inline]
    pub(crate) fn split(packet: &[u8]) -> Result<(Frame, &[u8]), Flaw> {
        let (head, payload) = packet.split_at_checked(Self::BYTES).ok_or("it is too short")?;
        let [label, words @ ..]: [u64; 4] = bytemuck::pod_read_unaligned(head);
        Ok((Frame { label: label as u32, words }, payload))
    }
}

/// The start of the payload of an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Terms {
    pub(crate) send: u64,
    pub(crate) len: u64,
}

/// How a receiver can get an offered message without asking for it.
#[derive(Debug)]
pub(crate) enum Loan {
    /// A copy of a very short one, padded with zeros.
    Enclosed([u8; Loan::ENCLOSED]),
    /// Leave to read it where it lies, in one run of its sender's memory on this host.
    Near(Source),
    /// The same on another host.
    Far(Box<Rkey>),
}

/// Where an offered message lies, for a rank of the same host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Source {
    pub(crate) address: u64,
    /// How many recalls its sender had made. It may be read until the next.
    pub(crate) recalls: u64,
}

impl Terms {
    /// Reads the payload of an offer. The kinds of loan differ in length.
    pub(crate) fn decode(payload: &[u8]) -> Result<(Terms, Option<Loan>), Flaw> {
        const FLAW: Flaw = "an offer has the wrong length";
        let (terms, loan) = payload.split_at_checked(size_of::<Terms>()).ok_or(FLAW)?;
        let terms: Terms = bytemuck::pod_read_unaligned(terms);
        length(terms.len)?;
        if let Ok(bytes) = loan.try_into() {
            let fits = terms.len <= Loan::ENCLOSED as u64;
            return fits.then_some((terms, Some(Loan::Enclosed(bytes)))).ok_or(FLAW);
        }
        let near = bytemuck::try_pod_read_unaligned(loan).map(Loan::Near);
        match near.or_else(|_| bytemuck::try_pod_read_unaligned(loan).map(Box::new).map(Loan::Far))
        {
            Ok(loan) => Ok((terms, Some(loan))),
            Err(_) if loan.is_empty() => Ok((terms, None)),
            Err(_) => Err(FLAW),
        }
    }
}

impl Loan {
    /// A few numbers, which add little to what an unmatched offer takes anyway.
    pub(crate) const ENCLOSED: usize = {
        let len = 32;
        assert!(len != size_of::<Source>() && len != size_of::<Rkey>());
        len
    };

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Loan::Enclosed(bytes) => bytes,
            Loan::Near(source) => bytemuck::bytes_of(source),
            Loan::Far(rkey) => bytemuck::bytes_of(&**rkey),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(4096))]

        #[test]
        fn any_bytes_are_refused_or_survive_a_round_trip(
            kind in 0u8..16,
            mut packet in vec(prop_oneof![Just(0), any::<u8>()], 0..80),
        ) {
            if let Some(first) = packet.first_mut() {
                *first = kind;
            }
            let Ok((frame, payload)) = Frame::split(&packet) else {
                prop_assert!(packet.len() < Frame::BYTES);
                return Ok(());
            };
            if let Ok((terms, loan)) = Terms::decode(payload) {
                let again = [bytemuck::bytes_of(&terms), loan.as_ref().map_or(&[], Loan::bytes)];
                prop_assert!(terms.len <= LENGTH_LIMIT && again.concat() == payload);
            }
            if let Ok(header) = Header::decode(frame) {
                let mut again = vec![0; packet.len()];
                header.encode().prefix(&mut again).copy_from_slice(payload);
                let (frame, same_payload) = Frame::split(&again).unwrap();
                prop_assert_eq!((Header::decode(frame), same_payload), (Ok(header), payload));
            }
        }
    }

    #[test]
    fn absurd_lengths_are_refused() {
        let notice = Header::Unmatched { inbox: Inbox::Notices, len: usize::MAX };
        let credit = Header::Credit { bytes: usize::MAX };
        assert!(Header::decode(notice.encode()).is_err());
        assert!(Header::decode(credit.encode()).is_err());
        assert!(Terms::decode(&[0xff; size_of::<Terms>()]).is_err());
    }
}
