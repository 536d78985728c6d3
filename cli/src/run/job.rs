//! From parsed options to the job that they ask for.

use std::env;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ripstop_launch::{Hosts, Launch, Output, Program};

use super::options::{Args, JobArgs, PlacementArgs, ProgramArgs, StreamArgs, any_seconds};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Other launchers' variables for `--timeout` and `--hostfile`.
const TIMEOUT_VARIABLES: [&str; 3] =
    ["MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"];
const HOST_FILE_VARIABLES: [&str; 2] = ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"];

/// The job of `args`, with `more` programs after its own.
pub(super) fn describe(args: Args, more: Vec<ProgramArgs>) -> Result<Launch> {
    let Args { program: mut first, placement, streams, job } = args;
    // Before the first program, these hold for the later ones too.
    let hosts = match hosts_of(&first)? {
        None => default_hosts(placement.default_hostfile.as_deref())?,
        given => given,
    };
    (first.host, first.hostfile) = (Vec::new(), None);

    let mut launch = Launch::of(program(&first, &first, &job)?);
    for args in &more {
        launch = launch.and(program(args, &first, &job)?);
    }
    // A program that does not set a name itself gets the value of the first that does.
    let exports = more.iter().rev().chain([&first]).flat_map(|args| &args.export);
    for (name, value) in exports.filter_map(|setting| assignment(setting)) {
        launch = launch.env(name, value);
    }
    launch = with(launch, hosts, Launch::hosts);
    control(direct_streams(place(launch, placement), streams)?, job)
}

fn program(args: &ProgramArgs, first: &ProgramArgs, job: &JobArgs) -> Result<Program> {
    let (path, arguments) = args.command.split_first().ok_or("no program is named")?;
    let mut program = Program::new(path, arguments);
    program = with(program, args.ranks.map(usize::from), Program::ranks);
    program = with(program, hosts_of(args)?, Program::hosts);
    program = with(program, args.wdir.as_ref().or(first.wdir.as_ref()), Program::directory);
    program = with(program, args.path.as_ref().or(first.path.as_ref()), Program::search_path);
    program = with(program, job.unset.iter().chain(&args.envexcl), Program::unset);
    if job.clean_env || args.envnone {
        program = program.clean_env();
    }
    let settings = args.export.iter().chain(&args.env).filter_map(|setting| assignment(setting));
    Ok(with(program, settings, |program, (name, value)| program.env(name, value)))
}

fn place(mut launch: Launch, args: PlacementArgs) -> Launch {
    let mut map_by = args.map_by.unwrap_or_default();
    map_by.per_host = args.ranks_per_host.or(map_by.per_host);
    map_by.cores_per_rank = args.cores_per_rank.or(map_by.cores_per_rank);
    map_by.cpu_set = args.cpu_set.or(map_by.cpu_set);
    map_by.rankfile = args.rankfile.or(map_by.rankfile);
    map_by.hardware_threads |= args.use_hwthread_cpus;
    map_by.no_local |= args.nolocal;
    map_by.no_oversubscribe |= args.nooversubscribe;
    launch = with(launch.map_by(map_by), args.rank_by, Launch::rank_by);
    launch = with(launch, args.bind_to, Launch::bind_to);
    launch = with(launch, args.cpu_map, Launch::cpu_map);
    if args.report_bindings { launch.report_bindings() } else { launch }
}

fn direct_streams(launch: Launch, args: StreamArgs) -> Result<Launch> {
    let tags = [(args.timestamp_output, "%T "), (args.tag_output, "[%r] ")];
    let tags: String =
        tags.iter().filter_map(|&(is_wanted, tag)| is_wanted.then_some(tag)).collect();
    let mut output = Output {
        prefix: args.prepend_pattern.or((!tags.is_empty()).then(|| tags.parse()).transpose()?),
        stdout_file: args.outfile_pattern,
        stderr_file: args.errfile_pattern,
        copies: args.copy_output,
        merges: args.merge_stderr_to_stdout,
        only_rank: args.output_from,
    };
    if let Some(text) = args.output_filename {
        // Open MPI's layout, in which 1 is the number of the job.
        let is_modifier = |word| ["nocopy", "nojobid"].contains(&word);
        let (folder, modifiers) = (text.rsplit_once(':'))
            .filter(|(_, modifiers)| modifiers.split(',').all(is_modifier))
            .unwrap_or((&text, ""));
        let job = if modifiers.contains("nojobid") { "" } else { "/1" };
        let file = |name| format!("{}{job}/rank.%R/{name}", folder.replace('%', "%%")).parse();
        (output.stdout_file, output.stderr_file) = (Some(file("stdout")?), Some(file("stderr")?));
        output.copies = !modifiers.contains("nocopy");
    }
    Ok(with(launch.output(output), args.stdin, Launch::stdin))
}

