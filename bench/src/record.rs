//! The result file: a run, with all that is needed to understand it later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Tells a result file from other JSON.
pub(crate) const FORMAT: &str = "ripstop-bench";
/// Raised only when a field goes or changes its meaning. Older versions must stay readable.
pub(crate) const VERSION: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) format: String,
    pub(crate) version: u64,
    pub(crate) ripstop: String,
    pub(crate) date: String,
    pub(crate) label: Option<String>,
    pub(crate) benchmark: String,
    pub(crate) element: String,
    pub(crate) window: Option<u16>,
    pub(crate) tests: Option<u32>,
    pub(crate) ranks: usize,
    pub(crate) hosts: usize,
    pub(crate) hardware: Hardware,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) rows: Vec<Row>,
}

/// Rank 0's host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hardware {
    pub(crate) architecture: String,
    /// Arm kernels do not name theirs.
    pub(crate) processor: Option<String>,
    pub(crate) instruction_set: String,
    pub(crate) description: Vec<String>,
}

/// One size. `docs/benchmarks.md` defines the fields.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) bytes: usize,
    pub(crate) iterations: u32,
    pub(crate) warmup: u32,
    pub(crate) average_us: f64,
    pub(crate) min_us: f64,
    pub(crate) max_us: f64,
    pub(crate) p50_us: f64,
    pub(crate) p90_us: f64,
    pub(crate) p99_us: f64,
    pub(crate) megabytes_per_second: Option<f64>,
    pub(crate) messages_per_second: Option<f64>,
    pub(crate) plain_us: Option<f64>,
    pub(crate) algorithm: Option<String>,
    pub(crate) correct: Option<bool>,
    // New fields go last, so that the columns of CSV keep their places.
    pub(crate) compute_us: Option<f64>,
    pub(crate) pure_us: Option<f64>,
    pub(crate) overlap_percent: Option<f64>,
}

impl Record {
    /// Reads a result file, or says what is wrong with it.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let json: Value = serde_json::from_str(text).map_err(|error| match error.is_eof() {
            true => format!("the file is truncated: its JSON breaks off at line {}", error.line()),
            false => format!("the file is not valid JSON: {error}"),
        })?;
        if json["format"] != FORMAT {
            return Err("this JSON is not a result file of `ripstop bench -o`".into());
        }
        match json["version"].as_u64() {
            Some(1..=VERSION) => serde_json::from_str(text)
                .map_err(|error| format!("the result file is damaged: {error}")),
            Some(newer @ 1..) => Err(format!(
                "the file has format version {newer}, but this ripstop reads only up to \
                 {VERSION}; use a newer ripstop"
            )),
            _ => Err("the result file is damaged: it has no valid format version".into()),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data always serialises") + "\n"
    }

    /// Such as "allreduce of f32, 2 ranks on 1 host".
    pub(crate) fn title(&self) -> String {
        let Self { benchmark, element, ranks, hosts, .. } = self;
        let of = if element == "u8" { String::new() } else { format!(" of {element}") };
        let plural = |count: &usize| if *count == 1 { "" } else { "s" };
        // A persistent call's time means another thing with work inside it.
        let computing = if self.tests.is_some() { " while computing" } else { "" };
        format!(
            "{benchmark}{of}{computing}, {ranks} rank{} on {hosts} host{}",
            plural(ranks),
            plural(hosts)
        )
    }
}
