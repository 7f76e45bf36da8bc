//! Encoding a completion queue's entries.

use std::mem::offset_of;

use zerocopy::{FromBytes, IntoBytes, transmute};

use crate::core::{Completion, Failure};

use crate::verbs::sys::*;

pub const BYTES: usize = size_of::<mlx5_cqe64>();
/// Readers watch the last word, which has the index and the owner bit, so it is written last.
pub const LAST_WORD: usize = BYTES - 8;
pub const OWNER_BYTE: usize = offset_of!(mlx5_cqe64, op_own);

fn syndrome(failure: Failure) -> u32 {
    match failure {
        Failure::LocalLength => MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
        Failure::LocalOperation => MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
        Failure::LocalProtection => MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
        Failure::Flushed => MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
        Failure::RemoteInvalidRequest => MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
        Failure::RemoteAccess => MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
        Failure::RemoteOperation => MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
        Failure::RetryExceeded => MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
        Failure::ReceiverNotReady => MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
    }
}

/// What a completion's entry says of the WQE. It travels in the request's id.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Origin {
    pub index: u16,
    pub opcode: u8,
    pub blocks: u8,
}

impl Origin {
    pub fn id(self) -> u64 {
        let id: u32 = transmute!(self);
        id.into()
    }

    pub fn of(id: u64) -> Self {
        transmute!(id as u32)
    }
}

/// `owner` changes with each lap of the ring, which tells a new entry from the last lap's.
pub fn encode(completion: &Completion, user_index: u32, owner: bool) -> [u8; BYTES] {
    let (mut entry, origin) = ([0; BYTES], Origin::of(completion.id));
    let mut put = |at: usize, bytes: &[u8]| entry[at..][..bytes.len()].copy_from_slice(bytes);
    let opcode_and_pair = u32::from(origin.opcode) << 24 | completion.pair;
    put(offset_of!(mlx5_cqe64, srqn_uidx), &user_index.to_be_bytes());
    put(offset_of!(mlx5_cqe64, sop_drop_qpn), &opcode_and_pair.to_be_bytes());
    put(offset_of!(mlx5_cqe64, wqe_counter), &origin.index.to_be_bytes());
    match completion.failure {
        Some(failure) => put(offset_of!(mlx5_err_cqe, syndrome), &[syndrome(failure) as u8]),
        None => put(offset_of!(mlx5_cqe64, byte_cnt), &(completion.bytes as u32).to_be_bytes()),
    }
    let kind = completion.failure.map_or(MLX5_CQE_REQ, |_| MLX5_CQE_REQ_ERR);
    put(OWNER_BYTE, &[(kind as u8) << 4 | u8::from(owner)]);
    entry
}
