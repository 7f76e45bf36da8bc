//! Work requests. Each is signalled unless it is told otherwise.

use gin_nic::verbs::sys::*;

use super::memory::Buffer;

#[derive(Clone)]
pub struct Request {
    pub raw: ibv_send_wr,
    pub list: Vec<ibv_sge>,
}

pub fn request(opcode: ibv_wr_opcode, list: &[Buffer]) -> Request {
    let raw = ibv_send_wr { opcode, send_flags: IBV_SEND_SIGNALED, ..Default::default() };
    Request { raw, list: list.iter().map(Buffer::entry).collect() }
}

fn rdma(opcode: ibv_wr_opcode, list: &[Buffer], remote: Buffer) -> Request {
    let mut it = request(opcode, list);
    (it.raw.wr.rdma.remote_addr, it.raw.wr.rdma.rkey) = (remote.address, remote.rkey);
    it
}

pub fn write(from: &[Buffer], to: Buffer) -> Request {
    rdma(IBV_WR_RDMA_WRITE, from, to)
}

pub fn read(from: Buffer, into: &[Buffer]) -> Request {
    rdma(IBV_WR_RDMA_READ, into, from)
}

pub fn send(from: &[Buffer]) -> Request {
    request(IBV_WR_SEND, from)
}

pub fn fetch_add(cell: Buffer, addend: u64, old: Buffer) -> Request {
    let mut it = request(IBV_WR_ATOMIC_FETCH_AND_ADD, &[old]);
    (it.raw.wr.atomic.remote_addr, it.raw.wr.atomic.rkey) = (cell.address, cell.rkey);
    it.raw.wr.atomic.compare_add = addend;
    it
}

pub fn compare_swap(cell: Buffer, expected: u64, new: u64, old: Buffer) -> Request {
    let mut it = fetch_add(cell, expected, old);
    (it.raw.opcode, it.raw.wr.atomic.swap) = (IBV_WR_ATOMIC_CMP_AND_SWP, new);
    it
}

impl Request {
    pub fn id(mut self, id: u64) -> Self {
        self.raw.wr_id = id;
        self
    }

    pub fn flag(mut self, flag: u32) -> Self {
        self.raw.send_flags |= flag;
        self
    }

    pub fn unsignalled(mut self) -> Self {
        self.raw.send_flags &= !IBV_SEND_SIGNALED;
        self
    }

    pub fn immediate(mut self, value: u32) -> Self {
        let is_send = self.raw.opcode == IBV_WR_SEND;
        self.raw.opcode = if is_send { IBV_WR_SEND_WITH_IMM } else { IBV_WR_RDMA_WRITE_WITH_IMM };
        self.raw.__bindgen_anon_1.imm_data = value.to_be();
        self
    }
}

pub fn immediate_of(completion: &ibv_wc) -> Option<u32> {
    // SAFETY: both members of the union are numbers of this size.
    let value = u32::from_be(unsafe { completion.__bindgen_anon_1.imm_data });
    (completion.wc_flags & IBV_WC_WITH_IMM != 0).then_some(value)
}
