//! The agent's event loop.

use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpid, kill_process, wait};

use super::input::Input;
use super::listener::Listener;
use super::process::Process;
use super::refusal::Refusal;
use super::shutdown::Shutdown;
use super::starter::Starter;
use super::upstream::Upstream;
use crate::error::{Attempt, Error};
use crate::linux::{self, SignalUse, Signals};
use crate::waits::{Heartbeat, Waits};
use crate::wire::{
    Assignment, Connection, End, Event, Frame, FromAgent, Grace, HelloReply, Parcel, Stream,
    ToAgent, ToRank,
};

/// How much output may be on its way to the launcher. Past this, ranks block in their writes.
const OUTPUT_WINDOW: usize = 1 << 18;
/// How long ranks are started before the agent attends to anything else.
const START_BATCH_TIME: Duration = Duration::from_millis(50);

pub(super) struct Supervisor<'a> {
    upstream: &'a mut Upstream,
    signals: Signals,
    listener: Listener,
    starter: Starter,
    /// In rank order.
    processes: Vec<Process>,
    input: Input,
    job_size: usize,
    survives: bool,
    /// The deaths so far, for ranks that join late.
    failures: Vec<Frame>,
    anyone_joined: bool,
    has_children: bool,
    /// Set if the launcher is on another host.
    heartbeat: Option<Heartbeat>,
    /// Beats since the launcher was heard, or `None` while it is suspended.
    silent_beats: Option<u32>,
    debugged_rank: Option<usize>,
    /// For a SIGTERM that is sent to the agent itself.
    grace: Grace,
    shutdown: Option<Shutdown>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Launcher,
    Output(usize, Stream),
    Connection(usize),
    Listener,
    Signals,
    Input,
}

/// There is nobody left to report to, or the agent itself has been told to end at once.
struct Abandoned;

impl<'a> Supervisor<'a> {
    pub(super) fn new(assignment: Assignment, upstream: &'a mut Upstream) -> Result<Self, Refusal> {
        linux::become_subreaper().to("watch over the ranks")?;
        let signals = Signals::catch(&[
            Signal::CHILD,
            Signal::TERM,
            Signal::INT,
            Signal::HUP,
            Signal::QUIT,
            Signal::USR1,
            Signal::USR2,
        ])
        .to("catch signals")?;
        let Assignment { job_size, survives, host_timeout, debugged_rank, grace, .. } = assignment;
        let local_size = assignment.ranks.len();
        let mut input = Input::default();
        let starter = Starter::prepare(assignment, &mut input)?;
        Ok(Self {
            upstream,
            signals,
            listener: Listener::open(local_size).to("listen for the ranks")?,
            starter,
            processes: Vec::new(),
            input,
            job_size,
            survives,
            failures: Vec::new(),
            anyone_joined: false,
            has_children: false,
            heartbeat: host_timeout.map(Heartbeat::new),
            silent_beats: Some(0),
            debugged_rank,
            grace,
            shutdown: None,
        })
    }

    /// Serves the job and leaves no process of it. Returns the last message for the launcher, if
    /// any.
    pub(super) fn run(mut self) -> Result<Option<FromAgent>, Refusal> {
        let outcome = self.serve();
        self.signal_all(Signal::KILL);
        linux::kill_descendants();
        for process in &mut self.processes {
            process.drain_output(self.upstream);
        }
        let advice = if self.anyone_joined { None } else { self.starter.advice_if_nobody_joined() };
        Ok(outcome?.is_continue().then_some(FromAgent::Finished { advice }))
    }

    fn serve(&mut self) -> Result<ControlFlow<Abandoned>, Refusal> {
        // Orders may have come together with the assignment.
        let mut ready = vec![Source::Launcher];
        loop {
            for source in ready {
                if self.attend(source)?.is_break() {
                    return Ok(Break(Abandoned));
                }
            }
            self.start_ranks()?;
            if self.keep_time().is_break() {
                return Ok(Break(Abandoned));
            }
            if self
                .shutdown
                .as_ref()
                .is_some_and(|shutdown| !self.has_children || shutdown.is_due())
            {
                return Ok(Continue(()));
            }
            ready = self.wait()?;
        }
    }

