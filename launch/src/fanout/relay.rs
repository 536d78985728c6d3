//! What runs on a remote host: it finds its launcher, and then is an agent, or a relay with an
//! agent forked from it.

use std::env;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::Fanout;
use crate::agent;
use crate::error::{Attempt, Error};
use crate::linux::{self, Signals};
use crate::waits::{Heartbeat, Waits};
use crate::wire::{
    Acceptor, Announcement, Connection, FromRelay, Inbox, News, Policy, Site, Start, ToAgent,
    ToRelay, Way,
};

/// Serves a launcher on another host until its job is over.
///
/// It does so over standard input and output, unless the flag is followed by the milliseconds for
/// which to listen on the network. This takes over the process, which must have no other thread
/// and no child.
pub fn serve_as_agent() -> Result<(), Error> {
    let mut upstream = match env::args().nth(2).and_then(|word| word.parse().ok()) {
        Some(milliseconds) => await_call(Duration::from_millis(milliseconds))?,
        None => use_streams().to("answer the launcher")?,
    };
    match upstream.await_message() {
        Some(Start::Alone(assignment)) => agent::serve(upstream, *assignment),
        Some(Start::Relay(sites, policy)) => relay(upstream, sites, policy)?,
        None => {}
    }
    Ok(())
}

fn use_streams() -> io::Result<Connection> {
    announce(&Announcement::OnStreams)?;
    Connection::over_pipes(
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
    )
}

fn await_call(patience: Duration) -> Result<Connection, Error> {
    // Slurm passes on the soft limit of the host that has submitted the job, which ssh does not.
    linux::raise_memlock_limit();
    let action = "listen for the launcher";
    let (mut acceptor, address) = Acceptor::open(1, true).to(action)?;
    let host = env::var("SLURMD_NODENAME").unwrap_or_else(|_| linux::host_name());
    announce(&Announcement::listening(host, address)).to(action)?;
    let deadline = Instant::now() + patience;
    while Instant::now() < deadline {
        let mut waits = Waits::new();
        acceptor.watch(&mut waits, ());
        waits.until(Some(deadline));
        waits.wait()?;
        if let Some((_, socket)) = acceptor.accept().to(action)?.pop() {
            return Connection::over_socket(socket, Inbox::LIMIT).to(action);
        }
    }
    Err(io::ErrorKind::TimedOut).to("hear from the launcher")
}

fn announce(announcement: &Announcement) -> io::Result<()> {
    // The first line break ends whatever a login script has printed.
    let mut output = io::stdout();
    output.write_all(format!("\n{announcement}\n").as_bytes()).and_then(|()| output.flush())
}

#[derive(Clone, Copy)]
enum Source {
    Upstream,
    Signals,
    Link(usize),
}

/// Passes orders down and news up. When it returns, the agents below end their ranks.
fn relay(mut upstream: Connection, mut sites: Vec<Site>, policy: Policy) -> Result<(), Error> {
    // A batch system signals every process of a job, and the agents act on that themselves.
    let caught = [Signal::TERM, Signal::QUIT, Signal::USR1, Signal::USR2];
    let signals = Signals::catch(&caught).to("catch signals")?;
    if let Some(own) = sites.first_mut() {
        (own.way, own.assignment.host_timeout) = (Way::Fork, None);
    }
    let mut heartbeat = Heartbeat::new(policy.host_timeout);
    let mut fanout = Fanout::open(sites, policy);
    // Since the launcher was heard, or `None` while it is suspended.
    let mut silent_beats = Some(0);
    // Orders may have come together with the sites.
    let mut ready = vec![Source::Upstream];
    while silent_beats <= Some(Heartbeat::PATIENT_BEATS) {
        for source in ready {
            match source {
                Source::Upstream
                    if obey(&mut upstream, &mut fanout, &mut silent_beats).is_err() =>
                {
                    return Ok(());
                }
                Source::Upstream => {}
                Source::Signals => _ = signals.take(),
                Source::Link(link) => fanout.hear(link),
            }
        }
        fanout.keep_time();
        for (host, mut news) in fanout.take_news() {
            if let News::Unreached { by_relay, .. } = &mut news {
                *by_relay = true;
            }
            upstream.send(&FromRelay::News(host, news));
        }
        if fanout.is_finished() {
            upstream.say_last(&FromRelay::Finished);
            break;
        }
        if heartbeat.beat() {
            upstream.send(&FromRelay::Beat);
            silent_beats = silent_beats.map(|beats| beats + 1);
        }

        let mut waits = Waits::new();
        upstream.watch(&mut waits, Source::Upstream);
        waits.readable(signals.as_fd(), Source::Signals);
        fanout.watch(&mut waits, Source::Link);
        waits.until(Some(heartbeat.next()));
        ready = waits.wait()?;
    }
    Ok(())
}

fn obey(
    upstream: &mut Connection,
    fanout: &mut Fanout,
    silent_beats: &mut Option<u32>,
) -> io::Result<()> {
    if upstream.exchange()? {
        *silent_beats = silent_beats.and(Some(0));
    }
    while let Some((host, order)) = upstream.inbox.take::<ToRelay>()? {
        match order {
            ToAgent::Beat => continue,
            ToAgent::Suspend => *silent_beats = None,
            ToAgent::Resume => *silent_beats = Some(0),
            _ => {}
        }
        match host {
            Some(host) => fanout.tell(host, &order),
            None => fanout.tell_all(&order),
        }
    }
    Ok(())
}
