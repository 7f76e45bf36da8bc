//! The host's waits for a collective of NCCL's, such as PyTorch's barrier. NCCL's kernels are not
//! patched, so nothing else shows that such a rank waits for the others.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use super::sanitizer::{ApiData, Handle};
use super::{calls, gpu};
use crate::check::event::What;
use crate::check::link::Link;

/// The Sanitizer's ids of the forms of `cuCtxSynchronize`, `cuEventSynchronize` and `cuStreamSynchronize`.
pub const SYNCHRONIZATIONS: [u32; 5] = [17, 800, 121, 126, 440];

static WAS_LAUNCHED_LAST: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
}

pub fn note_launch(context: Handle, is_of_nccl: bool) {
    if gpu::current(context).is_some() {
        WAS_LAUNCHED_LAST.store(is_of_nccl, Ordering::Relaxed);
    }
}

/// For a call of the driver that waits for the GPU.
pub fn note_call(call: &ApiData) {
    let waits = call.is_exit == 0
        && WAS_LAUNCHED_LAST.load(Ordering::Relaxed)
        && !calls::is_beneath()
        && gpu::current(call.context).is_some();
    let what = match (IS_WAITING.replace(waits), waits) {
        (false, true) => What::HostWaits { call: "a collective of NCCL".into() },
        (true, false) => What::HostGoesOn,
        _ => return,
    };
    Link::inherited().inspect(|link| link.send(what));
}
