//! PMIx, the interface of Open MPI's `mpirun` and `prterun` and of `srun --mpi=pmix`, through the
//! site's own client library. Names, numbers and layouts are those of `pmix_common.h`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Instant;
use std::{ptr, slice};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::kvs::{Fence, Kvs};
use crate::error::Error;
use crate::linux;
use crate::rank::client::{Identity, idle_period};

const NAME: &str = "PMIx";
const LIBRARY: &str = "libpmix.so.2";

const SUCCESS: c_int = 0;
const TIMEOUT: c_int = -24;
/// A non-blocking call has completed at once, and will not call back.
const OPERATION_SUCCEEDED: c_int = -157;
const WHOLE_JOB: u32 = u32::MAX - 1;
const GLOBAL_SCOPE: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;

#[derive(Clone, Copy)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    uint32: u32,
    string: *const c_char,
    bytes: ByteObject,
    _largest: [u64; 3],
}

impl Value {
    /// Frees a value of any kind that is asked for here. The library exports a function for this
    /// only from version 4.2.
    ///
    /// # Safety
    /// `value` came from `PMIx_Get`, and is not used again.
    unsafe fn release(value: *mut Self) {
        // SAFETY: the kind says which field is set, and all these pointers came from `malloc`.
        unsafe {
            match (*value).kind {
                STRING => libc::free((*value).data.string.cast_mut().cast()),
                BYTE_OBJECT => libc::free((*value).data.bytes.start.cast_mut().cast()),
                _ => {}
            }
            libc::free(value.cast());
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct ByteObject {
    start: *const u8,
    len: usize,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

type Callback = unsafe extern "C" fn(c_int, *mut c_void);

struct Api {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence_nb: unsafe extern "C" fn(
        *const Proc,
        usize,
        *const Info,
        usize,
        Callback,
        *mut c_void,
    ) -> c_int,
    get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Api {
    /// Prefers the copy that the launcher runs on, which may be on no search path.
    fn load() -> Result<Self, libloading::Error> {
        let path = linux::library_of_an_ancestor(LIBRARY).unwrap_or_else(|| LIBRARY.into());
        // SAFETY: the library is made to be loaded into any process, its functions have the types
        // above, and it is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)?));
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence_nb: *library.get(b"PMIx_Fence_nb")?,
                get: *library.get(b"PMIx_Get")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, call: &str, status: c_int) -> Result<(), Error> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: every status has a static string.
        let reason = unsafe { CStr::from_ptr((self.error_string)(status)) };
        let advice = match status {
            TIMEOUT => "; some rank is late, and Slurm waits only for SLURM_PMIX_TIMEOUT seconds",
            _ => "",
        };
        Err(trouble(format!("{call} failed with {}{advice}", reason.to_string_lossy())))
    }
}

pub(super) fn connect() -> Result<(Identity, Arc<dyn Kvs>), Error> {
    let api = Api::load().map_err(|error| {
        trouble(format!("{error}; add the folder of the launcher's {LIBRARY} to LD_LIBRARY_PATH"))
    })?;
    let mut me = Proc { namespace: [0; 256], rank: 0 };
    // SAFETY: `me` is writable, and there are no options.
    api.check("PMIx_Init", unsafe { (api.init)(&mut me, ptr::null(), 0) })?;
    let pmix = Pmix { api, me };
    let size = pmix.number(WHOLE_JOB, c"pmix.job.size")?;
    let app_number = pmix.number(me.rank, c"pmix.appnum").unwrap_or(0);
    Ok((Identity::new(me.rank as usize, size, app_number).map_err(trouble)?, Arc::new(pmix)))
}

struct Pmix {
    api: Api,
    me: Proc,
}

impl Pmix {
    fn number(&self, rank: u32, key: &CStr) -> Result<usize, Error> {
        self.read(rank, key, UINT32, |data| {
            // SAFETY: `read` has checked the value's kind.
            unsafe { data.uint32 as usize }
        })
    }

    fn read<T>(
        &self,
        rank: u32,
        key: &CStr,
        kind: u16,
        copy: impl FnOnce(&Data) -> T,
    ) -> Result<T, Error> {
        let call = format!("PMIx_Get of {}", key.to_string_lossy());
        let mut value = ptr::null_mut();
        // SAFETY: all pointers are valid for the call. On success the value comes from `malloc`
        // and is ours to release.
        unsafe {
            self.api.check(
                &call,
                (self.api.get)(&Proc { rank, ..self.me }, key.as_ptr(), ptr::null(), 0, &mut value),
            )?;
            let result = ((*value).kind == kind).then(|| copy(&(*value).data));
            Value::release(value);
            result.ok_or_else(|| trouble(format!("{call} gave a value of the wrong type")))
        }
    }
}

impl Kvs for Pmix {
    fn name(&self) -> &'static str {
        NAME
    }

    fn local_ranks(&self) -> Option<Vec<usize>> {
        let parse = |data: &Data| {
            // SAFETY: `read` has checked the value's kind, so this is a string or null.
            let list = unsafe { (!data.string.is_null()).then(|| CStr::from_ptr(data.string)) };
            list?.to_str().ok()?.split(',').map(|rank| rank.parse().ok()).collect()
        };
        self.read(WHOLE_JOB, c"pmix.lpeers", STRING, parse).ok()?
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        let key = CString::new(key).map_err(trouble)?;
        // One byte more, so that no value is empty, which PMIx would store as a null pointer.
        let padded = [value, &[0]].concat();
        let bytes = ByteObject { start: padded.as_ptr(), len: padded.len() };
        let mut value = Value { kind: BYTE_OBJECT, data: Data { bytes } };
        // SAFETY: the key and the bytes outlive the call, which copies them.
        let status = unsafe { (self.api.put)(GLOBAL_SCOPE, key.as_ptr(), &mut value) };
        self.api.check("PMIx_Put", status)?;
        // SAFETY: the library is initialised.
        self.api.check("PMIx_Commit", unsafe { (self.api.commit)() })
    }

    fn fence(&self, fence: Fence, idle: &mut dyn FnMut()) -> Result<(), Error> {
        /// What the library may use until it calls back, even if `idle` has panicked by then.
        struct Pending {
            collect: Info,
            done: Sender<c_int>,
        }
        unsafe extern "C" fn complete(status: c_int, pending: *mut c_void) {
            // SAFETY: this is the box made below, and each fence completes once.
            let _ = unsafe { Box::from_raw(pending.cast::<Pending>()) }.done.send(status);
        }

        let mut collect = Info {
            key: [0; 512],
            flags: 0,
            value: Value { kind: BOOL, data: Data { flag: fence == Fence::Collecting } },
        };
        let key = b"pmix.collect";
        collect.key[..key.len()].copy_from_slice(key);
        let (done, completion) = mpsc::channel();
        let pending = Box::into_raw(Box::new(Pending { collect, done }));
        // SAFETY: the box lives until `complete`, which the library calls only if it returns
        // SUCCESS.
        unsafe {
            match (self.api.fence_nb)(
                ptr::null(),
                0,
                &raw const (*pending).collect,
                1,
                complete,
                pending.cast(),
            ) {
                SUCCESS => {}
                OPERATION_SUCCEEDED => complete(SUCCESS, pending.cast()),
                error => complete(error, pending.cast()),
            }
        }
        let start = Instant::now();
        loop {
            idle();
            match completion.recv_timeout(idle_period(start)) {
                Err(RecvTimeoutError::Timeout) => {}
                result => return self.api.check("PMIx_Fence", result.map_err(trouble)?),
            }
        }
    }

    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let copy = |data: &Data| {
            // SAFETY: `read` has checked the value's kind, and `put` never stores an empty one.
            unsafe { slice::from_raw_parts(data.bytes.start, data.bytes.len - 1) }.to_vec()
        };
        self.read(rank as u32, &CString::new(key).map_err(trouble)?, BYTE_OBJECT, copy)
    }

    fn finalize(&self) {
        // SAFETY: the library is initialised. The job's work is done, whatever it returns.
        unsafe { (self.api.finalize)(ptr::null(), 0) };
    }

    fn abort(&self, status: u8) {
        // SAFETY: any thread may call this. No message and no list mean the whole job.
        unsafe { (self.api.abort)(status.into(), ptr::null(), ptr::null(), 0) };
    }
}

fn trouble(problem: impl Display) -> Error {
    Error::Launcher { launcher: NAME, problem: problem.to_string() }
}
