//! The launcher: it starts an agent on each host, prints the job's output and decides its fate.

mod assignment;
mod destinations;
mod ending;
mod input;
mod kin;
mod lines;
mod printer;
mod signals;
mod sites;
mod state;
mod step;

use std::collections::{BTreeMap, HashMap};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::Signal;

use destinations::Destinations;
use ending::Ending;
use input::Input;
use kin::Kin;
pub use kin::serve_spawned_job;
use lines::Writer;
use printer::Printer;
use sites::Sites;
use state::{Action, JobState, SIGNALLED};
use step::Step;

use crate::error::{Attempt, Error};
use crate::fanout::Fanout;
use crate::linux::{self, Signals};
use crate::request::{Launch, Load, map_ranks};
use crate::waits::Waits;
use crate::wire::{
    Asker, Event, FromAgent, FromRank, News, Parcel, Site, Stream, ToAgent, ToRank, Way,
};
use crate::wording::{describe_binding, hosts_to_name};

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
    run_with(&launch, &mut Kin::default())
}

fn run_with(launch: &Launch, kin: &mut Kin) -> Result<u8, Error> {
    let mut launcher = Launcher::start(launch, kin)?;
    while !launcher.agents.is_finished() || launcher.kin.census.living > 0 {
        launcher.turn()?;
    }
    launcher.finish()
}

struct Launcher<'a> {
    launch: &'a Launch,
    kin: &'a mut Kin,
    load: Load,
    agents: Fanout,
    /// Dropped after the agents, whose end it waits for.
    step: Option<Step>,
    sites: Vec<Site>,
    /// What takes a site's place if the batch system's way to it fails.
    by_ssh: HashMap<usize, Site>,
    has_fallen_back: bool,
    /// The index of each rank's host.
    host_of: Vec<usize>,
    /// For each host, the bytes of its output for which it has not yet been given new room.
    unacknowledged: BTreeMap<usize, usize>,
    state: JobState,
    printer: Printer,
    signals: Signals,
    has_remote_hosts: bool,
    input: Input,
    phase: Phase,
    /// The time limit, and when it is met.
    timeout: Option<(Duration, Instant)>,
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
    Link(usize),
    Input,
    Family,
}

impl<'a> Launcher<'a> {
    fn start(launch: &'a Launch, kin: &'a mut Kin) -> Result<Self, Error> {
        linux::reserve_standard_descriptors();
        let mut map = map_ranks(launch)?;
        let job_size = map.iter().map(|entry| entry.ranks.len()).sum();
        let load = Load::of(&map);
        let destinations = Destinations::create(&launch.output, &map)?;
        map.sort_by_key(|entry| !entry.is_local);
        let Sites { all: sites, by_ssh, policy, step, setback } = Sites::prepare(launch, &mut map)?;
        let mut host_of = vec![0; job_size];
        for (host, entry) in map.iter().enumerate() {
            entry.ranks.iter().for_each(|&(rank, _)| host_of[rank] = host);
        }
        let signals = Signals::catch(&signals::CAUGHT).to("catch signals")?;
        let mut this = Self {
            launch,
            kin,
            load,
            agents: Fanout::open(sites.clone(), policy),
            step,
            sites,
            by_ssh,
            has_fallen_back: false,
            host_of,
            unacknowledged: BTreeMap::new(),
            state: JobState::new(hosts_to_name(&map, job_size), launch.survive),
            printer: Printer::start(destinations).to("start a thread for output")?,
            signals,
            has_remote_hosts: map.iter().any(|entry| !entry.is_local),
            input: Input::new(launch.readers, &map),
            phase: Phase::Running,
            timeout: launch.timeout.map(|timeout| (timeout, Instant::now() + timeout)),
            failure_is_buried: false,
            advice: None,
        };
        if let Some(number) = this.kin.number {
            this.state.set_spawned(number);
        }
        if let Some(error) = setback {
            this.announce_ssh(&error.to_string());
        }
        Ok(this)
    }

