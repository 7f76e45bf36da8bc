//! The newer ways to get and register memory, which the headers of a build may not have yet.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use bitflags::bitflags;
use memmap2::MmapMut;

use crate::verbs::boundary::{destroy, entry, object};
use crate::verbs::error::{CallError, CallResult, invalid, require, unimplemented};
use crate::verbs::handles;
use crate::verbs::ibv::dma_buf::reg_dmabuf_mr;
use crate::verbs::ibv::memory::{Mr, Pd, reg_mr_iova};
use crate::verbs::sys::*;

/// `ibv_buf`, which C does not see into.
pub struct Buffer {
    pages: MmapMut,
    bytes: u64,
    pd: *mut ibv_pd,
}

bitflags! {
    /// `ibv_mr_init_attr_mask`.
    #[derive(Clone, Copy, PartialEq, Eq)]
    #[repr(transparent)]
    struct Members: u64 {
        const IOVA = 1;
        const ADDRESS = 1 << 1;
        const DESCRIPTOR = 1 << 2;
        const OFFSET = 1 << 3;
        const DMA_HANDLE = 1 << 4;
        const BUFFER = 1 << 5;
    }
}

/// `ibv_mr_init_attr`. An older program's ends before the members that it does not know.
#[repr(C)]
pub struct Registration {
    bytes: u64,
    access: c_uint,
    members: Members,
    iova: u64,
    address: u64,
    descriptor: c_int,
    offset: u64,
    dma_handle: *mut c_void,
    buffer: *mut Buffer,
}

pub extern "C" fn alloc_buf(pd: &Pd, bytes: u64, out: &mut MaybeUninit<*mut Buffer>) -> *mut u8 {
    let allocate = |_| {
        let mut pages =
            MmapMut::map_anon(bytes as usize).map_err(|_| CallError::Quiet(libc::ENOMEM))?;
        let start = pages.as_mut_ptr();
        out.write(handles::publish(Buffer { pages, bytes, pd: pd.as_raw() }));
        Ok(start)
    };
    entry("ibv_alloc_buf", allocate).unwrap_or(null_mut())
}

/// # Safety
/// As for [`destroy`], and the buffer must be registered no longer.
pub unsafe extern "C" fn free_buf(buffer: *mut Buffer) {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_free_buf", buffer, |_, _| Ok(())) };
}

/// A buffer is ordinary memory, as it is wherever the host is not a confidential one.
pub extern "C" fn export_buf_dmabuf_fd(_: &Buffer) -> c_int {
    entry("ibv_export_buf_dmabuf_fd", |_| Err(CallError::Quiet(libc::ENODATA))).unwrap_or(-1)
}

/// # Safety
/// As for [`object`].
unsafe fn check_part(buffer: *mut Buffer, pd: &Pd, address: u64, bytes: u64) -> CallResult {
    // SAFETY: the caller's promise.
    let buffer: &Buffer = unsafe { object("the buffer", buffer) }?;
    require!(buffer.pd == pd.as_raw(), "the buffer belongs to another protection domain");
    let end =
        address.checked_sub(buffer.pages.as_ptr() as u64).and_then(|it| it.checked_add(bytes));
    require!(
        end.is_some_and(|end| end <= buffer.bytes),
        "{bytes} bytes at {address:#x} are not within the buffer"
    );
    Ok(())
}

/// # Safety
/// The buffer must not be freed until it is deregistered.
pub unsafe extern "C" fn reg_buf_mr(
    pd: &Pd,
    buffer: *mut Buffer,
    address: u64,
    bytes: u64,
    access: c_uint,
) -> *mut Mr {
    // SAFETY: the caller's promise.
    unsafe {
        let checked = entry("ibv_reg_buf_mr", |_| check_part(buffer, pd, address, bytes));
        checked.map_or(null_mut(), |()| reg_mr_iova(pd, address, bytes, address, access))
    }
}

/// # Safety
/// `given` must have the members that it names, and its memory must stay until it is deregistered.
pub unsafe extern "C" fn reg_mr_ex(pd: &Pd, given: *const Registration) -> *mut Mr {
    // SAFETY: the caller's promise.
    let register = |_| unsafe {
        let (members, bytes, access) = ((*given).members, (*given).bytes, (*given).access);
        if members.contains(Members::DMA_HANDLE) {
            return Err(unimplemented("DMA handles"));
        }
        if members == Members::DESCRIPTOR | Members::OFFSET | Members::IOVA {
            let (offset, iova, descriptor) = ((*given).offset, (*given).iova, (*given).descriptor);
            return Ok(reg_dmabuf_mr(pd, offset, bytes, iova, descriptor, access));
        }
        if members - Members::IOVA - Members::BUFFER != Members::ADDRESS {
            let mask = members.bits();
            return Err(invalid(format!("comp_mask {mask:#x} names no address, and no DMA-BUF")));
        }
        let address = (*given).address;
        if members.contains(Members::BUFFER) {
            check_part((*given).buffer, pd, address, bytes)?;
        }
        let iova = if members.contains(Members::IOVA) { (*given).iova } else { address };
        Ok(reg_mr_iova(pd, address, bytes, iova, access))
    };
    entry("ibv_reg_mr_ex", register).unwrap_or(null_mut())
}
