//! `MPI_Info`.

use std::env;
use std::ffi::c_int;
use std::sync::Mutex;

use crate::abi::*;
use crate::error::Result;
use crate::handle::{Handle, Named, predefined_handles};
use crate::ordered_map::OrderedMap;
use crate::sync::lock;
use crate::table::{Object, own_table};

predefined_handles!("Info");

/// Keys and their values, in the order in which they were first set.
#[derive(Default)]
pub(crate) struct Info(pub(crate) Mutex<OrderedMap<String, String>>);

impl Info {
    pub(crate) fn of(pairs: &[(&str, &str)]) -> Self {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    /// How this process was started, under the keys that the standard reserves for that. It is
    /// the same before and after `MPI_Init`, which adds the job's size to `MPI_INFO_ENV` alone.
    pub(crate) fn environment() -> Self {
        let mut words = env::args_os().map(|word| word.to_string_lossy().into_owned());
        let facts = [
            ("command", words.next()),
            ("argv", words.reduce(|line, word| line + " " + &word)),
            ("arch", Some(env::consts::ARCH.into())),
            ("wdir", env::current_dir().ok().map(|path| path.display().to_string())),
        ];
        let known = facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        known.filter(|(_, value)| value.len() < MPI_MAX_INFO_VAL as usize).collect()
    }

    pub(crate) fn set(&self, key: &str, value: &str) {
        lock(&self.0).insert(key.into(), value.into());
    }

    pub(crate) fn get(&self, key: &str) -> Option<String> {
        lock(&self.0).get(key).cloned()
    }
}

impl FromIterator<(String, String)> for Info {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let info = Self::default();
        pairs.into_iter().for_each(|(key, value)| info.set(&key, &value));
        info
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
    const NULL: u32 = Self::NULL_BITS;
    const TAG: u32 = 0xe;
    const ALWAYS_SHARED: bool = true;
    own_table!(Info);

    fn predefine() {
        MPI_INFO_ENV.define(Info::environment());
    }
}
