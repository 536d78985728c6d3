//! Which ranks read and write for the others, and which pieces of the file each takes.
//!
//! The file is cut into equal, aligned pieces, which are dealt to the aggregators in turn. So no
//! block has two writers, and if a piece is a stripe, each server always sees the same few clients.

use std::ops::Range;

use crate::hints::Hints;

/// Unless hints say otherwise. One process cannot keep a fast file system busy.
const PER_HOST: usize = 4;

/// A piece is not made shorter than this merely to give every aggregator one.
const WORTH_AN_AGGREGATOR: usize = 256 << 10;

/// Where a file's ranks run, and what its file system asks of them.
pub(crate) struct Surroundings {
    /// The first rank of each host, then the second of each, and so on.
    candidates: Vec<usize>,
    /// How many ranks of its host come before each of those.
    places: Vec<usize>,
    block_bytes: usize,
    /// Whether hosts might undo each other's writes to one page, so that only one host may write.
    pub(crate) is_incoherent: bool,
}

impl Surroundings {
    /// `places` has, for each rank, how many ranks of its host come before it.
    pub(crate) fn new(
        mut places: Vec<usize>,
        block_bytes: usize,
        is_cached_by_hosts: bool,
    ) -> Self {
        let mut candidates = Vec::from_iter(0..places.len());
        candidates.sort_by_key(|&rank| places[rank]);
        places.sort_unstable();
        let is_incoherent = is_cached_by_hosts && places.get(1) == Some(&0);
        Self { candidates, places, block_bytes: block_bytes.max(1), is_incoherent }
    }

    pub(crate) fn aggregators(&self, hints: &Hints) -> &[usize] {
        let up_to = |per_host| self.places.partition_point(|&place| place < per_host);
        let count = match (hints.aggregators, hints.aggregators_per_host) {
            (0, 0) if self.is_incoherent => 1,
            (0, 0) => up_to(PER_HOST),
            (0, per_host) => up_to(per_host),
            (count, 0) => count.min(self.candidates.len()),
            (count, per_host) => count.min(up_to(per_host)),
        };
        let suits = |count: &usize| {
            hints.stripes.is_multiple_of(*count) || count.is_multiple_of(hints.stripes)
        };
        &self.candidates[..(1..=count).rfind(suits).unwrap_or(1)]
    }

    /// The pieces for a call that touches `span`.
    pub(crate) fn domains(&self, hints: &Hints, span: Range<usize>) -> Domains<'_> {
        let aggregators = self.aggregators(hints);
        let unit = if hints.stripe_bytes > 0 { hints.stripe_bytes } else { self.block_bytes };
        let (piece_bytes, origin) = match hints.buffer_bytes {
            buffer if buffer < unit => (buffer, 0),
            _ if hints.stripes > 1 && aggregators.len() > 1 => (unit, 0),
            buffer => {
                let origin = span.start - span.start % unit;
                let share = (span.end - origin).div_ceil(aggregators.len());
                (share.max(WORTH_AN_AGGREGATOR).div_ceil(unit).min(buffer / unit) * unit, origin)
            }
        };
        Domains { aggregators, origin, piece_bytes }
    }
}

/// How one call cuts up the file.
pub(crate) struct Domains<'a> {
    aggregators: &'a [usize],
    /// Where the first aggregator's first piece starts.
    origin: usize,
    piece_bytes: usize,
}

impl Domains<'_> {
    /// One piece for each aggregator, with its rank, from the piece that holds `offset` on.
    pub(crate) fn round(&self, offset: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Self { aggregators, origin, piece_bytes } = *self;
        let first = (offset - origin) / piece_bytes;
        (first..first + aggregators.len()).map(move |index| {
            let start = origin + index * piece_bytes;
            (aggregators[index % aggregators.len()], start..start + piece_bytes)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// Three hosts of six ranks.
    fn cluster(is_cached_by_hosts: bool) -> Surroundings {
        Surroundings::new((0..18).map(|rank| rank % 6).collect(), 4096, is_cached_by_hosts)
    }

    fn hints(pairs: &[(&str, &str)]) -> Hints {
        let pairs = Vec::from_iter(pairs.iter().map(|&(key, value)| (key.into(), value.into())));
        Hints::default().with(&pairs, |warning| panic!("{warning}"))
    }

    #[test]
    fn aggregators_are_spread_over_the_hosts() {
        let chosen = |pairs: &[_]| cluster(false).aggregators(&hints(pairs)).to_vec();
        assert_eq!(chosen(&[]), [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15]);
        assert_eq!(chosen(&[("cb_nodes", "4")]), [0, 6, 12, 1]);
        assert_eq!(chosen(&[("cb_nodes", "99")]).len(), 18);
        assert_eq!(chosen(&[("cb_config_list", "*:1")]), [0, 6, 12]);
        assert_eq!(chosen(&[("striping_factor", "5")]).len(), 10);
        assert_eq!(chosen(&[("striping_factor", "16")]).len(), 8);
        assert_eq!(cluster(true).aggregators(&hints(&[])), [0]);
    }

    #[test]
    fn a_server_keeps_its_aggregator_wherever_a_call_starts() {
        let cluster = cluster(false);
        let pairs = [("striping_factor", "3"), ("striping_unit", "1048576"), ("cb_nodes", "3")];
        for start in [0, 5, 4 * MIB + 1, 11 * MIB] {
            for (rank, piece) in cluster.domains(&hints(&pairs), start..99 * MIB).round(start) {
                assert_eq!(
                    (rank, piece.start % MIB, piece.len()),
                    (piece.start / MIB % 3 * 6, 0, MIB)
                );
            }
        }
    }

    #[test]
    fn pieces_are_whole_blocks_that_fit_the_buffer() {
        let (cluster, hints) = (cluster(false), hints(&[("cb_buffer_size", "1000000")]));
        let first =
            |span: Range<usize>| cluster.domains(&hints, span.clone()).round(span.start).next();
        assert_eq!(first(5000..99 * MIB), Some((0, 4096..245 * 4096)));
        assert_eq!(first(0..6 * MIB), Some((0, 0..MIB / 2)));
    }
}
