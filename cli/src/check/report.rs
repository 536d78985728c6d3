//! All that a check has found: as a file, and in short for the terminal.

use std::fmt;
use std::time::SystemTime;

use ripstop_launch::Job;
use serde::Serialize;

use super::collectives::Outcome;
use super::hosts::Host;
use super::links::Link;

/// Of the file's form. Raise it when a field goes or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Report {
    version: u32,
    ripstop: &'static str,
    time: String,
    launcher: &'static str,
    ranks: usize,
    /// The stage that the check is in, or did not get through.
    pub(super) unfinished: Option<&'static str>,
    pub(super) problems: Vec<String>,
    pub(super) hosts: Vec<Host>,
    pub(super) links: Vec<Link>,
    /// What a rank holds in each collective's long call.
    pub(super) collective_bytes: Option<usize>,
    pub(super) collectives: Vec<Outcome>,
}

impl Report {
    pub(super) fn new(job: &Job) -> Self {
        Self {
            version: VERSION,
            ripstop: env!("CARGO_PKG_VERSION"),
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            launcher: job.launcher(),
            ranks: job.size(),
            unfinished: None,
            problems: Vec::new(),
            hosts: Vec::new(),
            links: Vec::new(),
            collective_bytes: None,
            collectives: Vec::new(),
        }
    }

    fn write_hosts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["Host", "Ranks", "Provider", "Device", "Gb/s", "Memlock", "Files", "Binding"];
        let rows = Vec::from_iter(
            [titles.map(String::from)].into_iter().chain(self.hosts.iter().map(row)),
        );
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..titles.len()).map(width));
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
            writeln!(f, "{}", cells.collect::<String>().trim_end())
        })
    }

    /// The least, the median and the greatest of the links' figures.
    fn spread(&self, figure: fn(&Link) -> f64) -> [f64; 3] {
        let mut all = Vec::from_iter(self.links.iter().map(figure));
        all.sort_by(f64::total_cmp);
        [0, all.len() / 2, all.len() - 1].map(|place| all[place])
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_hosts(f)?;
        writeln!(f)?;
        if !self.links.is_empty() {
            writeln!(f, "Links: {} timed", self.links.len())?;
            let [least, median, most] = self.spread(|link| link.gb_per_s);
            writeln!(f, "  bandwidth  {least:.3} to {most:.3} GB/s, median {median:.3}")?;
            let [least, median, most] = self.spread(|link| link.latency_us);
            writeln!(f, "  latency    {least:.1} to {most:.1} us, median {median:.1}")?;
        }
        if !self.collectives.is_empty() {
            let right = self.collectives.iter().filter(|it| it.wrong_at.is_none()).count();
            writeln!(f, "Collectives: {right} of {} are right", self.collectives.len())?;
        }
        writeln!(f, "Problems:{}", if self.problems.is_empty() { " none" } else { "" })?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "  {problem}"))
    }
}

fn row(host: &Host) -> [String; 8] {
    let or_dash = |cell: Option<String>| cell.filter(|it| !it.is_empty()).unwrap_or("-".into());
    let binding = match &host.bindings[..] {
        [first, rest @ ..] if rest.iter().all(|other| other == first) => first.clone(),
        [first, second, _, _, .., last] => format!("{first} | {second} | ... | {last}"),
        few => few.join(" | "),
    };
    [
        host.name.clone(),
        host.ranks.len().to_string(),
        or_dash(host.provider.clone()),
        or_dash(Some(Vec::from_iter(host.devices.keys().map(String::as_str)).join(","))),
        or_dash(host.rated_speed().map(|speed| speed.to_string())),
        limit_in_kib(host.memlock_bytes),
        host.open_files.map_or("unlimited".into(), |files| files.to_string()),
        binding,
    ]
}

pub(super) fn limit_in_kib(bytes: Option<u64>) -> String {
    bytes.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes >> 10))
}
