//! Control variables: the settings, as strings that are spelt as in the environment.

use std::sync::Mutex;

use ripstop::raw::tools::Control;

use super::*;

const NOUN: &str = "control variable";
/// The room for a value, which may be a path.
const VALUE_BYTES: usize = libc::PATH_MAX as usize;

static HANDLES: Mutex<Objects<Control>> = Mutex::new(Objects::new(MPI_T_ERR_INVALID_HANDLE));

pub(crate) fn count(count: &Cell<c_int>) -> Result {
    give_count(count, || Control::all().len())
}

pub(crate) fn find(name: &str, index: &Cell<c_int>) -> Result {
    give_index(index, Control::all().position(|it| it.name() == name), NOUN, name)
}

pub(crate) unsafe fn describe(
    index: c_int,
    name: Text,
    name_len: Wanted,
    verbosity: Wanted,
    datatype: Wanted<Handle<Type>>,
    enumeration: Wanted<Opaque>,
    meaning: Text,
    meaning_len: Wanted,
    binding: Wanted,
    scope: Wanted,
) -> Result {
    let control = nth(Control::all(), index, NOUN)?;
    // SAFETY: the program passes as much room as it says.
    unsafe {
        give_text(&name, name_len, control.name())?;
        give_text(&meaning, meaning_len, control.meaning())?;
    }
    give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    give(datatype, MPI_CHAR);
    give(enumeration, ptr::null_mut());
    give(binding, MPI_T_BIND_NO_OBJECT);
    give(scope, if control.is_shared() { MPI_T_SCOPE_ALL_EQ } else { MPI_T_SCOPE_LOCAL });
    Ok(())
}

pub(crate) fn allocate(index: c_int, handle: &Cell<Opaque>, count: Wanted) -> Result {
    let control = nth(Control::all(), index, NOUN)?;
    handle.set(lock(&HANDLES).add(control));
    give(count, VALUE_BYTES as c_int);
    Ok(())
}

pub(crate) fn free(handle: &Cell<Opaque>) -> Result {
    check()?;
    lock(&HANDLES).free(handle)
}

pub(crate) unsafe fn read(handle: Opaque, to: *mut u8) -> Result {
    let value = control(handle)?.read().map_err(|why| error!(MPI_T_ERR_INVALID, "{why}"))?;
    let len = VALUE_BYTES.min(value.len() + 1) as i64;
    // SAFETY: the program passes as much room as `allocate` has asked for.
    write_string(unsafe { argument::slice(to.cast(), "buf", len, "") }?, &value);
    Ok(())
}

pub(crate) unsafe fn write(handle: Opaque, from: *const u8) -> Result {
    // SAFETY: the program passes a string.
    let (control, value) = (control(handle)?, unsafe { argument::string(from, "buf") }?);
    let name = control.name();
    ensure!(value.len() < VALUE_BYTES, MPI_T_ERR_INVALID, "the value of {name} is too long");
    let is_written = control.write(&value).map_err(|why| error!(MPI_T_ERR_INVALID, "{why}"))?;
    ensure!(is_written, MPI_T_ERR_CVAR_SET_NEVER, "{name} can be set only before MPI starts");
    Ok(())
}

pub(super) fn forget() {
    lock(&HANDLES).all.clear();
}

fn control(handle: Opaque) -> Result<Control> {
    check()?;
    lock(&HANDLES).get(handle).copied()
}
