//! The protocol between launcher, agents and ranks.

mod acceptor;
mod announcement;
mod branch;
mod connection;
mod contact;
mod event;
mod family;
mod frame;
mod handshakes;
mod key;
mod messages;
mod parcel;
mod replies;
mod requests;

pub(crate) use acceptor::{Acceptor, Address};
pub(crate) use announcement::Announcement;
pub(crate) use branch::{FromRelay, News, Policy, Site, Start, ToRelay, Way};
pub(crate) use connection::Connection;
pub(crate) use contact::{Contact, variable};
pub use event::Event;
pub(crate) use family::*;
pub(crate) use frame::{Frame, Inbox};
pub(crate) use handshakes::Handshakes;
pub(crate) use key::Key;
pub(crate) use messages::*;
pub(crate) use parcel::{Parcel, RankSet};
pub(crate) use replies::{RankReply, Replies};
pub(crate) use requests::*;
