//! Events: the start and the end of each call, their one source, and the names of their elements.
//!
//! An event is raised at once, in the thread that makes the call, so none is ever kept.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Instant;

use super::*;
use crate::{callback, sync};

const NOUN: &str = "event";

pub(crate) type EventFunction = unsafe extern "C-unwind" fn(Opaque, Opaque, c_int, *mut c_void);
pub(crate) type FreeFunction = unsafe extern "C-unwind" fn(Opaque, c_int, *mut c_void);
pub(crate) type DroppedFunction =
    unsafe extern "C-unwind" fn(i64, Opaque, c_int, c_int, *mut c_void);

/// A kind of event, which has the first so many of the [`ELEMENTS`].
pub(super) struct Kind {
    name: &'static str,
    meaning: &'static str,
    elements: usize,
}

pub(super) const KINDS: [Kind; 2] = [
    Kind {
        name: "call_started",
        meaning: "A collective or a message is about to start",
        elements: 3,
    },
    Kind {
        name: "call_completed",
        meaning: "A collective or a message has succeeded",
        elements: 4,
    },
];

/// Each one's name, and its bytes in an event's data.
const ELEMENTS: [(&str, std::ops::Range<usize>); 4] =
    [("call", 0..4), ("peer", 4..8), ("bytes", 8..16), ("seconds", 16..24)];

/// From the weakest promise of a callback's to the strongest.
const SAFETIES: [c_int; 4] = [
    MPI_T_CB_REQUIRE_NONE,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
];

static REGISTRATIONS: Mutex<Objects<Arc<Registration>>> =
    Mutex::new(Objects::new(MPI_T_ERR_INVALID_HANDLE));

thread_local! {
    /// The event that this thread is showing to a callback. Its handle is this variable's address.
    static SHOWN: Cell<Option<Event>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Event {
    kind: usize,
    timestamp: i64,
    data: [u8; 24],
}

/// It lives until its handle has been freed and the last of its callbacks has returned.
struct Registration {
    kind: usize,
    functions: Mutex<Functions>,
    _watch: Watch,
}

/// Each has its user's data beside it, as an address.
#[derive(Clone, Copy, Default)]
struct Functions {
    /// By the place of its promise among the [`SAFETIES`].
    on_event: [Option<(EventFunction, usize)>; SAFETIES.len()],
    on_drop: Option<DroppedFunction>,
    /// With the handle that has been freed.
    on_free: Option<(FreeFunction, usize, usize)>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some((free, state, handle)) = lock(&self.functions).on_free {
            // SAFETY: the program vouched for its function.
            let call = || unsafe { free(handle as _, SAFETIES[required_safety()], state as _) };
            callback::run("an event's free function", call);
        }
    }
}

/// Shows a call, which is counted in this row of the totals, to the callbacks that have asked.
pub(super) fn raise(call: &Call, row: usize) {
    let (kind, registrations) = (usize::from(call.time.is_some()), lock(&REGISTRATIONS));
    let theirs = registrations.all.iter().filter(|(_, it)| it.kind == kind);
    let theirs = Vec::from_iter(theirs.map(|(&handle, it)| (handle, it.clone())));
    drop(registrations);
    if theirs.is_empty() {
        return;
    }
    let elements: [&[u8]; 4] = [
        &(performance::first_of_row(row) as c_int).to_ne_bytes(),
        &call.peer.map_or(MPI_UNDEFINED, |peer| peer as c_int).to_ne_bytes(),
        &(call.bytes as u64).to_ne_bytes(),
        &call.time.unwrap_or_default().as_secs_f64().to_ne_bytes(),
    ];
    let mut event = Event { kind, timestamp: now(), data: Default::default() };
    ELEMENTS.into_iter().zip(elements).for_each(|((_, at), it)| event.data[at].copy_from_slice(it));
    let outer = SHOWN.replace(Some(event));
    for (handle, registration) in theirs {
        let functions = *lock(&registration.functions);
        callback::run("an event's callback", || functions.show(handle as _));
    }
    SHOWN.set(outer);
}

