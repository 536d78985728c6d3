//! Collective algorithms as plans, with their checker, cost model and simulator.
