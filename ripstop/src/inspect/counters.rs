//! `RIPSTOP_REPORT`: what one rank counts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::observer::{Kind, Subject};
use crate::request::Status;

/// How many of its partners in each kind of call a rank names, so that the summaries stay small.
const NAMED_PARTNERS: usize = 4;

/// By the name of the call and, for a collective, its algorithm.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Counters(pub(super) BTreeMap<(String, Option<String>), Counter>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Counter {
    pub(super) calls: u64,
    pub(super) bytes: u64,
    pub(super) time: Duration,
    /// For messages, that time by the job rank at the other end.
    pub(super) partners: BTreeMap<usize, Duration>,
}

impl Counters {
    pub(super) fn add(&mut self, subject: &Subject, status: &Status, time: Duration) {
        let algorithm = match subject.kind {
            Kind::Collective { algorithm } => Some(algorithm),
            _ => None,
        };
        let (bytes, partner) = subject.traffic(status);
        let counter = self.count(&subject.name, algorithm, time);
        counter.bytes += bytes as u64;
        if let Some(partner) = partner {
            *counter.partners.entry(partner).or_default() += time;
        }
    }

    pub(super) fn add_wait_for_any(&mut self, call: &str, time: Duration) {
        self.count(call, None, time);
    }

    fn count(&mut self, name: &str, algorithm: Option<&str>, time: Duration) -> &mut Counter {
        let counter = self.0.entry((name.into(), algorithm.map(String::from))).or_default();
        counter.calls += 1;
        counter.time += time;
        counter
    }

    /// The counters with only the partners that took longest.
    pub(super) fn summary(&self) -> Self {
        let mut summary = self.clone();
        for counter in summary.0.values_mut() {
            let mut partners = Vec::from_iter(std::mem::take(&mut counter.partners));
            partners.sort_by_key(|&(_, time)| Reverse(time));
            counter.partners.extend(partners.into_iter().take(NAMED_PARTNERS));
        }
        summary
    }
}
