//! The `RIPSTOP_*` variables: one table for parsing them, `ripstop info` and the manual.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ripstop_coll::{AllreduceAlgorithm, LinkSetting};
use ripstop_ops::Isa;
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// One environment variable.
pub(crate) struct Setting {
    pub(crate) name: &'static str,
    /// What applies when it is unset or empty.
    pub(crate) default: &'static str,
    pub(crate) meaning: &'static str,
    scope: Scope,
    /// Stores a value and gives its one spelling, or says which values are good.
    apply: fn(&mut Settings, &str) -> Result<String, String>,
}

impl Setting {
    pub(crate) fn is_shared(&self) -> bool {
        self.scope == Scope::Job
    }
}

#[derive(PartialEq)]
enum Scope {
    /// It affects which algorithm runs, so all ranks must agree.
    Job,
    Rank,
}

pub(crate) const TABLE: &[Setting] = &[
    Setting {
        name: "RIPSTOP_ALLREDUCE",
        default: "auto",
        meaning: "Force an allreduce algorithm, such as `ring` or `recursive-doubling`, where its \
                  preconditions hold",
        scope: Scope::Job,
        apply: |settings, value| parse_or_auto(&mut settings.allreduce, value),
    },
    Setting {
        name: "RIPSTOP_CHECK",
        default: "off",
        meaning: "`on` fails calls whose buffers overlap or change in flight, and warns of leaked \
                  requests and handles. It slows every call",
        scope: Scope::Rank,
        apply: |settings, value| switch(&mut settings.check, value),
    },
    Setting {
        name: "RIPSTOP_CONNECT_TIMEOUT",
        default: "off",
        meaning: "The seconds after which `MPI_Comm_connect` gives up on a port that is open but \
                  does not accept, or `off`",
        scope: Scope::Rank,
        apply: |settings, value| seconds_or_off(&mut settings.connect_timeout, value),
    },
    Setting {
        name: "RIPSTOP_ISA",
        default: "auto",
        meaning: "The instruction set for reductions: `avx512`, `avx2`, `neon` or `portable`. \
                  It never changes a result",
        scope: Scope::Rank,
        apply: |settings, value| {
            let mut isa = None;
            let spelling = parse_or_auto(&mut isa, value)?;
            settings.isa = isa.unwrap_or_else(Isa::best);
            Ok(spelling)
        },
    },
    Setting {
        name: "RIPSTOP_LIBFABRIC",
        default: "libfabric.so.1",
        meaning: "The libfabric to load when the job spans hosts",
        scope: Scope::Rank,
        apply: |settings, value| {
            settings.libfabric = Some(value.into());
            Ok(value.into())
        },
    },
    Setting {
        name: "RIPSTOP_LINK",
        default: "auto",
        meaning: "The network's figures for the cost model: a preset, or what `ripstop bench \
                  link` prints. `auto` goes by the provider",
        scope: Scope::Job,
        apply: |settings, value| parse_or_auto(&mut settings.link, value),
    },
    Setting {
        name: "RIPSTOP_MISMATCH",
        default: "error",
        meaning: "`warn` goes on, with one warning, where ranks differ in a collective's operation \
                  or type but not in its sizes",
        scope: Scope::Job,
        apply: |settings, value| {
            choose(&mut settings.warns_of_mismatches, value, &[("error", false), ("warn", true)])
        },
    },
    Setting {
        name: "RIPSTOP_PATIENCE",
        default: "60",
        meaning: "The seconds after which a notice says who is waiting for whom, or `off`. The job \
                  goes on",
        scope: Scope::Job,
        apply: |settings, value| seconds_or_off(&mut settings.patience, value),
    },
    Setting {
        name: "RIPSTOP_PORTS",
        default: "auto",
        meaning: "`network` lets other hosts reach what `MPI_Open_port` opens; with `auto` they can \
                  only if the job has several hosts",
        scope: Scope::Rank,
        apply: |settings, value| {
            choose(&mut settings.opens_to_network, value, &[("auto", false), ("network", true)])
        },
    },
    Setting {
        name: "RIPSTOP_PROGRESS",
        default: "caller",
        meaning: "`thread` moves nonblocking calls while the program computes; with `caller` they \
                  move only inside ripstop",
        scope: Scope::Rank,
        apply: |settings, value| {
            choose(&mut settings.progress_thread, value, &[("caller", false), ("thread", true)])
        },
    },
    Setting {
        name: "RIPSTOP_REORDER",
        default: "off",
        meaning: "`on` lets the constructors of grids and graphs honour `reorder`, so that \
                  neighbours share a host",
        scope: Scope::Job,
        apply: |settings, value| switch(&mut settings.reorders, value),
    },
    Setting {
        name: "RIPSTOP_REPORT",
        default: "off",
        meaning: "`on` prints counts, bytes, times and algorithms at the end; `json` prints them \
                  as JSON, and a name that ends in `.json` writes that file",
        scope: Scope::Job,
        apply: |settings, value| report_format(&mut settings.report, value),
    },
    Setting {
        name: "RIPSTOP_REPRODUCIBLE",
        default: "off",
        meaning: "`on` reduces every element along one fixed tree, so that its bits depend only \
                  on the number of ranks",
        scope: Scope::Job,
        apply: |settings, value| switch(&mut settings.reproducible, value),
    },
    Setting {
        name: "RIPSTOP_SHM",
        default: "on",
        meaning: "`off` makes every rank count as a host of its own, so that one machine runs the \
                  cluster path",
        scope: Scope::Job,
        apply: |settings, value| switch(&mut settings.shared_memory, value),
    },
    Setting {
        name: "RIPSTOP_SLOTS",
        default: "on",
        meaning: "`off` makes collectives inside a host use messages instead of shared slots. It \
                  never changes a result",
        scope: Scope::Job,
        apply: |settings, value| switch(&mut settings.slots, value),
    },
    Setting {
        name: "RIPSTOP_TCP_CONGESTION",
        default: "auto",
        meaning: "`auto` gives the job's tcp connections Reno where the system's default \
                  is BBR, which slows bursts; `system` leaves them alone",
        scope: Scope::Rank,
        apply: |settings, value| {
            choose(&mut settings.replaces_bbr, value, &[("auto", true), ("system", false)])
        },
    },
];

