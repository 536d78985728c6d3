//! What every call uses from the layers beneath.

pub(crate) use std::cell::Cell;
pub(crate) use std::ffi::{c_int, c_void};

pub(crate) use crate::abi::*;
pub(crate) use crate::argument::{self, Array, Width, natural, write_array, write_string};
pub(crate) use crate::error::{Error, Result, ensure, error};
pub(crate) use crate::handle::Handle;
pub(crate) use crate::objects::*;
pub(crate) use crate::process;
pub(crate) use crate::sync::lock;
pub(crate) use crate::table::{Object, Ref};
