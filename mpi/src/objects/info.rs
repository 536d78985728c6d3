//! `MPI_Info`.

use std::ffi::c_int;
use std::sync::Mutex;

use super::lock;
use crate::abi::*;
use crate::error::Result;
use crate::handle::{Handle, Object, own_table};

/// Keys and their values, in the order in which they were first set.
#[derive(Default)]
pub(crate) struct Info(pub(crate) Mutex<Vec<(String, String)>>);

impl Info {
    pub(crate) fn of(pairs: &[(&str, &str)]) -> Self {
        Self(Mutex::new(pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()))
    }

    pub(crate) fn get(&self, key: &str) -> Option<String> {
        lock(&self.0).iter().find(|(it, _)| it == key).map(|(_, value)| value.clone())
    }
}

impl Handle<Info> {
    /// The value of `key` among a call's hints, which may be `MPI_INFO_NULL`.
    pub(crate) fn hint(self, key: &str) -> Result<Option<String>> {
        Ok(self.get_optional()?.and_then(|info| info.get(key)))
    }
}

impl Object for Info {
    const NOUN: &str = "info object";
    const CLASS: c_int = MPI_ERR_INFO;
    const NULL: Handle<Self> = MPI_INFO_NULL;
    const TAG: u32 = 0xe;
    const ALWAYS_SHARED: bool = true;
    own_table!(Info);

    fn predefine() {
        MPI_INFO_ENV.define(Info::default());
    }
}
