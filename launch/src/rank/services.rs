//! What a rank can ask for beyond its own job: new jobs, and the names of ports.

use std::collections::BTreeMap;
use std::env;
use std::sync::Mutex;

use super::Job;
use super::names::{self, HostName};
use crate::error::Error;
use crate::request::Program;
use crate::waits::lock;
use crate::wire::{Reply, Request, variable};

/// The names that this process has published: each with its port, and its hold on this host.
static PUBLISHED: Mutex<BTreeMap<String, (String, Option<HostName>)>> = Mutex::new(BTreeMap::new());

/// Spawning. A job and all that are spawned from it are a *family*, and fail together.
impl Job {
    /// Starts a job of `programs`, and waits until that has called `port` and
    /// [said so](Self::announce_arrival). If it ends before that, only this call fails.
    pub fn spawn(&self, programs: Vec<Program>, port: &str) -> Result<(), Error> {
        let reply = self.ask(Request::Spawn { programs, port: port.into() })?;
        reply.map(drop).ok_or_else(|| {
            Error::Request(format!(
                "the launcher that started this job ({}) cannot spawn processes; start it with \
                 the `ripstop run` of this installation",
                self.launcher()
            ))
        })
    }

    /// The port of the rank that has spawned this job, if one has.
    pub fn parent_port(&self) -> Option<String> {
        // A program that a rank has run has that rank's variables, but no launcher.
        let is_own = self.launcher() == super::native::NAME;
        env::var(variable::PARENT).ok().filter(|port| is_own && !port.is_empty())
    }

    /// Says that this job has called its [parent's port](Self::parent_port).
    pub fn announce_arrival(&self) -> Result<(), Error> {
        self.ask(Request::Arrived).map(drop)
    }

    /// How many ranks the family is meant to have in all, if its launcher can spawn.
    pub fn universe_size(&self) -> Result<Option<usize>, Error> {
        let Some(Reply::Size(size)) = self.ask(Request::UniverseSize)? else { return Ok(None) };
        Ok(Some(size))
    }

    /// Whether the family may have ranks on several hosts, once it has spawned `programs`.
    pub fn family_spans_hosts(&self, programs: &[Program]) -> Result<bool, Error> {
        Ok(self.ask(Request::SpansHosts(programs.into()))? == Some(Reply::Truth(true)))
    }

    /// `None` if this kind of launcher takes no requests.
    fn ask(&self, request: Request) -> Result<Option<Reply>, Error> {
        self.client.ask(request).transpose().map_err(Error::Request)
    }
}

/// Names. One is known to the publisher's family, and to the same user's jobs on its host.
impl Job {
    /// Makes `port` known as `service`, until it is unpublished or this process ends.
    pub fn publish(&self, service: &str, port: &str) -> Result<(), Error> {
        let mut published = lock(&PUBLISHED);
        if published.contains_key(service) {
            return Err(Error::Request(format!("{service:?} has been published already")));
        }
        let on_host = HostName::publish(service, port)?;
        let in_family =
            self.ask(Request::Publish { service: service.into(), port: port.into() })?;
        if on_host.is_none() {
            let taken = format!("another job on this host has published {service:?}");
            in_family.ok_or_else(|| Error::Request(taken.clone()))?;
            self.report(&taken, &format!("ripstop: warning: {taken}; other jobs will find that"));
        }
        published.insert(service.into(), (port.into(), on_host));
        Ok(())
    }

    /// Withdraws a name that this process has published for `port`.
    pub fn unpublish(&self, service: &str, port: &str) -> Result<(), Error> {
        let mut published = lock(&PUBLISHED);
        if published.get(service).is_none_or(|(own, _)| own != port) {
            let problem = format!("this process has not published {service:?} for that port");
            return Err(Error::Request(problem));
        }
        published.remove(service);
        self.ask(Request::Unpublish(service.into())).map(drop)
    }

    /// Withdraws all names that this process has published.
    pub fn unpublish_all(&self) -> Result<(), Error> {
        let published = std::mem::take(&mut *lock(&PUBLISHED));
        published.into_keys().try_for_each(|it| self.ask(Request::Unpublish(it)).map(drop))
    }

    /// The port that is known as `service`.
    pub fn look_up(&self, service: &str) -> Result<String, Error> {
        let reply = self.ask(Request::LookUp(service.into()))?;
        let scope = match reply {
            Some(Reply::Port(Some(port))) => return Ok(port),
            Some(_) => "neither in this job nor on this host",
            None => "not on this host, which is as far as names reach under this launcher",
        };
        names::look_up(service)
            .ok_or_else(|| Error::Request(format!("{service:?} is published {scope}")))
    }
}
