//! Runs collectives: every one is a plan from `coll`, whatever carries its bytes.
//!
//! ```text
//! arguments ─ key ─ cache ─ (call ─ schedule) ─ start ─┬─ in_place ──┬─ stage ─ fold
//!                                                      ├─ turn ──────┤
//!                                                      └─ execution ─┴─ lane ─ route
//! ```

mod cache;
mod call;
mod data;
mod execution;
mod fold;
mod host;
mod in_place;
mod key;
mod lane;
mod persistent;
mod repeats;
mod route;
mod running;
mod schedule;
pub(crate) mod setup;
mod stage;
mod start;
mod state;
mod teams;
mod turn;
mod workspace;

pub(crate) use host::Resources;
pub(crate) use persistent::Persistent;
pub(crate) use start::{begin, begin_named, describe};
pub(crate) use state::Collectives;
pub(crate) use teams::{Offer, Reservation};
