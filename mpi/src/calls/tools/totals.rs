//! What each kind of call has come to, over the times when some tool was watching.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use ripstop::raw::tools::{Call, call_names};

use crate::sync::lock;

/// How many calls have succeeded, their bytes, and their nanoseconds.
pub(super) type Sums = [u64; 3];

/// Rows keep their places. A call that was not known beforehand gets one when it is first made.
#[derive(Default)]
struct Totals {
    rows: Vec<(String, Sums)>,
    places: HashMap<String, usize>,
}

static TOTALS: LazyLock<Mutex<Totals>> = LazyLock::new(|| {
    let mut totals = Totals::default();
    call_names().for_each(|name| _ = totals.place(&name));
    totals.into()
});

impl Totals {
    fn place(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.rows.len());
            self.rows.push((name.into(), Sums::default()));
            self.rows.len() - 1
        })
    }
}

/// Counts the call if it has ended, and gives its row.
pub(super) fn add(call: &Call) -> usize {
    let mut totals = lock(&TOTALS);
    let row = totals.place(call.name);
    if let Some(time) = call.time {
        let terms = [1, call.bytes as u64, time.as_nanos() as u64];
        totals.rows[row].1.iter_mut().zip(terms).for_each(|(sum, it)| *sum = sum.wrapping_add(it));
    }
    row
}

pub(super) fn rows() -> usize {
    lock(&TOTALS).rows.len()
}

pub(super) fn name(row: usize) -> String {
    lock(&TOTALS).rows[row].0.clone()
}

pub(super) fn sums(row: usize) -> Sums {
    lock(&TOTALS).rows[row].1
}
