//! The predefined error classes, and their texts.
//!
//! The code of one of ripstop's errors is its class, so programs that compare the two work. The
//! details of the calling thread's latest error of each class are added to that class's text.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;

use crate::abi::ERROR_CLASSES;

thread_local! {
    static LATEST: RefCell<BTreeMap<c_int, String>> = const { RefCell::new(BTreeMap::new()) };
}

/// Keeps an error's details for `MPI_Error_string`.
pub(crate) fn remember(code: c_int, message: &str) {
    // Thread-local storage is gone in a destructor that runs at exit.
    let _ = LATEST.try_with(|latest| latest.borrow_mut().insert(code, message.into()));
}

pub(crate) fn name(code: c_int) -> String {
    predefined(code).map_or_else(|| format!("error {code}"), |(name, _)| name.into())
}

pub(crate) fn describe(code: c_int) -> Option<String> {
    let (name, meaning) = predefined(code)?;
    Some(match LATEST.try_with(|latest| latest.borrow().get(&code).cloned()) {
        Ok(Some(details)) => format!("{name}: {meaning}; last seen in {details}"),
        _ => format!("{name}: {meaning}"),
    })
}

/// The name and meaning of a class.
pub(crate) fn predefined(code: c_int) -> Option<(&'static str, &'static str)> {
    ERROR_CLASSES.iter().find(|class| class.0 == code).map(|&(_, name, meaning)| (name, meaning))
}
