//! The options of `ripstop run`. The aliases are other launchers' names for them.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueHint};
use ripstop_launch::{BindTo, CpuMap, Hosts, Indexes, MapBy, Pattern, RankBy, Readers};

/// Start a job (also called as mpiexec or mpirun)
#[derive(Parser)]
#[command(name = "ripstop", version, args_override_self = true, arg_required_else_help = true)]
#[command(after_help = "\
A lone ':' starts another program of the same job, with program options of its own:
  ripstop run -n 1 ./master : -n 8 ./worker
After '--', every word is the program's, a ':' too. Long options also take a single dash.
Most options of Open MPI's, MPICH's and Intel MPI's launchers work too.")]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) program: ProgramArgs,
    #[command(flatten)]
    pub(super) placement: PlacementArgs,
    #[command(flatten)]
    pub(super) streams: StreamArgs,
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
    #[arg(short = 'H', long, value_name = "LIST", conflicts_with = "hostfile")]
    #[arg(aliases = ["hosts", "hostlist", "machines", "machinelist"])]
    pub(super) host: Vec<Hosts>,

    /// A file of hosts, in Open MPI's, MPICH's or PBS's form [default: the batch system's allocation]
    #[arg(short = 'f', long, aliases = ["machinefile", "machine"], value_name = "FILE")]
    pub(super) hostfile: Option<PathBuf>,

    /// Set a variable for this program's ranks, and for those of programs that do not set it
    #[arg(short = 'x', long, aliases = ["genv", "set-env"], value_name = "NAME[=VALUE]")]
    pub(super) export: Vec<OsString>,

    /// Set a variable for this program's ranks alone
    #[arg(long, value_name = "NAME=VALUE")]
    pub(super) env: Vec<OsString>,

    /// `--unset` for this program alone.
    #[arg(long, value_delimiter = ',', hide = true)]
    pub(super) envexcl: Vec<OsString>,

    /// `--clean-env` for this program alone.
    #[arg(long, hide = true)]
    pub(super) envnone: bool,

    /// Folders to search for the program before those of PATH
    #[arg(long, alias = "gpath", value_name = "DIR:DIR")]
    pub(super) path: Option<OsString>,

    /// The ranks' working directory
    #[arg(long, aliases = ["wd", "gwdir"], value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) wdir: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", help_heading = None)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub(super) command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Placement")]
pub(super) struct PlacementArgs {
    /// Ranks on each host, whatever its slots
    #[arg(short = 'N', long, aliases = ["ppn", "npernode", "perhost", "grr"])]
    #[arg(value_name = "N", value_parser = count)]
    pub(super) ranks_per_host: Option<NonZeroUsize>,

    /// Cores for each rank's threads [default: $OMP_NUM_THREADS, or 1]
    #[arg(long, aliases = ["cpus-per-rank", "cpus-per-proc"])]
    #[arg(value_name = "N", value_parser = count)]
    pub(super) cores_per_rank: Option<NonZeroUsize>,

    /// How ranks are mapped: slot, node, l3cache, numa, package or ppr:N:PART, each with optional
    /// modifiers such as :PE=N
    #[arg(long, value_name = "POLICY")]
    pub(super) map_by: Option<MapBy>,

    /// How the mapped ranks are numbered: slot, core or node
    #[arg(long, value_name = "ORDER")]
    pub(super) rank_by: Option<RankBy>,

    /// none, hwthread, core, l3cache, numa or package [default: core if the ranks fit, else none]
    #[arg(long, value_name = "LEVEL")]
    pub(super) bind_to: Option<BindTo>,

    /// Use only these cores of each host, as in 0-3,8
    #[arg(long, alias = "cpu-list", value_name = "LIST")]
    pub(super) cpu_set: Option<Indexes>,

    /// The CPUs of each of a host's ranks, by the kernel's numbers, as in 0+2,1+3
    #[arg(long, value_name = "LIST")]
    pub(super) cpu_map: Option<CpuMap>,

    /// A file with each rank's host and cores, as in `rank 0=a slot=0-3`
    #[arg(long, alias = "rf", value_name = "FILE")]
    pub(super) rankfile: Option<PathBuf>,

    /// Count each hardware thread as a core
    #[arg(long)]
    pub(super) use_hwthread_cpus: bool,

    /// Put no rank on this host
    #[arg(long, aliases = ["no-local", "skip-launch-node"])]
    pub(super) nolocal: bool,

    /// Refuse to start more ranks than there are slots
    #[arg(long)]
    pub(super) nooversubscribe: bool,

    /// The hosts of a job that names none and is in no allocation.
    #[arg(long, hide = true)]
    pub(super) default_hostfile: Option<PathBuf>,

