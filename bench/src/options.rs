//! A benchmark's command line, and the defaults that depend on the benchmark.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum, value_parser};

use crate::catalogue::{Access, Benchmark, Collective, Kind, Mode, RECORD, Traffic};
use crate::error::{Result, require};
use crate::rounds::Rounds;

/// What to measure, and how to report it.
#[derive(Args, Clone, Debug)]
pub struct Options {
    /// What to measure; each collective also comes as in `iallreduce` and `allreduce-persistent`
    #[arg(ignore_case = true)]
    pub(crate) benchmark: Benchmark,
    /// Sizes in bytes, doubling from MIN to MAX; K, M and G are powers of 1024
    #[arg(short = 'm', long = "message-size", value_name = "[MIN:]MAX")]
    sizes: Option<Sizes>,
    /// Timed iterations for each size
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    iterations: Option<u32>,
    /// Untimed iterations before those
    #[arg(short = 'x', long, value_name = "N")]
    warmup: Option<u32>,
    /// Also show the fastest and slowest rank's time, and the iterations
    #[arg(short, long)]
    pub(crate) full: bool,
    /// Also show the 50th, 90th and 99th percentiles
    #[arg(short = 'z', long, alias = "tail-lat")]
    pub(crate) percentiles: bool,
    /// Check every element of the results, before and after timing each size
    #[arg(short, long, alias = "validation")]
    pub(crate) check: bool,
    /// The elements of a reduction [default: f32, or f64 for exact-sum]
    #[arg(short = 'T', long = "type", value_name = "TYPE", ignore_case = true)]
    element: Option<Element>,
    /// Messages in flight at once, for bandwidths and the message rate
    #[arg(short = 'W', long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    pub(crate) window: u16,
    /// Compute during a persistent collective and show the overlap, as for a nonblocking one
    #[arg(long)]
    overlap: bool,
    /// How often to test the call while computing [default: 0]
    #[arg(short = 't', long, alias = "num-test-calls", value_name = "N")]
    tests: Option<u32>,
    /// The most bytes that one buffer of a rank may take
    #[arg(short = 'M', long, value_name = "BYTES", default_value = "1G", value_parser = bytes)]
    mem_limit: usize,
    /// What to print
    #[arg(long, default_value = "table", ignore_case = true)]
    pub(crate) format: Format,
    /// Save a result file, for `ripstop bench compare`
    #[arg(short, long, value_name = "FILE.json")]
    pub(crate) output: Option<PathBuf>,
    /// Draw the run
    #[arg(long, value_name = "FILE.svg")]
    pub(crate) plot: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    pub(crate) force: bool,
    /// What tables and plots call this run
    #[arg(long, value_name = "TEXT")]
    pub(crate) label: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Element {
    #[value(alias = "float", alias = "mpi_float")]
    F32,
    #[value(alias = "double")]
    F64,
    F16,
    Bf16,
    #[value(alias = "int", alias = "mpi_int")]
    I32,
    I64,
    #[value(alias = "char", alias = "mpi_char")]
    U8,
}

impl Element {
    fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// OSU's benchmarks make fewer iterations above this many bytes.
const LARGE: usize = 8192;

impl Options {
    pub(crate) fn element(&self) -> Result<Element> {
        let (name, kind) = (self.benchmark.name, self.benchmark.kind);
        match (kind, self.element) {
            (Kind::Collective(collective, ..), element) if collective.reduces() => {
                Ok(element.unwrap_or(Element::F32))
            }
            (Kind::ExactSum, element) => {
                let element = element.unwrap_or(Element::F64);
                let is_float = matches!(element, Element::F32 | Element::F64);
                require!(is_float, "exact sums are of f32 or f64, not {element}");
                Ok(element)
            }
            (Kind::OneSided(_), element) => {
                let is_usual = element.is_none_or(|element| element == Element::I64);
                require!(is_usual, "{name} works on i64; --type is for reductions");
                Ok(Element::I64)
            }
            (_, element) => {
                let is_bytes = element.is_none_or(|element| element == Element::U8);
                require!(is_bytes, "{name} only moves bytes; --type is for reductions");
                Ok(Element::U8)
            }
        }
    }

    pub(crate) fn measures_overlap(&self) -> bool {
        self.overlap || self.benchmark.kind.mode() == Some(Mode::Nonblocking)
    }

    pub(crate) fn tests(&self) -> u32 {
        self.tests.unwrap_or(0)
    }

    /// Fails if the flags about overlap do not suit the benchmark.
    pub(crate) fn check_overlap(&self) -> Result<()> {
        let Benchmark { name, kind } = self.benchmark;
        let can_overlap = kind.mode().is_some_and(|mode| mode != Mode::Blocking);
        require!(
            can_overlap || !self.overlap && self.tests.is_none(),
            "{name} computes nothing meanwhile; --overlap and --tests are for benchmarks such as \
             iallreduce and allreduce-persistent"
        );
        require!(
            self.measures_overlap() || self.tests.is_none(),
            "for {name}, --tests needs --overlap"
        );
        Ok(())
    }

