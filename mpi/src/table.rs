//! Where the objects of one kind live, and how long.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::error::{Result, ensure};
use crate::sync::{is_threaded, lock};

/// How many objects of one kind can be alive.
pub(crate) const CAPACITY: usize = 1 << 21;
const GENERATIONS: u32 = 0x7f << 21;
const CHUNK: usize = 256;

/// In a slot's state: the program has given up its handle.
const FREED: u64 = 1 << 31;
const USERS: u64 = FREED - 1;

/// A kind of thing that has handles.
pub(crate) trait Object: Send + Sync + Sized + 'static {
    /// What messages call it.
    const NOUN: &str;
    /// The error class of a bad handle.
    const CLASS: c_int;
    /// The bits of its null handle.
    const NULL: u32;
    /// The top four bits of its handles: its own, and those of none of its predefined handles.
    const TAG: u32;
    /// Whether a freed handle keeps working while the object is in use, for callbacks to be given.
    const LINGERS: bool = false;
    /// Whether several threads may use it at once even below `MPI_THREAD_MULTIPLE`.
    const ALWAYS_SHARED: bool = false;

    fn table() -> &'static Table<Self>;

    /// Defines the predefined objects. Called once, when one is first missed.
    fn predefine() {}
}

/// The body of [`Object::table`].
macro_rules! own_table {
    ($object:ty) => {
        #[inline]
        fn table() -> &'static $crate::table::Table<$object> {
            static TABLE: $crate::table::Table<$object> = $crate::table::Table::new();
            &TABLE
        }
    };
}
pub(crate) use own_table;

#[inline]
fn is_shared<T: Object>() -> bool {
    T::ALWAYS_SHARED || is_threaded()
}

#[inline]
fn is_usable<T: Object>(state: u64, handle: u32) -> bool {
    let barrier = if T::LINGERS { 0 } else { FREED };
    (state >> 32) as u32 == handle && state & barrier == 0 && state & USERS > 0
}

/// Slots that never move and are never deallocated, so any handle can be checked against one.
pub(crate) struct Table<T> {
    predefined: [Slot<T>; 256],
    is_predefined: Mutex<bool>,
    chunks: [AtomicPtr<[Slot<T>; CHUNK]>; CAPACITY / CHUNK],
    /// `None` at first, so that a new table is all zeros and takes no room in the library's file.
    vacancies: UnsafeCell<Option<Box<Vacancies<T>>>>,
    vacancies_lock: Mutex<()>,
}

// SAFETY: `vacancies` is locked whenever threads share the table, and slots guard themselves.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

