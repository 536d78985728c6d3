//! Where the ranks' input comes from, and where their output goes.

use std::fmt::Write;
use std::str::FromStr;
use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// The ranks that read the launcher's standard input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readers {
    /// No rank.
    None,
    /// This rank alone.
    Rank(usize),
    /// Every rank reads all of it.
    All,
}

impl Readers {
    pub(crate) fn include(self, rank: usize) -> bool {
        self == Self::All || self == Self::Rank(rank)
    }
}

impl FromStr for Readers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "none" => Ok(Self::None),
            "all" => Ok(Self::All),
            rank => rank.parse().map(Self::Rank).map_err(|_| "use one rank, all or none"),
        }
    }
}

/// What becomes of the ranks' output. By default it is the launcher's own, unchanged.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// Starts each line.
    pub prefix: Option<Pattern>,
    /// Takes a rank's standard output. Ranks that get the same name share the file.
    pub stdout_file: Option<Pattern>,
    /// The same for its standard error.
    pub stderr_file: Option<Pattern>,
    /// Whether the launcher also prints what goes to a file.
    pub copies: bool,
    /// Whether a rank's standard error is its standard output.
    pub merges: bool,
    /// The one rank whose output the launcher prints, if not all.
    pub only_rank: Option<usize>,
}

/// Text in which `%r` is a rank, `%R` the same padded with zeroes, `%h` its host, `%p` that host's
/// number, `%t` the seconds since the start, `%T` the time in UTC, `%g` 0 or the number of a spawned
/// job, and `%%` a percent sign.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern(String);

/// What a [`Pattern`] can tell of a job.
pub(crate) struct PatternValues {
    pub(crate) host_names: Vec<String>,
    /// For each rank, an index into the names.
    pub(crate) host_of: Vec<usize>,
    pub(crate) start: Instant,
}

impl Pattern {
    /// Fills in the job's number. If that has no place of its own, it goes before the rank.
    pub(crate) fn for_spawned_job(&self, number: usize) -> Self {
        let has_place = self.0.split("%%").any(|part| part.contains("%g"));
        let fill = |part: &str| match has_place {
            true => part.replace("%g", &number.to_string()),
            false => {
                part.replace("%r", &format!("{number}.%r")).replace("%R", &format!("{number}.%R"))
            }
        };
        Self(self.0.split("%%").map(fill).collect::<Vec<_>>().join("%%"))
    }

    pub(crate) fn expand(&self, rank: usize, job: &PatternValues) -> String {
        let (mut text, mut letters) = (String::new(), self.0.chars());
        while let Some(letter) = letters.next() {
            let digits = || job.host_of.len().ilog10() as usize + 1;
            // Writing to a string cannot fail.
            let _ = match (letter == '%').then(|| letters.next()).flatten() {
                Some('r') => write!(text, "{rank}"),
                Some('R') => write!(text, "{rank:0width$}", width = digits()),
                Some('h') => write!(text, "{}", job.host_names[job.host_of[rank]]),
                Some('p') => write!(text, "{}", job.host_of[rank]),
                Some('t') => write!(text, "{:.6}", job.start.elapsed().as_secs_f64()),
                Some('T') => {
                    write!(text, "{}", humantime::format_rfc3339_millis(SystemTime::now()))
                }
                // MPICH's number for a group of spawned ranks.
                Some('g') => write!(text, "0"),
                _ => write!(text, "{letter}"),
            };
        }
        text
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_known = |rest: &str| rest.starts_with(['r', 'R', 'h', 'p', 't', 'T', 'g']);
        match text.replace("%%", "").split('%').skip(1).all(is_known) {
            true => Ok(Self(text.into())),
            false => Err("use %r for the rank, %h for the host, %t for seconds and %% for a %"),
        }
    }
}
