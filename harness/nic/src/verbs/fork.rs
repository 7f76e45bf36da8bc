//! A forked child has a copy of its parent's adapter with none of its threads, and with whatever
//! locks those held. So there every call fails at once.
#![cfg_attr(not(rdma_core), allow(dead_code))]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_CHILD: AtomicBool = AtomicBool::new(false);

const MESSAGE: &str = "the soft NIC does not work in a process that was forked after its parent had \
    asked for devices; fork before ibv_get_device_list, or start the child with exec\n";

/// To be called before the adapter starts. A child from before that starts one of its own.
pub fn watch() {
    extern "C" fn in_child() {
        IS_CHILD.store(true, Relaxed);
    }
    // SAFETY: the handler only stores, and its file is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Says why calls fail, once, since a program may go on polling. It takes no lock.
pub fn explain() {
    static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if !HAS_EXPLAINED.swap(true, Relaxed) {
        // There is nowhere else to say it.
        let _ = rustix::io::write(rustix::stdio::stderr(), MESSAGE.as_bytes());
    }
}
