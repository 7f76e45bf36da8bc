//! The NIC's own threads, which run inside someone else's process.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, JoinHandle};

/// Starts a thread whose panic ends the process. Nobody waits for such a thread, so the program
/// would otherwise wait for its requests for ever.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.into()).spawn(|| {
        if catch_unwind(AssertUnwindSafe(body)).is_err() {
            say("the soft NIC cannot go on, and ends the program");
            std::process::abort();
        }
    })
}

/// Writes a line to standard error in one piece. Unlike `eprintln!`, it does not panic if it cannot.
pub fn say(line: &str) {
    let line = format!("{line}\n");
    // Only the macro's output is captured in tests.
    let _ = catch_unwind(|| eprint!("{line}"));
}
