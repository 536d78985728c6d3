//! The layout of a *frame*: one libfabric message, made of a header and any number of records.

use bytemuck::{Pod, Zeroable};

pub(super) const HEADER_BYTES: usize = size_of::<Header>();
/// What a record adds to its contents, before padding.
pub(super) const PREFIX_BYTES: usize = size_of::<Prefix>();

/// The start of every frame. A frame that has nothing else only deals in credit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub key: [u8; 16],
    pub source: u32,
    /// This frame's place among those with records from `source` to this rank. Wraps.
    pub number: u32,
    pub terms: Terms,
}

/// All that a rank has to tell a peer about credit, so that only the newest matters. Counts wrap.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Terms {
    /// Counts the rank's headers to this peer.
    pub serial: u32,
    /// All the frames that it has ever granted the peer.
    pub limit: u32,
    /// All the frames of the peer's grants that it has ever given back.
    pub returned: u32,
    /// The peer must give back any credit beyond this.
    pub keep: u16,
    /// Whether the peer will be granted more without asking.
    pub renews: u8,
    /// Whether the rank has a frame to send, and no credit.
    pub asks: u8,
}

/// How far `later` is past `earlier`, on numbers that wrap.
pub(super) fn lead(later: u32, earlier: u32) -> i32 {
    later.wrapping_sub(earlier) as i32
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Prefix {
    len: u32,
    kind: u32,
}

/// Whom a record is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// The network's caller.
    Packet,
    /// The bulk protocol.
    Control,
}

/// A frame's header and its records, unless it is too short to be one.
pub(super) fn split(frame: &[u8]) -> Option<(Header, &[u8])> {
    let (header, records) = frame.split_at_checked(HEADER_BYTES)?;
    Some((bytemuck::pod_read_unaligned(header), records))
}

/// The room that a record of `len` bytes takes.
pub(super) fn record_bytes(len: usize) -> usize {
    PREFIX_BYTES + len.next_multiple_of(PREFIX_BYTES)
}

/// Starts a record at the front of `room`, and returns the place for its contents.
pub(super) fn begin_record(room: &mut [u8], kind: Kind, len: usize) -> &mut [u8] {
    let (prefix, rest) = room.split_at_mut(PREFIX_BYTES);
    prefix.copy_from_slice(bytemuck::bytes_of(&Prefix { len: len as u32, kind: kind as u32 }));
    &mut rest[..len]
}

/// Takes the first record off `records`, unless it is malformed.
pub(super) fn next_record<'a>(records: &mut &'a [u8]) -> Option<(Kind, &'a [u8])> {
    let prefix: Prefix = bytemuck::pod_read_unaligned(records.get(..PREFIX_BYTES)?);
    let kind = [Kind::Packet, Kind::Control].into_iter().find(|&k| k as u32 == prefix.kind)?;
    let len = prefix.len as usize;
    let (record, rest) = records.split_at_checked(record_bytes(len))?;
    *records = rest;
    Some((kind, &record[PREFIX_BYTES..][..len]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn records_come_back_whole_and_a_cut_one_is_refused(
            contents in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..40), 1..6),
            cut in 1..PREFIX_BYTES,
        ) {
            let mut frame = Vec::new();
            for bytes in &contents {
                let start = frame.len();
                frame.resize(start + record_bytes(bytes.len()), 0);
                begin_record(&mut frame[start..], Kind::Packet, bytes.len()).copy_from_slice(bytes);
            }
            let read = |mut records| -> Vec<_> {
                std::iter::from_fn(|| next_record(&mut records).map(|(_, bytes)| bytes)).collect()
            };
            prop_assert_eq!(read(&frame), &contents[..]);
            prop_assert_eq!(read(&frame[..frame.len() - cut]), &contents[..contents.len() - 1]);
        }
    }
}