    fn turn(&mut self) -> Result<(), Error> {
        for source in self.wait()? {
            match source {
                Source::Signals => {
                    self.signals.take().into_iter().for_each(|signal| self.handle_signal(signal))
                }
                Source::Link(link) => self.agents.hear(link),
                Source::Family => self.hear_family(),
                Source::Input => self.forward_input(),
            }
            self.carry_out_actions();
        }
        self.agents.keep_time();
        self.take_news();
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
            Phase::Running if self.state.all_ended() && self.kin.census.living == 0 => {
                self.stop(None, Ending::Completion)
            }
            Phase::Running => self.check_timeout(),
        }
        Ok(())
    }

    fn wait(&self) -> Result<Vec<Source>, Error> {
        let mut waits = Waits::new();
        waits.readable(self.signals.as_fd(), Source::Signals);
        self.agents.watch(&mut waits, Source::Link);
        self.kin.watch(&mut waits, Source::Family);
        waits.until((!self.unacknowledged.is_empty()).then(|| Instant::now() + PRINTER_PERIOD));
        if self.input.is_wanted() {
            waits.readable(rustix::stdio::stdin(), Source::Input);
        }
        waits.until(match self.phase {
            Phase::Running => self.timeout.map(|(_, deadline)| deadline),
            Phase::Failing(deadline, _) => Some(deadline),
            Phase::Stopping => None,
        });
        let mut ready = waits.wait()?;
        ready.dedup();
        Ok(ready)
    }

    fn take_news(&mut self) {
        let mut stranded = Vec::new();
        for (host, news) in self.agents.take_news() {
            match news {
                News::Said(message) => self.handle_message(host, message),
                News::ShellError(bytes) => self.printer.print(Writer::Shell(host), bytes),
                News::Lost(why) => self.lose(host, &why),
                News::Unreached { by_relay: true, .. } => stranded.push(self.sites[host].clone()),
                News::Unreached { why, .. } => stranded.extend(self.fall_back(host, why)),
            }
            self.carry_out_actions();
        }
        if !stranded.is_empty() && self.phase == Phase::Running {
            self.reach_directly(&stranded);
        }
    }

    /// Gives another way to a host that the launcher has not reached, or else fails the job.
    fn fall_back(&mut self, host: usize, why: String) -> Option<Site> {
        let Some(site) = self.by_ssh.remove(&host) else {
            self.state.fail(1, format!("ripstop: {why}"));
            return None;
        };
        self.announce_ssh(&match self.sites[host].way {
            Way::LogIn(_) => format!("qrsh has started no agent on {}", site.host),
            _ => why,
        });
        self.sites[host] = site.clone();
        Some(site)
    }

    fn announce_ssh(&mut self, why: &str) {
        if !std::mem::replace(&mut self.has_fallen_back, true) {
            self.printer.say(&format!("ripstop: {why}; trying ssh, which --rsh ssh does at once"));
        }
    }

    /// Some clusters let the login node into every host, but no host into another.
    fn reach_directly(&mut self, sites: &[Site]) {
        self.agents.add(sites, 1);
        for site in sites {
            if let Some(piece) = self.input.owed_to(site.index) {
                self.agents.tell(site.index, &ToAgent::Input(piece));
            }
        }
    }

    fn handle_message(&mut self, host: usize, message: FromAgent) {
        let name = &self.sites[host].host;
        match message {
            FromAgent::Beat => {}
            FromAgent::Output { rank, stream, bytes } => {
                *self.unacknowledged.entry(host).or_default() += bytes.len();
                self.failure_is_buried |= stream == Stream::Err && !bytes.is_empty();
                self.printer.print(Writer::Rank(rank, stream), bytes);
            }
            FromAgent::InputTaken { wants_more } => self.input.taken(host, wants_more),
            FromAgent::Started { rank, pid, cpus } => {
                let binding = describe_binding(cpus);
                self.printer
                    .say(&format!("ripstop: rank {rank} is process {pid} on {name}, {binding}"));
            }
            FromAgent::Joined { rank } => self.state.joined(rank),
            FromAgent::Said { rank, message: FromRank::Request { id, request } } => {
                self.ask_family(Asker { rank, id }, request)
            }
            FromAgent::Said { message: FromRank::Poll(poll), .. } => {
                self.deliver(poll, ToAgent::Poll)
            }
            FromAgent::Replies(replies) => {
                if let Some(&host) = self.host_of.get(replies.to) {
                    self.agents
                        .tell(host, &ToAgent::TellRank(replies.to, ToRank::Replies(replies)));
                }
            }
            FromAgent::Said { rank, message } => self.state.heard(rank, message),
            FromAgent::Ended { rank, end } => self.state.ended(rank, end),
            FromAgent::Refused { status, reason } => {
                let place =
                    if self.has_remote_hosts { format!("on {name}: ") } else { String::new() };
                self.state.fail(status, format!("ripstop: {place}{reason}"));
            }
            FromAgent::Finished { advice } => {
                self.advice = self.advice.take().or(advice);
                // An agent that is itself told to end does so before all its ranks have.
                self.lose(host, &format!("host {name} was told to end its ranks"));
            }
        }
    }

    fn lose(&mut self, host: usize, why: &str) {
        let ranks = Vec::from_iter(self.sites[host].assignment.ranks.iter().map(|it| it.0));
        self.state.lost(&ranks, why);
        self.input.taken(host, false);
    }

    /// Tells the agents of this job, and of all that have been spawned from it.
    fn tell_everyone(&mut self, order: ToAgent) {
        self.agents.tell_all(&order);
        self.kin.order(order);
    }

    fn forward_input(&mut self) {
        let Some((piece, hosts)) = self.input.read() else { return };
        let order = ToAgent::Input(piece);
        hosts.iter().for_each(|&host| self.agents.tell(host, &order));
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

    fn pace_output(&mut self) {
        if let Some(error) = self.printer.failure() {
            let (status, message) = explain_lost_output(error);
            self.state.fail(status, message);
        }
        if self.printer.has_room() {
            for (host, taken) in std::mem::take(&mut self.unacknowledged) {
                self.agents.tell(host, &ToAgent::OutputTaken(taken));
            }
        }
    }

    fn carry_out_actions(&mut self) {
        let mut actions = self.state.take_actions().into_iter().peekable();
        while let Some(action) = actions.next() {
            match action {
                Action::Print(text)
                    if self.kin.number.is_some() && actions.peek() == Some(&Action::Halt) =>
                {
                    if self.phase != Phase::Stopping {
                        self.kin.fail(self.state.status(), &text);
                    }
                }
                Action::Tell(message @ ToRank::Event(Event::ShowCalls)) => {
                    self.tell_everyone(ToAgent::Tell(message))
                }
                Action::Print(text) => self.printer.say(&text),
                Action::Tell(message) => self.agents.tell_all(&ToAgent::Tell(message)),
                Action::Deliver(parcel) => self.deliver(parcel, ToAgent::Deliver),
                Action::StandIn(rank) => {
                    self.agents.tell(self.host_of[rank], &ToAgent::StandIn(rank))
                }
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
        let (signal, grace) = (signal.map(Signal::as_raw), ending.grace(self.launch.grace));
        self.tell_everyone(ToAgent::Stop { signal, grace });
    }

    fn deliver(&mut self, parcel: Parcel, order: fn(Parcel) -> ToAgent) {
        let mut hosts = parcel.to.iter().filter_map(|rank| self.host_of.get(rank).copied());
        let only_host = hosts.next().filter(|&first| hosts.all(|host| host == first));
        drop(hosts);
        match only_host {
            Some(host) => self.agents.tell(host, &order(parcel)),
            None => self.agents.tell_all(&order(parcel)),
        }
    }

    fn finish(self) -> Result<u8, Error> {
        let status =
            Some(self.state.status()).filter(|&it| it != 0).unwrap_or(self.kin.census.status);
        if let Some(advice) = self.advice.filter(|_| status == 0) {
            self.printer.say(&format!("ripstop: {advice}"));
        }
        if let Some(conclusion) =
            self.state.conclusion(self.failure_is_buried && self.kin.number.is_none())
        {
            self.printer.say(&format!("ripstop: {conclusion}"));
        }
        // A reader that never takes the last output must not make the launcher ignore Ctrl-C.
        while self.signals.take().is_some() {}
        drop((self.signals, self.step));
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
