//! The layouts of firmware commands. rdma-core installs no header for them; the names and places
//! are those of Linux's `mlx5_ifc.h`.

use crate::verbs::error::{CallError, CallResult, require, unimplemented};

/// A big-endian number: its first bit, counted from the top of the first byte, and its width.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub usize, pub usize);

impl Field {
    /// The same field of a struct that begins at bit `start`.
    const fn within(self, start: usize) -> Self {
        Self(start + self.0, self.1)
    }

    /// How long a command must be to hold it.
    pub const fn end(self) -> usize {
        (self.0 + self.1).div_ceil(8)
    }

    /// Bits past the end of `bytes` are 0.
    pub fn get(self, bytes: &[u8]) -> u64 {
        let bit = |at: usize| bytes.get(at / 8).map_or(0, |byte| byte >> (7 - at % 8) & 1);
        (self.0..self.0 + self.1).fold(0, |value, at| value << 1 | u64::from(bit(at)))
    }

    /// For a field of whole bytes that may be too wide for a number.
    pub fn bytes(self) -> std::ops::Range<usize> {
        self.0 / 8..self.end()
    }

    /// Bits past the end of `bytes` are lost.
    pub fn set(self, bytes: &mut [u8], value: u64) {
        for (place, at) in (self.0..self.0 + self.1).rev().enumerate() {
            let (mask, is_set) = (0x80 >> (at % 8), value >> place & 1 == 1);
            if let Some(byte) = bytes.get_mut(at / 8) {
                *byte = if is_set { *byte | mask } else { *byte & !mask };
            }
        }
    }
}

pub const OPCODE: Field = Field(0, 16);
pub const OP_MOD: Field = Field(0x30, 16);
/// In an answer.
pub const STATUS: Field = Field(0, 8);
/// The queue's number: in the answer to its creation, and in later commands.
pub const NUMBER: Field = Field(0x48, 24);

pub mod opcode {
    pub const QUERY_HCA_CAP: u64 = 0x100;
    pub const CREATE_CQ: u64 = 0x400;
    pub const CREATE_QP: u64 = 0x500;
    pub const RST2INIT_QP: u64 = 0x502;
    pub const INIT2RTR_QP: u64 = 0x503;
    pub const RTR2RTS_QP: u64 = 0x504;
    pub const TO_ERR_QP: u64 = 0x507;
    pub const TO_RST_QP: u64 = 0x50a;
    pub const QUERY_QP: u64 = 0x50b;
    pub const QUERY_ROCE_ADDRESS: u64 = 0x760;
    pub const ALLOC_Q_COUNTER: u64 = 0x771;
}

/// In the answer to `QUERY_HCA_CAP`. Its `OP_MOD` is twice a group's number, and 1 more for current values.
pub mod capability {
    use super::Field;

    const START: usize = 0x80;

    pub const GENERAL: u64 = 0;
    pub const HAS_SECOND_GROUP: Field = Field(0x20, 1).within(START);
    pub const LOG_MAX_QP_SZ: Field = Field(0x88, 8).within(START);
    pub const LOG_MAX_CQ_SZ: Field = Field(0xc8, 8).within(START);
    pub const LOG_MAX_RA_REQ_QP: Field = Field(0x14a, 6).within(START);
    pub const LOG_MAX_RA_RES_QP: Field = Field(0x15a, 6).within(START);
    /// 1 is Ethernet.
    pub const PORT_TYPE: Field = Field(0x1b6, 2).within(START);
    pub const NUM_PORTS: Field = Field(0x1b8, 8).within(START);
    pub const LOG_MAX_MSG: Field = Field(0x1c3, 5).within(START);
    pub const CQE_VERSION: Field = Field(0x1fc, 4).within(START);
    pub const COMPACT_ADDRESS_VECTOR: Field = Field(0x200, 1).within(START);
    pub const DCT: Field = Field(0x21a, 1).within(START);
    pub const HAS_ROCE: Field = Field(0x21d, 1).within(START);
    pub const HAS_ATOMIC: Field = Field(0x21e, 1).within(START);
    pub const RC: Field = Field(0x23f, 1).within(START);
    pub const LOG_BF_REG_SIZE: Field = Field(0x26b, 5).within(START);
    pub const MAX_WQE_SZ_SQ: Field = Field(0x290, 16).within(START);
    pub const MAX_WQE_SZ_RQ: Field = Field(0x2b0, 16).within(START);
    pub const DP_ORDERING_OOO_ALL_RC: Field = Field(0x334, 1).within(START);