    /// The sizes to measure in bytes, each a whole number of elements.
    pub(crate) fn sizes(&self) -> Result<Vec<usize>> {
        let usual_max = match self.benchmark.kind {
            Kind::Collective(Collective::Barrier, ..) => return Ok(vec![0]),
            Kind::OneSided(Access::FetchAndOp) => return Ok(vec![Element::I64.bytes()]),
            Kind::Collective(..) => 1 << 20,
            Kind::Pairs(_) | Kind::OneSided(_) => 4 << 20,
            Kind::ExactSum => 8 << 20,
            Kind::File(..) => return self.sizes_of_files(),
        };
        let element = self.element()?;
        let Sizes { min, max } = self.sizes.unwrap_or_default();
        let min = min.unwrap_or(usize::from(max != Some(0))).next_multiple_of(element.bytes());
        let max = max.unwrap_or(usual_max.max(min));
        require!(min <= max, "no size in that range is a whole number of {element} elements");
        Ok(doubling(min..=max, element.bytes()))
    }

    fn sizes_of_files(&self) -> Result<Vec<usize>> {
        let Sizes { min, max } = self.sizes.unwrap_or_default();
        let min = min.unwrap_or(LARGE.min(max.unwrap_or(LARGE))).max(1).next_multiple_of(RECORD);
        let max = max.unwrap_or(min.max(16 << 20));
        require!(min <= max, "no size in that range is a whole number of {RECORD}-byte records");
        Ok(doubling(min..=max, RECORD))
    }

    /// Fails if a buffer of `blocks` times `bytes` is more than the user allows.
    pub(crate) fn check_memory(&self, bytes: usize, blocks: usize) -> Result<()> {
        let (needed, limit) = (bytes.saturating_mul(blocks), self.mem_limit);
        require!(
            needed <= limit,
            "a size of {bytes} needs buffers of {needed} bytes, but the limit is {limit}; lower -m \
             or raise -M"
        );
        Ok(())
    }

    pub(crate) fn rounds(&self, bytes: usize) -> Rounds {
        let [small, large] = match self.benchmark.kind {
            Kind::Collective(..) | Kind::ExactSum => [(1000, 200), (100, 10)],
            Kind::Pairs(Traffic::PingPong) | Kind::OneSided(_) => [(10_000, 100), (1000, 10)],
            Kind::Pairs(_) | Kind::File(..) => [(100, 10), (20, 2)],
        };
        let (timed, warmup) = if bytes <= LARGE { small } else { large };
        Rounds { timed: self.iterations.unwrap_or(timed), warmup: self.warmup.unwrap_or(warmup) }
    }
}

/// The first of `sizes` and its doublings among them. `unit` follows zero.
fn doubling(sizes: RangeInclusive<usize>, unit: usize) -> Vec<usize> {
    let double = |&size: &usize| Some((2 * size).max(unit));
    std::iter::successors(Some(*sizes.start()), double)
        .take_while(|it| sizes.contains(it))
        .collect()
}

/// The value of `-m`: `[MIN:]MAX` in bytes, where either may be left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    /// The first size.
    pub min: Option<usize>,
    /// The size to stop at.
    pub max: Option<usize>,
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (min, max) = text.split_once(':').unwrap_or(("", text));
        let bound = |text: &str| (!text.is_empty()).then(|| bytes(text)).transpose();
        match (bound(min)?, bound(max)?) {
            (Some(min), Some(max)) if min > max => Err(format!("{min} is more than {max}")),
            (min, max) => Ok(Self { min, max }),
        }
    }
}

fn bytes(text: &str) -> Result<usize, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match &*text[digits.len()..].to_ascii_lowercase() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    (unit.and_then(|unit| digits.trim().parse::<usize>().ok()?.checked_mul(unit)))
        .filter(|&bytes| bytes <= 1 << 40)
        .ok_or_else(|| format!("{text:?} is not a size such as 4096, 64K or 1M, up to 1024G"))
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    fn sizes(line: &str) -> Result<Vec<usize>, String> {
        let command = Options::augment_args(Command::new("bench").no_binary_name(true));
        let matches = command.try_get_matches_from(line.split(' ')).map_err(|it| it.to_string())?;
        Options::from_arg_matches(&matches).unwrap().sizes().map_err(|it| it.to_string())
    }

    #[test]
    fn sizes_double_in_whole_elements() {
        assert_eq!(sizes("allreduce -m 16").unwrap(), [4, 8, 16]);
        assert_eq!(sizes("allreduce -m 0:16 -T f64").unwrap(), [0, 8, 16]);
        assert_eq!(sizes("reduce-scatter -m 5:20 -T bf16").unwrap(), [6, 12]);
        assert_eq!(sizes("latency -m 1MiB:").unwrap(), [1 << 20, 2 << 20, 4 << 20]);
        assert_eq!(sizes("latency -m 0").unwrap(), [0]);
        assert_eq!(sizes("barrier -m 1:1k").unwrap(), [0]);
    }

    #[test]
    fn impossible_sizes_and_types_name_the_cause() {
        for (line, cause) in [
            ("bcast -m 8:4", "8 is more than 4"),
            ("bcast -m 1.5M", "not a size"),
            ("bcast -m 99999999999G", "not a size"),
            ("allreduce -m 3", "whole number of f32"),
            ("bcast -T f16", "only moves bytes"),
            ("exact-sum -T i32", "f32 or f64"),
        ] {
            assert!(sizes(line).unwrap_err().contains(cause), "{line}");
        }
    }
}
