//! One-sided access: each member of a window has a *part*, which the others read and write.
//!
//! A part that this rank has mapped is *near*. An operation on it is a copy or an [`update`], and its
//! locks are words beside it. Any other part is *far*: operations become [commands](wire), which its
//! owner carries out in order, on the same words, whenever it makes progress.
//!
//! ```text
//! access, epoch ─┬─ near ────────────────────────────────┬─ update, memory
//!                └─ far ─ outbound ─ wire ─ server ─ inbound ─┘
//! ```

mod access;
mod attached;
mod epoch;
mod exposed;
mod handle;
mod inbound;
mod life;
mod memory;
mod outbound;
mod server;
mod state;
mod update;
mod wait;
mod wire;

pub use access::Target;
pub(crate) use access::Transaction;
pub(crate) use handle::Window;
pub use life::Storage;
pub(crate) use server::Windows;
pub use update::Update;
pub(crate) use wire::ENCLOSED_UPDATE_BYTES;
