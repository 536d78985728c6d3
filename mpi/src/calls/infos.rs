//! Info objects.

use std::sync::Mutex;

use super::prelude::*;

type NewInfo<'a> = &'a Cell<Handle<Info>>;

pub(crate) fn create(new: NewInfo) -> Result {
    new.set(Handle::create(Info::default())?);
    Ok(())
}

pub(crate) fn create_environment(new: NewInfo) -> Result {
    new.set(Handle::create(Info::environment())?);
    Ok(())
}

pub(crate) fn duplicate(info: Handle<Info>, new: NewInfo) -> Result {
    let pairs = lock(&info.get()?.0).clone();
    new.set(Handle::create(Info(Mutex::new(pairs)))?);
    Ok(())
}

pub(crate) fn free(info: &Cell<Handle<Info>>) -> Result {
    Handle::free(info)
}

pub(crate) fn set(info: Handle<Info>, key: &str, value: &str) -> Result {
    let info = info.get()?;
    check_key(key)?;
    let (len, limit) = (value.len(), MPI_MAX_INFO_VAL as usize);
    ensure!(len <= limit, MPI_ERR_INFO_VALUE, "the value has {len} bytes, but may have {limit}");
    info.set(key, value);
    Ok(())
}

pub(crate) fn delete(info: Handle<Info>, key: &str) -> Result {
    let info = info.get()?;
    check_key(key)?;
    let was_there = lock(&info.0).remove(key).is_some();
    ensure!(was_there, MPI_ERR_INFO_NOKEY, "the info object has no key {key:?}");
    Ok(())
}

/// Here `room` leaves out the terminator.
pub(crate) unsafe fn get(
    info: Handle<Info>,
    key: &str,
    room: c_int,
    value: Array<Cell<u8>>,
    flag: &Cell<c_int>,
) -> Result {
    let room = natural(room, "valuelen")?;
    if let Some(found) = look_up(info, key, flag)? {
        // SAFETY: the program passes that much room, and one more byte.
        write_string(unsafe { value.take(room + 1) }?, &found);
    }
    Ok(())
}

/// Here `room` counts the terminator, and becomes what the whole value needs.
pub(crate) unsafe fn get_string(
    info: Handle<Info>,
    key: &str,
    room: &Cell<c_int>,
    value: Array<Cell<u8>>,
    flag: &Cell<c_int>,
) -> Result {
    let len = natural(room.get(), "buflen")?;
    if let Some(found) = look_up(info, key, flag)? {
        // SAFETY: the program passes that much room.
        write_string(unsafe { value.take(len) }?, &found);
        room.set(found.len() as c_int + 1);
    }
    Ok(())
}

pub(crate) fn value_length(
    info: Handle<Info>,
    key: &str,
    length: &Cell<c_int>,
    flag: &Cell<c_int>,
) -> Result {
    look_up(info, key, flag)?.inspect(|found| length.set(found.len() as c_int));
    Ok(())
}

pub(crate) fn key_count(info: Handle<Info>, count: &Cell<c_int>) -> Result {
    count.set(lock(&info.get()?.0).len() as c_int);
    Ok(())
}

pub(crate) unsafe fn nth_key(info: Handle<Info>, n: c_int, key: Array<Cell<u8>>) -> Result {
    let info = info.get()?;
    let mut pairs = lock(&info.0);
    let Some(found) = pairs.nth(n as usize) else {
        return Err(error!(MPI_ERR_ARG, "there is no key number {n} among {}", pairs.len()));
    };
    // SAFETY: the program passes room for any key.
    write_string(unsafe { key.take(found.len() + 1) }?, found);
    Ok(())
}

fn look_up(info: Handle<Info>, key: &str, flag: &Cell<c_int>) -> Result<Option<String>> {
    let info = info.get()?;
    check_key(key)?;
    let found = info.get(key);
    flag.set(found.is_some().into());
    Ok(found)
}

fn check_key(key: &str) -> Result {
    let (len, limit) = (key.len(), MPI_MAX_INFO_KEY as usize);
    ensure!(
        (1..=limit).contains(&len),
        MPI_ERR_INFO_KEY,
        "the key has {len} bytes, but needs 1 to {limit}"
    );
    Ok(())
}