    /// Print each rank's host, process id and CPUs
    #[arg(long, aliases = ["display-map", "display-devel-map", "print-rank-map"])]
    #[arg(aliases = ["display-allocation", "display-devel-allocation", "output-proctable"])]
    pub(super) report_bindings: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input and output")]
pub(super) struct StreamArgs {
    /// Who reads standard input: a rank, all or none [default: 0]
    #[arg(short = 's', long, value_name = "RANK", conflicts_with = "debug_rank")]
    pub(super) stdin: Option<Readers>,

    /// Start each line of output with its rank
    #[arg(short = 'l', long, alias = "prepend-rank")]
    pub(super) tag_output: bool,

    /// Start each line of output with the time
    #[arg(long, alias = "prepend-timestamp")]
    pub(super) timestamp_output: bool,

    /// Start each line with this; %r is the rank, %h the host and %t the seconds since the start
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub(super) prepend_pattern: Option<Pattern>,

    /// Also keep each rank's output, in DIR/1/rank.N/stdout and stderr; DIR:nocopy prints none
    #[arg(long, alias = "output-directory", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) output_filename: Option<String>,

    /// Write the ranks' standard output to files, such as out.%r
    #[arg(long, alias = "outfile", value_name = "PATTERN")]
    pub(super) outfile_pattern: Option<Pattern>,

    /// The same for their standard error
    #[arg(long, alias = "errfile", value_name = "PATTERN")]
    pub(super) errfile_pattern: Option<Pattern>,

    /// Whether what the two patterns send to files is printed too.
    #[arg(long, hide = true)]
    pub(super) copy_output: bool,

    /// Make each rank's standard error its standard output
    #[arg(long)]
    pub(super) merge_stderr_to_stdout: bool,

    /// Print only this rank's output
    #[arg(long, value_name = "RANK")]
    pub(super) output_from: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Job options")]
pub(super) struct JobArgs {
    /// Read the programs from a file, with one program and its options on each line
    // It is replaced by the file's lines before the rest is parsed.
    #[arg(long = "app", alias = "configfile", value_name = "FILE")]
    _app: Option<PathBuf>,

    /// Keep these of the launcher's variables from the ranks
    #[arg(long, aliases = ["genvexcl", "unset-env"], value_delimiter = ',', value_name = "NAME")]
    pub(super) unset: Vec<OsString>,

    /// Give the ranks only the variables that options set
    #[arg(long, alias = "genvnone")]
    pub(super) clean_env: bool,

    /// The remote shell and its options [default: the batch system's own command, or ssh]
    #[arg(long, aliases = ["launcher-exec", "bootstrap-exec"], value_name = "COMMAND")]
    pub(super) rsh: Option<String>,

    /// The remote shell that another launcher's option has asked for by its kind.
    #[arg(long, hide = true)]
    pub(super) shell_kind: Option<String>,

    /// The most hosts that one process connects to; the rest are reached through those [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    pub(super) fan_out: Option<u32>,

    /// More options for the remote shell.
    #[arg(long, alias = "launcher-exec-args", hide = true, allow_hyphen_values = true)]
    pub(super) bootstrap_exec_args: Option<String>,

    /// Seconds of silence after which a host counts as dead [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(super) host_timeout: Option<Duration>,

    /// End the job after this many seconds; 0 is no limit [default: $MPIEXEC_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = any_seconds)]
    pub(super) timeout: Option<Duration>,

    /// Seconds that ranks get to handle the signal that ends the job [default: 30 after SIGTERM]
    #[arg(long, value_name = "SECONDS", value_parser = any_seconds)]
    pub(super) grace: Option<Duration>,

    /// What MPI_UNIVERSE_SIZE says [default: $MPIEXEC_UNIVERSE_SIZE, or the hosts' slots]
    #[arg(long, value_name = "N", alias = "usize", value_parser = count)]
    pub(super) universe_size: Option<NonZeroUsize>,

    /// Carry on when ranks die, and let the living recover
    #[arg(long, aliases = ["disable-auto-cleanup", "enable-recovery", "continuous"])]
    pub(super) survive: bool,

    /// Load ripstop's MPI library into every process, ahead of all others
    #[arg(long)]
    pub(super) preload: bool,

    /// Let programs load whichever MPI library they find, in place of ripstop's
    #[arg(long, conflicts_with = "preload")]
    pub(super) own_libraries: bool,

    /// Run this rank under gdb, which gets standard input and Ctrl-C
    #[arg(long, value_name = "RANK")]
    pub(super) debug_rank: Option<usize>,
}

fn count(word: &str) -> Result<NonZeroUsize, &'static str> {
    word.parse().map_err(|_| "use a whole number, 1 or more")
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    let seconds = word.parse().ok().filter(|seconds| (0.1..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("use a number of seconds from 0.1 to 1000000")
}

pub(super) fn any_seconds(word: &str) -> Result<Duration, &'static str> {
    let seconds = word.parse().ok().filter(|seconds| (0.0..=1e10).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("use a number of seconds, 0 or more")
}
