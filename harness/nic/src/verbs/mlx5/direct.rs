//! `mlx5dv_init_obj`: what DevX needs to know of an object that was made through the verbs.

use std::any::Any;
use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use memmap2::MmapMut;

use crate::core::HostMemory;
use crate::verbs::boundary::{object, status};
use crate::verbs::error::{CallResult, invalid, unimplemented};
use crate::verbs::hca::Hca;
use crate::verbs::ibv::address::Ah;
use crate::verbs::ibv::cq::Cq;
use crate::verbs::ibv::domain;
use crate::verbs::ibv::srq::Srq;
use crate::verbs::mlx5::completion_ring::CompletionRing;
use crate::verbs::mlx5::cqe;
use crate::verbs::mlx5::queues::QUEUES;
use crate::verbs::mlx5::umem::{Place, Umem};
use crate::verbs::mlx5::wqe::{HAS_ROUTING_HEADER, SOURCE_INDEX_SHIFT};
use crate::verbs::port::{self, Link, Route};
use crate::verbs::sys::*;

const KINDS: u32 = MLX5DV_OBJ_PD | MLX5DV_OBJ_AH | MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ;

/// # Safety
/// The members that `kinds` names must point to an object of their kind, and to room for the answer.
pub unsafe extern "C" fn init_obj(objects: &mlx5dv_obj, kinds: u64) -> c_int {
    status("mlx5dv_init_obj", |hca| {
        if kinds & !u64::from(KINDS) != 0 {
            return Err(unimplemented(
                "direct access to a queue pair of the verbs, or to device memory",
            ));
        }
        let is_asked_for = |kind: u32| kinds & u64::from(kind) != 0;
        // SAFETY: the caller's promise. Each answer's struct has always had the fields that are set.
        unsafe {
            if is_asked_for(MLX5DV_OBJ_PD) {
                let pdn = *domain::any(objects.pd.in_)?.domain;
                objects.pd.out.write(mlx5dv_pd { pdn, comp_mask: 0 });
            }
            if is_asked_for(MLX5DV_OBJ_AH) {
                let av = address_vector(hca, object("the address handle", objects.ah.in_)?)?;
                objects.ah.out.write(mlx5dv_ah { av, comp_mask: 0 });
            }
            if is_asked_for(MLX5DV_OBJ_CQ) {
                let cq: &Cq = object("the completion queue", objects.cq.in_)?;
                let ring = || LentRing::new(cq.number, (*objects.cq.in_).cqe as u32 + 1);
                objects.cq.out.write(attached(&cq.direct, ring)?.description());
            }
            if is_asked_for(MLX5DV_OBJ_SRQ) {
                let srq: &Srq = object("the shared receive queue", objects.srq.in_)?;
                let out = objects.srq.out;
                // Only its number is of use: receives are posted through the verbs.
                let wants_number = (*out).comp_mask & u64::from(MLX5DV_SRQ_MASK_SRQN) != 0;
                if !wants_number {
                    return Err(unimplemented("direct access to a shared receive queue's ring"));
                }
                let srqn = attached(&srq.direct, || Ok(KnownReceives::new(srq.number())))?.0;
                out.write(mlx5dv_srq {
                    srqn,
                    comp_mask: MLX5DV_SRQ_MASK_SRQN.into(),
                    ..Default::default()
                });
            }
        }
        Ok(())
    })
}

/// What an earlier call has attached to an object, or else what `make` gives. It goes with the object.
fn attached<T: Any + Send + Sync>(
    slot: &OnceLock<Box<dyn Any + Send + Sync>>,
    make: impl FnOnce() -> CallResult<T>,
) -> CallResult<&T> {
    // Two threads must not both make one, since the loser's would be withdrawn with the winner's number.
    static MAKING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = MAKING.lock();
    if slot.get().is_none() {
        let made = make()?;
        slot.get_or_init(|| Box::new(made));
    }
    slot.get().and_then(|it| it.downcast_ref()).ok_or_else(|| invalid("it is of another kind"))
}

/// As an initiator's entry has it, but for its target's number and key.
fn address_vector(hca: &Hca, handle: &Ah) -> CallResult<*mut mlx5_wqe_av> {
    let Route { lid, header, .. } = handle.route;
    let mut vector = mlx5_wqe_av { rlid: lid.to_be(), ..Default::default() };
    if let Some(header) = header {
        let is_roce = hca.port().link == Link::Roce;
        let flags = if is_roce { 0 } else { HAS_ROUTING_HEADER };
        vector.grh_gid_fl = (flags | u32::from(header.source_index) << SOURCE_INDEX_SHIFT).to_be();
        vector.rgid = header.destination.octets();
        if is_roce {
            vector.rmac = port::mac(hca.check_route(handle.route)?);
        }
    }
    attached(&handle.direct, || Ok(vector)).map(|kept| std::ptr::from_ref(kept).cast_mut())
}

/// The ring of a completion queue of the verbs, for the DevX queue pairs that name it.
struct LentRing {
    number: u32,
    entries: u32,
    /// The entries, and then a doorbell record.
    memory: MmapMut,
}

impl LentRing {
    fn new(number: u32, entries: u32) -> CallResult<Self> {
        let bytes = entries as usize * cqe::BYTES;
        let mut memory = MmapMut::map_anon(bytes + cqe::BYTES).map_err(anyhow::Error::from)?;
        for entry in memory[..bytes].chunks_mut(cqe::BYTES) {
            entry[cqe::OWNER_BYTE] = (MLX5_CQE_INVALID as u8) << 4;
        }
        let address = memory.as_mut_ptr() as u64;
        let umem =
            Arc::new(Umem { start: address, bytes: bytes as u64, memory: Arc::new(HostMemory) });
        // NVSHMEM keeps its count of read entries modulo their number, so an overflow cannot be told.
        let ring = CompletionRing::new(Place { umem, address }, entries.into(), false, None);
        QUEUES.lock().completion_rings.insert(number, ring);
        Ok(Self { number, entries, memory })
    }

    fn description(&self) -> mlx5dv_cq {
        let start = self.memory.as_ptr().cast_mut();
        mlx5dv_cq {
            buf: start.cast(),
            dbrec: start.wrapping_add(self.entries as usize * cqe::BYTES).cast(),
            cqe_cnt: self.entries,
            cqe_size: cqe::BYTES as u32,
            cqn: self.number,
            ..Default::default()
        }
    }
}

impl Drop for LentRing {
    fn drop(&mut self) {
        QUEUES.lock().completion_rings.remove(&self.number);
    }
}

/// The number of a shared receive queue, while DevX queue pairs may name it.
struct KnownReceives(u32);

impl KnownReceives {
    fn new(number: u32) -> Self {
        QUEUES.lock().shared_receives.insert(number);
        Self(number)
    }
}

impl Drop for KnownReceives {
    fn drop(&mut self) {
        QUEUES.lock().shared_receives.remove(&self.0);
    }
}
