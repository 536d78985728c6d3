//! What MPI's tools interface is made of: the settings, the calls as they are made, and the lengths
//! of the queues. All of it can be used before the engine has started.

mod calls;
mod controls;
mod queues;

pub(crate) use calls::Relay;
pub use calls::{Call, Watch, call_names};
pub use controls::Control;
pub(crate) use controls::fix_settings;
pub use queues::Queue;
