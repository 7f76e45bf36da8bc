//! Memory regions in DMA-BUFs.

use std::ffi::{c_int, c_uint};

use crate::verbs::boundary::{create, entry};
use crate::verbs::dma_buf::locate;
use crate::verbs::error::{CallError, require};
use crate::verbs::ibv::memory::{Mr, Pd, reg_mr_iova};

/// # Safety
/// As for [`reg_mr_iova`], of the memory that the descriptor stands for.
pub unsafe extern "C" fn reg_dmabuf_mr(
    pd: &Pd,
    offset: u64,
    bytes: u64,
    iova: u64,
    descriptor: c_int,
    flags: c_uint,
) -> *mut Mr {
    let start = entry("ibv_reg_dmabuf_mr", |_| {
        let start = locate(descriptor, offset, bytes)?;
        require!(
            (offset ^ iova).is_multiple_of(rustix::param::page_size() as u64),
            "iova {iova:#x} and offset {offset:#x} are at different places in their pages"
        );
        Ok(start)
    });
    // SAFETY: the caller's promise.
    start
        .map_or(std::ptr::null_mut(), |start| unsafe { reg_mr_iova(pd, start, bytes, iova, flags) })
}

/// `libmlx5`'s form, whose one further flag asks for a direct path to the GPU. There is none.
///
/// # Safety
/// As for [`reg_dmabuf_mr`].
pub unsafe extern "C" fn reg_direct_dmabuf_mr(
    pd: &Pd,
    offset: u64,
    bytes: u64,
    iova: u64,
    descriptor: c_int,
    flags: c_uint,
    mlx5_flags: c_uint,
) -> *mut Mr {
    if mlx5_flags != 0 {
        return create("mlx5dv_reg_dmabuf_mr", |_| Err(CallError::Quiet(libc::EOPNOTSUPP)));
    }
    // SAFETY: the caller's promise.
    unsafe { reg_dmabuf_mr(pd, offset, bytes, iova, descriptor, flags) }
}
