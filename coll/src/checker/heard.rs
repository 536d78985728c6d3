//! Which ranks one knows to have begun the call, from what has reached it.

use std::rc::Rc;

/// A set of ranks. Clones share their bits until one grows.
#[derive(Clone, Default)]
pub(super) struct Heard(Rc<Vec<u64>>);

impl Heard {
    pub(super) fn only(rank: usize, ranks: usize) -> Heard {
        let mut words = vec![0; ranks.div_ceil(64)];
        words[rank / 64] = 1 << (rank % 64);
        Heard(words.into())
    }

    pub(super) fn add(&mut self, other: &Heard) {
        Rc::make_mut(&mut self.0).iter_mut().zip(&*other.0).for_each(|(word, new)| *word |= new);
    }

    pub(super) fn has(&self, rank: usize) -> bool {
        self.0[rank / 64] >> (rank % 64) & 1 == 1
    }
}
