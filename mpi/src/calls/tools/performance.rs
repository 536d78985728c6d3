//! Performance variables: the lengths of the queues, and then three sums for each kind of call.

use std::ops::Range;
use std::sync::Mutex;

use ripstop::raw::tools::Queue;

use super::*;

const NOUN: &str = "performance variable";
const NANOSECONDS: f64 = 1e9;

/// For each of the [`totals::Sums`]: the end of its name, its class, and the start of its meaning.
const COLUMNS: [(&str, c_int, &str); 3] = [
    ("calls", MPI_T_PVAR_CLASS_COUNTER, "The number of successful calls of"),
    ("bytes", MPI_T_PVAR_CLASS_AGGREGATE, "The larger of the bytes read and written, summed over"),
    ("seconds", MPI_T_PVAR_CLASS_TIMER, "The time spent in starting and waiting for"),
];

static SESSIONS: Mutex<Objects<Objects<Meter>>> =
    Mutex::new(Objects::new(MPI_T_ERR_INVALID_SESSION));

#[derive(Clone, Copy)]
enum Variable {
    Length(&'static Queue),
    Sum { row: usize, column: usize },
}

/// What a handle stands for.
enum Meter {
    Length(&'static Queue),
    Sum(Tally),
}

/// A handle's own part of a sum.
struct Tally {
    row: usize,
    column: usize,
    /// What it had when it was last started or set.
    base: u64,
    /// What the sum was then; `None` while it is stopped.
    mark: Option<u64>,
    _watch: Watch,
}

impl Variable {
    fn all() -> impl Iterator<Item = Self> {
        let sum = |it| Self::Sum { row: it / COLUMNS.len(), column: it % COLUMNS.len() };
        Queue::ALL.iter().map(Self::Length).chain((0..sums().len()).map(sum))
    }

    fn name(self) -> String {
        match self {
            Self::Length(queue) => queue.name.into(),
            Self::Sum { row, column } => format!("{}_{}", totals::name(row), COLUMNS[column].0),
        }
    }

    fn meaning(self) -> String {
        match self {
            Self::Length(queue) => queue.meaning.into(),
            Self::Sum { row, column } => format!("{} {}", COLUMNS[column].2, totals::name(row)),
        }
    }

    fn class(self) -> c_int {
        match self {
            Self::Length(_) => MPI_T_PVAR_CLASS_LEVEL,
            Self::Sum { column, .. } => COLUMNS[column].1,
        }
    }
}

impl Tally {
    fn is_time(&self) -> bool {
        COLUMNS[self.column].1 == MPI_T_PVAR_CLASS_TIMER
    }

    /// Gives its value, in one step with storing what `change` makes of that.
    fn update(&mut self, is_started: bool, change: impl FnOnce(u64) -> u64) -> u64 {
        let now = totals::sums(self.row)[self.column];
        let value = self.base.wrapping_add(now.wrapping_sub(self.mark.unwrap_or(now)));
        (self.base, self.mark) = (change(value), is_started.then_some(now));
        value
    }

    fn set(&mut self, value: u64) -> u64 {
        self.update(self.mark.is_some(), |_| value)
    }

