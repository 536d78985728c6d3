//! The launcher: it starts an agent on each host, prints the job's output and decides its fate.

mod assignment;
mod lines;
mod link;
mod printer;
mod referee;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};

use lines::{Lines, Writer};
use link::Link;
use printer::Printer;
use referee::{Action, Referee, SIGNALLED, signal_name};

use crate::error::{Attempt, Error};
use crate::linux::{self, Signals};
use crate::request::{Launch, Share, map_ranks};
use crate::waits::{Pulse, Waits};
use crate::wire::{Frame, FromAgent, ToAgent};

/// After a failure, how long the other ranks get to print their own account of it.
const LAST_WORDS: Duration = Duration::from_millis(150);
/// After a failure, the time from SIGTERM to SIGKILL.
const FAILURE_GRACE: Duration = Duration::from_millis(250);
/// How long ranks get to handle a signal that ends the job, and their background processes to
/// finish when it ends by itself.
const EXIT_GRACE: Duration = Duration::from_millis(700);
/// How often a full printer is looked at again.
const PRINTER_PERIOD: Duration = Duration::from_millis(5);
/// The most that is read at once for a remote rank 0.
const INPUT_BYTES: usize = 1 << 16;

/// Runs a job to its end and returns its exit status, having explained any failure on standard
/// error.
///
/// The ranks write to this process's standard output and error, and rank 0 reads its standard
/// input. The calling thread takes the signals that control a job until it returns. No process of
/// the job outlives the call, or this process.
pub fn run(launch: Launch) -> Result<u8, Error> {
    let mut launcher = Launcher::start(&launch)?;
    while launcher.links.iter().any(Option::is_some) {
        launcher.turn()?;
    }
    launcher.finish()
}

struct Launcher {
    /// One for each host, until its agent has finished or is lost.
    links: Vec<Option<Link>>,
    referee: Referee,
    printer: Printer,
    signals: Signals,
    pulse: Pulse,
    has_remote_hosts: bool,
    /// The host of a remote rank 0, while it is ready for more input.
    wants_input: Option<usize>,
    phase: Phase,
    advice: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The job has failed, and is stopped at this time.
    Failing(Instant),
    Stopping,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Signals,
    Host(usize),
    Input(usize),
}

impl Launcher {
    fn start(launch: &Launch) -> Result<Self, Error> {
        let mut shares = map_ranks(launch)?;
        // This host's agent is forked first, with the open-file limit that its ranks are to have.
        shares.sort_by_key(|share| !share.is_local);
        let job_size = shares.iter().map(|share| share.ranks.len()).sum();
        // Blocking SIGTTIN turns reading the terminal from the background into the end of input.
        let caught = [
            Signal::INT,
            Signal::TERM,
            Signal::HUP,
            Signal::QUIT,
            Signal::USR1,
            Signal::USR2,
            Signal::TSTP,
            Signal::TTIN,
        ];
        let signals = Signals::catch(&caught).to("catch signals")?;
        let mut links = Vec::new();
        for share in &shares {
            if !share.is_local {
                linux::raise_open_file_limit();
            }
            let assignment = assignment::assign(launch, share, job_size)?;
            let mut link = Link::open(share, &launch.remote_shell)?;
            link.send(Frame::of(&ToAgent::Start(Box::new(assignment))));
            links.push(Some(link));
        }
        Ok(Self {
            links,
            referee: Referee::new(hosts_to_name(&shares, job_size), launch.survive),
            printer: Printer::start(if launch.tag_output { Lines::tagged } else { Lines::default })
                .to("start a thread for output")?,
            signals,
            pulse: Pulse::new(launch.host_timeout),
            has_remote_hosts: shares.iter().any(|share| !share.is_local),
            wants_input: shares.iter().position(|share| !share.is_local && share.ranks[0].0 == 0),
            phase: Phase::Running,
            advice: None,
        })
    }

