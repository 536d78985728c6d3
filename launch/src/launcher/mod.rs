//! The launcher: it starts an agent on each host, prints the job's output and decides its fate.

mod assignment;
mod destinations;
mod ending;
mod handle;
mod input;
mod lines;
mod printer;
mod state;
mod wording;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};

use destinations::Destinations;
use ending::Ending;
use handle::AgentHandle;
use input::Input;
use lines::Writer;
use printer::Printer;
use state::{Action, JobState, SIGNALLED};
use wording::{describe_binding, hosts_to_name, signal_name};

use crate::error::{Attempt, Error};
use crate::linux::{self, Signals};
use crate::request::{Launch, map_ranks};
use crate::waits::{Heartbeat, Waits};
use crate::wire::{Frame, FromAgent, Stream, ToAgent};

/// After a failure, how long the other ranks get to print their own account of it.
const REPORT_DELAY: Duration = Duration::from_millis(150);
/// At the time limit, how long the ranks get to say which calls they are in.
const SHOW_CALLS_DELAY: Duration = Duration::from_secs(1);
/// The status of a job that has met its time limit: `ETIMEDOUT`, as under Open MPI.
const TIMED_OUT: u8 = 110;
/// How often a full printer is looked at again.
const PRINTER_PERIOD: Duration = Duration::from_millis(5);

/// Runs a job to its end and returns its exit status, having explained any failure on standard
/// error.
///
/// By default the ranks write to this process's standard output and error, and rank 0 reads its
/// standard input. The calling thread takes the signals that control a job until it returns. No
/// process of the job outlives the call, or this process.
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
    input: Input,
    phase: Phase,
    /// The time limit, and when it is met.
    timeout: Option<(Duration, Instant)>,
    grace: Option<Duration>,
    debugged_rank: Option<usize>,
    /// Whether a rank has written to standard error since the job's failure was printed.
    failure_is_buried: bool,
    advice: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The job has failed, and is stopped at this time.
    Failing(Instant, Ending),
    Stopping,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Signals,
    Host(usize),
    Input,
}

