//! The exported functions, generated from `api/functions/`. Its rows can use the names here.

#![allow(non_snake_case, non_camel_case_types, dead_code, unused_variables, clippy::all)]
#![allow(unsafe_op_in_unsafe_fn)]

use ripstop::raw::SendMode::{Buffered, Standard, Synchronous};
use ripstop_io::raw::Direction::{Read, Write};
use ripstop_io::raw::Position::{At, Own, Shared};

use crate::calls::buffering::Scope;
use crate::calls::completion::Requests::{Finishing, Peeking};
use crate::calls::file_access::{alone, together};
use crate::calls::messages::Ending::{Awaited, Pending};
use crate::calls::mode::Mode::{Blocking, Immediate, Persistent};
use crate::calls::statuses::Field;
use crate::calls::tools::categories::Contents;
use crate::calls::type_constructors::{Form, NewType};
use crate::calls::{self, prelude::*};
use crate::entry::{self, Owner};

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
