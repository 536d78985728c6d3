//! The safe API, which the crate's root exports: a thin typed layer over [`raw`](crate::raw).

mod average;
mod call;
mod communicator;
mod data;
mod driver;
mod epoch;
mod everyday;
mod exact;
mod flight;
mod layout;
mod message;
mod neighbours;
mod noted;
mod operation;
mod owned;
mod persistent;
mod recovery;
mod scope;
mod table;
mod window;
mod world;

pub use average::Average;
pub use call::{Call, Done, Root};
pub use communicator::{Communicator, Duplication};
pub use data::{Data, Located};
pub use epoch::Epoch;
pub use exact::Exact;
pub use layout::Layout;
pub use message::{Any, Filter, Status};
pub use noted::Noted;
pub use operation::{
    And, BitAnd, BitOr, BitXor, Max, MaxLoc, Min, MinLoc, Operation, Or, Product, Sum,
    UserOperation, Xor,
};
pub use owned::OwnedRequest;
pub use persistent::Persistent;
pub use scope::{Request, Scope, scope};
pub use table::SharedTable;
pub use window::{Lock, Window};
pub use world::{World, abort, init, join};
