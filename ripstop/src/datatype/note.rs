//! Types that carry a caller's words about their items, for ranks to compare.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxBuildHasher;

use super::{Constructor, Datatype};

/// Names outlive their types, in the history of calls. Past this many, notes are compared but not
/// shown.
const MOST_NAMES: usize = 4096;

impl Datatype {
    /// The same type, with `text` after its name. In a reduction it matches only its like.
    pub(crate) fn noted(&self, text: &str) -> Datatype {
        let mut noted = match self.element().filter(|_| self.is_basic()) {
            Some(element) => Datatype::basic(element, ""),
            None => {
                Datatype::new(Constructor::Dup { item: self.clone() }).expect("it is a Rust type")
            }
        };
        let definition = Arc::get_mut(&mut noted.0).expect("it has just been made");
        definition.name = keep(format!("{} {text}", self.name())).unwrap_or(self.name());
        definition.note = FxBuildHasher.hash_one((self.0.note, text)).max(1);
        noted
    }

    /// A hash of its notes, if it has any.
    pub(crate) fn note(&self) -> Option<u64> {
        Some(self.0.note).filter(|&hash| hash != 0)
    }
}

fn keep(name: String) -> Option<&'static str> {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if let known @ Some(_) = names.get(name.as_str()) {
        return known.copied();
    }
    let name = (names.len() < MOST_NAMES).then(|| &*name.leak())?;
    names.insert(name);
    Some(name)
}