impl Launcher {
    fn start(launch: &Launch) -> Result<Self, Error> {
        linux::reserve_standard_descriptors();
        let mut map = map_ranks(launch)?;
        let job_size = map.iter().map(|entry| entry.ranks.len()).sum();
        let destinations = Destinations::create(&launch.output, &map)?;
        // This host's agent is forked first, with the open-file limit that its ranks are to have.
        map.sort_by_key(|entry| !entry.is_local);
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
            printer: Printer::start(destinations).to("start a thread for output")?,
            signals,
            heartbeat: Heartbeat::new(launch.host_timeout),
            has_remote_hosts: map.iter().any(|entry| !entry.is_local),
            input: Input::new(launch.readers, &map),
            phase: Phase::Running,
            timeout: launch.timeout.map(|timeout| (timeout, Instant::now() + timeout)),
            grace: launch.grace,
            debugged_rank: launch.debugged_rank,
            failure_is_buried: false,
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
                Source::Input => self.forward_input(),
            }
            self.carry_out_actions();
        }
        self.check_heartbeats();
        self.pace_output();
        self.carry_out_actions();
        match self.phase {
            Phase::Stopping => {}
            Phase::Failing(deadline, ending)
                if Instant::now() >= deadline || self.state.all_ended() =>
            {
                self.stop(Some(Signal::TERM), ending);
            }
            Phase::Failing(..) => {}
            Phase::Running if self.state.all_ended() => self.stop(None, Ending::Completion),
            Phase::Running => self.check_timeout(),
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
        if self.input.is_wanted() {
            waits.readable(rustix::stdio::stdin(), Source::Input);
        }
        waits.until(match self.phase {
            Phase::Running => self.timeout.map(|(_, deadline)| deadline),
            Phase::Failing(deadline, _) => Some(deadline),
            Phase::Stopping => None,
        });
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
                self.failure_is_buried |= stream == Stream::Err && !bytes.is_empty();
                self.printer.print(Writer::Rank(rank, stream), bytes);
            }
            FromAgent::InputTaken { wants_more } => self.input.taken(host, wants_more),
            FromAgent::Started { rank, pid, cpus } => {
                let (host, binding) = (&agent.host, describe_binding(cpus));
                self.printer
                    .say(&format!("ripstop: rank {rank} is process {pid} on {host}, {binding}"));
            }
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
                // An agent that is itself told to end does so before all its ranks have.
                self.state
                    .lost(&agent.ranks, &format!("host {} was told to end its ranks", agent.host));
                self.input.taken(host, false);
                self.agents[host] = None;
            }
        }
        self.carry_out_actions();
    }

    fn lose(&mut self, host: usize, news: &str) {
        let Some(agent) = self.agents[host].take() else { return };
        agent.kill_orphans();
        self.input.taken(host, false);
        if agent.has_answered() {
            self.state.lost(&agent.ranks, news);
        } else {
            self.state.fail(1, format!("ripstop: {news}"));
        }
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::QUIT => self.state.show_calls(),
            Signal::USR1 => {
                self.tell_agents(&ToAgent::SignalHandlers(signal.as_raw()));
                self.state.show_calls();
            }
            Signal::INT if self.is_debugging() => self.tell_agents(&ToAgent::Interrupt),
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
                self.state.interrupt(SIGNALLED + signal.as_raw() as u8, message);
                let ending =
                    if signal == Signal::INT { Ending::Interrupt } else { Ending::Request };
                self.stop(Some(signal), ending);
            }
        }
    }

    fn is_debugging(&self) -> bool {
        self.phase == Phase::Running
            && self.debugged_rank.is_some_and(|rank| !self.state.has_ended(rank))
    }

    fn forward_input(&mut self) {
        let Some((piece, hosts)) = self.input.read() else { return };
        let frame = Frame::of(&ToAgent::Input(piece));
        for &host in hosts {
            self.agents[host].iter_mut().for_each(|agent| agent.send(frame.clone()));
        }
    }

    fn check_timeout(&mut self) {
        let now = Instant::now();
        let Some((timeout, _)) = self.timeout.filter(|&(_, deadline)| now >= deadline) else {
            return;
        };
        let seconds = timeout.as_secs_f64();
        let message =
            format!("ripstop: ending the job at its time limit of {seconds} s (see --timeout)");
        self.state.interrupt(TIMED_OUT, message);
        // A job that overruns is often stuck, and the ranks can say where.
        let mut delay = Duration::ZERO;
        if self.state.has_members() {
            self.state.show_calls();
            delay = SHOW_CALLS_DELAY;
        }
        self.phase = Phase::Failing(now + delay, Ending::Request);
        self.carry_out_actions();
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
                Action::Deliver(parcel) => self.tell_agents(&ToAgent::Deliver(parcel)),
                Action::Halt => {
                    self.failure_is_buried = false;
                    if self.phase == Phase::Running {
                        self.phase = Phase::Failing(Instant::now() + REPORT_DELAY, Ending::Failure);
                    }
                }
            }
        }
    }

    fn stop(&mut self, signal: Option<Signal>, ending: Ending) {
        self.phase = Phase::Stopping;
        self.state.fix_failure();
        // A host that is still logging in has started nothing.
        for agent in &mut self.agents {
            agent.take_if(|agent| !agent.has_answered());
        }
        let (signal, grace) = (signal.map(Signal::as_raw), ending.grace(self.grace));
        self.tell_agents(&ToAgent::Stop { signal, grace });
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
        if let Some(conclusion) = self.state.conclusion(self.failure_is_buried) {
            self.printer.say(&format!("ripstop: {conclusion}"));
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

/// A reader that has had enough, such as `head`, ends the job as quietly as it ends any program.
fn explain_lost_output(error: Errno) -> (u8, String) {
    match error {
        Errno::PIPE => (SIGNALLED + Signal::PIPE.as_raw() as u8, String::new()),
        _ => (1, format!("ripstop: cannot write the job's output: {error}; ending the job")),
    }
}
