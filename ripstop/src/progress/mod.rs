//! The lock, the tasks in flight, the one loop in which every call waits, and news of deaths.
//!
//! The [`Worker`] guards [`Progress`] with the one lock, which the parts above share through
//! [`Guarded`]. They give it work as a [`Task`], and hear of rare events as a [`Listener`]. It knows
//! nothing of what either does.

mod failures;
mod listener;
mod lock;
mod notice;
mod scheduler;
mod state;
mod ticker;
mod waits;
mod worker;

pub(crate) use failures::{Failures, revoked};
pub(crate) use listener::Listener;
pub(crate) use lock::{Guard, Guarded, Held};
pub(crate) use notice::{Incoming, Notice};
pub(crate) use scheduler::{EXPLANATION_TIME, Origin, TaskId};
pub(crate) use state::{
    Advance, Condition, Need, Obstacle, Partners, Progress, Report, Server, Task,
};
pub(crate) use worker::Worker;
