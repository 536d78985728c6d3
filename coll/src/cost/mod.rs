//! The cost model: closed formulas for a round's time, cheap enough to evaluate on every call.

mod load;
mod model;
mod rounds;
mod spread;

pub(crate) use load::Load;
pub(crate) use model::Model;
pub(crate) use rounds::Cost;
pub(crate) use spread::{Route, Spread};