impl Functions {
    /// Calls the one with the weakest promise that is enough. If there are only weaker ones, the
    /// event is dropped.
    fn show(&self, handle: Opaque) {
        let required = required_safety();
        let (weaker, enough) = self.on_event.split_at(required);
        // SAFETY: the program vouched for its functions.
        unsafe {
            if let Some(&(on_event, state)) = enough.iter().flatten().next() {
                on_event(shown_handle(), handle, SAFETIES[required], state as _);
            } else if let Some(&(_, state)) = weaker.iter().flatten().last()
                && let Some(on_drop) = self.on_drop
            {
                on_drop(1, handle, 0, SAFETIES[required], state as _);
            }
        }
    }
}

/// Callbacks run inside a call of MPI's, and perhaps in several threads at once.
fn required_safety() -> usize {
    1 + usize::from(sync::is_threaded())
}

fn shown_handle() -> Opaque {
    SHOWN.with(|shown| shown.as_ptr().cast())
}

fn shown(handle: Opaque) -> Result<Event> {
    check()?;
    let event = SHOWN.get().filter(|_| handle == shown_handle());
    event.ok_or_else(|| error!(MPI_T_ERR_INVALID_HANDLE, "an event lasts only for its callback"))
}

fn now() -> i64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as i64
}

pub(crate) fn count(count: &Cell<c_int>) -> Result {
    give_count(count, || KINDS.len())
}

pub(crate) fn find(name: &str, index: &Cell<c_int>) -> Result {
    give_index(index, KINDS.iter().position(|it| it.name == name), NOUN, name)
}

pub(crate) unsafe fn describe(
    index: c_int,
    name: Text,
    name_len: Wanted,
    verbosity: Wanted,
    datatypes: Array<Cell<Handle<Type>>>,
    displacements: Array<Cell<isize>>,
    elements: Wanted,
    enumeration: Wanted<Opaque>,
    info: Wanted<Handle<Info>>,
    meaning: Text,
    meaning_len: Wanted,
    binding: Wanted,
) -> Result {
    let kind = nth(KINDS.iter(), index, NOUN)?;
    let room = |array: usize| {
        let wanted = elements.filter(|_| array != 0).map_or(0, Cell::get);
        natural(wanted, "num_elements").map(|room| room.min(kind.elements))
    };
    // SAFETY: the program passes as much room as it says.
    unsafe {
        let types = [MPI_INT, MPI_INT, MPI_UNSIGNED_LONG_LONG, MPI_DOUBLE];
        write_array(datatypes.take(room(datatypes.address())?)?, types);
        let starts = ELEMENTS.map(|(_, bytes)| bytes.start as isize);
        write_array(displacements.take(room(displacements.address())?)?, starts);
        give_text(&name, name_len, kind.name)?;
        give_text(&meaning, meaning_len, kind.meaning)?;
    }
    give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    give(elements, kind.elements as c_int);
    give(enumeration, ptr::without_provenance_mut(index as usize + 1));
    give(binding, MPI_T_BIND_NO_OBJECT);
    give_no_hints(info)
}

/// The only enumerations name the elements of a kind of event, whose index is their handle less 1.
fn enumerated(handle: Opaque) -> Result<&'static Kind> {
    check()?;
    let kind = KINDS.get(handle.addr().wrapping_sub(1));
    kind.ok_or_else(|| error!(MPI_T_ERR_INVALID_HANDLE, "{handle:?} is not an enumeration"))
}

pub(crate) unsafe fn describe_enumeration(
    handle: Opaque,
    items: Wanted,
    name: Text,
    name_len: Wanted,
) -> Result {
    let kind = enumerated(handle)?;
    give(items, kind.elements as c_int);
    // SAFETY: the program passes as much room as it says.
    unsafe { give_text(&name, name_len, &format!("{}_elements", kind.name)) }
}

pub(crate) unsafe fn describe_item(
    handle: Opaque,
    index: c_int,
    value: Wanted,
    name: Text,
    name_len: Wanted,
) -> Result {
    let (item, _) = nth(ELEMENTS[..enumerated(handle)?.elements].iter(), index, "item")?;
    give(value, index);
    // SAFETY: the program passes as much room as it says.
    unsafe { give_text(&name, name_len, item) }
}

pub(crate) fn allocate(index: c_int, info: Handle<Info>, handle: &Cell<Opaque>) -> Result {
    let kind = nth(0..KINDS.len(), index, NOUN)?;
    info.check_optional()?;
    let registration = Registration { kind, functions: Mutex::default(), _watch: watch() };
    handle.set(lock(&REGISTRATIONS).add(Arc::new(registration)));
    Ok(())
}