/// Variables that belong to the launcher and to tests.
const RESERVED_PREFIXES: [&str; 2] = ["RIPSTOP_JOB_", "RIPSTOP_TEST_"];

/// What the environment asks for.
pub(crate) struct Settings {
    pub(crate) allreduce: Option<AllreduceAlgorithm>,
    pub(crate) check: bool,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) isa: Isa,
    pub(crate) libfabric: Option<PathBuf>,
    pub(crate) link: Option<LinkSetting>,
    pub(crate) opens_to_network: bool,
    pub(crate) patience: Option<Duration>,
    pub(crate) progress_thread: bool,
    pub(crate) reorders: bool,
    pub(crate) replaces_bbr: bool,
    pub(crate) report: Option<Format>,
    pub(crate) reproducible: bool,
    pub(crate) shared_memory: bool,
    pub(crate) slots: bool,
    pub(crate) warns_of_mismatches: bool,
    /// Whether to run with no diagnosis or inspection, which a test does to show that it can.
    pub(crate) unobserved: bool,
    /// The value of each row of the table, in its one spelling.
    pub(crate) values: Vec<String>,
    pub(crate) shared: Shared,
    pub(crate) warnings: Vec<String>,
}

/// How `RIPSTOP_REPORT` gives its figures.
#[derive(Clone)]
pub(crate) enum Format {
    Table,
    Json,
    JsonFile(PathBuf),
}

impl Settings {
    pub(crate) fn from_environment() -> Result<Self> {
        Self::parse(std::env::vars_os())
    }

