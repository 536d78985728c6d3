//! Tells Memcheck what a call does to its buffers, since it cannot see other processes write.

use std::arch::asm;

use crate::Result;
use crate::observer::{Access, Kind, Observer, OnCompletion, Subject};
use crate::progress::Listener;
use crate::request::Status;

/// Client requests, as `valgrind.h` and `memcheck.h` number them.
const CHECK_ADDRESSABLE: usize = 0x4d43_0004;
const CHECK_DEFINED: usize = 0x4d43_0005;
const MAKE_DEFINED_IF_ADDRESSABLE: usize = 0x4d43_000b;

pub(super) struct Memcheck;

impl Memcheck {
    /// Only Memcheck answers this, so that Valgrind's profilers see calls as they usually run.
    pub(super) fn detect() -> Option<Self> {
        (request(MAKE_DEFINED_IF_ADDRESSABLE, std::ptr::null(), 0) != 0).then_some(Self)
    }
}

impl Listener for Memcheck {}

impl Observer for Memcheck {
    fn inspects_calls(&self) -> bool {
        true
    }

    /// Has it complain of send buffers that are undefined, and receive buffers that are not there.
    fn on_call(&self, subject: &Subject) -> Result<Option<OnCompletion>> {
        for area in &subject.areas {
            let is_sent = area.access != Access::Write && !area.is_padded;
            let code = if is_sent { CHECK_DEFINED } else { CHECK_ADDRESSABLE };
            let check = |address, len| _ = request(code, address, len);
            match area.run(area.len) {
                Some(address) => check(address, area.len),
                // A copy is as undefined as its original, and copying checks each address.
                None => area.read(area.len, |piece| check(piece.as_ptr(), piece.len())),
            }
        }
        Ok(Some(Box::new(|subject, status, _| {
            mark_received(subject, status);
            Ok(())
        })))
    }
}

fn mark_received(subject: &Subject, status: &Status) {
    let mark = |address, len| _ = request(MAKE_DEFINED_IF_ADDRESSABLE, address, len);
    for area in subject.areas.iter().filter(|area| area.access != Access::Read) {
        let len = if let Kind::Receive(_) = subject.kind { status.bytes } else { area.len };
        match area.run(len) {
            Some(address) => mark(address, len),
            None => area.rewrite(len, |piece| mark(piece.as_ptr(), piece.len())),
        }
    }
}

/// Valgrind recognises these instructions. A real processor runs them to no effect, and gives 0.
fn request(code: usize, address: *const u8, len: usize) -> usize {
    let arguments = [code, address.expose_provenance(), len, 0, 0, 0];
    let mut answer = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to whole turns, and Valgrind reads only the six arguments.
    unsafe {
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(), inout("rdx") answer, options(nostack),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the rotations add up to whole turns, and Valgrind reads only the six arguments.
    unsafe {
        asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") arguments.as_ptr(), inout("x3") answer, options(nostack),
        );
    }
    answer
}
