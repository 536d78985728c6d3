//! A job and all that have been spawned from it, directly or not.
//!
//! Each spawned job has a launcher of its own, which is a child of the process that holds the
//! [`Family`]: the first job's launcher, or a program that was started by hand. Launchers pass
//! their ranks' requests here. One that loses its connection ends its job at once.
//!
//! ```text
//! launcher ─┬─ agent ─── the first job's ranks
//!           ├─ launcher ── agent ── the ranks of spawned job 1
//!           └─ launcher ── agent ── the ranks of spawned job 2
//! ```

mod heritage;
mod offspring;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::env;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

pub use offspring::SPAWN_FLAG;
pub(crate) use offspring::VERSION;

use crate::linux;
use crate::request::{Binding, Hosts, Launch, Load, Program};
use crate::waits::lock;
use crate::wire::{
    Answer, Asker, Census, Frame, FromFamily, Heritage, Inbox, Reply, Request, ToAgent, ToFamily,
};

/// MPICH's variable for `--universe-size`.
const UNIVERSE_VARIABLE: &str = "MPIEXEC_UNIVERSE_SIZE";

pub(crate) struct Family {
    heritage: Heritage,
    /// What runs the launchers, or why there is nothing to.
    executable: Result<PathBuf, String>,
    first_size: usize,
    chosen_size: Option<usize>,
    /// Says which of this host's cores the first job may use.
    binding: Binding,
    universe_size: OnceLock<Result<usize, String>>,
    state: Mutex<State>,
    has_changed: Condvar,
    /// Hears of each change, in order. It must not call back.
    on_census: Box<dyn Fn(&Census) + Send + Sync>,
}

#[derive(Default)]
struct State {
    /// The ports, by their published names.
    names: HashMap<String, String>,
    load: Load,
    /// How many jobs have been spawned.
    births: usize,
    /// The launchers of the living ones, by their numbers.
    launchers: BTreeMap<usize, Arc<Link>>,
    census: Census,
    is_ending: bool,
}

/// The connection to a launcher. Any thread may write to it.
pub(crate) struct Link {
    socket: UnixStream,
    turn: Mutex<()>,
}

impl Link {
    pub(crate) fn new(socket: UnixStream) -> Arc<Self> {
        Arc::new(Self { socket, turn: Mutex::default() })
    }

    pub(crate) fn send(&self, message: &FromFamily) {
        self.send_frame(&Frame::of(message));
    }

    fn send_frame(&self, frame: &Frame) {
        let _turn = lock(&self.turn);
        // A launcher that is gone is noticed by reading.
        let _ = frame.send(&self.socket);
    }
}

impl Family {
    /// The family of the job that `launch` has started, whose ranks make up `load`.
    pub(crate) fn new(
        launch: &Launch,
        load: Load,
        executable: Result<PathBuf, String>,
        on_census: impl Fn(&Census) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            heritage: Heritage::of(launch),
            executable,
            first_size: load.ranks(),
            chosen_size: launch.universe_size,
            binding: launch.binding(),
            universe_size: OnceLock::new(),
            state: Mutex::new(State { load, ..State::default() }),
            has_changed: Condvar::new(),
            on_census: Box::new(on_census),
        })
    }

    /// Does what a rank asks. A spawn takes as long as the new job does to start.
    pub(crate) fn answer(self: &Arc<Self>, request: Request) -> Answer {
        match request {
            Request::UniverseSize => {
                self.universe_size.get_or_init(|| self.count_slots()).clone().map(Reply::Size)
            }
            Request::SpansHosts(programs) => Ok(Reply::Truth(self.spans_hosts(&programs))),
            Request::Spawn { programs, port } => offspring::spawn(self, programs, port),
            Request::Arrived => Ok(Reply::Done),
            Request::Publish { service, port } => match self.state().names.entry(service) {
                Entry::Occupied(it) => Err(format!("{:?} has been published already", it.key())),
                Entry::Vacant(it) => {
                    it.insert(port);
                    Ok(Reply::Done)
                }
            },
            Request::Unpublish(service) => Ok(Reply::Port(self.state().names.remove(&service))),
            Request::LookUp(service) => Ok(Reply::Port(self.state().names.get(&service).cloned())),
        }
    }

    /// Answers the requests of a launcher until it hangs up. `hear` sees each message first.
    pub(crate) fn serve(self: &Arc<Self>, link: &Arc<Link>, mut hear: impl FnMut(&ToFamily)) {
        let mut inbox = Inbox::new(Inbox::LIMIT);
        while let Ok(message) = inbox.receive(&link.socket) {
            hear(&message);
            match message {
                ToFamily::Request(asker, request) => self.answer_aside(link, asker, request),
                ToFamily::Failed(_) => {}
                // It waits to be hung up on, and its agents may hold the connection for longer.
                ToFamily::Ended { .. } => return drop(link.socket.shutdown(Shutdown::Both)),
            }
        }
    }

    /// Gives an order to the agents of all spawned jobs. After one to stop, none is spawned.
    pub(crate) fn order(&self, order: ToAgent) {
        let mut state = self.state();
        state.is_ending |= matches!(order, ToAgent::Stop { .. });
        let frame = Frame::of(&FromFamily::Order(order));
        state.launchers.values().for_each(|link| link.send_frame(&frame));
    }

    /// Has all spawned jobs killed.
    pub(crate) fn hang_up(&self) {
        let mut state = self.state();
        state.is_ending = true;
        // It fails only if the connection has ended already.
        state.launchers.values().for_each(|link| _ = link.socket.shutdown(Shutdown::Write));
    }

    /// Waits until no spawned job is left.
    pub(crate) fn await_end(&self) -> Census {
        let waited = self.has_changed.wait_while(self.state(), |it| !it.launchers.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).census.clone()
    }

    /// Answers in a thread, so that a slow spawn holds up nobody else.
    fn answer_aside(self: &Arc<Self>, link: &Arc<Link>, asker: Asker, request: Request) {
        let (family, to) = (Arc::clone(self), Arc::clone(link));
        let answer = move || to.send(&FromFamily::Answer(asker, family.answer(request)));
        if let Err(cause) = linux::spawn_without_signals("ripstop-launch", answer) {
            let problem = format!("the launcher cannot start a thread: {cause}; see `ulimit -u`");
            link.send(&FromFamily::Answer(asker, Err(problem)));
        }
    }

    fn count_slots(&self) -> Result<usize, String> {
        let variable = env::var_os(UNIVERSE_VARIABLE).filter(|value| !value.is_empty());
        let slots = match (self.chosen_size, variable, &self.heritage.hosts) {
            (Some(size), ..) => size,
            (None, Some(value), _) => (value.to_str().and_then(|it| it.parse().ok()))
                .ok_or_else(|| format!("{UNIVERSE_VARIABLE} is {value:?}, which is no number"))?,
            (None, None, Some(Hosts(hosts))) => hosts.iter().map(|host| host.slots).sum(),
            (None, None, None) => self.binding.cores().map_err(|error| error.to_string())?.len(),
        };
        Ok(slots.max(self.first_size))
    }

    fn spans_hosts(&self, programs: &[Program]) -> bool {
        let lists = programs.iter().map(|program| &program.hosts).chain([&self.heritage.hosts]);
        let own_name = linux::host_name();
        self.state().load.is_remote()
            || lists.flatten().flat_map(|list| &list.0).any(|host| !host.is_local(&own_name))
    }

    /// Changes the state, and tells those who wait.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        state.census.living = state.launchers.len();
        (self.on_census)(&state.census);
        self.has_changed.notify_all();
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}
