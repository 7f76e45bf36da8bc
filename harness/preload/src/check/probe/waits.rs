//! What the program's calls of the driver show of its waits.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ring::Ring;
use super::sanitizer::{ApiData, Handle};
use super::{calls, gpu};
use crate::check::event::What;
use crate::check::link::Link;

/// The Sanitizer's ids of the forms of `cuCtxSynchronize`, `cuEventSynchronize` and `cuStreamSynchronize`.
const SYNCHRONIZATIONS: [u32; 5] = [17, 800, 121, 126, 440];
/// Those of `cuStreamWaitValue32` and `cuStreamWaitValue64`.
const STREAM_WAITS: [u32; 8] = [458, 459, 473, 474, 659, 660, 661, 662];

static WAS_LAUNCHED_LAST: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    /// The ring in which the thread's present call has been counted.
    static COUNTED_IN: Cell<Option<&'static Ring>> = const { Cell::new(None) };
}

pub fn note_launch(context: Handle, is_of_nccl: bool) {
    if gpu::current(context).is_some() {
        WAS_LAUNCHED_LAST.store(is_of_nccl, Ordering::Relaxed);
    }
}

/// # Safety
/// The driver must be lending `call`, whose id is `id`.
pub unsafe fn note_call(id: u32, call: &ApiData) {
    let ring = (call.is_exit == 0).then(|| gpu::current(call.context)).flatten().map(|it| it.ring);
    count(ring);
    if SYNCHRONIZATIONS.contains(&id) {
        note_collective(ring.is_some());
    } else if STREAM_WAITS.contains(&id) && ring.is_some() {
        // SAFETY: the caller's promise. Their parameters begin with a stream and an address.
        let address = unsafe { call.parameters.add(1).read() };
        tell(What::StreamWaits { address });
    }
}

/// Almost any call may wait for a kernel, and a host may poll with those that do not. So all count.
fn count(entered: Option<&'static Ring>) {
    if let Some([_, ended]) = COUNTED_IN.replace(entered).map(Ring::calls) {
        ended.fetch_add(1, Ordering::Relaxed);
    }
    if let Some([begun, _]) = entered.map(Ring::calls) {
        begun.fetch_add(1, Ordering::Relaxed);
    }
}

/// NCCL's kernels are not patched. So nothing else shows that a rank waits for the others in a
/// collective, such as PyTorch's barrier.
fn note_collective(is_entry: bool) {
    let waits = is_entry && WAS_LAUNCHED_LAST.load(Ordering::Relaxed) && !calls::is_beneath();
    match (IS_WAITING.replace(waits), waits) {
        (false, true) => tell(What::HostWaits { call: "a collective of NCCL".into() }),
        (true, false) => tell(What::HostGoesOn),
        _ => {}
    }
}

fn tell(what: What) {
    Link::inherited().inspect(|link| link.send(what));
}