fn control(mut launch: Launch, args: JobArgs) -> Result<Launch> {
    let shell = args.rsh.or(args.shell_kind);
    if shell.is_some() || args.bootstrap_exec_args.is_some() {
        let words = [shell.unwrap_or("ssh".into()), args.bootstrap_exec_args.unwrap_or_default()];
        let words = shlex::split(&words.join(" "));
        launch =
            launch.remote_shell(words.ok_or("--rsh has a quotation mark that is never closed")?);
    }
    launch = with(launch, args.fan_out.map(|hosts| hosts as usize), Launch::fan_out);
    launch = with(launch, args.host_timeout, Launch::host_timeout);
    let timeout =
        args.timeout.map_or_else(timeout_from_environment, |timeout| Ok(Some(timeout)))?;
    launch = with(launch, timeout.filter(|timeout| !timeout.is_zero()), Launch::timeout);
    launch = with(launch, args.grace, Launch::grace);
    launch = with(launch, args.universe_size.map(usize::from), Launch::universe_size);
    launch = with(launch, args.debug_rank, Launch::debug);
    if args.preload {
        launch = launch.preload(installed_libraries()?);
    } else if !args.own_libraries {
        launch = launch.libraries(installed_libraries()?);
    }
    Ok(if args.survive { launch.survive() } else { launch })
}

/// Gives a builder each of `values`, which are usually an `Option`.
fn with<B, T>(builder: B, values: impl IntoIterator<Item = T>, set: impl Fn(B, T) -> B) -> B {
    values.into_iter().fold(builder, set)
}

fn hosts_of(args: &ProgramArgs) -> Result<Option<Hosts>> {
    let listed = || (!args.host.is_empty()).then(|| args.host.iter().cloned().collect());
    Ok(args.hostfile.as_deref().map(Hosts::read).transpose()?.or_else(listed))
}

fn default_hosts(last_resort: Option<&Path>) -> Result<Option<Hosts>> {
    if let Some((_, path)) = first_set(&HOST_FILE_VARIABLES) {
        return Ok(Some(Hosts::read(path.as_ref())?));
    }
    Ok(match Hosts::allocated()? {
        None => last_resort.map(Hosts::read).transpose()?,
        allocated => allocated,
    })
}

fn timeout_from_environment() -> Result<Option<Duration>> {
    let Some((name, value)) = first_set(&TIMEOUT_VARIABLES) else { return Ok(None) };
    match any_seconds(&value.to_string_lossy()) {
        Ok(timeout) => Ok(Some(timeout)),
        // MPICH takes this for no limit.
        Err(_) if value == "-1" => Ok(None),
        Err(problem) => Err(format!("{name} is {value:?}; {problem}").into()),
    }
}

fn first_set(names: &[&'static str]) -> Option<(&'static str, OsString)> {
    names.iter().find_map(|&name| Some((name, env::var_os(name).filter(|it| !it.is_empty())?)))
}

/// Splits `NAME=VALUE`. A bare name has the launcher's own value, if there is one.
fn assignment(setting: &OsStr) -> Option<(&OsStr, OsString)> {
    let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let name = parts.next()?;
    Some((name, parts.next().map(OsStr::to_owned).or_else(|| env::var_os(name))?))
}

/// The `lib` beside this executable's `bin`, wherever the installation has been moved.
fn installed_libraries() -> Result<PathBuf> {
    let executable = env::current_exe()?;
    Ok(executable.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib"))
}
