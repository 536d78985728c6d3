//! `MPI_Group`.

use std::ffi::c_int;

pub(crate) use ripstop::Group;

use crate::abi::*;
use crate::handle::{Handle, Named, predefined_handles};
use crate::table::{Object, own_table};

predefined_handles!("Group");

impl Object for Group {
    const NOUN: &str = "group";
    const CLASS: c_int = MPI_ERR_GROUP;
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0xa;
    own_table!(Group);

    fn predefine() {
        MPI_GROUP_EMPTY.define(Group::empty());
    }
}
