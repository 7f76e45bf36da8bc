//! Virtual nodes. NVSHMEM takes PEs with one host name for one node, and has no variable for that. So a
//! GPU's worker is linked with the function here as its `gethostname`, which comes before libc's.

use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStringExt;

/// The name to give in place of the host's.
pub(super) const VARIABLE: &str = "GIN_TESTS_HOST_NAME";

/// # Safety
/// `length` bytes at `name` must be writable.
#[unsafe(no_mangle)]
unsafe extern "C" fn gin_tests_gethostname(name: *mut c_char, length: usize) -> c_int {
    let real = || rustix::system::uname().nodename().to_bytes().to_vec();
    let mut text = std::env::var_os(VARIABLE).map_or_else(real, OsStringExt::into_vec);
    text.push(0);
    // SAFETY: the caller's promise, and `errno` is this thread's.
    unsafe {
        name.copy_from(text.as_ptr().cast(), text.len().min(length));
        if text.len() > length {
            *libc::__errno_location() = libc::ENAMETOOLONG;
            return -1;
        }
    }
    0
}
