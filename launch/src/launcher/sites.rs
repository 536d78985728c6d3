//! Choosing the way to each host: a fork, the batch system's own command, or a remote shell.

use std::ffi::OsString;

use super::assignment::{Environment, assign};
use super::step::{self, Step};
use crate::error::Error;
use crate::request::{Allocation, HostRanks, Launch, Starter};
use crate::waits::Heartbeat;
use crate::wire::{Policy, Site, Way};

pub(super) struct Sites {
    /// In the order of the map.
    pub(super) all: Vec<Site>,
    pub(super) policy: Policy,
    /// It has started the agents, and must outlive them.
    pub(super) step: Option<Step>,
}

impl Sites {
    /// A host that the batch system reaches is no longer local in `map`, even if it is this one.
    pub(super) fn prepare(launch: &Launch, map: &mut [HostRanks]) -> Result<Self, Error> {
        let mut remote_shell = launch.remote_shell.clone().unwrap_or_else(|| vec!["ssh".into()]);
        let (mut step, mut addresses, mut environment) = (None, Vec::new(), Environment::Sent);
        if let Some((allocation, starter)) = batch_system(launch, map) {
            // Some networks let only the tasks of one step talk, so this host joins it too.
            if !matches!(starter, Starter::Qrsh(_)) {
                map.iter_mut().for_each(|entry| entry.is_local &= !allocation.has(&entry.host));
            }
            let hosts = Vec::from_iter(map.iter().filter(|it| !it.is_local).map(|it| &*it.host));
            let command = match starter {
                Starter::Srun(program) => {
                    environment = Environment::FromSrun;
                    Some(step::srun(&program, &hosts))
                }
                Starter::Blaunch(program) => Some(step::blaunch(&program, &hosts)),
                Starter::Qrsh(program) => {
                    remote_shell = vec![OsString::from(program), "-inherit".into(), "-V".into()];
                    None
                }
            };
            if let Some(command) = command {
                let patience =
                    Heartbeat::new(launch.host_timeout).duration_of(Heartbeat::PATIENT_BEATS);
                let started = Step::start(command, &hosts, patience)?;
                (step, addresses) = (Some(started.0), started.1);
            }
        }

        let job_size = map.iter().map(|entry| entry.ranks.len()).sum();
        let mut addresses = addresses.into_iter();
        let site = |(index, entry): (usize, &HostRanks)| {
            let way = match entry.is_local {
                true => Way::Fork,
                false => addresses.next().map_or(Way::LogIn, Way::Connect),
            };
            let assignment = assign(launch, entry, job_size, environment)?;
            Ok(Site { index, host: entry.host.clone(), way, assignment })
        };
        let all = map.iter().enumerate().map(site).collect::<Result<_, Error>>()?;
        // A relay that dies takes its branch with it, which a job that survives must not allow.
        let fan_out = if launch.survive { usize::MAX } else { launch.fan_out };
        let policy = Policy { remote_shell, fan_out, host_timeout: launch.host_timeout };
        Ok(Self { all, policy, step })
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