    fn turn(&mut self) -> Result<(), Error> {
        for source in self.wait()? {
            match source {
                Source::Signals => {
                    self.signals.take().into_iter().for_each(|signal| self.handle_signal(signal))
                }
                Source::Host(host) => self.hear(host),
                Source::Input(host) => self.forward_input(host),
            }
            self.carry_out_actions();
        }
        self.check_pulse();
        self.pace_output();
        self.carry_out_actions();
        match self.phase {
            Phase::Stopping => {}
            Phase::Failing(deadline) if Instant::now() >= deadline || self.referee.all_ended() => {
                self.stop(Some(Signal::TERM), FAILURE_GRACE);
            }
            Phase::Running if self.referee.all_ended() => self.stop(None, EXIT_GRACE),
            Phase::Running | Phase::Failing(_) => {}
        }
        Ok(())
    }

    fn wait(&self) -> Result<Vec<Source>, Error> {
        let mut waits = Waits::new();
        waits.readable(self.signals.as_fd(), Source::Signals);
        for (host, link) in self.links.iter().enumerate() {
            if let Some(link) = link {
                link.watch(&mut waits, Source::Host(host));
                waits.until((link.unacknowledged > 0).then(|| Instant::now() + PRINTER_PERIOD));
            }
        }
        if let Some(host) = self.wants_input {
            waits.readable(rustix::stdio::stdin(), Source::Input(host));
        }
        if let Phase::Failing(deadline) = self.phase {
            waits.until(Some(deadline));
        }
        waits.until(self.has_remote_hosts.then(|| self.pulse.next()));
        let mut ready = waits.wait()?;
        ready.dedup();
        Ok(ready)
    }

    fn hear(&mut self, host: usize) {
        let Some(link) = &mut self.links[host] else { return };
        let received = link.receive();
        while let Some(bytes) = link.take_complaints() {
            self.printer.print(Writer::Shell(host), bytes);
        }
        match received {
            Ok(messages) => {
                messages.into_iter().for_each(|message| self.handle_message(host, message))
            }
            Err(news) => self.lose(host, &news),
        }
    }

    fn handle_message(&mut self, host: usize, message: FromAgent) {
        let Some(link) = &mut self.links[host] else { return };
        match message {
            FromAgent::Beat => {}
            FromAgent::Output { rank, stream, bytes } => {
                link.unacknowledged += bytes.len();
                self.printer.print(Writer::Rank(rank, stream), bytes);
            }
            FromAgent::InputTaken => self.wants_input = Some(host),
            FromAgent::Joined { rank } => self.referee.joined(rank),
            FromAgent::Said { rank, message } => self.referee.heard(rank, message),
            FromAgent::Ended { rank, end } => self.referee.ended(rank, end),
            FromAgent::Refused { status, reason } => {
                let place = if self.has_remote_hosts {
                    format!("on {}: ", link.host)
                } else {
                    String::new()
                };
                self.referee.fail(status, format!("ripstop: {place}{reason}"));
                self.links[host] = None;
            }
            FromAgent::Finished { advice } => {
                self.advice = self.advice.take().or(advice);
                self.links[host] = None;
            }
        }
        self.carry_out_actions();
    }

