//! Runs collectives: every one is a plan from `coll`, whatever carries its bytes.
//!
//! ```text
//! arguments ─ call ─ cache ─ schedule ─ start ─┬─ one turn, in place ─┬─ stage ─ fold
//!                                              └─ execution ──────────┴─ route
//! ```

mod cache;
mod call;
mod data;
mod execution;
mod fold;
mod host;
mod key;
mod lane;
mod persistent;
mod route;
mod schedule;
pub(crate) mod setup;
mod stage;
mod start;
mod state;
mod workspace;

pub(crate) use host::{Offer, Reservation, Resources};
pub(crate) use persistent::Persistent;
pub(crate) use start::{begin, describe};
pub(crate) use state::Collectives;
