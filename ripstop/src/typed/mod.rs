//! The safe API, which the crate's root exports: a thin typed layer over [`raw`](crate::raw).

mod call;
mod communicator;
mod data;
mod everyday;
mod exact;
mod flight;
mod layout;
mod message;
mod neighbours;
mod operation;
mod persistent;
mod recovery;
mod scope;
mod world;

pub use call::{Call, Done, Root};
pub use communicator::{Communicator, Duplication};
pub use data::{Data, Located};
pub use exact::Exact;
pub use layout::Layout;
pub use message::{Any, Filter, Status};
pub use operation::{
    And, BitAnd, BitOr, BitXor, Max, MaxLoc, Min, MinLoc, Operation, Or, Product, Sum,
    UserOperation, Xor,
};
pub use persistent::Persistent;
pub use scope::{Request, Scope, scope};
pub use world::{World, abort, init};
