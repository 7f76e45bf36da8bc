//! The faults that strike a whole worker, on any target and any NIC.

use std::time::Duration;

use gin_api::{Fault, Placement};
use rustix::process::{Resource, Rlimit, setrlimit};

/// How long the other ranks hold back, so that the last has stopped before their data reaches it.
const HEAD_START: Duration = Duration::from_millis(150);

/// What `fault` does to a rank that is about to move data. Only the last rank is struck.
pub(crate) fn before_traffic(fault: Fault, placement: &Placement) {
    let is_last = placement.rank + 1 == placement.ranks;
    match fault {
        Fault::Hang if is_last => strike(libc::SIGSTOP),
        Fault::Hang => std::thread::sleep(HEAD_START),
        Fault::Crash if is_last => strike(libc::SIGSEGV),
        _ => {}
    }
}

fn strike(signal: i32) {
    // A planted crash is not worth a core file.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: the default actions stop or end the process, and run none of its code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
