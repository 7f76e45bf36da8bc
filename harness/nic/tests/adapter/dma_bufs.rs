//! Memory that is registered through a descriptor.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, OwnedFd};

use gin_nic::verbs::gin_tests_verbs;
use gin_nic::verbs::sys::*;
use libc::{EBADF, EINVAL};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::rig::gpu::Allocation;
use crate::rig::memory::{ALL_ACCESS, Buffer};
use crate::rig::request::write;
use crate::rig::{Rig, call};

const BYTES: usize = 1 << 17;

fn any_file() -> OwnedFd {
    memfd_create("gin-tests", MemfdFlags::CLOEXEC).unwrap()
}

fn exported() -> (OwnedFd, Allocation) {
    let (file, allocation) = (any_file(), Allocation::new(BYTES));
    (gin_tests_verbs.note_dma_buf)(
        file.as_raw_fd(),
        allocation.device.pointer() as u64,
        BYTES as u64,
    );
    (file, allocation)
}

fn register(
    rig: &Rig,
    file: c_int,
    offset: u64,
    bytes: usize,
    iova: u64,
) -> Result<*mut ibv_mr, c_int> {
    // SAFETY: the domain is live, and no allocation is ever unmapped.
    let mr =
        unsafe { call!(ibv_reg_dmabuf_mr(rig.pd, offset, bytes, iova, file, ALL_ACCESS as c_int)) };
    rig.keep(mr, "ibv_dereg_mr")
}

#[test]
fn a_region_lies_at_its_offset_and_outlives_the_descriptor() {
    let rig = Rig::new();
    let (file, allocation) = exported();
    let mr = register(&rig, file.try_clone().unwrap().as_raw_fd(), 1 << 16, 3, 0).unwrap();
    drop(file);
    // SAFETY: it has just been made.
    let ibv_mr { lkey, rkey, .. } = unsafe { *mr };
    let to = Buffer { memory: allocation.view.part(1 << 16, 3), address: 0, lkey, rkey, mr };
    rig.pair().0.succeeds(write(&[rig.holding(b"abc")], to));
    assert_eq!(to.get(), b"abc");
}

#[test]
fn a_bad_descriptor_or_range_is_a_finding_and_the_probe_for_support_is_none() {
    let rig = Rig::new();
    let ((file, _), other) = (exported(), any_file());
    assert_eq!(register(&rig, -1, 0, 0, 0), Err(EBADF));
    for (descriptor, offset, iova, code, words) in [
        (c_int::MAX, 0, 1 << 16, EBADF, "is not open"),
        (other.as_raw_fd(), 0, 1 << 16, EINVAL, "is not a DMA-BUF"),
        (file.as_raw_fd(), BYTES as u64, 0, EINVAL, "out of bounds"),
        (file.as_raw_fd(), 8, 16, EINVAL, "different places in their pages"),
    ] {
        assert_eq!(register(&rig, descriptor, offset, 8, iova), Err(code));
        rig.finds(&["ibv_reg_dmabuf_mr", words]);
    }
}

#[test]
fn a_queues_memory_can_lie_in_one() {
    let rig = Rig::new();
    let (file, _) = exported();
    for (offset, outcome) in [(0, Ok(())), (1, Err(EINVAL))] {
        let mut given = mlx5dv_devx_umem_in {
            addr: std::ptr::without_provenance_mut(offset),
            size: BYTES,
            comp_mask: MLX5DV_UMEM_MASK_DMABUF.into(),
            dmabuf_fd: file.as_raw_fd(),
            ..Default::default()
        };
        // SAFETY: the device is open, and no allocation is ever unmapped.
        let umem = unsafe { call!(mlx5dv_devx_umem_reg_ex(rig.context, &mut given)) };
        assert_eq!(rig.keep(umem, "mlx5dv_devx_umem_dereg").map(drop), outcome);
    }
    rig.finds(&["out of bounds"]);
}