    pub const ATOMIC: u64 = 3;
    /// 1 puts results of 8 bytes in the host's order.
    pub const ENDIANNESS_MODE: Field = Field(0x40, 2).within(START);
    pub const SUPPORTS_ENDIANNESS_MODE_1: Field = Field(0x46, 1).within(START);
    /// A bit each for compare-and-swap, add, and their masked forms.
    pub const ATOMIC_OPERATIONS: Field = Field(0x90, 16).within(START);
    /// Bit `n` is for cells of 2 to the `n` bytes.
    pub const ATOMIC_SIZE_QP: Field = Field(0xb0, 16).within(START);
    pub const ATOMIC_SIZE_DC: Field = Field(0xd0, 16).within(START);

    pub const ROCE: u64 = 4;
    pub const MAX_SRC_UDP_PORT: Field = Field(0xc0, 16).within(START);
    pub const MIN_SRC_UDP_PORT: Field = Field(0xd0, 16).within(START);
    pub const ROCE_ADDRESS_TABLE_SIZE: Field = Field(0xf0, 16).within(START);

    pub const SECOND_GROUP: u64 = 0x20;
    pub const DP_ORDERING_FORCE: Field = Field(0x88, 1).within(START);
}

/// In `QUERY_ROCE_ADDRESS`, and in its answer.
pub mod roce_address {
    use super::Field;

    pub const INDEX: Field = Field(0x40, 16);
    const ANSWER: usize = 0x80;
    pub const L3_ADDRESS: Field = Field(0, 128).within(ANSWER);
    pub const MAC: Field = Field(0x90, 48).within(ANSWER);
    /// 0 is IPv4, and 1 is IPv6.
    pub const L3_TYPE: Field = Field(0xd4, 4).within(ANSWER);
    /// 0 is the first, and 2 the second.
    pub const ROCE_VERSION: Field = Field(0xd8, 8).within(ANSWER);
}

/// In `CREATE_CQ`.
pub mod cq {
    use super::Field;

    const CONTEXT: usize = 0x80;
    pub const CQE_SZ: Field = Field(0x8, 3).within(CONTEXT);
    /// Every entry goes to the first slot.
    pub const COLLAPSED: Field = Field(0xb, 1).within(CONTEXT);
    pub const OVERRUN_IGNORE: Field = Field(0xe, 1).within(CONTEXT);
    pub const DBR_UMEM_ID: Field = Field(0x20, 32).within(CONTEXT);
    pub const LOG_CQ_SIZE: Field = Field(0x63, 5).within(CONTEXT);
    pub const UAR_PAGE: Field = Field(0x68, 24).within(CONTEXT);
    pub const DBR_ADDR: Field = Field(0x1c0, 64).within(CONTEXT);
    pub const UMEM_OFFSET: Field = Field(0x280, 64);
    pub const UMEM_ID: Field = Field(0x2c0, 32);
}

/// In `CREATE_QP`, in the changes of state, and in the answer to `QUERY_QP`.
pub mod qp {
    use super::Field;

