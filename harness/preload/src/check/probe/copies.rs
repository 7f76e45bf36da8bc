//! The host's copies and fills of windows.

use std::cell::RefCell;

use super::gpu;
use super::sanitizer::{ApiData, CopyData, FillData, Handle};
use crate::check::event::{HostAccess, What};
use crate::check::link::Link;

/// The Sanitizer's ids of `cuMemcpy`, `cuMemcpyHtoD`, `cuMemcpyDtoH`, `cuMemcpy2D` and
/// `cuMemcpy2DUnaligned`, for each kind of default stream.
pub const CALLS_THAT_WAIT: [u32; 10] = [305, 276, 278, 287, 288, 408, 397, 398, 405, 406];
/// Those calls do not wait for a copy of this `Sanitizer_MemcpyDirection`.
const DEVICE_TO_DEVICE: u32 = 4;
/// Of a copy whose rows have gaps between them, only so many are told.
const MOST_ROWS: u64 = 1024;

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
    tell(accesses, false);
}

pub fn note_fill(fill: &FillData) {
    let FillData { address, height, pitch, .. } = *fill;
    let width = fill.width * u64::from(fill.element_bytes);
    tell(Rows { address, width, height, pitch }.accesses(fill.context, true), false);
}

/// For one of [`CALLS_THAT_WAIT`].
pub fn note_call(call: &ApiData) {
    let over = UNDER_WAY.try_with(|it| it.replace((call.is_exit == 0).then(Vec::new)));
    tell(over.ok().flatten().unwrap_or_default(), true);
}

fn tell(accesses: Vec<HostAccess>, is_over: bool) {
    for access in accesses {
        Link::inherited().inspect(|it| it.send(What::HostAccess(HostAccess { is_over, ..access })));
    }
}
