//! A queue in order of arrival that is searched by source and tag.
//!
//! The oldest entries lie in a short list that is scanned, and usually the first one matches. Once
//! that list is full, later entries go to an ordered index, so that no search is long.

use std::collections::{BTreeMap, VecDeque};

use crate::{Context, Envelope, Pattern};

/// The length of the scanned list: a receive from each rank of a large host fits.
const SCANNED: usize = 256;

/// A source and a tag, either of which may be a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// The source, and above it the wildcards. Whole words are copied without stalls.
    head: u64,
    tag: u64,
}

const ANY_SOURCE: u64 = 1 << 32;
const ANY_TAG: u64 = 1 << 33;

impl Key {
    #[inline]
    pub(crate) fn new(source: Option<u32>, tag: Option<u64>) -> Key {
        let head = source.map_or(ANY_SOURCE, u64::from) | if tag.is_none() { ANY_TAG } else { 0 };
        Key { head, tag: tag.unwrap_or(0) }
    }

    #[inline]
    pub(crate) fn of(message: &Envelope) -> Key {
        Key::new(Some(message.source), Some(message.tag))
    }

    #[inline]
    fn source(self) -> Option<u32> {
        (self.head & ANY_SOURCE == 0).then_some(self.head as u32)
    }

    #[inline]
    fn tag(self) -> Option<u64> {
        (self.head & ANY_TAG == 0).then_some(self.tag)
    }

    /// Whether this pattern accepts `message`, which has no wildcard.
    #[inline]
    fn accepts(self, message: Key) -> bool {
        self.source().is_none_or(|source| source == message.head as u32)
            && self.tag().is_none_or(|tag| tag == message.tag)
    }

    /// The four patterns that accept this message.
    fn patterns(self) -> [Key; 4] {
        [self, Key::new(None, self.tag()), Key::new(self.source(), None), Key::new(None, None)]
    }
}

/// Finds an entry again, to remove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    key: Key,
    arrival: u64,
}

impl Position {
    /// The pattern of the receive that is posted here.
    pub(crate) fn pattern(self, context: Context, peer: Option<usize>) -> Pattern {
        Pattern { context, source: self.key.source(), tag: self.key.tag(), peer }
    }
}

struct Queue<T> {
    /// All older than any in `indexed`.
    scanned: VecDeque<(Position, T)>,
    indexed: BTreeMap<Position, T>,
    arrivals: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { scanned: VecDeque::new(), indexed: BTreeMap::new(), arrivals: 0 }
    }
}

impl<T: Copy> Queue<T> {
    /// Adds an entry, which the index would list under each of `listings`.
    #[inline]
    fn push<const N: usize>(
        &mut self,
        key: Key,
        listings: impl Fn(Key) -> [Key; N],
        item: T,
    ) -> Position {
        self.arrivals += 1;
        let position = Position { key, arrival: self.arrivals };
        if self.scanned.len() < SCANNED && self.indexed.is_empty() {
            self.scanned.push_back((position, item));
        } else {
            self.indexed.extend(listings(key).map(|key| (Position { key, ..position }, item)));
        }
        position
    }

    fn remove(&mut self, position: Position, listings: &[Key]) {
        if let Some(place) = self.scanned.iter().position(|(other, _)| *other == position) {
            self.scanned.remove(place);
        } else {
            for &key in listings {
                self.indexed.remove(&Position { key, ..position });
            }
        }
    }

    fn oldest_indexed(&self, key: Key) -> Option<(Position, T)> {
        let (&position, &item) = self.indexed.range(Position { key, arrival: 0 }..).next()?;
        (position.key == key).then_some((position, item))
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.scanned.is_empty() && self.indexed.is_empty()
    }
}

/// Receives that wait for a message.
pub(crate) struct Posted<T>(Queue<T>);

impl<T: Copy> Posted<T> {
    pub(crate) fn new() -> Self {
        Self(Queue::default())
    }

