//! Error classes and codes as programs ask about them, and those that they add.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::prelude::*;
use crate::classes;

/// A class or code that the program added. A class is its own class.
struct Added {
    class: c_int,
    text: Option<String>,
    /// How many codes this class has.
    codes: usize,
}

static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub(super) fn last_used() -> c_int {
    lock(&ADDED).keys().next_back().copied().unwrap_or(MPI_ERR_LASTCODE)
}

pub(super) fn describe(code: c_int) -> Option<String> {
    let added = || Some(lock(&ADDED).get(&code)?.text.clone().unwrap_or_default());
    classes::describe(code).or_else(added)
}

fn class_of(code: c_int) -> Result<c_int> {
    let added = || lock(&ADDED).get(&code).map(|added| added.class);
    classes::predefined(code).map(|_| code).or_else(added).ok_or_else(|| unknown(code))
}

fn unknown(code: c_int) -> Error {
    error!(MPI_ERR_ARG, "{code} is not an error code")
}

fn not_added(code: c_int) -> Error {
    error!(MPI_ERR_ARG, "{code} is not an error code that the program added")
}

pub(crate) fn class(code: c_int, class: &Cell<c_int>) -> Result {
    class.set(class_of(code)?);
    Ok(())
}

pub(crate) fn string(code: c_int, text: &[Cell<u8>], len: &Cell<c_int>) -> Result {
    let whole = describe(code).ok_or_else(|| unknown(code))?;
    len.set(write_string(text, &abridge(whole, text.len() - 1)));
    Ok(())
}

/// As many whole lines of `text`, or else whole words, as fit in `room` bytes with an ellipsis.
fn abridge(text: String, room: usize) -> String {
    const ELLIPSIS: &str = " [...]";
    if text.len() <= room {
        return text;
    }
    let most = &text[..text.floor_char_boundary(room - ELLIPSIS.len())];
    let end = most.rfind('\n').or(most.rfind(' ')).unwrap_or(most.len());
    most[..end].to_owned() + ELLIPSIS
}

pub(crate) fn add_class(class: &Cell<c_int>) -> Result {
    class.set(add(None));
    Ok(())
}

pub(crate) fn add_code(class: c_int, code: &Cell<c_int>) -> Result {
    ensure!(class_of(class)? == class, MPI_ERR_ARG, "{class} is an error code, not a class");
    code.set(add(Some(class)));
    Ok(())
}

fn add(class: Option<c_int>) -> c_int {
    let mut added = lock(&ADDED);
    let code = added.keys().next_back().unwrap_or(&MPI_ERR_LASTCODE) + 1;
    added.insert(code, Added { class: class.unwrap_or(code), text: None, codes: 0 });
    if let Some(class) = class.and_then(|class| added.get_mut(&class)) {
        class.codes += 1;
    }
    code
}

pub(crate) fn add_string(code: c_int, text: &str) -> Result {
    lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.text = Some(text.into());
    Ok(())
}

pub(crate) fn remove_string(code: c_int) -> Result {
    let text = lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.text.take();
    ensure!(text.is_some(), MPI_ERR_ARG, "error code {code} has no string");
    Ok(())
}

pub(crate) fn remove_class(class: c_int) -> Result {
    ensure!(class_of(class)? == class, MPI_ERR_ARG, "{class} is an error code, not a class");
    remove(class)
}

pub(crate) fn remove_code(code: c_int) -> Result {
    ensure!(class_of(code)? != code, MPI_ERR_ARG, "{code} is an error class, not a code");
    remove(code)
}

fn remove(code: c_int) -> Result {
    let mut added = lock(&ADDED);
    let Added { class, ref text, codes } = *added.get(&code).ok_or_else(|| not_added(code))?;
    ensure!(text.is_none() && codes == 0, MPI_ERR_ARG, "error {code} still has a string or codes");
    added.remove(&code);
    added.entry(class).and_modify(|class| class.codes -= 1);
    Ok(())
}
