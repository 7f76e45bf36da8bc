//! Asking a PMIx launcher for the size of the job, which it puts in no variable.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use libloading::Library;

use crate::job_size::JobSize;

const SUCCESS: c_int = 0;
/// `PMIX_RANK_WILDCARD`, which stands for the job as a whole.
const WHOLE_JOB: u32 = u32::MAX - 1;
/// `PMIX_UINT32`.
const TYPE_U32: u16 = 14;

/// `pmix_proc_t`.
#[repr(C)]
struct Process {
    namespace: [c_char; 256],
    rank: u32,
}

/// The start of a `pmix_value_t`, whose union is aligned as a pointer is.
#[repr(C)]
struct Value {
    data_type: u16,
    alignment: [usize; 0],
    as_u32: u32,
}

type Init = unsafe extern "C" fn(*mut Process, *mut c_void, usize) -> c_int;
type Get = unsafe extern "C" fn(
    *const Process,
    *const c_char,
    *const c_void,
    usize,
    *mut *mut Value,
) -> c_int;
type Finalize = unsafe extern "C" fn(*const c_void, usize) -> c_int;

/// It takes its leave again, so that a program can still start MPI as this rank.
pub(crate) fn job_size() -> Result<JobSize> {
    // SAFETY: PMIx does nothing on loading. It is never unloaded, since it starts threads.
    let library: &Library = Box::leak(Box::new(unsafe { Library::new("libpmix.so.2") }?));
    // SAFETY: these are the functions' types in the PMIx standard.
    let (init, get, finalize) = unsafe {
        (
            library.get::<Init>("PMIx_Init")?,
            library.get::<Get>("PMIx_Get")?,
            library.get::<Finalize>("PMIx_Finalize")?,
        )
    };
    let mut job = Process { namespace: [0; 256], rank: 0 };
    // SAFETY: it fills in `job`, and takes no attributes.
    let status = unsafe { init(&mut job, null_mut(), 0) };
    ensure!(status == SUCCESS, "its PMIx server does not answer: PMIx_Init returned {status}");
    job.rank = WHOLE_JOB;
    let ask = |key: &CStr| {
        let mut value = null_mut();
        // SAFETY: it reads `job` and `key`. It leaves `value` null, or points it to a value that is
        // ours to free, which for two numbers is not worth another function.
        let value = unsafe {
            get(&job, key.as_ptr(), null(), 0, &mut value);
            value.as_ref()
        };
        match value {
            Some(Value { data_type: TYPE_U32, as_u32, .. }) => Ok(*as_u32 as usize),
            _ => Err(anyhow::anyhow!("its PMIx server has no {key:?}")),
        }
    };
    let (ranks, on_this_host) = (ask(c"pmix.job.size"), ask(c"pmix.local.size"));
    // SAFETY: it ends the one successful `init` above.
    unsafe { finalize(null(), 0) };
    Ok(JobSize { ranks: ranks?, on_this_host: on_this_host? })
}