    fn wait(&self) -> Result<Vec<Source>, Error> {
        let mut waits = Waits::new();
        self.upstream.connection.watch(&mut waits, Source::Launcher);
        for (index, process) in self.processes.iter().enumerate() {
            if self.upstream.unacknowledged < OUTPUT_WINDOW {
                for (stream, pipe) in &process.outputs {
                    waits.readable(pipe.as_fd(), Source::Output(index, *stream));
                }
            }
            if let Some(connection) = &process.connection {
                connection.watch(&mut waits, Source::Connection(index));
            }
            waits.until(process.vanishes_at);
        }
        self.listener.watch(&mut waits, Source::Listener);
        waits.readable(self.signals.as_fd(), Source::Signals);
        self.input.watch(&mut waits, Source::Input);
        waits.until(self.upstream.replies.next_due());
        waits.until(self.shutdown.as_ref().map(Shutdown::next_check));
        waits.until(self.heartbeat.as_ref().map(Heartbeat::next));
        waits.until((!self.starter.is_done()).then(Instant::now));
        let mut ready = waits.wait()?;
        ready.dedup();
        Ok(ready)
    }

    fn attend(&mut self, source: Source) -> Result<ControlFlow<Abandoned>, Error> {
        match source {
            Source::Launcher if self.hear_launcher().is_err() => return Ok(Break(Abandoned)),
            Source::Launcher => {}
            Source::Output(index, stream) => {
                _ = self.processes[index].forward_output(stream, self.upstream)
            }
            Source::Connection(index) => self.processes[index].forward_messages(self.upstream),
            Source::Listener => {
                for (rank, connection) in self.listener.accept().to("accept a rank's connection")? {
                    self.admit(rank, connection);
                }
            }
            Source::Signals => match self.signals.take() {
                Some(Signal::CHILD) => self.reap(),
                // A batch system signals every process of a job, and means the ranks to have time.
                Some(Signal::TERM) => self.stop(Some(Signal::TERM), self.grace),
                Some(Signal::INT | Signal::HUP) => return Ok(Break(Abandoned)),
                // The rest are meant for the launcher, which has the same name in a list of
                // processes.
                _ => {}
            },
            Source::Input => {
                self.input.write().iter().for_each(|taken| self.upstream.connection.send(taken))
            }
        }
        Ok(Continue(()))
    }

    fn start_ranks(&mut self) -> Result<(), Refusal> {
        let started = Instant::now();
        while started.elapsed() < START_BATCH_TIME
            && let Some(process) = self.starter.start_next(&self.listener.contact, self.upstream)?
        {
            match self.processes.binary_search_by_key(&process.rank, |it| it.rank) {
                Ok(index) => self.processes[index] = process,
                Err(_) => self.processes.push(process),
            }
            self.has_children = true;
        }
        Ok(())
    }

    fn hear_launcher(&mut self) -> io::Result<()> {
        if self.upstream.connection.exchange()? {
            self.silent_beats = self.silent_beats.and(Some(0));
        }
        while let Some(order) = self.upstream.connection.inbox.take()? {
            self.obey(order);
        }
        Ok(())
    }

    fn obey(&mut self, order: ToAgent) {
        match order {
            ToAgent::Beat => {}
            ToAgent::Input(piece) => self.input.offer(piece),
            ToAgent::OutputTaken(len) => {
                self.upstream.unacknowledged = self.upstream.unacknowledged.saturating_sub(len)
            }
            ToAgent::Tell(message) => self.tell_members(&message, |_| true),
            ToAgent::TellRank(rank, message) => self.tell_members(&message, |it| it == rank),
            ToAgent::Deliver(parcel) => self.deliver(parcel),
            ToAgent::Poll(poll) => {
                let ranks = self.processes.iter().map(|process| process.rank);
                self.upstream.replies.expect(poll.from, ranks.filter(|&it| poll.to.contains(it)));
                self.deliver(poll);
            }
            ToAgent::Signal(number) => Signal::from_named_raw(number)
                .into_iter()
                .for_each(|signal| self.signal_all(signal)),
            ToAgent::SignalHandlers(number) => {
                Signal::from_named_raw(number).into_iter().for_each(|it| self.signal_handlers(it))
            }
            ToAgent::Interrupt => {
                let debugged =
                    self.processes.iter().filter(|it| Some(it.rank) == self.debugged_rank);
                debugged.for_each(|process| process.signal(Signal::INT));
            }
            ToAgent::Suspend => {
                self.silent_beats = None;
                self.signal_all(Signal::STOP);
            }
            ToAgent::Resume => {
                self.silent_beats = Some(0);
                self.signal_all(Signal::CONT);
            }
            ToAgent::Stop { signal, grace } => {
                self.stop(signal.and_then(Signal::from_named_raw), grace)
            }
            ToAgent::StandIn(_) if self.shutdown.is_some() => {}
            ToAgent::StandIn(rank) => {
                if let Ok(index) = self.processes.binary_search_by_key(&rank, |it| it.rank) {
                    self.starter.add_stand_in(&self.processes[index], index);
                }
            }
        }
    }