    pub(crate) fn parse(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Self> {
        let mut settings = Self {
            allreduce: None,
            check: false,
            connect_timeout: None,
            isa: Isa::best(),
            libfabric: None,
            link: None,
            opens_to_network: false,
            patience: Some(Duration::from_secs(60)),
            progress_thread: false,
            reorders: false,
            replaces_bbr: true,
            report: None,
            reproducible: false,
            shared_memory: true,
            slots: true,
            warns_of_mismatches: false,
            unobserved: false,
            values: TABLE.iter().map(|setting| setting.default.into()).collect(),
            shared: Shared::default(),
            warnings: Vec::new(),
        };
        for (name, value) in variables {
            let name = name.to_string_lossy();
            match TABLE.iter().position(|setting| setting.name == name) {
                Some(row) => settings.set(row, &value)?,
                None if name == "RIPSTOP_TEST_UNOBSERVED" => settings.unobserved = true,
                None => settings.warnings.extend(misspelt(&name)),
            }
        }
        let changed = TABLE.iter().zip(&settings.values).enumerate();
        settings.shared.0 = changed
            .filter(|(_, (setting, value))| setting.is_shared() && setting.default != *value)
            .map(|(row, (_, value))| (row, value.clone()))
            .collect();
        Ok(settings)
    }

    fn set(&mut self, row: usize, value: &OsString) -> Result<()> {
        let Setting { name, apply, .. } = TABLE[row];
        let applied = match value.to_str().map(str::trim) {
            Some("") => return Ok(()),
            Some(text) => apply(self, text),
            None => Err("it is not UTF-8 text".into()),
        };
        self.values[row] = applied.map_err(|advice| {
            Error::new(ErrorKind::Setting, format_args!("{name}={value:?} is not valid: {advice}"))
        })?;
        Ok(())
    }
}

/// A warning if `name` looks meant for ripstop but is not in the table.
fn misspelt(name: &str) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    if !upper.starts_with("RIPSTOP_") || RESERVED_PREFIXES.iter().any(|it| name.starts_with(it)) {
        return None;
    }
    let nearest = TABLE.iter().min_by_key(|it| strsim::damerau_levenshtein(it.name, &upper))?;
    Some(format!("{name} is not a setting and is ignored; the nearest is {}", nearest.name))
}

fn choose<T: Copy>(field: &mut T, value: &str, choices: &[(&str, T)]) -> Result<String, String> {
    let Some((name, choice)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value))
    else {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        return Err(format!("use {}", names.join(" or ")));
    };
    *field = *choice;
    Ok((*name).into())
}

fn switch(field: &mut bool, value: &str) -> Result<String, String> {
    let value = match value.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => "on",
        "0" | "false" | "no" => "off",
        _ => value,
    };
    choose(field, value, &[("on", true), ("off", false)])
}

fn report_format(field: &mut Option<Format>, value: &str) -> Result<String, String> {
    let (mut on, lower) = (false, value.to_ascii_lowercase());
    let (format, spelling) = match switch(&mut on, value) {
        Ok(spelling) => (on.then_some(Format::Table), spelling),
        Err(_) if lower == "json" => (Some(Format::Json), lower),
        Err(_) if lower.ends_with(".json") => (Some(Format::JsonFile(value.into())), value.into()),
        Err(_) => return Err("use on, off, json or a file name that ends in .json".into()),
    };
    *field = format;
    Ok(spelling)
}

fn seconds_or_off(field: &mut Option<Duration>, value: &str) -> Result<String, String> {
    *field = match value.strip_suffix('s').unwrap_or(value).trim_end().parse::<u32>() {
        Ok(seconds @ 1..) => Some(Duration::from_secs(seconds.into())),
        _ if value.eq_ignore_ascii_case("off") => None,
        _ => return Err("use a whole number of seconds from 1, or off".into()),
    };
    Ok(field.map_or("off".into(), |time| time.as_secs().to_string()))
}

fn parse_or_auto<T>(field: &mut Option<T>, value: &str) -> Result<String, String>
where
    T: FromStr<Err: Display> + Display,
{
    *field = match value.eq_ignore_ascii_case("auto") {
        true => None,
        // As typed, since GB/s and Gb/s differ.
        false => Some(value.parse().map_err(|error| format!("{error}"))?),
    };
    Ok(field.as_ref().map_or("auto".into(), T::to_string))
}

/// The rows and values of the job-wide settings that a rank has changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shared(Vec<(usize, String)>);

