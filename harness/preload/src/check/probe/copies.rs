//! The host's copies and fills of windows.
//!
//! The driver tells of one as it is queued, and not as it is carried out. Its time is known only if the
//! program waits for it before anything else could depend on it. It is then told as over.

use std::cell::RefCell;

use parking_lot::Mutex;

use super::gpu;
use super::sanitizer::{ApiData, CopyData, FillData, Handle};
use crate::check::event::{HostAccess, What};
use crate::check::link::Link;

/// The Sanitizer's ids of `cuMemcpy`, `cuMemcpyHtoD`, `cuMemcpyDtoH`, `cuMemcpy2D` and
/// `cuMemcpy2DUnaligned`, for each kind of default stream.
const CALLS_THAT_WAIT: [u32; 10] = [305, 276, 278, 287, 288, 408, 397, 398, 405, 406];
/// Those of `cuStreamQuery`.
const STREAM_QUERIES: [u32; 2] = [125, 439];
/// The first do not wait for a copy of this `Sanitizer_MemcpyDirection`.
const DEVICE_TO_DEVICE: u32 = 4;
/// Of a copy whose rows have gaps between them, only so many are told.
const MOST_ROWS: u64 = 1024;
const MOST_QUEUED: usize = 4096;

/// With their streams, the accesses that nothing but others of their kind has followed.
static QUEUED: Mutex<Vec<(Handle, HostAccess)>> = Mutex::new(Vec::new());

thread_local! {
    /// Within one of those calls: the accesses that will be over when it returns.
    static UNDER_WAY: RefCell<Option<Vec<HostAccess>>> = const { RefCell::new(None) };
}

struct Rows {
    address: u64,
    width: u64,
    height: u64,
    pitch: u64,
}

impl Rows {
    /// Those that touch a window.
    fn accesses(self, context: Handle, is_store: bool) -> Vec<HostAccess> {
        let Some(watch) = gpu::current(context) else { return Vec::new() };
        let (rows, bytes) = match self.height > 1 && self.pitch != self.width {
            true => (self.height.min(MOST_ROWS), self.width),
            false => (1, self.width * self.height.max(1)),
        };
        (0..rows)
            .map(|row| self.address + row * self.pitch)
            .filter(|&address| watch.has_window_in(&(address..address + bytes)))
            .map(|address| HostAccess { is_store, address, bytes, is_over: false })
            .collect()
    }
}

pub fn note_copy(copy: &CopyData) {
    let CopyData { height, context, .. } = *copy;
    let width = if height > 1 { copy.width } else { copy.bytes };
    let side = |address, pitch, is_store| {
        Rows { address, width, height, pitch }.accesses(context, is_store)
    };
    let mut accesses = side(copy.from, copy.from_pitch, false);
    accesses.extend(side(copy.to, copy.to_pitch, true));
    if copy.is_async == 0 && copy.direction != DEVICE_TO_DEVICE {
        // A thread that is ending has lost the list, and its copies are told at once.
        let _ =
            UNDER_WAY.try_with(|it| it.borrow_mut().as_mut().map(|it| it.append(&mut accesses)));
    }
    queue(copy.stream, accesses);
}

pub fn note_fill(fill: &FillData) {
    let FillData { address, height, pitch, .. } = *fill;
    let width = fill.width * u64::from(fill.element_bytes);
    queue(fill.stream, Rows { address, width, height, pitch }.accesses(fill.context, true));
}

fn queue(stream: Handle, accesses: Vec<HostAccess>) {
    let mut queued = QUEUED.lock();
    let room = MOST_QUEUED - queued.len();
    queued.extend(accesses.iter().take(room).map(|access| (stream, access.clone())));
    drop(queued);
    tell(accesses, false);
}

/// The program has waited for that stream, or for all.
pub fn note_synchronized(context: Handle, stream: Option<Handle>) {
    if gpu::current(context).is_some() {
        // Those of other streams may be over too, as the default stream waits for them.
        let queued = std::mem::take(&mut *QUEUED.lock()).into_iter();
        let over = queued.filter(|(of, _)| stream.is_none_or(|stream| stream == *of));
        tell(over.map(|(_, access)| access).collect(), true);
    }
}

/// For whatever may come after the queued accesses, or let the program know that they are over.
pub fn forget_queued(context: Handle) {
    if gpu::current(context).is_some() {
        QUEUED.lock().clear();
    }
}

pub fn note_call(id: u32, call: &ApiData) {
    if !CALLS_THAT_WAIT.contains(&id) && !STREAM_QUERIES.contains(&id) {
        return;
    }
    if call.is_exit != 0 {
        forget_queued(call.context);
    }
    let over = UNDER_WAY.try_with(|it| it.replace((call.is_exit == 0).then(Vec::new)));
    tell(over.ok().flatten().unwrap_or_default(), true);
}

fn tell(accesses: Vec<HostAccess>, is_over: bool) {
    for access in accesses {
        Link::inherited().inspect(|it| it.send(What::HostAccess(HostAccess { is_over, ..access })));
    }
}