    fn lose(&mut self, host: usize, news: &str) {
        let Some(link) = self.links[host].take() else { return };
        link.kill_orphans();
        if link.has_answered() {
            self.referee.lost(&link.ranks, news);
        } else {
            self.referee.fail(1, format!("ripstop: {news}"));
        }
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::QUIT | Signal::USR1 => self.referee.show_calls(),
            Signal::USR2 => self.tell_agents(&ToAgent::Signal(signal.as_raw())),
            Signal::TTIN => {}
            Signal::TSTP => {
                self.tell_agents(&ToAgent::Suspend);
                // This returns when the shell continues the launcher.
                let _ = kill_process(getpid(), Signal::STOP);
                self.tell_agents(&ToAgent::Resume);
            }
            // Asked again, the launcher waits for nobody: agents end their ranks when it hangs up.
            _ if self.phase == Phase::Stopping && signal == Signal::INT => {
                self.links.fill_with(|| None)
            }
            _ if self.phase == Phase::Stopping => {}
            _ => {
                let message =
                    format!("ripstop: ending the job on {}", signal_name(signal.as_raw()));
                self.referee.fail(SIGNALLED + signal.as_raw() as u8, message);
                self.stop(Some(signal), EXIT_GRACE);
            }
        }
    }

    fn forward_input(&mut self, host: usize) {
        let mut piece = Vec::with_capacity(INPUT_BYTES);
        let result =
            rustix::io::read(rustix::stdio::stdin(), rustix::buffer::spare_capacity(&mut piece));
        if !matches!(result, Err(Errno::AGAIN | Errno::INTR)) {
            self.wants_input = None;
            if let Some(link) = &mut self.links[host] {
                link.send(Frame::of(&ToAgent::Input(piece)));
            }
        }
    }

    fn check_pulse(&mut self) {
        if !self.has_remote_hosts || !self.pulse.beat() {
            return;
        }
        self.tell_agents(&ToAgent::Beat);
        for host in 0..self.links.len() {
            if let Some(Err(news)) =
                self.links[host].as_mut().map(|link| link.miss_beat(&self.pulse))
            {
                self.lose(host, &news);
            }
        }
    }

    fn pace_output(&mut self) {
        if let Some(error) = self.printer.failure() {
            let (status, message) = explain_lost_output(error);
            self.referee.fail(status, message);
        }
        if self.printer.has_room() {
            for link in self.links.iter_mut().flatten().filter(|link| link.unacknowledged > 0) {
                let taken = std::mem::take(&mut link.unacknowledged);
                link.send(Frame::of(&ToAgent::OutputTaken(taken)));
            }
        }
    }

    fn carry_out_actions(&mut self) {
        for action in self.referee.take_actions() {
            match action {
                Action::Print(text) => self.printer.say(&text),
                Action::Tell(message) => self.tell_agents(&ToAgent::Tell(message)),
                Action::Halt if self.phase == Phase::Running => {
                    self.phase = Phase::Failing(Instant::now() + LAST_WORDS)
                }
                Action::Halt => {}
            }
        }
    }

    fn stop(&mut self, signal: Option<Signal>, grace: Duration) {
        self.phase = Phase::Stopping;
        self.referee.close_verdict();
        // A host that is still logging in has started nothing.
        for link in &mut self.links {
            link.take_if(|link| !link.has_answered());
        }
        if let Some(signal) = signal {
            self.tell_agents(&ToAgent::Signal(signal.as_raw()));
        }
        self.tell_agents(&ToAgent::Stop { grace });
    }

    fn tell_agents(&mut self, order: &ToAgent) {
        let frame = Frame::of(order);
        for link in self.links.iter_mut().flatten() {
            link.send(frame.clone());
        }
    }

    fn finish(self) -> Result<u8, Error> {
        let status = self.referee.status();
        if let Some(advice) = self.advice.filter(|_| status == 0) {
            self.printer.say(&format!("ripstop: {advice}"));
        }
        // A reader that never takes the last output must not make the launcher deaf to Ctrl-C.
        while self.signals.take().is_some() {}
        drop(self.signals);
        match self.printer.finish() {
            Some(Errno::PIPE) if status == 0 => Ok(explain_lost_output(Errno::PIPE).0),
            Some(error) if status == 0 => Err(error).to("write the job's output"),
            _ => Ok(status),
        }
    }
}

/// For each rank, the host to name in messages. A job on this host alone needs none.
fn hosts_to_name(shares: &[Share], job_size: usize) -> Vec<Option<String>> {
    let mut hosts = vec![None; job_size];
    if shares.iter().any(|share| !share.is_local) {
        for share in shares {
            share.ranks.iter().for_each(|&(rank, _)| hosts[rank] = Some(share.host.clone()));
        }
    }
    hosts
}

/// A reader that has had enough, such as `head`, ends the job as quietly as it ends any program.
fn explain_lost_output(error: Errno) -> (u8, String) {
    match error {
        Errno::PIPE => (SIGNALLED + Signal::PIPE.as_raw() as u8, String::new()),
        _ => (1, format!("ripstop: cannot write the job's output: {error}; ending the job")),
    }
}
