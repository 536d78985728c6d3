//! Collective algorithms as plans, with their checker, cost model and simulator.
//!
//! A [`Plan`] says what one rank sends, receives, posts, reads and reduces to play its part in a
//! [`Collective`]. This crate moves no data and reads no clock: an executor runs the plan.
//!
//! - A **block** is one rank's share of a buffer.
//! - A **round** is a list of [`Step`]s. Its sends and receives are posted together; when all have
//!   completed, its reduces and copies run in order.
//! - A **stage** is a round that the ranks of a host run together, through shared slots. It moves
//!   a long region in **turns**, one **piece** in each.
//! - A **segment** is a part of a long vector with rounds and scratch memory of its own.
//! - A **lane** runs one segment after another. Lanes run at once, which pipelines the work.
//!
//! ```
//! use ripstop_coll::{Collective, Layout, Step, Tuning, Vector, plan};
//!
//! let vector = Vector { count: 4, element_bytes: 8, commutative: true };
//! let two_hosts = Layout::regular(2, 1);
//! let plan = plan(&Collective::Allreduce { vector }, false, 0, &two_hosts, &Tuning::default());
//!
//! let mut steps = Vec::new();
//! assert!(plan.round(0, 0, &mut steps));
//! assert!(matches!(steps[..], [Step::Receive { .. }, Step::Send { .. }, Step::Reduce { .. }]));
//! assert!(!plan.round(0, 1, &mut steps));
//! ```
#![forbid(unsafe_code)]

pub mod checker;
pub mod simulator;

mod algorithm;
mod algorithms;
mod call;
mod candidate;
mod choice;
mod collective;
mod cost;
mod cut;
mod hardware;
mod host_tree;
mod layout;
mod link;
mod patterns;
mod plan;
mod script;
mod segment;
mod shape;
mod step;
mod team;
mod tuning;

pub use candidate::Candidate;
pub use choice::{Explanation, choose, explain, plan};
pub use collective::{Blocks, Collective, Root, Vector};
pub use layout::{Layout, Place};
pub use link::{Link, LinkSetting, ParseLinkError};
pub use plan::Plan;
pub use segment::SCRATCH_LIMIT;
pub use step::{Operand, POST_BYTES, Region, Space, Step};
pub use tuning::{AllreduceAlgorithm, Tuning, UnknownAlgorithm};
