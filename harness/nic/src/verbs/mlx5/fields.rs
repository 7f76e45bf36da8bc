//! The layouts of firmware commands. rdma-core installs no header for them; the names and places
//! are those of Linux's `mlx5_ifc.h`.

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
    pub const ALLOC_Q_COUNTER: u64 = 0x771;
}

/// In the answer to `QUERY_HCA_CAP` for the general capabilities.
pub mod capability {
    use super::Field;

    const START: usize = 0x80;
    pub const LOG_MAX_QP_SZ: Field = Field(0x88, 8).within(START);
    pub const LOG_MAX_CQ_SZ: Field = Field(0xc8, 8).within(START);
    pub const NUM_PORTS: Field = Field(0x1b8, 8).within(START);
    pub const RC: Field = Field(0x23f, 1).within(START);
    pub const MAX_WQE_SZ_SQ: Field = Field(0x290, 16).within(START);
    pub const MAX_WQE_SZ_RQ: Field = Field(0x2b0, 16).within(START);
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
    /// 0 is a reliable connection.
    pub const SERVICE_TYPE: Field = Field(0x8, 8).within(CONTEXT);
    pub const PD: Field = Field(0x28, 24).within(CONTEXT);
    pub const MTU: Field = Field(0x40, 3).within(CONTEXT);
    pub const NO_SQ: Field = Field(0x50, 1).within(CONTEXT);
    pub const LOG_SQ_SIZE: Field = Field(0x51, 4).within(CONTEXT);
    pub const SEND_DBR_MODE: Field = Field(0x80, 2).within(CONTEXT);
    pub const USER_INDEX: Field = Field(0x88, 24).within(CONTEXT);
    pub const REMOTE_QPN: Field = Field(0xa8, 24).within(CONTEXT);
    pub const RLID: Field = Field(0x30, 16).within(PATH);
    pub const ACK_TIMEOUT: Field = Field(0x40, 5).within(PATH);
    pub const PORT: Field = Field(0x128, 8).within(PATH);
    pub const RETRY_COUNT: Field = Field(0x38d, 3).within(CONTEXT);
    pub const RNR_RETRY: Field = Field(0x390, 3).within(CONTEXT);
    pub const NEXT_SEND_PSN: Field = Field(0x3c8, 24).within(CONTEXT);
    pub const CQN_SND: Field = Field(0x3e8, 24).within(CONTEXT);
    pub const REMOTE_READ: Field = Field(0x490, 1).within(CONTEXT);
    pub const REMOTE_WRITE: Field = Field(0x491, 1).within(CONTEXT);
    pub const REMOTE_ATOMIC: Field = Field(0x492, 1).within(CONTEXT);
    pub const NEXT_RCV_PSN: Field = Field(0x4a8, 24).within(CONTEXT);
    pub const DBR_ADDR: Field = Field(0x500, 64).within(CONTEXT);
    pub const RQ_TYPE: Field = Field(0x565, 3).within(CONTEXT);
    pub const NO_RECEIVE_QUEUE: u64 = 3;
    pub const DBR_UMEM_ID: Field = Field(0x720, 32).within(CONTEXT);
    pub const UMEM_OFFSET: Field = Field(0x800, 64);
    pub const UMEM_ID: Field = Field(0x840, 32);
}
