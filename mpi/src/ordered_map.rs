//! A map that remembers the order in which its keys came.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// Every change and search is logarithmic, removal from the middle included.
#[derive(Clone)]
pub(crate) struct OrderedMap<K, V> {
    /// By serial number, which is the order.
    entries: BTreeMap<u64, (K, V)>,
    serials: BTreeMap<K, u64>,
    /// The position that [`nth`](Self::nth) found last, and the least serial number it may have.
    cursor: (usize, u64),
}

impl<K: Ord + Clone, V> OrderedMap<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(&self.entries[self.serials.get(key)?].1)
    }

    /// A new key comes last, and a known one keeps its position.
    pub(crate) fn insert(&mut self, key: K, value: V) {
        let next = self.entries.last_key_value().map_or(0, |(last, _)| last + 1);
        let serial = *self.serials.entry(key.clone()).or_insert(next);
        self.entries.insert(serial, (key, value));
    }

    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.cursor = (0, 0);
        Some(self.entries.remove(&self.serials.remove(key)?)?.1)
    }

    /// Oldest first.
    pub(crate) fn values(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.entries.values().map(|(_, value)| value)
    }

    /// Oldest first.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.values()
    }

    /// The key at position `n`. It walks from the last one found, since programs go through all.
    pub(crate) fn nth(&mut self, n: usize) -> Option<&K> {
        let (position, serial) = self.cursor;
        let (&serial, (key, _)) = match n.checked_sub(position) {
            _ if Some(n) == self.entries.len().checked_sub(1) => self.entries.last_key_value(),
            Some(ahead) => self.entries.range(serial..).nth(ahead),
            None => self.entries.range(..serial).nth_back(position - n - 1),
        }?;
        self.cursor = (n, serial);
        Some(key)
    }
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), serials: BTreeMap::new(), cursor: (0, 0) }
    }
}
