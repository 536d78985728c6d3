//! The process: its clock, memory, name and end.

use std::ffi::CStr;
use std::ptr;
use std::sync::LazyLock;
use std::time::Instant;

use super::prelude::*;

/// The whole job ends, whichever communicator is named.
pub(crate) fn abort(code: c_int) -> Result {
    process::abort(code, &format!("MPI_Abort was called with error code {code}"))
}

/// Only profilers give `MPI_Pcontrol` a meaning.
pub(crate) fn control_profiling() -> Result {
    Ok(())
}

pub(crate) fn version(version: &Cell<c_int>, subversion: &Cell<c_int>) -> Result {
    version.set(MPI_VERSION);
    subversion.set(MPI_SUBVERSION);
    Ok(())
}

pub(crate) fn library_version(text: &[Cell<u8>], len: &Cell<c_int>) -> Result {
    len.set(write_string(text, &format!("ripstop {} ({LIBRARY})", env!("CARGO_PKG_VERSION"))));
    Ok(())
}

pub(crate) fn processor_name(text: &[Cell<u8>], len: &Cell<c_int>) -> Result {
    let mut name = [0; 256];
    // SAFETY: it writes no more than it is told, which leaves a terminator.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    len.set(write_string(text, &name.to_string_lossy()));
    Ok(())
}

pub(crate) fn time() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

/// `Instant` counts nanoseconds.
pub(crate) fn tick() -> f64 {
    1e-9
}

pub(crate) fn allocate(size: isize, info: Handle<Info>, address: &Cell<*mut c_void>) -> Result {
    const CACHE_LINE: usize = 64;
    ensure!(size >= 0, MPI_ERR_ARG, "the size is {size}, but must not be negative");
    let asked = info.hint("mpi_minimum_memory_alignment")?.and_then(|text| text.parse().ok());
    let alignment = asked.filter(|&bytes: &usize| bytes.is_power_of_two()).unwrap_or(1);
    let mut memory = ptr::null_mut();
    // SAFETY: the alignment is a power of two and a multiple of a pointer's size.
    let failure =
        unsafe { libc::posix_memalign(&mut memory, alignment.max(CACHE_LINE), size as usize) };
    ensure!(failure == 0, MPI_ERR_NO_MEM, "cannot allocate {size} bytes");
    address.set(memory);
    Ok(())
}

pub(crate) unsafe fn deallocate(memory: *mut u8) -> Result {
    // SAFETY: the program got it from `allocate`.
    unsafe { libc::free(memory.cast()) };
    Ok(())
}

/// No buffer may lie in a GPU's memory.
#[cfg(not(standard))]
pub(crate) fn supports_gpus() -> c_int {
    false.into()
}

#[cfg(mpich)]
pub(crate) fn query_gpu_support(flag: &Cell<c_int>) -> Result {
    flag.set(supports_gpus());
    Ok(())
}

/// No hint changes a session.
#[cfg(open_mpi)]
pub(crate) fn ignore_hints(session: Handle<Session>, info: Handle<Info>) -> Result {
    session.get()?;
    info.get().map(drop)
}
