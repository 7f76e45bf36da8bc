//! The faults that lie in device memory, where kernels find them.

use std::mem::offset_of;

use anyhow::Result;
use gin_api::Fault;
use gin_api::target::{Address, WindowHandle};
use gin_kernels::abi::{Defects, ncclDevComm, ncclWindow_vidmem};

use super::FaultyComm;

/// What the `PLANTED` lines of device code look at.
pub(super) fn device_defects(fault: Fault) -> Defects {
    Defects {
        contextAlias: fault == Fault::ContextAlias,
        noopWait: fault == Fault::NoopWait,
        noopBarrier: fault == Fault::NoopBarrier,
        noopFence: fault == Fault::NoopFence,
        noopReset: fault == Fault::NoopReset,
        stuckShadow: fault == Fault::StuckShadow,
        ignoreBits: fault == Fault::IgnoreBits,
        hideTimeout: fault == Fault::HideTimeout,
        spillDescriptor: fault == Fault::SpillDescriptor,
        skewPointer: fault == Fault::SkewPointer,
        byteSymPtr: fault == Fault::ByteSymPtr,
        neverCombine: fault == Fault::NeverCombine,
        lostEntrySync: fault == Fault::LostEntrySync,
        lostExitSync: fault == Fault::LostExitSync,
        lostBarrierSync: fault == Fault::LostBarrierSync,
        relaxedWait: fault == Fault::RelaxedWait,
        narrowOffset: fault == Fault::NarrowOffset,
        alwaysCombine: fault == Fault::AlwaysCombine,
        emptyMovesByte: fault == Fault::EmptyMovesByte,
        cutAtEdge: fault == Fault::CutAtEdge,
        setAdds: fault == Fault::SetAdds,
        unitStride: fault == Fault::UnitStride,
        ignoreMask: fault == Fault::IgnoreMask,
        firstValue: fault == Fault::FirstValue,
        looseCompare: fault == Fault::LooseCompare,
        unsignedCompare: fault == Fault::UnsignedCompare,
        ignoreTeamStride: fault == Fault::IgnoreTeamStride,
        samePart: fault == Fault::SamePart,
        heapOverlap: fault == Fault::HeapOverlap,
        heapLeak: fault == Fault::HeapLeak,
        heapMisalign: fault == Fault::HeapMisalign,
    }
}

impl FaultyComm {
    /// # Safety
    /// `window` must be live, with no kernel running.
    pub(super) unsafe fn plant_in_window(&self, window: WindowHandle) -> Result<()> {
        let defects = device_defects(self.fault);
        let (device, at) = (&self.clean.fabric.device, offset_of!(ncclWindow_vidmem, defects));
        // SAFETY: a live window's handle is the address of its `ncclWindow_vidmem`.
        unsafe {
            device.write(window + at as u64, (&raw const defects).cast(), size_of::<Defects>())
        }
    }

    /// Hands the last devComm's signals on, as a library that forgets to clear them would.
    ///
    /// # Safety
    /// `heir` must be live, with no kernel running.
    pub(super) unsafe fn hand_on_signals(&self, heir: &ncclDevComm) -> Result<()> {
        let Some(old) = self.last_destroyed.as_ref().map(|old| &old.kernel_comm.comm) else {
            return Ok(());
        };
        let bytes = |of: &ncclDevComm| 8 * of.ginContextCount as usize * of.ginSignalCount as usize;
        let (device, mut cells) = (&self.clean.fabric.device, vec![0; bytes(heir).min(bytes(old))]);
        // SAFETY: both are live, and hold at least that many bytes of signals.
        unsafe {
            device.read(old.signals as Address, &mut cells)?;
            device.write(heir.signals as Address, cells.as_ptr(), cells.len())
        }
    }
}
