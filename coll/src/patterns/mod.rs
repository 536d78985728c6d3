//! Communication patterns within a team, each with its cost. Algorithms are made of these.

pub(crate) mod binomial;
pub(crate) mod blocks;
pub(crate) mod circulant;
pub(crate) mod combine;
pub(crate) mod doubling;
pub(crate) mod halving;
pub(crate) mod host;
pub(crate) mod knomial;
pub(crate) mod pairwise;
pub(crate) mod ring;
pub(crate) mod slicing;
pub(crate) mod stage;