pub(crate) fn free(handle: Opaque, state: *mut c_void, on_free: Option<FreeFunction>) -> Result {
    check()?;
    let registration = lock(&REGISTRATIONS).remove(handle)?;
    let on_free = on_free.map(|it| (it, state.expose_provenance(), handle.addr()));
    lock(&registration.functions).on_free = on_free;
    Ok(())
}

pub(crate) fn register(
    handle: Opaque,
    safety: c_int,
    info: Handle<Info>,
    state: *mut c_void,
    on_event: Option<EventFunction>,
) -> Result {
    set_hints(handle, Some(safety), info)?;
    let on_event = on_event.map(|it| (it, state.expose_provenance()));
    lock(&registration(handle)?.functions).on_event[place_of(safety)?] = on_event;
    Ok(())
}

pub(crate) fn set_dropped(handle: Opaque, on_drop: Option<DroppedFunction>) -> Result {
    lock(&registration(handle)?.functions).on_drop = on_drop;
    Ok(())
}

/// For a registration or, with a `safety`, one of its callbacks. No hint has a meaning.
pub(crate) fn set_hints(handle: Opaque, safety: Option<c_int>, info: Handle<Info>) -> Result {
    registration(handle)?;
    safety.map(place_of).transpose()?;
    info.check_optional()
}

pub(crate) fn hints(handle: Opaque, safety: Option<c_int>, info: &Cell<Handle<Info>>) -> Result {
    set_hints(handle, safety, MPI_INFO_NULL)?;
    give_no_hints(Some(info))
}

pub(crate) unsafe fn read(event: Opaque, index: c_int, to: *mut u8) -> Result {
    let event = shown(event)?;
    let (_, bytes) = nth(ELEMENTS[..KINDS[event.kind].elements].iter(), index, "element")?;
    // SAFETY: the program passes room for the element.
    unsafe { store(&event.data[bytes.clone()], to) }
}

pub(crate) unsafe fn copy(event: Opaque, to: *mut u8) -> Result {
    let event = shown(event)?;
    let (_, last) = &ELEMENTS[KINDS[event.kind].elements - 1];
    // SAFETY: the program passes room for all elements.
    unsafe { store(&event.data[..last.end], to) }
}

unsafe fn store(bytes: &[u8], to: *mut u8) -> Result {
    // SAFETY: the caller vouches for the room.
    let to = unsafe { argument::slice(to.cast(), "buffer", bytes.len() as i64, "") }?;
    write_array(to, bytes.iter().copied());
    Ok(())
}

pub(crate) fn timestamp(event: Opaque, timestamp: &Cell<i64>) -> Result {
    shown(event).map(|event| timestamp.set(event.timestamp))
}

pub(crate) fn source(event: Opaque, source: &Cell<c_int>) -> Result {
    shown(event).map(|_| source.set(0))
}

pub(crate) fn count_sources(count: &Cell<c_int>) -> Result {
    give_count(count, || 1)
}

pub(crate) unsafe fn describe_source(
    index: c_int,
    name: Text,
    name_len: Wanted,
    meaning: Text,
    meaning_len: Wanted,
    ordering: Wanted,
    ticks_per_second: Wanted<i64>,
    max_ticks: Wanted<i64>,
    info: Wanted<Handle<Info>>,
) -> Result {
    nth(0..1, index, "source")?;
    // SAFETY: the program passes as much room as it says.
    unsafe {
        give_text(&name, name_len, "ripstop")?;
        give_text(&meaning, meaning_len, "The threads that make calls, on the monotonic clock")?;
    }
    give(ordering, MPI_T_SOURCE_UNORDERED);
    give(ticks_per_second, 1_000_000_000);
    give(max_ticks, i64::MAX);
    give_no_hints(info)
}

pub(crate) fn source_time(index: c_int, timestamp: &Cell<i64>) -> Result {
    nth(0..1, index, "source").map(|_| timestamp.set(now()))
}

pub(super) fn forget() {
    lock(&REGISTRATIONS).all.clear();
}

fn registration(handle: Opaque) -> Result<Arc<Registration>> {
    check()?;
    lock(&REGISTRATIONS).get(handle).cloned()
}

fn place_of(safety: c_int) -> Result<usize> {
    let place = SAFETIES.iter().position(|&it| it == safety);
    place.ok_or_else(|| error!(MPI_T_ERR_INVALID, "{safety} is not a level of safety"))
}
