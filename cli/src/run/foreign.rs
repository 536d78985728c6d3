//! The options of Open MPI's, MPICH's and Intel MPI's launchers that are more than another name for
//! one of ripstop's.
//!
//! Each is translated, ignored with a notice if it cannot change what a job computes, or refused
//! with the nearest thing to use.

use std::ffi::OsString;

use Meaning::{Ignored, Own, Refused};
use Rule::{Always, Becomes, Depends, Ignore, Refuse};

#[derive(Clone)]
pub(super) enum Meaning {
    /// One of ripstop's options, with its value.
    Own(&'static str, Option<String>),
    /// The reason, worded to follow "ignoring --name, ".
    Ignored(&'static str),
    /// What to do instead.
    Refused(&'static str),
}

/// The number of values after the option `name`, if it is one of these.
pub(super) fn value_count(name: &str) -> Option<usize> {
    find(name).map(|&(_, count, _)| count)
}

/// What the option `name` means with its `values`, if it is one of these.
pub(super) fn meaning(name: &str, values: &[OsString]) -> Option<Vec<Meaning>> {
    let values: Vec<_> = values.iter().map(|value| value.to_string_lossy()).collect();
    let values: Vec<&str> = values.iter().map(AsRef::as_ref).collect();
    Some(match find(name)?.2 {
        Always => Vec::new(),
        Becomes(own, value) => vec![set(own, value.replace("{}", values.first().unwrap_or(&"")))],
        Depends(translate) => translate(&values),
        Ignore(reason) => vec![Ignored(reason)],
        Refuse(advice) => vec![Refused(advice)],
    })
}

fn find(name: &str) -> Option<&'static (&'static str, usize, Rule)> {
    OPTIONS.iter().find(|(names, ..)| names.split(' ').any(|it| it == name))
}

#[derive(Clone, Copy)]
enum Rule {
    /// It asks for what ripstop does anyway.
    Always,
    /// It is this option with this value, in which `{}` is its own.
    Becomes(&'static str, &'static str),
    Depends(fn(&[&str]) -> Vec<Meaning>),
    Ignore(&'static str),
    Refuse(&'static str),
}

const TUNES: &str = "which tunes Open MPI; `ripstop info` lists ripstop's settings";
const INTERNAL: &str = "which concerns the workings of another launcher";
const USES_SSH: &str =
    "as ripstop reaches other hosts through ssh, the batch system, or what --rsh names";
const REPORTS: &str = "as ripstop has no such report; see --report-bindings and `ripstop info`";
const BINDS: &str = "as ripstop has no such binding; see --bind-to and --cores-per-rank";
const DEBUG: &str = "use --debug-rank RANK to run one rank under gdb";

/// Each row has an option's names, the number of its values and its rule.
#[rustfmt::skip]
const OPTIONS: &[(&str, usize, Rule)] = &[
    ("oversubscribe allow-run-as-root genvall envall q quiet silent-abort", 0, Always),
    ("enable-auto-cleanup disable-recovery disable-x noprefix no-app-prefix", 0, Always),
    ("report-state-on-timeout hetero-nodes hetero-apps no-ready-msg", 0, Always),

    ("byslot bycore", 0, Becomes("map-by", "slot")),
    ("bynode rr", 0, Becomes("map-by", "node")),
    ("bysocket", 0, Becomes("map-by", "package")),
    ("loadbalance", 0, Becomes("map-by", "slot:span")),
    ("pernode", 0, Becomes("ranks-per-host", "1")),
    ("ppr", 1, Becomes("map-by", "ppr:{}")),
    ("bind-to-core", 0, Becomes("bind-to", "core")),
    ("bind-to-socket", 0, Becomes("bind-to", "package")),
    ("bind-to-none", 0, Becomes("bind-to", "none")),

    ("npersocket", 1, Depends(ranks_per_socket)),
    ("map-by", 1, Depends(map_by)),
    ("bind-to binding", 1, Depends(bind_to)),
    ("genvlist", 1, Depends(|list| list[0].split(',').map(|name| set("export", name)).collect())),
    ("envlist", 1, Depends(|list| list[0].split(',').map(|name| set("env", name)).collect())),
    ("iface", 1, Depends(interface)),
    ("launcher bootstrap", 1, Depends(remote_shell)),
    ("mca gmca omca gomca prtemca pmixmca gpmixmca", 2, Depends(mca)),
    ("with-ft", 1, Depends(fault_tolerance)),
    ("output", 1, Depends(output)),
    ("display", 1, Depends(display)),
    ("runtime-options rtos", 1, Depends(runtime_options)),
    ("info", 0, Depends(|_| vec![Own("version", None)])),

    ("tune am amca", 1, Ignore("which tunes another MPI library; `ripstop info` lists ripstop's settings")),
    ("prefix pmix-prefix app-pmix-prefix", 1, Ignore("as ripstop runs itself by its own path on every host")),
    ("rmk", 1, Ignore("as ripstop finds a PBS or Slurm allocation by itself")),
    ("launch-agent", 1, Ignore(USES_SSH)),
    ("enable-x", 0, Ignore("as ripstop forwards no display by itself; use --rsh 'ssh -X'")),
    ("max-vm-size", 1, Ignore("as ripstop starts an agent only where a rank runs")),
    ("nameserver ompi-server", 1, Ignore("as ripstop needs no server for ports, or for names within a job or a host")),
    ("report-child-jobs-separately", 0, Ignore("as a job has one status with all that it spawns")),
    ("membind", 1, Ignore("as memory is placed where it is first used; put `numactl` before the program")),
    ("cpu-bind", 1, Ignore(BINDS)),
    ("order-nodes", 1, Ignore("as ripstop takes hosts in the order in which they are named")),
    ("forward-signals", 1, Ignore("as ripstop always passes on SIGUSR1, SIGUSR2, SIGTSTP and the signals that end a job")),
    ("get-stack-traces", 0, Ignore("as ripstop prints each rank's call at the time limit, but no stack")),
    ("print-all-exitcodes", 0, Ignore("as ripstop names only the rank that failed first")),
    ("v verbose debug d debug-devel prot profile show-progress display-topo", 0, Ignore(REPORTS)),
    ("debug-daemons debug-daemons-file leave-session-attached set-sid pmi-port", 0, Ignore(INTERNAL)),
    ("disable-hostname-propagation enable-hostname-propagation ordered-output", 0, Ignore(INTERNAL)),
    ("demux topolib localhost tmpdir personality spawn-timeout branch-count", 1, Ignore(INTERNAL)),
    ("gpu-support", 1, Ignore(INTERNAL)),
    ("IB ib RDMA rdma DAPL dapl OFI ofi PSM psm PSM2 psm2 TMI tmi", 0, Ignore("as FI_PROVIDER chooses the network")),

    ("xterm gdb gdba gdb-args tv debugger stop-on-exec stop-in-init stop-in-app", 0, Refuse(DEBUG)),
    ("gtool gtoolfile aps mps", 0, Refuse("put the tool before the program, as in `-n 1 TOOL ./a : -n 7 ./a`")),
    ("trace trace-imbalance", 0, Refuse("-x RIPSTOP_REPORT=on counts and times the calls")),
    ("check_mpi check-mpi", 0, Refuse("mismatches and deadlocks are always found, and -x RIPSTOP_CHECK=on checks buffers")),
    ("xml xml-file", 0, Refuse("use --tag-output or --output-filename")),
    ("rankmap", 0, Refuse("give each rank its host with --rankfile")),
    ("hosts-group", 0, Refuse("list the hosts with --host; a Slurm allocation needs no option")),
    ("add-host add-hostfile", 0, Refuse("name all hosts with --host or --hostfile")),
    ("g gpus-per-proc gpu-subdevs-per-proc", 0, Refuse("choose each rank's GPU in a script, by $MPI_LOCALRANKID")),
    ("preload-binary preload-files hybrid-hosts", 0, Refuse("put the files at the same path on every host")),
    ("set-cwd-to-session-dir", 0, Refuse("choose a folder with --wdir")),
    ("append-env prepend-env", 0, Refuse("give the whole value, as in -x PATH=$PATH:DIR")),
    ("umask", 0, Refuse("set it in a script, as in `sh -c 'umask 027; exec ./a'`")),
    ("do-not-launch", 0, Refuse("run `true` with --report-bindings to see where ranks go")),
    ("max-restarts", 0, Refuse("--survive lets the other ranks carry on")),
    ("report-pid", 0, Refuse("a shell has the process id in $!")),
    ("dvm hnp report-uri report-events terminate system-server singleton pset", 0, Refuse("start each job by itself, as there is no lasting daemon")),
    ("soft arch file", 0, Refuse("give an exact count with -n, and the hosts with --host")),
];

fn set(option: &'static str, value: impl Into<String>) -> Meaning {
    Own(option, Some(value.into()))
}

fn ranks_per_socket(values: &[&str]) -> Vec<Meaning> {
    vec![set("map-by", format!("ppr:{}:package", values[0])), set("bind-to", "package")]
}

/// MPICH's `core:4` and `hwthread:4` give each rank four.
fn several_to_a_rank(policy: &str) -> Option<Vec<Meaning>> {
    let (part, count) = policy.split_once(':').filter(|(_, it)| it.parse::<usize>().is_ok())?;
    let count = set("cores-per-rank", count);
    match part {
        "core" => Some(vec![count]),
        "hwthread" => Some(vec![count, Own("use-hwthread-cpus", None)]),
        _ => None,
    }
}

fn map_by(values: &[&str]) -> Vec<Meaning> {
    several_to_a_rank(values[0]).unwrap_or_else(|| vec![set("map-by", values[0])])
}

fn bind_to(values: &[&str]) -> Vec<Meaning> {
    match (values[0], several_to_a_rank(values[0])) {
        (_, Some(count)) => [count, vec![set("bind-to", "core")]].concat(),
        (policy, _) if policy.starts_with("user:") => {
            vec![set("cpu-map", &policy["user:".len()..])]
        }
        // Open MPI's modifiers alone, which ask for what is done anyway.
        (policy, _) if policy.starts_with(':') => Vec::new(),
        // Intel MPI's settings, and MPICH's devices.
        (policy, _) if policy.contains('=') => vec![Ignored(BINDS)],
        (policy, _) if ["gpu", "ib", "hfi", "pci"].iter().any(|it| policy.starts_with(it)) => {
            vec![Ignored(BINDS)]
        }
        (policy, _) => vec![set("bind-to", policy)],
    }
}

fn interface(values: &[&str]) -> Vec<Meaning> {
    ["FI_TCP_IFACE", "FI_VERBS_IFACE"]
        .map(|name| set("export", format!("{name}={}", values[0])))
        .into()
}

fn remote_shell(values: &[&str]) -> Vec<Meaning> {
    match values[0] {
        "slurm" | "lsf" | "sge" => Vec::new(),
        kind @ ("ssh" | "rsh") => vec![set("shell-kind", kind)],
        _ => vec![Ignored(USES_SSH)],
    }
}

/// A few parameters say how to launch, and the rest tune Open MPI's library.
fn mca(values: &[&str]) -> Vec<Meaning> {
    let (name, value) = (values[0], values[1]);
    match name {
        // Of several, as in `ssh : rsh`, the first is the one preferred.
        "plm_rsh_agent" | "plm_ssh_agent" | "orte_rsh_agent" => {
            vec![set("rsh", value.split(" : ").next().unwrap_or(value))]
        }
        "plm_rsh_args" | "plm_ssh_args" => vec![set("bootstrap-exec-args", value)],
        "hwloc_base_binding_policy" | "hwloc_default_binding_policy" => vec![set("bind-to", value)],
        "rmaps_base_mapping_policy" | "rmaps_default_mapping_policy" => vec![set("map-by", value)],
        "mca_base_env_list" => value.split(';').map(|setting| set("export", setting)).collect(),
        _ => vec![Ignored(TUNES)],
    }
}

fn fault_tolerance(values: &[&str]) -> Vec<Meaning> {
    match values[0] {
        "no" | "false" | "0" => Vec::new(),
        _ => vec![Own("survive", None)],
    }
}

/// The directives of Open MPI 5, as in `tag,dir=logs:nocopy`: each one's name and value.
fn directives(list: &str) -> impl Iterator<Item = (String, &str)> {
    let pairs = list.split([',', ':']).map(|word| word.split_once('=').unwrap_or((word, "")));
    pairs
        .map(|(name, value)| (name.to_ascii_lowercase(), value))
        .filter(|(name, _)| !name.is_empty())
}

fn output(values: &[&str]) -> Vec<Meaning> {
    let copies = !directives(values[0]).any(|(name, _)| name == "nocopy");
    let translate = |(name, value): (String, &str)| match name.as_str() {
        "tag" | "tag-detailed" | "tag-fullname" | "rank" => vec![Own("tag-output", None)],
        "timestamp" | "time" => vec![Own("timestamp-output", None)],
        "merge" | "merge-stderr-to-stdout" => vec![Own("merge-stderr-to-stdout", None)],
        "dir" | "directory" => {
            vec![set("output-filename", format!("{value}{}", if copies { "" } else { ":nocopy" }))]
        }
        "file" => {
            let file = |suffix| format!("{}.%R.{suffix}", value.replace('%', "%%"));
            let files = [set("outfile-pattern", file("out")), set("errfile-pattern", file("err"))];
            files.into_iter().chain(copies.then_some(Own("copy-output", None))).collect()
        }
        "copy" | "nocopy" => Vec::new(),
        "raw" => vec![Ignored("as far as it asks for raw output: ripstop keeps lines whole")],
        _ => vec![Refused(
            "the directives that work are tag, timestamp, merge, dir=DIR, file=NAME and nocopy",
        )],
    };
    directives(values[0]).flat_map(translate).collect()
}

fn display(values: &[&str]) -> Vec<Meaning> {
    let translate = |(name, _): (String, _)| match ["map", "bind", "alloc"]
        .iter()
        .any(|it| name.starts_with(it))
    {
        true => Own("report-bindings", None),
        false => Ignored(REPORTS),
    };
    directives(values[0]).map(translate).collect()
}

fn runtime_options(values: &[&str]) -> Vec<Meaning> {
    let translate = |(name, value): (String, &str)| match (name.as_str(), value) {
        ("timeout", _) => set("timeout", value),
        ("recoverable" | "continuous", "" | "1" | "true") => Own("survive", None),
        _ => Refused(
            "of its directives, timeout=SECONDS and recoverable work, as --timeout and --survive",
        ),
    };
    directives(values[0]).map(translate).collect()
}
