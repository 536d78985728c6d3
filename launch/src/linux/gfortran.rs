//! gfortran's runtime has output buffers of its own, which it writes only on a normal exit.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::{fs, mem, ptr};

const NO_UNIT: i32 = -1;
const HAS_IOSTAT: i32 = 1 << 5;
const HAS_NUMBER: i32 = 1 << 9;
const HAS_FILE: i32 = 1 << 14;

/// The start of what a compiled `inquire` statement passes. Only the fields that `flags` names are
/// looked at.
#[repr(C)]
struct Inquiry {
    flags: i32,
    unit: i32,
    source_and_iomsg: [usize; 4],
    iostat: *mut i32,
    exist_and_opened: [usize; 2],
    number: *mut i32,
    named_to_pos: [usize; 4],
    file: *const u8,
    file_len: usize,
}

type Flush = unsafe extern "C" fn(unit: *const i32);
type Inquire = unsafe extern "C" fn(*mut Inquiry);

/// Writes the buffers of all units, if the process has loaded the runtime.
pub(super) fn flush() {
    let Some((flush, inquire)) = find() else { return };
    // SAFETY: a null unit means all that are not negative.
    unsafe { flush(ptr::null()) };
    // Those of `newunit=` are negative. They are found by their files, since internal writes leave
    // units among them that have none, and flushing such a one crashes.
    for file in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        let (path, mut iostat, mut unit) = (file.path(), 0, NO_UNIT);
        let mut inquiry = Inquiry {
            flags: HAS_IOSTAT | HAS_NUMBER | HAS_FILE,
            unit: 0,
            source_and_iomsg: [0; 4],
            iostat: &mut iostat,
            exist_and_opened: [0; 2],
            number: &mut unit,
            named_to_pos: [0; 4],
            file: path.as_os_str().as_bytes().as_ptr(),
            file_len: path.as_os_str().len(),
        };
        // SAFETY: the flags name valid fields, and a unit that has a file can be flushed.
        unsafe {
            inquire(&mut inquiry);
            if iostat == 0 && unit < NO_UNIT {
                flush(&unit);
            }
        }
    }
}

fn find() -> Option<(Flush, Inquire)> {
    // SAFETY: nothing is loaded, and the runtime of this name gives its functions these types.
    unsafe {
        let runtime =
            libc::dlopen(c"libgfortran.so.5".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if runtime.is_null() {
            return None;
        }
        let flush = libc::dlsym(runtime, c"_gfortran_flush_i4".as_ptr());
        let inquire = libc::dlsym(runtime, c"_gfortran_st_inquire".as_ptr());
        mem::transmute::<*mut c_void, Option<Flush>>(flush)
            .zip(mem::transmute::<*mut c_void, Option<Inquire>>(inquire))
    }
}