impl Shared {
    /// Fails, in the same words on every rank, unless all ranks have the same.
    pub(crate) fn compare<'a>(mut ranks: impl Iterator<Item = &'a Self>) -> Result<()> {
        let Some(first) = ranks.next() else { return Ok(()) };
        for (other, rank) in ranks.zip(1..).filter(|(other, _)| *other != first) {
            for (row, Setting { name, .. }) in TABLE.iter().enumerate() {
                let (ours, theirs) = (first.value(row), other.value(row));
                ensure!(
                    ours == theirs,
                    Setting,
                    "{name} is {ours} on rank 0 but {theirs} on rank {rank}; give all ranks the \
                     same value"
                );
            }
        }
        Ok(())
    }

    fn value(&self, row: usize) -> &str {
        self.0.iter().find(|(it, _)| *it == row).map_or(TABLE[row].default, |(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::parse(variables.iter().map(|(name, value)| (name.into(), value.into())))
    }

    fn refusal(name: &str, value: &str) -> String {
        parse(&[(name, value)]).err().expect("a refusal").to_string()
    }

    #[test]
    fn stated_defaults_are_the_defaults() {
        let spelt_out: Vec<_> = TABLE.iter().map(|it| (it.name, it.default)).collect();
        let (unset, set) = (parse(&[]).unwrap(), parse(&spelt_out).unwrap());
        assert_eq!(unset.values, set.values);
        let fields = |it: &Settings| {
            let switches = [it.check, it.progress_thread, it.reproducible, it.shared_memory];
            (switches, it.slots, it.isa, it.patience, it.report.is_some())
        };
        assert_eq!(fields(&unset), fields(&set));
    }

    #[test]
    fn spellings_of_one_value_agree() {
        let [plain, loose] = ["off", " FALSE\r"].map(|it| parse(&[("RIPSTOP_SHM", it)]).unwrap());
        assert!(!plain.shared_memory && !loose.shared_memory);
        Shared::compare([&plain.shared, &loose.shared].into_iter()).unwrap();
    }

    #[test]
    fn a_bad_value_names_the_good_ones() {
        assert_eq!(
            refusal("RIPSTOP_SHM", "maybe"),
            "RIPSTOP_SHM=\"maybe\" is not valid: use on or off"
        );
        assert!(refusal("RIPSTOP_ALLREDUCE", "rings").contains("recursive-doubling"));
        assert!(refusal("RIPSTOP_ISA", "sse").contains("avx2"));
    }

    #[test]
    fn an_unknown_name_draws_the_nearest() {
        let settings = parse(&[("RIPSTOP_REPRODUCABLE", "on"), ("RIPSTOP_JOB_RANK", "1")]).unwrap();
        assert!(!settings.reproducible);
        assert_eq!(settings.warnings.len(), 1);
        assert!(settings.warnings[0].ends_with("the nearest is RIPSTOP_REPRODUCIBLE"));
    }

    #[test]
    fn ranks_that_differ_are_named() {
        let ranks = [parse(&[]), parse(&[]), parse(&[("RIPSTOP_ALLREDUCE", "ring")])];
        let error = Shared::compare(ranks.iter().map(|it| &it.as_ref().unwrap().shared));
        let message = error.unwrap_err().to_string();
        assert!(message.starts_with("RIPSTOP_ALLREDUCE is auto on rank 0 but ring on rank 2"));
    }

    #[test]
    fn the_manual_lists_the_table() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        let listed: Vec<_> = manual.lines().filter(|it| it.starts_with("| `RIPSTOP_")).collect();
        let rows: Vec<_> = (TABLE.iter())
            .map(|Setting { name, default, meaning, scope, .. }| {
                let shared = if *scope == Scope::Job { "yes" } else { "no" };
                format!("| `{name}` | `{default}` | {shared} | {meaning} |")
            })
            .collect();
        assert!(listed == rows, "docs/settings.md should have:\n{}", rows.join("\n"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 4096,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_value_is_refused_by_name_or_has_a_stable_spelling(
            row in 0..TABLE.len(),
            value in prop_oneof![
                any::<Vec<u8>>(),
                "(on|OFF|ring|efa|auto|latency=|gap=|bandwidth=|us|GB/s|[-0-9.e,: ]){0,8}"
                    .prop_map(String::into_bytes),
            ],
        ) {
            let name = TABLE[row].name;
            match Settings::parse([(name.into(), OsString::from_vec(value))].into_iter()) {
                Ok(first) => {
                    prop_assert_eq!(&parse(&[(name, &first.values[row])]).unwrap().values, &first.values);
                }
                Err(error) => prop_assert!(error.to_string().starts_with(name)),
            }
        }
    }
}
