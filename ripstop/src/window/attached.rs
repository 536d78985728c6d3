//! The memory that a rank has attached to a dynamic window.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::datatype::{Datatype, Runs};

/// The ends of the regions that begin at each address, oldest first. Regions may overlap: the
/// standard forbids that, but other libraries cannot tell, and so programs do it.
#[derive(Default)]
pub(super) struct Attached(BTreeMap<usize, Vec<usize>>);

impl Attached {
    pub(super) fn attach(&mut self, region: Range<usize>) {
        self.0.entry(region.start).or_default().push(region.end);
    }

    /// Says whether there was a region that begins there.
    pub(super) fn detach(&mut self, start: usize) -> bool {
        let Some(ends) = self.0.get_mut(&start) else { return false };
        ends.pop();
        if ends.is_empty() {
            self.0.remove(&start);
        }
        true
    }

    /// Whether it has all the data of `count` items at `address`, which lie within `hull`.
    pub(super) fn holds(
        &self,
        hull: Range<usize>,
        (address, count, datatype): (isize, usize, &Datatype),
    ) -> bool {
        if self.covers(hull) {
            return true;
        } else if datatype.contiguous_offset(count).is_some() {
            return false;
        }
        // Its gaps may be what lies between the regions.
        let runs = datatype.runs(address);
        (0..count as isize).all(|item| {
            runs.iter().all(|&Runs { offset, len, stride, count }| {
                let first = offset + item * datatype.extent();
                let mut starts = (0..count as isize).map(|run| (first + run * stride) as usize);
                starts.all(|start| self.covers(start..start + len))
            })
        })
    }

    fn covers(&self, mut bytes: Range<usize>) -> bool {
        while !bytes.is_empty() {
            let mut ends = self.0.range(..=bytes.start).rev().flat_map(|(_, ends)| ends);
            let Some(&end) = ends.find(|&&end| end > bytes.start) else { return false };
            bytes.start = end;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_may_span_regions_but_not_the_gaps_between_them() {
        let mut attached = Attached::default();
        [100..200, 120..130, 200..210, 300..310].into_iter().for_each(|it| attached.attach(it));
        assert!(
            attached.covers(125..210) && !attached.covers(125..211) && !attached.covers(99..101)
        );

        let two = |stride| Datatype::of_runs(&[Runs { offset: 0, len: 10, stride, count: 2 }]);
        assert!(attached.holds(200..310, (200, 1, &two(100))));
        assert!(!attached.holds(200..311, (200, 1, &two(101))));

        assert!(attached.detach(100) && !attached.detach(100));
        assert!(attached.covers(120..130) && !attached.covers(119..130));
    }
}