    /// The bits that C reads for `value`.
    fn encode(&self, value: u64) -> u64 {
        if self.is_time() { (value as f64 / NANOSECONDS).to_bits() } else { value }
    }
}

/// The indices of the queues' lengths.
pub(super) fn lengths() -> Range<usize> {
    0..Queue::ALL.len()
}

/// The indices of the calls' sums.
pub(super) fn sums() -> Range<usize> {
    first_of_row(0)..first_of_row(totals::rows())
}

/// The index of the variable that counts the calls of this row.
pub(super) fn first_of_row(row: usize) -> usize {
    Queue::ALL.len() + row * COLUMNS.len()
}

pub(crate) fn count(count: &Cell<c_int>) -> Result {
    give_count(count, || sums().end)
}

pub(crate) fn find(name: &str, class: c_int, index: &Cell<c_int>) -> Result {
    let found = Variable::all().position(|it| it.class() == class && it.name() == name);
    give_index(index, found, "performance variable of that class called", name)
}

pub(crate) unsafe fn describe(
    index: c_int,
    name: Text,
    name_len: Wanted,
    verbosity: Wanted,
    class: Wanted,
    datatype: Wanted<Handle<Type>>,
    enumeration: Wanted<Opaque>,
    meaning: Text,
    meaning_len: Wanted,
    binding: Wanted,
    is_read_only: Wanted,
    is_continuous: Wanted,
    is_atomic: Wanted,
) -> Result {
    let variable = nth(Variable::all(), index, NOUN)?;
    // SAFETY: the program passes as much room as it says.
    unsafe {
        give_text(&name, name_len, &variable.name())?;
        give_text(&meaning, meaning_len, &variable.meaning())?;
    }
    let (is_length, is_time) =
        (matches!(variable, Variable::Length(_)), variable.class() == MPI_T_PVAR_CLASS_TIMER);
    give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    give(class, variable.class());
    give(datatype, if is_time { MPI_DOUBLE } else { MPI_UNSIGNED_LONG_LONG });
    give(enumeration, ptr::null_mut());
    give(binding, MPI_T_BIND_NO_OBJECT);
    give(is_read_only, is_length.into());
    give(is_continuous, is_length.into());
    give(is_atomic, (!is_length).into());
    Ok(())
}

pub(crate) fn create_session(session: &Cell<Opaque>) -> Result {
    check()?;
    session.set(lock(&SESSIONS).add(Objects::new(MPI_T_ERR_INVALID_HANDLE)));
    Ok(())
}

pub(crate) fn free_session(session: &Cell<Opaque>) -> Result {
    check()?;
    lock(&SESSIONS).free(session)
}

pub(crate) fn allocate(
    session: Opaque,
    index: c_int,
    handle: &Cell<Opaque>,
    count: Wanted,
) -> Result {
    let meter = match nth(Variable::all(), index, NOUN)? {
        Variable::Length(queue) => Meter::Length(queue),
        Variable::Sum { row, column } => {
            Meter::Sum(Tally { row, column, base: 0, mark: None, _watch: watch() })
        }
    };
    handle.set(lock(&SESSIONS).get(session)?.add(meter));
    give(count, 1);
    Ok(())
}

pub(crate) fn free(session: Opaque, handle: &Cell<Opaque>) -> Result {
    check()?;
    lock(&SESSIONS).get(session)?.free(handle)
}

pub(crate) fn set_started(session: Opaque, handle: Opaque, is_started: bool) -> Result {
    let change = |tally: &mut Tally| _ = tally.update(is_started, |value| value);
    each_tally(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, change)
}

pub(crate) fn reset(session: Opaque, handle: Opaque) -> Result {
    each_tally(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |tally| _ = tally.set(0))
}

pub(crate) unsafe fn read(session: Opaque, handle: Opaque, to: *mut u8, resets: bool) -> Result {
    // SAFETY: the program passes room for one value.
    let to = unsafe { check().and_then(|()| argument::slice(to.cast(), "buf", 8, "")) }?;
    let bits = match lock(&SESSIONS).get(session)?.get(handle)? {
        Meter::Length(queue) if resets => return Err(fixed(queue, MPI_T_ERR_PVAR_NO_WRITE)),
        Meter::Length(queue) => {
            process::started_engine().map_or(0, |it| it.length_of(queue)) as u64
        }
        Meter::Sum(tally) => {
            let value = tally.update(tally.mark.is_some(), |value| if resets { 0 } else { value });
            tally.encode(value)
        }
    };
    write_array(to, bits.to_ne_bytes());
    Ok(())
}

pub(crate) unsafe fn write(session: Opaque, handle: Opaque, from: *const u8) -> Result {
    // SAFETY: the program passes one value.
    let bytes = unsafe { check().and_then(|()| argument::one(from.cast(), "buf")) }?;
    match lock(&SESSIONS).get(session)?.get(handle)? {
        Meter::Length(queue) => return Err(fixed(queue, MPI_T_ERR_PVAR_NO_WRITE)),
        Meter::Sum(it) if it.is_time() => it.set((f64::from_ne_bytes(*bytes) * NANOSECONDS) as u64),
        Meter::Sum(it) => it.set(u64::from_ne_bytes(*bytes)),
    };
    Ok(())
}

pub(super) fn forget() {
    lock(&SESSIONS).all.clear();
}

/// Changes the tally of one handle, or all of a session's. A length's handle fails with `code`.
fn each_tally(session: Opaque, handle: Opaque, code: c_int, change: impl Fn(&mut Tally)) -> Result {
    check()?;
    let mut sessions = lock(&SESSIONS);
    let meters = sessions.get(session)?;
    if handle.addr() == all_handles() {
        for meter in meters.all.values_mut() {
            if let Meter::Sum(tally) = meter {
                change(tally);
            }
        }
        return Ok(());
    }
    match meters.get(handle)? {
        Meter::Length(queue) => return Err(fixed(queue, code)),
        Meter::Sum(tally) => change(tally),
    }
    Ok(())
}

fn fixed(queue: &Queue, code: c_int) -> Error {
    error!(code, "{} always shows the present length, and can only be read", queue.name)
}
