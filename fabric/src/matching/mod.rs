//! Contexts, each with its posted receives and unexpected messages.

mod queue;

use std::collections::VecDeque;

pub(crate) use queue::{Key, Position};
use queue::{Posted, Unexpected};

use crate::{Context, Transfer};

/// The bits of a context id that hold its index; the rest hold its generation.
const INDEX_BITS: u32 = 20;
/// A freed index rests until this many others are free, so that whole ids recur seldom.
const RESTING: usize = 64;

/// The matching spaces of one rank.
pub(crate) struct Contexts {
    spaces: Vec<Space>,
    free: VecDeque<usize>,
}

/// One context's queues.
pub(crate) struct Space {
    id: Context,
    live: bool,
    pub(crate) posted: Posted<Transfer>,
    pub(crate) unexpected: Unexpected<usize>,
}

impl Space {
    fn new(id: Context, live: bool) -> Self {
        Self { id, live, posted: Posted::new(), unexpected: Unexpected::new() }
    }
}

impl Contexts {
    pub(crate) fn new() -> Self {
        Self { spaces: vec![Space::new(Context::BOOTSTRAP, true)], free: VecDeque::new() }
    }

    pub(crate) fn open(&mut self) -> Option<Context> {
        let is_full = self.spaces.len() == 1 << INDEX_BITS;
        if self.free.len() > RESTING || is_full {
            let index = self.free.pop_front()?;
            let space = &mut self.spaces[index];
            *space = Space::new(Context(space.id.0.wrapping_add(1 << INDEX_BITS)), true);
            return Some(space.id);
        }
        let id = Context(self.spaces.len() as u32);
        self.spaces.push(Space::new(id, true));
        Some(id)
    }

    /// Forgets a context whose queues are empty.
    pub(crate) fn close(&mut self, context: Context) {
        if let Some(space) = self.get(context) {
            *space = Space::new(context, false);
            self.free.push_back(index(context));
        }
    }

    pub(crate) fn peek(&self, context: Context) -> Option<&Space> {
        self.spaces.get(index(context)).filter(|space| space.id == context && space.live)
    }

    #[inline]
    pub(crate) fn get(&mut self, context: Context) -> Option<&mut Space> {
        self.spaces.get_mut(index(context)).filter(|space| space.id == context && space.live)
    }
}

#[inline]
fn index(context: Context) -> usize {
    (context.0 % (1 << INDEX_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_reused_under_new_ids() {
        let mut contexts = Contexts::new();
        let first = contexts.open().unwrap();
        contexts.close(first);
        for _ in 0..10_000 {
            let context = contexts.open().unwrap();
            assert!(contexts.get(context).is_some() && contexts.get(first).is_none());
            contexts.close(context);
        }
        assert!(contexts.spaces.len() <= RESTING + 2);
    }
}
