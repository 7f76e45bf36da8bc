//! What every entry point shares: how an error, or a panic, reaches C.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::core::{Reason, Refused};
use crate::verbs::error::{CallError, CallResult, invalid};
use crate::verbs::handles;
use crate::verbs::hca::Hca;
use crate::verbs::refusals::set_errno;

/// Runs the body of the entry point `name`. An error is told and left in `errno`.
pub fn entry<T>(name: &str, body: impl FnOnce(&'static Hca) -> CallResult<T>) -> Result<T, c_int> {
    let tell = |error| match error {
        CallError::Misuse(code, why) => {
            if let Ok(hca) = Hca::get() {
                hca.nic().report(Refused::Call { function: name.into() }, Reason::Other(why));
            }
            code
        }
        CallError::Unable(code, why) => {
            crate::core::say(&format!("the soft NIC cannot do {name}: {why}"));
            code
        }
        CallError::Quiet(code) => code,
    };
    let run = || Hca::get().and_then(body).map_err(tell);
    catch_unwind(AssertUnwindSafe(run))
        .unwrap_or(Err(libc::EIO))
        .inspect_err(|&code| set_errno(code))
}

/// For a function that returns 0 or the error's number.
pub fn status(name: &str, body: impl FnOnce(&'static Hca) -> CallResult) -> c_int {
    entry(name, body).err().unwrap_or(0)
}

/// For a function that returns a new object or null.
pub fn create<T: 'static>(name: &str, body: impl FnOnce(&'static Hca) -> CallResult<T>) -> *mut T {
    entry(name, body).map_or(std::ptr::null_mut(), handles::publish)
}

/// The object behind a pointer that the program has passed as `what`.
///
/// # Safety
/// No other call may destroy it while the reference is in use.
pub unsafe fn object<'a, T: 'static>(what: &str, handle: *const impl Sized) -> CallResult<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { handles::get(handle as usize) }.ok_or_else(|| match handle.is_null() {
        true => invalid(format!("{what} is null")),
        false => invalid(format!("{what} does not exist, or no longer")),
    })
}

/// Frees an object of `create`, if `release` agrees.
///
/// # Safety
/// No other call may be using it.
pub unsafe fn destroy<T: 'static>(
    name: &str,
    handle: *mut T,
    release: impl FnOnce(&Hca, &T) -> CallResult,
) -> c_int {
    status(name, |hca| {
        // SAFETY: the caller's promise.
        release(hca, unsafe { object("the object", handle) }?)?;
        // SAFETY: as above.
        drop(unsafe { handles::take::<T>(handle as usize) });
        Ok(())
    })
}
