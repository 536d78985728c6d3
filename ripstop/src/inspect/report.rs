//! `RIPSTOP_REPORT`: all ranks' counters as a table, or as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Write;

use serde::Serialize;

use super::counters::{Counter, Counters};
use crate::settings::Format;

#[derive(Serialize)]
struct Report<'a> {
    ranks: usize,
    calls: Vec<Row<'a>>,
    waited_for_most: Option<Delay>,
}

/// One kind of call. Counts and bytes are totals over the ranks, and times are one rank's.
#[derive(Serialize)]
struct Row<'a> {
    call: &'a str,
    algorithm: Option<&'a str>,
    count: u64,
    bytes: u64,
    mean_seconds: f64,
    max_seconds: f64,
    waited_for_most: Option<Delay>,
}

/// How long the other ranks, added together, waited for one.
#[derive(Clone, Copy, Serialize)]
struct Delay {
    rank: usize,
    seconds: f64,
}

/// Writes the report if it goes to a file, and gives the text to print.
pub(super) fn publish(ranks: &[Counters], format: &Format) -> String {
    let report = Report::new(ranks);
    let json = || serde_json::to_string(&report).expect("plain data always serialises");
    match format {
        Format::Table => report.to_string(),
        Format::Json => json(),
        Format::JsonFile(path) => {
            match File::create_new(path).and_then(|mut file| writeln!(file, "{}", json())) {
                Ok(()) => format!("ripstop: the report is in {path:?}"),
                Err(cause) => {
                    format!("ripstop: cannot write {path:?}: {cause}; here it is:\n{}", json())
                }
            }
        }
    }
}

impl<'a> Report<'a> {
    fn new(ranks: &'a [Counters]) -> Self {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (rank, counters) in ranks.iter().enumerate() {
            counters
                .0
                .iter()
                .for_each(|(kind, it)| kinds.entry(kind).or_default().push((rank, it)));
        }
        let (mut calls, mut overall) = (Vec::new(), BTreeMap::new());
        for ((call, algorithm), counters) in kinds {
            let delays = if algorithm.is_some() {
                lateness(&counters)
            } else {
                partners(&counters, ranks.len())
            };
            delays.iter().for_each(|(&rank, seconds)| *overall.entry(rank).or_default() += seconds);
            let seconds = counters.iter().map(|(_, counter)| counter.time.as_secs_f64());
            calls.push(Row {
                call,
                algorithm: algorithm.as_deref(),
                count: counters.iter().map(|(_, counter)| counter.calls).sum(),
                bytes: counters.iter().map(|(_, counter)| counter.bytes).sum(),
                mean_seconds: seconds.clone().sum::<f64>() / counters.len() as f64,
                max_seconds: seconds.fold(0.0, f64::max),
                waited_for_most: longest(&delays),
            });
        }
        calls.sort_by(|a, b| b.max_seconds.total_cmp(&a.max_seconds));
        Self { ranks: ranks.len(), calls, waited_for_most: longest(&overall) }
    }
}

/// The rank that comes to a collective last spends least time in it, and the others' extra time is
/// spent waiting for that rank.
fn lateness(counters: &[(usize, &Counter)]) -> BTreeMap<usize, f64> {
    let last = counters.iter().min_by_key(|(_, counter)| counter.time);
    BTreeMap::from_iter(last.map(|(rank, last)| {
        (*rank, counters.iter().map(|(_, counter)| (counter.time - last.time).as_secs_f64()).sum())
    }))
}

fn partners(counters: &[(usize, &Counter)], job_size: usize) -> BTreeMap<usize, f64> {
    let mut delays = BTreeMap::new();
    for (rank, counter) in counters {
        for (&partner, time) in
            counter.partners.range(..job_size).filter(|(partner, _)| *partner != rank)
        {
            *delays.entry(partner).or_default() += time.as_secs_f64();
        }
    }
    delays
}

fn longest(delays: &BTreeMap<usize, f64>) -> Option<Delay> {
    let (&rank, &seconds) = delays.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    (seconds > 0.0).then_some(Delay { rank, seconds })
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = ["call", "algorithm", "count", "bytes", "mean s", "max s", "waited for"];
        let mut table = vec![heading.map(String::from)];
        table.extend(self.calls.iter().map(|row| {
            [
                row.call.into(),
                row.algorithm.unwrap_or("-").into(),
                row.count.to_string(),
                row.bytes.to_string(),
                format!("{:.6}", row.mean_seconds),
                format!("{:.6}", row.max_seconds),
                row.waited_for_most.map_or("-".into(), |delay| format!("rank {}", delay.rank)),
            ]
        }));
        write!(f, "ripstop: calls in this job of {}:", self.ranks)?;
        for row in &table {
            writeln!(f)?;
            for (column, cell) in row.iter().enumerate() {
                let width = table.iter().map(|row| row[column].len()).max().unwrap_or(0);
                if column < 2 {
                    write!(f, "  {cell:<width$}")
                } else {
                    write!(f, "  {cell:>width$}")
                }?;
            }
        }
        let Some(Delay { rank, seconds }) = self.waited_for_most else { return Ok(()) };
        write!(f, "\n  the others waited most for rank {rank}: {seconds:.3} s between them")
    }
}