    #[inline]
    pub(crate) fn push(&mut self, pattern: Key, receive: T) -> Position {
        self.0.push(pattern, |key| [key], receive)
    }

    /// Removes the oldest receive that accepts `message`.
    #[inline]
    pub(crate) fn take(&mut self, message: Key) -> Option<T> {
        match self.0.scanned.front() {
            Some(&(position, receive)) if position.key.accepts(message) => {
                self.0.scanned.pop_front();
                Some(receive)
            }
            _ => self.search(message),
        }
    }

    #[inline(never)]
    fn search(&mut self, message: Key) -> Option<T> {
        let queue = &mut self.0;
        if let Some(place) =
            queue.scanned.iter().position(|(position, _)| position.key.accepts(message))
        {
            return queue.scanned.remove(place).map(|(_, receive)| receive);
        }
        let candidates = message.patterns().into_iter().filter_map(|key| queue.oldest_indexed(key));
        let (position, _) = candidates.min_by_key(|(position, _)| position.arrival)?;
        queue.indexed.remove(&position)
    }

    pub(crate) fn remove(&mut self, position: Position) {
        self.0.remove(position, &[position.key]);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Messages that wait for a receive.
pub(crate) struct Unexpected<T>(Queue<T>);

impl<T: Copy> Unexpected<T> {
    pub(crate) fn new() -> Self {
        Self(Queue::default())
    }

    pub(crate) fn push(&mut self, key: Key, message: T) -> Position {
        self.0.push(key, Key::patterns, message)
    }

    /// The oldest message that `pattern` accepts.
    #[inline]
    pub(crate) fn find(&self, pattern: Key) -> Option<T> {
        if self.0.is_empty() {
            return None;
        }
        let scanned = self.0.scanned.iter().find(|(position, _)| pattern.accepts(position.key));
        scanned.copied().or_else(|| self.0.oldest_indexed(pattern)).map(|(_, message)| message)
    }

    pub(crate) fn remove(&mut self, position: Position) {
        self.0.remove(position, &position.key.patterns());
    }

    pub(crate) fn any(&self) -> Option<T> {
        self.0.scanned.front().map(|(_, item)| item).or(self.0.indexed.values().next()).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::weighted;
    use proptest::prelude::*;

    use super::*;

    fn patterns() -> impl Strategy<Value = Key> {
        (weighted(0.8, 0..6u32), weighted(0.8, 0..6u64)).prop_map(|(s, t)| Key::new(s, t))
    }

    fn messages() -> impl Strategy<Value = Key> {
        (0..6u32, 0..6u64).prop_map(|(source, tag)| Key::new(Some(source), Some(tag)))
    }

    proptest! {
        #![proptest_config(crate::seeded(8))]

        /// The queues grow well past the scanned list, and then shrink.
        #[test]
        fn both_queues_agree_with_a_plain_list(
            steps in vec((patterns(), messages(), 0..8 * SCANNED), 8 * SCANNED),
        ) {
            let (mut posted, mut unexpected) = (Posted::new(), Unexpected::new());
            let (mut receives, mut arrived) = (Vec::new(), Vec::new());
            for (step, (pattern, message, dice)) in steps.into_iter().enumerate() {
                if dice >= step {
                    receives.push((posted.push(pattern, step), step));
                    arrived.push((unexpected.push(message, step), step));
                    continue;
                }
                let place = receives.iter().position(|(position, _)| position.key.accepts(message));
                prop_assert_eq!(posted.take(message), place.map(|at| receives.remove(at).1));
                if dice % 8 == 0 && !receives.is_empty() {
                    posted.remove(receives.remove(dice % receives.len()).0);
                }
                let place = arrived.iter().position(|(position, _)| pattern.accepts(position.key));
                prop_assert_eq!(unexpected.find(pattern), place.map(|at| arrived[at].1));
                if let Some(at) = place {
                    unexpected.remove(arrived.remove(at).0);
                }
            }
        }
    }
}
