//! Making windows, asking about them, and freeing them.

use ripstop::raw::Storage;

use super::prelude::*;

type Variable = Cell<Handle<Win>>;

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

/// The standard's hints and their defaults. The first counts only as a window is made, and the
/// others promise what ripstop does not rely on.
const HINTS: [(&str, &str); 7] = [
    (NONCONTIGUOUS, "false"),
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
];

pub(crate) unsafe fn create(
    base: *mut u8,
    size: isize,
    unit: i64,
    info: Handle<Info>,
    comm: Handle<Comm>,
    new: &Variable,
) -> Result {
    // SAFETY: the program passes that much memory, which it keeps until it frees the window.
    unsafe { make(Storage::Lent(base), (size, unit), info, comm, new) }.map(drop)
}

pub(crate) fn create_dynamic(info: Handle<Info>, comm: Handle<Comm>, new: &Variable) -> Result {
    // SAFETY: no memory is lent.
    unsafe { make(Storage::Dynamic, (0, 1), info, comm, new) }.map(drop)
}

pub(crate) fn allocate(
    size: isize,
    unit: i64,
    info: Handle<Info>,
    comm: Handle<Comm>,
    base: &Cell<*mut c_void>,
    new: &Variable,
    is_shared: bool,
) -> Result {
    let is_contiguous =
        !info.hint(NONCONTIGUOUS)?.is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
    let storage = if is_shared { Storage::Shared { is_contiguous } } else { Storage::Allocated };
    // SAFETY: no memory is lent.
    let win = unsafe { make(storage, (size, unit), info, comm, new) }?;
    base.set(win.raw.part(win.raw.rank())?.0.unwrap_or_default().cast());
    Ok(())
}

unsafe fn make(
    storage: Storage,
    (size, unit): (isize, i64),
    info: Handle<Info>,
    comm: Handle<Comm>,
    new: &Variable,
) -> Result<Ref<Win>> {
    let (comm, hints) = (comm.intra()?, Info::of(&HINTS));
    take_hints(&hints, info)?;
    let bytes = byte_count(size)?;
    ensure!(unit > 0, MPI_ERR_DISP, "the unit of displacement is {unit}, but must be positive");
    let is_missing = matches!(storage, Storage::Lent(base) if base.is_null());
    ensure!(!is_missing || bytes == 0, MPI_ERR_ARG, "the base is a null pointer");
    // SAFETY: the caller vouches for any memory that is lent.
    let raw = unsafe { comm.raw.window(storage, bytes, unit as usize) }?;
    new.set(Handle::create(Win::new(raw, storage, hints)?)?);
    new.get().get()
}

pub(crate) fn free(variable: &Variable) -> Result {
    let win = variable.get().get()?;
    win.raw.check_unused()?;
    win.attributes().clear(win.handle())?;
    // SAFETY: its handle is freed next, whatever the result.
    let met = unsafe { win.raw.free() };
    let handler = win.error_handler();
    Handle::free(variable)?;
    met.map_err(|error| Error::from(error).via(Some(handler)))
}

pub(crate) unsafe fn attach(win: Handle<Win>, base: *mut u8, size: isize) -> Result {
    // SAFETY: the program keeps the memory until it detaches it.
    let attached = unsafe { dynamic(win)?.raw.attach(base, byte_count(size)?) };
    attached.map_err(|cause| error!(MPI_ERR_RMA_ATTACH, "{cause}"))
}

pub(crate) fn detach(win: Handle<Win>, base: *const u8) -> Result {
    Ok(dynamic(win)?.raw.detach(base)?)
}

/// A part that this rank cannot reach by loads and stores is given as empty.
pub(crate) fn shared_query(
    win: Handle<Win>,
    rank: c_int,
    size: &Cell<isize>,
    unit: &Cell<impl Width>,
    base: &Cell<*mut c_void>,
) -> Result {
    let win = win.get()?;
    let is_dynamic = win.flavour == MPI_WIN_FLAVOR_DYNAMIC;
    ensure!(!is_dynamic, MPI_ERR_RMA_FLAVOR, "it does not apply to a dynamic window");
    let has_data = |&rank: &usize| matches!(win.raw.part(rank), Ok((_, 1.., _)));
    let first_with_data = || (0..win.raw.group().size()).find(has_data).unwrap_or(0);
    let (start, bytes, step) = win.raw.part(win.target(rank)?.unwrap_or_else(first_with_data))?;
    // Where parts lie end to end, programs count from an empty one too.
    let start = start.filter(|_| bytes > 0 || win.is_contiguous);
    size.set(start.map_or(0, |_| bytes as isize));
    unit.set(Width::or_undefined(step as i64));
    base.set(start.unwrap_or_default().cast());
    Ok(())
}

pub(crate) fn group(win: Handle<Win>, group: &Cell<Handle<Group>>) -> Result {
    group.set(Handle::create(win.get()?.raw.group().clone())?);
    Ok(())
}

pub(crate) fn set_name(win: Handle<Win>, name: &str) -> Result {
    win.get()?.raw.set_name(argument::object_name(name));
    Ok(())
}

pub(crate) fn name(win: Handle<Win>, name: &[Cell<u8>], len: &Cell<c_int>) -> Result {
    let text = win.get_optional()?.map_or("MPI_WIN_NULL".into(), |win| win.raw.name());
    len.set(write_string(name, &text));
    Ok(())
}

pub(crate) fn set_info(win: Handle<Win>, info: Handle<Info>) -> Result {
    take_hints(&win.get()?.hints, info)
}

pub(crate) fn info(win: Handle<Win>, info: &Cell<Handle<Info>>) -> Result {
    let win = win.get()?;
    let pairs = HINTS.iter().filter_map(|&(key, _)| Some((key.into(), win.hints.get(key)?)));
    info.set(Handle::create(pairs.collect())?);
    Ok(())
}

fn take_hints(hints: &Info, given: Handle<Info>) -> Result {
    for (key, _) in HINTS {
        given.hint(key)?.inspect(|value| hints.set(key, value.trim()));
    }
    Ok(())
}

fn dynamic(win: Handle<Win>) -> Result<Ref<Win>> {
    let win = win.get()?;
    let is_dynamic = win.flavour == MPI_WIN_FLAVOR_DYNAMIC;
    ensure!(is_dynamic, MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
    Ok(win)
}

fn byte_count(size: isize) -> Result<usize> {
    size.try_into()
        .map_err(|_| error!(MPI_ERR_SIZE, "the size is {size}, but must not be negative"))
}