    const CONTEXT: usize = 0xc0;
    const PATH: usize = CONTEXT + 0xc0;
    /// The bytes of the queue pair's context.
    pub const CONTEXT_BYTES: std::ops::Range<usize> = CONTEXT / 8..(CONTEXT + 0x740) / 8;
    pub const STATE: Field = Field(0, 4).within(CONTEXT);
    pub const SERVICE_TYPE: Field = Field(0x8, 8).within(CONTEXT);
    pub const RELIABLE_CONNECTION: u64 = 0;
    pub const DC_INITIATOR: u64 = 5;
    pub const PD: Field = Field(0x28, 24).within(CONTEXT);
    pub const MTU: Field = Field(0x40, 3).within(CONTEXT);
    pub const LOG_MSG_MAX: Field = Field(0x43, 5).within(CONTEXT);
    pub const NO_SQ: Field = Field(0x50, 1).within(CONTEXT);
    pub const LOG_SQ_SIZE: Field = Field(0x51, 4).within(CONTEXT);
    pub const UAR_PAGE: Field = Field(0x68, 24).within(CONTEXT);
    pub const SEND_DBR_MODE: Field = Field(0x80, 2).within(CONTEXT);
    pub const USER_INDEX: Field = Field(0x88, 24).within(CONTEXT);
    pub const REMOTE_QPN: Field = Field(0xa8, 24).within(CONTEXT);
    pub const PKEY_INDEX: Field = Field(0x10, 16).within(PATH);
    /// Whether packets on InfiniBand have a global routing header.
    pub const GRH: Field = Field(0x28, 1).within(PATH);
    pub const RLID: Field = Field(0x30, 16).within(PATH);
    pub const ACK_TIMEOUT: Field = Field(0x40, 5).within(PATH);
    pub const SOURCE_GID_INDEX: Field = Field(0x48, 8).within(PATH);
    pub const REMOTE_GID: Field = Field(0x80, 128).within(PATH);
    /// The upper six bits of RoCE's type of service.
    pub const DSCP: Field = Field(0x10a, 6).within(PATH);
    pub const SERVICE_LEVEL: Field = Field(0x124, 4).within(PATH);
    pub const PORT: Field = Field(0x128, 8).within(PATH);
    pub const REMOTE_MAC: Field = Field(0x130, 48).within(PATH);
    /// How many reads and atomics it may have outstanding.
    pub const LOG_SRA_MAX: Field = Field(0x388, 3).within(CONTEXT);
    pub const RETRY_COUNT: Field = Field(0x38d, 3).within(CONTEXT);
    pub const RNR_RETRY: Field = Field(0x390, 3).within(CONTEXT);
    pub const NEXT_SEND_PSN: Field = Field(0x3c8, 24).within(CONTEXT);
    pub const CQN_SND: Field = Field(0x3e8, 24).within(CONTEXT);
    /// How many of the peer's it answers at a time.
    pub const LOG_RRA_MAX: Field = Field(0x488, 3).within(CONTEXT);
    /// 0 allows no atomics, 1 InfiniBand's two, and more than that masked ones too.
    pub const ATOMIC_MODE: Field = Field(0x48c, 4).within(CONTEXT);
    pub const REMOTE_READ: Field = Field(0x490, 1).within(CONTEXT);
    pub const REMOTE_WRITE: Field = Field(0x491, 1).within(CONTEXT);
    pub const REMOTE_ATOMIC: Field = Field(0x492, 1).within(CONTEXT);
    /// Linux calls it `dp_ordering_1`. Writes may be placed in any order among themselves.
    pub const OUT_OF_ORDER: Field = Field(0x49c, 1).within(CONTEXT);
    pub const MIN_RNR_NAK: Field = Field(0x4a3, 5).within(CONTEXT);
    pub const NEXT_RCV_PSN: Field = Field(0x4a8, 24).within(CONTEXT);
    pub const DBR_ADDR: Field = Field(0x500, 64).within(CONTEXT);
    pub const RQ_TYPE: Field = Field(0x565, 3).within(CONTEXT);
    pub const SHARED_RECEIVE_QUEUE: u64 = 1;
    pub const NO_RECEIVE_QUEUE: u64 = 3;
    pub const SRQN: Field = Field(0x568, 24).within(CONTEXT);
    pub const DBR_UMEM_ID: Field = Field(0x720, 32).within(CONTEXT);
    pub const UMEM_OFFSET: Field = Field(0x800, 64);
    pub const UMEM_ID: Field = Field(0x840, 32);
}

/// Fails unless `command` is long enough to hold `last`.
pub(crate) fn check_length(command: &[u8], last: Field) -> CallResult {
    require!(command.len() >= last.end(), "a command of {} bytes is cut short", command.len());
    Ok(())
}

pub(crate) fn unknown(command: &[u8]) -> CallError {
    unimplemented(format!("the firmware command {:#x} in this call", OPCODE.get(command)))
}
