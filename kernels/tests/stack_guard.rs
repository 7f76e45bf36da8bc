//! A thread of a CPU kernel that overflows its stack must die, and not write on its neighbour's.

use std::ffi::c_void;
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

// For its C++ code.
use gin_kernels as _;

const THREADS: u32 = 64;
const SIGSEGV: i32 = 11;
const IN_CHILD: &str = "GIN_TESTS_OVERFLOW";

unsafe extern "C" {
    /// `device::runGrid` of `cpu/threads.h`.
    #[link_name = "_ZN6device7runGridEjjPFvPvES0_"]
    fn run_grid(blocks: u32, threads: u32, body: extern "C" fn(*mut c_void), with: *mut c_void);
}

struct Descent {
    bytes: usize,
    finished: AtomicU32,
}

/// Writes on the stack all the way down to `floor`.
fn descend(floor: usize) {
    let frame = black_box([1u8; 256]);
    if frame.as_ptr().addr() > floor {
        descend(floor);
    }
    black_box(&frame);
}

/// Only a thread in the middle goes deep: it has a neighbour on either side.
extern "C" fn thread(with: *mut c_void) {
    // SAFETY: `use_stack` passes a `Descent` that outlives the grid.
    let descent = unsafe { &*with.cast::<Descent>() };
    if descent.finished.load(Ordering::Relaxed) == THREADS / 2 {
        descend((&raw const descent).addr() - descent.bytes);
    }
    descent.finished.fetch_add(1, Ordering::Relaxed);
}

/// Gives how many threads finished.
fn use_stack(bytes: usize) -> u32 {
    let mut descent = Descent { bytes, finished: AtomicU32::new(0) };
    // SAFETY: `thread` takes a `Descent`, and the call returns when every thread has finished.
    unsafe { run_grid(1, THREADS, thread, (&raw mut descent).cast()) };
    descent.finished.into_inner()
}

#[test]
fn an_overflow_dies_by_sigsegv() {
    // This also leaves stacks for the overflow to use again.
    assert_eq!(use_stack(56 << 10), THREADS, "nearly all of a stack can be used");
    if std::env::var_os(IN_CHILD).is_some() {
        use_stack(72 << 10);
        return;
    }
    let child = Command::new("sh")
        .args(["-c", r#"ulimit -c 0; exec "$0""#])
        .arg(std::env::current_exe().unwrap())
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    assert_eq!(child.status.signal(), Some(SIGSEGV), "{child:?}");
}