    fn deliver(&mut self, Parcel { from, to, bytes, .. }: Parcel) {
        self.tell_members(&ToRank::Event(Event::Relayed { from, bytes }), |rank| to.contains(rank));
    }

    fn tell_members(&mut self, message: &ToRank, is_meant: impl Fn(usize) -> bool) {
        let frame = Frame::of(message);
        let members = self.processes.iter_mut().filter(|it| it.is_member && is_meant(it.rank));
        for connection in members.filter_map(|process| process.connection.as_mut()) {
            connection.queue(frame.clone());
        }
        if matches!(message, ToRank::Event(Event::Failed { .. })) {
            self.failures.push(frame);
        }
    }

    fn signal_all(&self, signal: Signal) {
        for process in &self.processes {
            process.signal(signal);
        }
    }

    fn signal_handlers(&self, signal: Signal) {
        for pid in self.members_of_rank_groups() {
            if linux::signal_use(pid, signal) == SignalUse::Own {
                // It may have just ended.
                let _ = kill_process(pid, signal);
            }
        }
    }

    /// The processes that [`Self::signal_all`] reaches.
    fn members_of_rank_groups(&self) -> Vec<Pid> {
        let groups: HashSet<_> = self.processes.iter().filter_map(|process| process.pid).collect();
        let mut members = linux::descendants_of(getpid());
        members.retain(|&pid| getpgid(Some(pid)).is_ok_and(|group| groups.contains(&group)));
        members
    }

    fn stop(&mut self, signal: Option<Signal>, grace: Grace) {
        if let Some(shutdown) = &mut self.shutdown {
            return shutdown.shorten(grace);
        }
        self.starter.give_up();
        let mut handlers = Vec::new();
        if let Some(signal) = signal {
            // They are found first, since a handler may be reset as it runs.
            if grace.for_handlers > grace.usual {
                handlers = self.members_of_rank_groups();
                handlers.retain(|&pid| linux::signal_use(pid, signal) != SignalUse::None);
            }
            self.signal_all(signal);
        }
        self.shutdown = Some(Shutdown::begin(handlers, grace));
    }

    /// A rank's script may run one program after another, and each then joins in its turn.
    fn admit(&mut self, rank: usize, mut connection: Connection) {
        let Ok(index) = self.processes.binary_search_by_key(&rank, |process| process.rank) else {
            return;
        };
        let process = &mut self.processes[index];
        process.forward_messages(self.upstream);
        if process.connection.is_some() {
            return connection.send(&HelloReply::Taken);
        }
        if process.is_member || process.has_ended {
            return;
        }
        connection.send(&HelloReply::Accepted {
            size: self.job_size,
            app_number: process.app_number,
            survives: self.survives,
        });
        for failure in &self.failures {
            connection.queue(failure.clone());
        }
        process.connection = Some(connection);
        process.is_member = true;
        self.anyone_joined = true;
        self.upstream.connection.send(&FromAgent::Joined { rank });
    }

    fn reap(&mut self) {
        loop {
            let result = wait(WaitOptions::NOHANG);
            self.has_children = result.is_ok();
            let Ok(Some((pid, status))) = result else { return };
            if let Some(process) =
                self.processes.iter_mut().find(|process| process.pid == Some(pid))
            {
                process.forward_messages(self.upstream);
                process.pid = None;
                // The signal that has ended a wrapper may have set its program saving its state.
                if self.shutdown.is_some() && process.is_member && process.connection.is_some() {
                    continue;
                }
                let exited = End::Exited(status.exit_status().unwrap_or_default() as u8);
                process.end(status.terminating_signal().map_or(exited, End::Killed), self.upstream);
            }
        }
    }

    fn keep_time(&mut self) -> ControlFlow<Abandoned> {
        let now = Instant::now();
        for index in 0..self.processes.len() {
            if self.processes[index].vanishes_at.is_some_and(|deadline| now >= deadline) {
                // A real status says more, and on a busy host it may have only just come.
                self.reap();
                self.processes[index].end(End::Vanished, self.upstream);
            }
        }
        for replies in self.upstream.replies.take_due(now) {
            self.upstream.connection.send(&FromAgent::Replies(replies));
        }
        if self.heartbeat.as_mut().is_some_and(Heartbeat::beat) {
            self.upstream.connection.send(&FromAgent::Beat);
            self.silent_beats = self.silent_beats.map(|beats| beats + 1);
        }
        if self.silent_beats > Some(Heartbeat::PATIENT_BEATS) {
            Break(Abandoned)
        } else {
            Continue(())
        }
    }
}
