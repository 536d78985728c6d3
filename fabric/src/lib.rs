//! Messages between ranks, over shared memory and libfabric.
//!
//! A [`Fabric`] carries tagged messages between the ranks of a job and matches them to receives.
//! It knows nothing of communicators, datatypes or collectives, takes no lock and starts no thread.
//! `docs/internals/transport.md` describes its protocols and bounds.
//!
//! ```text
//! Fabric ── protocol: matching, credits, offers ── links ─┬─ shm: channels inside a host
//!                                                         ├─ network: libfabric between hosts
//!                                                         └─ late: the processes of other jobs
//! ```

mod backoff;
mod business_cards;
mod config;
mod contest;
mod copy;
mod error;
mod fabric;
mod late;
mod links;
pub mod locks;
mod matching;
mod message;
mod network;
mod pace;
mod protocol;
mod shm;
mod sink;
pub mod slots;
mod span;
mod wire;

pub use backoff::Backoff;
pub use business_cards::BusinessCards;
pub use config::{Adopt, Config, OutOfBand};
pub use copy::{prepare_to_read, prepare_to_write};
pub use error::Error;
pub use fabric::Fabric;
pub use late::{Departure, Line, Switchboard};
pub use message::{
    Awaited, Claimed, Context, Delivery, Envelope, Mode, Outcome, Pattern, Traffic, Transfer,
};
pub use network::{Providers, providers};
pub use shm::{Allotment, Arenas, HeapRange, Mapping, SharedHeap};
pub use span::{Scattered, Span};

/// Settings under which a property test tries the same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
