//! Starting and watching the ranks of a job, and a rank's first contact with that job.
//!
//! The launcher's side is [`run`]; a rank's side is [`Job`]. Only start-up data, output and rare
//! notices pass through here: the ranks' messages do not.
//!
//! ```text
//! launcher ─┬─ fork ── agent ─┬─ rank 0
//!           │                 └─ rank 1
//!           └─ ssh ─── agent ─── rank 2
//! ```
//!
//! The **launcher** prints output and decides the job's fate. Each host has one **agent**, which
//! starts that host's ranks and outlives the launcher for long enough to end them. In a job of many
//! hosts some agents are also **relays**, so that no process holds a connection to all.
//!
//! ```no_run
//! let status = ripstop_launch::run(ripstop_launch::Launch::new("./solver", ["input.dat"], 4))?;
//! # Ok::<(), ripstop_launch::Error>(())
//! ```

#![deny(unsafe_code)]

mod agent;
mod error;
mod family;
mod fanout;
mod gatherer;
mod launcher;
mod libraries;
#[allow(unsafe_code)]
mod linux;
mod port;
mod rank;
mod request;
mod server;
mod waits;
mod wire;
mod wording;

pub use agent::STAND_IN_FLAG;
pub use error::Error;
pub use family::SPAWN_FLAG;
pub use fanout::{AGENT_FLAG, serve_as_agent};
pub use launcher::{run, serve_spawned_job};
pub use linux::{spawn_without_signals, without_signals};
pub use port::{Call, Port};
pub use rank::{Job, Store};
pub use request::{
    BindTo, CpuMap, Hosts, Indexes, Launch, MapBy, Output, Pattern, Program, RankBy, Readers,
    read_text,
};
pub use wire::Event;

/// The configuration of this crate's property tests, which try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
