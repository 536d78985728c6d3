//! The options of `ripstop run`. The aliases are Open MPI's and MPICH's names for them.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueHint};
use ripstop_launch::{BindTo, Hosts, MapBy};

/// Start a job (also called as mpiexec or mpirun)
#[derive(Parser)]
#[command(name = "ripstop", version, args_override_self = true, arg_required_else_help = true)]
#[command(after_help = "\
A lone ':' starts another program of the same job, with program options of its own:
  ripstop run -n 1 ./master : -n 8 ./worker
After '--', every word is the program's, a ':' too. Long options also take a single dash.")]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) program: ProgramArgs,
    #[command(flatten)]
    pub(super) job: JobArgs,
}

#[derive(Parser)]
#[command(args_override_self = true, next_help_heading = "Program options")]
pub(crate) struct ProgramArgs {
    /// Number of ranks [default: one for each slot, or each core]
    #[arg(short = 'n', long = "np", short_alias = 'c', alias = "n", value_name = "N")]
    #[arg(value_parser = count, allow_negative_numbers = true)]
    pub(super) ranks: Option<NonZeroUsize>,

    /// Hosts and their slots, as in a,b:4
    #[arg(short = 'H', long, alias = "hosts", value_name = "LIST", conflicts_with = "hostfile")]
    pub(super) host: Vec<Hosts>,

    /// A file of hosts, in Open MPI's, MPICH's or PBS's form [default: the PBS or Slurm allocation]
    #[arg(short = 'f', long, aliases = ["machinefile", "machine"], value_name = "FILE")]
    pub(super) hostfile: Option<PathBuf>,

    /// Set a variable for all ranks, which also inherit the launcher's own
    #[arg(short = 'x', long, alias = "genv", value_name = "NAME[=VALUE]")]
    pub(super) export: Vec<OsString>,

    /// Set a variable for this program's ranks
    #[arg(long, value_name = "NAME=VALUE")]
    pub(super) env: Vec<OsString>,

    /// The ranks' working directory
    #[arg(long, aliases = ["wd", "gwdir"], value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) wdir: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", help_heading = None)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub(super) command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Job options")]
pub(super) struct JobArgs {
    /// Ranks on each host, whatever its slots
    #[arg(short = 'N', long, aliases = ["ppn", "npernode", "perhost"])]
    #[arg(value_name = "N", value_parser = count)]
    pub(super) ranks_per_host: Option<NonZeroUsize>,

    /// Cores for each rank's threads [default: $OMP_NUM_THREADS, or 1]
    #[arg(long, aliases = ["cpus-per-rank", "cpus-per-proc"])]
    #[arg(value_name = "N", value_parser = count)]
    pub(super) cores_per_rank: Option<NonZeroUsize>,

    /// How ranks are mapped: slot, node, l3cache, numa, package or ppr:N:PART, each with an
    /// optional :PE=N
    #[arg(long, value_name = "POLICY")]
    pub(super) map_by: Option<MapBy>,

    /// none, hwthread, core, l3cache, numa or package [default: core if the ranks fit, else none]
    #[arg(long, value_name = "LEVEL")]
    pub(super) bind_to: Option<BindTo>,

    /// The remote shell and its options [default: ssh]
    #[arg(long, aliases = ["launcher-exec", "bootstrap-exec"], value_name = "COMMAND")]
    pub(super) rsh: Option<String>,

    /// Seconds of silence after which a host counts as dead [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(super) host_timeout: Option<Duration>,

    /// Carry on when ranks die, and let the living recover
    #[arg(long, alias = "disable-auto-cleanup")]
    pub(super) survive: bool,

    /// Use ripstop even if the program's run path points at MPICH
    #[arg(long)]
    pub(super) preload: bool,

    /// Start each line of output with its rank
    #[arg(short = 'l', long, alias = "prepend-rank")]
    pub(super) tag_output: bool,

    #[arg(long, aliases = ["gmca", "prtemca", "pmixmca", "omca"], num_args = 2, hide = true)]
    #[arg(allow_hyphen_values = true)]
    pub(super) mca: Vec<OsString>,

    /// Other launchers' switches for what ripstop always does.
    #[arg(long = "oversubscribe", hide = true)]
    #[arg(aliases = ["allow-run-as-root", "genvall", "envall"])]
    _always_on: bool,

    /// MPICH's list of variables to pass on, which all are.
    #[arg(long = "genvlist", alias = "envlist", hide = true)]
    _passed_on: Vec<OsString>,
}

fn count(word: &str) -> Result<NonZeroUsize, &'static str> {
    word.parse().map_err(|_| "use a whole number, 1 or more")
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    let seconds = word.parse().ok().filter(|seconds| (0.1..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("use a number of seconds from 0.1 to 1000000")
}
