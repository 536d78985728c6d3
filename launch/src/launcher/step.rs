//! Starting all agents with one command of the batch system: a job step of `srun`, or `blaunch`.
//!
//! Those pass output on in lines, so an agent cannot speak through them. It prints where it listens,
//! and is then called over TCP.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Attempt, Error};
use crate::fanout::AGENT_FLAG;
use crate::linux::ChildSetup;
use crate::waits::Waits;
use crate::wire::{Address, Announcement, Inbox};

/// What `srun` gets in place of the launcher's own variables. The ranks get those back.
///
/// A step that is only a launcher's takes all of the job's CPUs and blocks no other. These are not
/// options because an older Slurm would refuse an option that it does not know.
pub(super) const SRUN_VARIABLES: [(&str, Option<&str>); 13] = [
    ("SLURM_EXTERNAL_LAUNCHER", Some("1")),
    ("SLURM_OVERLAP", Some("1")),
    ("SLURM_WHOLE", Some("1")),
    // These describe the ranks, and would confine an agent to the share of one.
    ("SLURM_CPUS_PER_TASK", None),
    ("SRUN_CPUS_PER_TASK", None),
    ("SLURM_TRES_PER_TASK", None),
    ("SLURM_GPUS_PER_TASK", None),
    ("SLURM_NTASKS_PER_GPU", None),
    ("SLURM_DISTRIBUTION", None),
    ("SLURM_HOSTFILE", None),
    // These would change or divert what the agents print.
    ("SLURM_LABELIO", None),
    ("SLURM_STDOUTMODE", None),
    ("SLURM_UNBUFFEREDIO", None),
];

/// How long the command gets to end by itself once its agents have, and then after SIGTERM.
const EXIT_TIME: Duration = Duration::from_secs(5);

pub(super) struct Step {
    name: String,
    process: Child,
    has_answered: bool,
}

pub(super) fn srun(program: &Path, hosts: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args([format!("--nodes={}", hosts.len()), format!("--ntasks={}", hosts.len())])
        .args(["--ntasks-per-node=1", &format!("--nodelist={}", hosts.join(","))])
        .args(["--mpi=none", "--cpu-bind=none", "--export=ALL", "--input=none"])
        // The launcher decides what a lost host, or one that finishes early, means for the job.
        .args(["--kill-on-bad-exit=0", "--no-kill", "--wait=0"]);
    for (name, value) in SRUN_VARIABLES {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

pub(super) fn blaunch(program: &Path, hosts: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(["-n", "-z", &hosts.join(" "), "-no-shell"]);
    command
}

impl Step {
    /// Has `command` run an agent on each of `hosts`, and gives their addresses in that order.
    pub(super) fn start(
        mut command: Command,
        hosts: &[&str],
        patience: Duration,
    ) -> Result<(Self, Vec<Address>), Error> {
        let name = Path::new(command.get_program()).file_name().map(OsString::from);
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        // The first agent waits for the last, for a relay's try, and then for the launcher's.
        let agents_wait = (3 * patience).as_millis().to_string();
        command
            .arg(env::current_exe().to("find this executable")?)
            .args([AGENT_FLAG, &agents_wait]);
        ChildSetup { own_session: true, ..ChildSetup::default() }.apply_to(&mut command);
        let process = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut step =
            Self { process: process.to(format!("run {name}"))?, name, has_answered: false };
        let addresses = step.await_addresses(hosts, patience)?;
        step.has_answered = true;
        Ok((step, addresses))
    }

    fn await_addresses(&self, hosts: &[&str], patience: Duration) -> Result<Vec<Address>, Error> {
        let output = self.process.stdout.as_ref().expect("it is piped").as_fd();
        let (mut inbox, mut found) = (Inbox::new(Inbox::LIMIT), HashMap::new());
        let deadline = Instant::now() + patience;
        let mut failing = format!(" within {} s (see --host-timeout)", patience.as_secs_f32());
        while found.len() < hosts.len() {
            let mut waits = Waits::new();
            waits.readable(output, ());
            waits.until(Some(deadline));
            if waits.wait()?.is_empty() {
                if Instant::now() < deadline {
                    continue;
                }
                break;
            }
            if inbox.fill(output).is_err() {
                failing.clear();
                break;
            }
            let action = format!("understand an agent that {} has started", self.name);
            while let Some(line) = inbox.take_line().to(&action)? {
                if let Some(Announcement::Listening { host, address }) =
                    Announcement::read(&line).to(&action)?
                {
                    found.insert(host.to_ascii_lowercase(), address);
                }
            }
        }
        let address_of = |host: &&str| {
            take_address(&mut found, &host.to_ascii_lowercase()).ok_or_else(|| {
                Error::Request(format!("{} has started no agent on {host}{failing}", self.name))
            })
        };
        hosts.iter().map(address_of).collect()
    }

    fn exits_within(&mut self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        while matches!(self.process.try_wait(), Ok(None)) {
            if Instant::now() >= deadline {
                return false;
            }
            thread::sleep(Duration::from_millis(2));
        }
        true
    }
}

/// A host may call itself by a longer or shorter name than the batch system does.
fn take_address(found: &mut HashMap<String, Address>, host: &str) -> Option<Address> {
    found.remove(host).or_else(|| {
        let is_alike = |name: &&String| name.split('.').next() == host.split('.').next();
        let name = found.keys().find(is_alike)?.clone();
        found.remove(&name)
    })
}

impl Drop for Step {
    /// SIGTERM makes the command end its tasks, which SIGKILL would leave running.
    fn drop(&mut self) {
        if !self.exits_within(if self.has_answered { EXIT_TIME } else { Duration::ZERO }) {
            let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
            if !self.exits_within(EXIT_TIME) {
                let _ = self.process.kill().and_then(|()| self.process.wait());
            }
        }
    }
}