struct Slot<T> {
    /// The handle in the upper half; then [`FREED`]; then the number of [`USERS`], which are the
    /// handle until it is freed and each [`Ref`]. `value` is initialised while there are any.
    state: AtomicU64,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: `value` is written only while the slot has no users.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

struct Vacancies<T> {
    /// The most recently used is last, and is taken first while it is still in the cache.
    slots: Vec<*const Slot<T>>,
    chunks: usize,
}

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            predefined: [const { Slot::new(0) }; 256],
            is_predefined: Mutex::new(false),
            chunks: [const { AtomicPtr::new(ptr::null_mut()) }; CAPACITY / CHUNK],
            vacancies: UnsafeCell::new(None),
            vacancies_lock: Mutex::new(()),
        }
    }

    #[inline(always)]
    pub(crate) fn find(&'static self, handle: u32) -> Option<Ref<T>> {
        if handle >> 28 != T::TAG {
            let slot = self.predefined_slot(handle);
            let defined = slot.is_defined_as(handle) || self.predefine_and_check(handle);
            return defined.then(|| Ref { slot, counted: false });
        }
        let slot = self.slot(handle)?;
        slot.update(|state| is_usable::<T>(state, handle).then_some(state + 1))?;
        Some(Ref { slot, counted: true })
    }

    /// Whether `handle` is of an object that is not predefined, and could be found just now.
    #[inline]
    pub(crate) fn is_live(&'static self, handle: u32) -> bool {
        self.slot(handle).is_some_and(|slot| is_usable::<T>(slot.state.load(Relaxed), handle))
    }

    #[inline]
    fn slot(&'static self, handle: u32) -> Option<&'static Slot<T>> {
        let index = handle as usize % CAPACITY;
        // Acquire: pairs with the release in `grow`.
        // SAFETY: a chunk that has been published lives for ever.
        Some(&unsafe { self.chunks[index / CHUNK].load(Acquire).as_ref() }?[index % CHUNK])
    }

    /// Sets a slot aside, unless all are in use.
    #[inline(always)]
    pub(crate) fn reserve(&self) -> Option<Vacancy<T>> {
        let slot = self.with_vacancies(|it| it.slots.pop().or_else(|| self.grow(it)))?;
        // SAFETY: slots live for ever.
        Some(Vacancy(unsafe { &*slot }))
    }

    /// The object, if `handle` is predefined and some call has asked for one of this kind before.
    #[inline]
    pub(crate) fn find_predefined(&'static self, handle: u32) -> Option<&'static T> {
        let slot = self.predefined_slot(handle);
        // SAFETY: a predefined slot is written once, before it is defined, and never dropped.
        slot.is_defined_as(handle).then(|| unsafe { (*slot.value.get()).assume_init_ref() })
    }

    pub(crate) fn define(&self, handle: u32, value: T) {
        let slot = self.predefined_slot(handle);
        let claimed = slot.state.compare_exchange(0, FREED, Relaxed, Relaxed).is_ok();
        assert!(claimed, "predefined {} {handle:#x} has no slot of its own", T::NOUN);
        // SAFETY: the slot has never been used, and the exchange above made it this thread's.
        unsafe { (*slot.value.get()).write(value) };
        // Release: pairs with the acquire in `Slot::is_defined_as`.
        slot.state.store(u64::from(handle) << 32 | 1, Release);
    }

    /// The name of this kind of object, and how many handles to one the program holds.
    pub(crate) fn count(&self) -> (&'static str, usize) {
        // Acquire: pairs with the release in `grow`.
        // SAFETY: a chunk that has been published lives for ever.
        let chunks = self.chunks.iter().map_while(|chunk| unsafe { chunk.load(Acquire).as_ref() });
        let states = chunks.flatten().map(|slot| slot.state.load(Relaxed));
        (T::NOUN, states.filter(|state| state & FREED == 0 && state & USERS > 0).count())
    }

    /// The object is left as it is, because references to predefined objects are not counted.
    pub(crate) fn retire(&self, handle: u32) {
        self.predefined_slot(handle).state.fetch_or(FREED, Relaxed);
    }

    /// The low byte tells predefined handles apart, but for MPICH's pairs, which set the top bit.
    #[inline]
    fn predefined_slot(&self, handle: u32) -> &Slot<T> {
        &self.predefined[usize::from(handle as u8 | (handle >> 24) as u8 & 0x80)]
    }

    #[cold]
    fn predefine_and_check(&self, handle: u32) -> bool {
        let mut is_predefined = lock(&self.is_predefined);
        if !mem::replace(&mut *is_predefined, true) {
            T::predefine();
        }
        self.predefined_slot(handle).is_defined_as(handle)
    }

    #[inline(always)]
    fn with_vacancies<R>(&self, action: impl FnOnce(&mut Vacancies<T>) -> R) -> R {
        let _guard = is_shared::<T>().then(|| lock(&self.vacancies_lock));
        // SAFETY: locked, or no other thread is in MPI; and no action comes back here.
        let vacancies = unsafe { &mut *self.vacancies.get() };
        action(
            vacancies.get_or_insert_with(|| Box::new(Vacancies { slots: Vec::new(), chunks: 0 })),
        )
    }

    #[cold]
    fn grow(&self, vacancies: &mut Vacancies<T>) -> Option<*const Slot<T>> {
        let place = self.chunks.get(vacancies.chunks)?;
        let first = T::TAG << 28 | (vacancies.chunks * CHUNK) as u32;
        let chunk: Box<[_]> = (first..first + CHUNK as u32).map(Slot::new).collect();
        let chunk: &[Slot<T>] = Box::leak(chunk);
        // Release: pairs with the acquire in `find`.
        place.store(chunk.as_ptr().cast_mut().cast(), Release);
        vacancies.chunks += 1;
        vacancies.slots.extend(chunk.iter().rev().map(ptr::from_ref));
        vacancies.slots.pop()
    }
}

impl<T: Object> Slot<T> {
    const fn new(handle: u32) -> Self {
        let state = AtomicU64::new((handle as u64) << 32);
        Self { state, value: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    #[inline]
    fn handle(&self) -> u32 {
        (self.state.load(Relaxed) >> 32) as u32
    }

    #[inline]
    fn is_defined_as(&self, handle: u32) -> bool {
        // Acquire: pairs with the release in `Table::define`.
        self.state.load(Acquire) == u64::from(handle) << 32 | 1
    }

    /// Changes the state unless `change` declines, and gives what it was.
    #[inline]
    fn update(&self, change: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        if is_shared::<T>() {
            // Acquires what `Vacancy::fill` wrote, and orders each user before the one that drops.
            return self.state.fetch_update(AcqRel, Acquire, change).ok();
        }
        let state = self.state.load(Relaxed);
        self.state.store(change(state)?, Relaxed);
        Some(state)
    }

    #[inline(never)]
    fn release(&self) {
        if self.update(|state| Some(state - 1)).is_some_and(|state| state & USERS == 1) {
            // SAFETY: that was the last user, and nothing can find a slot that has none.
            unsafe { (*self.value.get()).assume_init_drop() };
            T::table().with_vacancies(|vacancies| vacancies.slots.push(self));
        }
    }
}

/// A slot that has no users and is on no list.
pub(crate) struct Vacancy<T: Object>(&'static Slot<T>);

impl<T: Object> Vacancy<T> {
    /// Gives the handle. It cannot fail, so `value` can be built in the slot and not copied there.
    #[inline(always)]
    pub(crate) fn fill(self, value: T) -> u32 {
        let slot = ManuallyDrop::new(self).0;
        // SAFETY: nothing else can reach the slot's value.
        unsafe { (*slot.value.get()).write(value) };
        let last = slot.handle();
        let handle = last & !GENERATIONS | last.wrapping_add(CAPACITY as u32) & GENERATIONS;
        // Release: pairs with the acquire in `Slot::update`.
        slot.state.store(u64::from(handle) << 32 | 1, Release);
        handle
    }
}

impl<T: Object> Drop for Vacancy<T> {
    fn drop(&mut self) {
        T::table().with_vacancies(|vacancies| vacancies.slots.push(self.0));
    }
}

/// Keeps an object alive, whether or not its handle has been freed.
pub(crate) struct Ref<T: Object> {
    slot: &'static Slot<T>,
    /// Predefined objects never die, so references to them cost nothing.
    counted: bool,
}

impl<T: Object> Ref<T> {
    #[inline]
    pub(crate) fn bits(&self) -> u32 {
        self.slot.handle()
    }

    pub(crate) fn is_predefined(&self) -> bool {
        !self.counted
    }

    pub(crate) fn is_freed(&self) -> bool {
        self.slot.state.load(Relaxed) & FREED != 0
    }

    /// Gives up the handle. The object goes when its last reference does.
    #[inline]
    pub(crate) fn free(&self) -> Result {
        ensure!(self.counted, T::CLASS, "a predefined {} cannot be freed", T::NOUN);
        let freed = self.slot.update(|state| (state & FREED == 0).then(|| (state | FREED) - 1));
        ensure!(freed.is_some(), T::CLASS, "the {} has been freed already", T::NOUN);
        Ok(())
    }

    /// Makes the handle valid again if it had been freed.
    pub(crate) fn reissue(&self) {
        if self.counted {
            self.slot.update(|state| (state & FREED != 0).then(|| (state & !FREED) + 1));
        }
    }
}

impl<T: Object> Deref for Ref<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the slot is predefined, or this reference is one of its users.
        unsafe { (*self.slot.value.get()).assume_init_ref() }
    }
}

impl<T: Object> Clone for Ref<T> {
    #[inline]
    fn clone(&self) -> Self {
        if self.counted {
            self.slot.update(|state| Some(state + 1));
        }
        Self { slot: self.slot, counted: self.counted }
    }
}

impl<T: Object> Drop for Ref<T> {
    #[inline]
    fn drop(&mut self) {
        if self.counted {
            self.slot.release();
        }
    }
}
