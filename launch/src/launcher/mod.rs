//! The launcher: it starts an agent on each host, prints the job's output and decides its fate.

mod assignment;
mod handle;
mod lines;
mod printer;
mod state;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};

use handle::AgentHandle;
use lines::{Lines, Writer};
use printer::Printer;
use state::{Action, JobState, SIGNALLED, signal_name};

use crate::error::{Attempt, Error};
use crate::linux::{self, Signals};
use crate::request::{HostRanks, Launch, map_ranks};
use crate::waits::{Heartbeat, Waits};
use crate::wire::{Frame, FromAgent, ToAgent};

/// After a failure, how long the other ranks get to print their own account of it.
const REPORT_DELAY: Duration = Duration::from_millis(150);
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
    while launcher.agents.iter().any(Option::is_some) {
        launcher.turn()?;
    }
    launcher.finish()
}

struct Launcher {
    /// One for each host, until its agent has finished or is lost.
    agents: Vec<Option<AgentHandle>>,
    state: JobState,
    printer: Printer,
    signals: Signals,
    heartbeat: Heartbeat,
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
        let mut map = map_ranks(launch)?;
        // This host's agent is forked first, with the open-file limit that its ranks are to have.
        map.sort_by_key(|entry| !entry.is_local);
        let job_size = map.iter().map(|entry| entry.ranks.len()).sum();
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
        let mut agents = Vec::new();
        for entry in &map {
            if !entry.is_local {
                linux::raise_open_file_limit();
            }
            let assignment = assignment::assign(launch, entry, job_size)?;
            let mut agent = AgentHandle::open(entry, &launch.remote_shell)?;
            agent.send(Frame::of(&ToAgent::Start(Box::new(assignment))));
            agents.push(Some(agent));
        }
        Ok(Self {
            agents,
            state: JobState::new(hosts_to_name(&map, job_size), launch.survive),
            printer: Printer::start(if launch.tag_output { Lines::tagged } else { Lines::default })
                .to("start a thread for output")?,
            signals,
            heartbeat: Heartbeat::new(launch.host_timeout),
            has_remote_hosts: map.iter().any(|entry| !entry.is_local),
            wants_input: map.iter().position(|entry| !entry.is_local && entry.ranks[0].0 == 0),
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
        self.check_heartbeats();
        self.pace_output();
        self.carry_out_actions();
        match self.phase {
            Phase::Stopping => {}
            Phase::Failing(deadline) if Instant::now() >= deadline || self.state.all_ended() => {
                self.stop(Some(Signal::TERM), FAILURE_GRACE);
            }
            Phase::Running if self.state.all_ended() => self.stop(None, EXIT_GRACE),
            Phase::Running | Phase::Failing(_) => {}
        }
        Ok(())
    }

    fn wait(&self) -> Result<Vec<Source>, Error> {
        let mut waits = Waits::new();
        waits.readable(self.signals.as_fd(), Source::Signals);
        for (host, agent) in self.agents.iter().enumerate() {
            if let Some(agent) = agent {
                agent.watch(&mut waits, Source::Host(host));
                waits.until((agent.unacknowledged > 0).then(|| Instant::now() + PRINTER_PERIOD));
            }
        }
        if let Some(host) = self.wants_input {
            waits.readable(rustix::stdio::stdin(), Source::Input(host));
        }
        if let Phase::Failing(deadline) = self.phase {
            waits.until(Some(deadline));
        }
        waits.until(self.has_remote_hosts.then(|| self.heartbeat.next()));
        let mut ready = waits.wait()?;
        ready.dedup();
        Ok(ready)
    }

    fn hear(&mut self, host: usize) {
        let Some(agent) = &mut self.agents[host] else { return };
        let received = agent.receive();
        while let Some(bytes) = agent.read_shell_stderr() {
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
        let Some(agent) = &mut self.agents[host] else { return };
        match message {
            FromAgent::Beat => {}
            FromAgent::Output { rank, stream, bytes } => {
                agent.unacknowledged += bytes.len();
                self.printer.print(Writer::Rank(rank, stream), bytes);
            }
            FromAgent::InputTaken => self.wants_input = Some(host),
            FromAgent::Joined { rank } => self.state.joined(rank),
            FromAgent::Said { rank, message } => self.state.heard(rank, message),
            FromAgent::Ended { rank, end } => self.state.ended(rank, end),
            FromAgent::Refused { status, reason } => {
                let place = if self.has_remote_hosts {
                    format!("on {}: ", agent.host)
                } else {
                    String::new()
                };
                self.state.fail(status, format!("ripstop: {place}{reason}"));
                self.agents[host] = None;
            }
            FromAgent::Finished { advice } => {
                self.advice = self.advice.take().or(advice);
                self.agents[host] = None;
            }
        }
        self.carry_out_actions();
    }

    fn lose(&mut self, host: usize, news: &str) {
        let Some(agent) = self.agents[host].take() else { return };
        agent.kill_orphans();
        if agent.has_answered() {
            self.state.lost(&agent.ranks, news);
        } else {
            self.state.fail(1, format!("ripstop: {news}"));
        }
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::QUIT | Signal::USR1 => self.state.show_calls(),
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
                self.agents.fill_with(|| None)
            }
            _ if self.phase == Phase::Stopping => {}
            _ => {
                let message =
                    format!("ripstop: ending the job on {}", signal_name(signal.as_raw()));
                self.state.fail(SIGNALLED + signal.as_raw() as u8, message);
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
            if let Some(agent) = &mut self.agents[host] {
                agent.send(Frame::of(&ToAgent::Input(piece)));
            }
        }
    }

    fn check_heartbeats(&mut self) {
        if !self.has_remote_hosts || !self.heartbeat.beat() {
            return;
        }
        self.tell_agents(&ToAgent::Beat);
        for host in 0..self.agents.len() {
            if let Some(Err(news)) =
                self.agents[host].as_mut().map(|agent| agent.miss_beat(&self.heartbeat))
            {
                self.lose(host, &news);
            }
        }
    }

    fn pace_output(&mut self) {
        if let Some(error) = self.printer.failure() {
            let (status, message) = explain_lost_output(error);
            self.state.fail(status, message);
        }
        if self.printer.has_room() {
            for agent in self.agents.iter_mut().flatten().filter(|agent| agent.unacknowledged > 0) {
                let taken = std::mem::take(&mut agent.unacknowledged);
                agent.send(Frame::of(&ToAgent::OutputTaken(taken)));
            }
        }
    }

    fn carry_out_actions(&mut self) {
        for action in self.state.take_actions() {
            match action {
                Action::Print(text) => self.printer.say(&text),
                Action::Tell(message) => self.tell_agents(&ToAgent::Tell(message)),
                Action::Halt if self.phase == Phase::Running => {
                    self.phase = Phase::Failing(Instant::now() + REPORT_DELAY)
                }
                Action::Halt => {}
            }
        }
    }

    fn stop(&mut self, signal: Option<Signal>, grace: Duration) {
        self.phase = Phase::Stopping;
        self.state.fix_failure();
        // A host that is still logging in has started nothing.
        for agent in &mut self.agents {
            agent.take_if(|agent| !agent.has_answered());
        }
        if let Some(signal) = signal {
            self.tell_agents(&ToAgent::Signal(signal.as_raw()));
        }
        self.tell_agents(&ToAgent::Stop { grace });
    }

    fn tell_agents(&mut self, order: &ToAgent) {
        let frame = Frame::of(order);
        for agent in self.agents.iter_mut().flatten() {
            agent.send(frame.clone());
        }
    }

    fn finish(self) -> Result<u8, Error> {
        let status = self.state.status();
        if let Some(advice) = self.advice.filter(|_| status == 0) {
            self.printer.say(&format!("ripstop: {advice}"));
        }
        // A reader that never takes the last output must not make the launcher ignore Ctrl-C.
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
fn hosts_to_name(map: &[HostRanks], job_size: usize) -> Vec<Option<String>> {
    let mut hosts = vec![None; job_size];
    if map.iter().any(|entry| !entry.is_local) {
        for entry in map {
            entry.ranks.iter().for_each(|&(rank, _)| hosts[rank] = Some(entry.host.clone()));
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
