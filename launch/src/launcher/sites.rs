//! Choosing the way to each host: a fork, the batch system's own command, or a remote shell.

use std::collections::HashMap;

use super::assignment::{Environment, assign};
use super::step::{self, Step};
use crate::error::Error;
use crate::request::{Allocation, HostRanks, Launch, Starter};
use crate::waits::Heartbeat;
use crate::wire::{Policy, Site, Way};

pub(super) struct Sites {
    /// In the order of the map.
    pub(super) all: Vec<Site>,
    /// By index, the hosts that the batch system is to reach, as ssh would reach them.
    pub(super) by_ssh: HashMap<usize, Site>,
    pub(super) policy: Policy,
    /// It has started the agents, and must outlive them.
    pub(super) step: Option<Step>,
    /// Why the batch system has started none.
    pub(super) setback: Option<Error>,
}

impl Sites {
    /// A host that the batch system reaches is no longer local in `map`, even if it is this one.
    pub(super) fn prepare(launch: &Launch, map: &mut [HostRanks]) -> Result<Self, Error> {
        let (batch, setback) = match Batch::start(launch, map) {
            Ok(batch) => (batch, None),
            Err(error) => (Batch::default(), Some(error)),
        };
        let Batch { mut ways, environment, step } = batch;
        let login = Way::LogIn(launch.remote_shell.clone().unwrap_or_else(|| vec!["ssh".into()]));
        let job_size = map.iter().map(|entry| entry.ranks.len()).sum();
        let (mut all, mut by_ssh) = (Vec::new(), HashMap::new());
        for (index, entry) in map.iter_mut().enumerate() {
            let batch_way = ways.remove(&index);
            entry.is_local &= batch_way.is_none();
            let site = |way, environment| {
                let assignment = assign(launch, entry, job_size, environment)?;
                Ok::<_, Error>(Site { index, host: entry.host.clone(), way, assignment })
            };
            let way = if entry.is_local { Way::Fork } else { login.clone() };
            let plain = site(way, Environment::Sent)?;
            match batch_way {
                Some(way) => {
                    all.push(site(way, environment)?);
                    by_ssh.insert(index, plain);
                }
                None => all.push(plain),
            }
        }
        // A relay that dies takes its branch with it, which a job that survives must not allow.
        let fan_out = if launch.survive { usize::MAX } else { launch.fan_out };
        let policy = Policy { fan_out, host_timeout: launch.host_timeout };
        Ok(Self { all, by_ssh, policy, step, setback })
    }
}

/// What the batch system does for a job.
#[derive(Default)]
struct Batch {
    /// By a host's index.
    ways: HashMap<usize, Way>,
    environment: Environment,
    step: Option<Step>,
}

impl Batch {
    fn start(launch: &Launch, map: &[HostRanks]) -> Result<Self, Error> {
        let Some((allocation, starter)) = batch_system(launch, map) else {
            return Ok(Self::default());
        };
        // Some networks let only the tasks of one step talk, so this host joins it too.
        let (indexes, hosts): (Vec<_>, Vec<_>) =
            map.iter().map(|it| &*it.host).enumerate().filter(|it| allocation.has(it.1)).unzip();
        let (command, environment) = match starter {
            Starter::Srun(program) => (step::srun(&program, &hosts), Environment::FromSrun),
            Starter::Blaunch(program) => (step::blaunch(&program, &hosts), Environment::Sent),
            Starter::Qrsh(program) => {
                let way = Way::LogIn(vec![program.into(), "-inherit".into(), "-V".into()]);
                let remote = indexes.into_iter().filter(|&index| !map[index].is_local);
                let ways = remote.map(|index| (index, way.clone())).collect();
                return Ok(Self { ways, ..Self::default() });
            }
        };
        let patience = Heartbeat::new(launch.host_timeout).duration_of(Heartbeat::PATIENT_BEATS);
        let (step, addresses) = Step::start(command, &hosts, patience)?;
        let ways = indexes.into_iter().zip(addresses.into_iter().map(Way::Connect)).collect();
        Ok(Self { ways, environment, step: Some(step) })
    }
}

/// It is used if the user has chosen no remote shell, and it can reach every remote host.
fn batch_system(launch: &Launch, map: &[HostRanks]) -> Option<(Allocation, Starter)> {
    let mut remote = map.iter().filter(|entry| !entry.is_local).peekable();
    remote.peek().filter(|_| launch.remote_shell.is_none())?;
    let allocation = Allocation::around().ok()??;
    let starter = allocation.starter().filter(|_| remote.all(|it| allocation.has(&it.host)))?;
    Some((allocation, starter))
}
