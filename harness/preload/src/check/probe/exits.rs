//! `_exit` runs no exit handlers, so it would take with it the requests that the NIC still holds.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

/// The name under which the probe exports [`call_at_exit`]. The NIC is another library.
pub const CALL_AT_EXIT: &CStr = c"ginTestsCallAtExit";

static HANDLER: OnceLock<extern "C" fn()> = OnceLock::new();

/// `handler` must do nothing in the child of a fork.
pub fn call_at_exit(handler: extern "C" fn()) {
    HANDLER.get_or_init(|| handler);
}

/// Stands in for `_exit`. It looks nothing up, since a child of a fork may take no lock.
pub fn exit_at_once(status: c_int) -> ! {
    HANDLER.get().inspect(|handler| handler());
    loop {
        // SAFETY: it ends the process.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
