//! A driver for the DevX queues: it makes them, rings their doorbells and reads their completions.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use gin_nic::verbs::mlx5::fields::{Field, NUMBER, OPCODE, STATUS, cq, opcode, qp};
use gin_nic::verbs::sys::*;

use super::encoder::Entry;
use crate::rig::gpu::Allocation;
use crate::rig::memory::Memory;
use crate::rig::pair::{FIRST_PSN, Qp, path_to};
use crate::rig::{LID, Rig, call, wait_for};

pub const COMMAND_BYTES: usize = 0x110;
pub const USER_INDEX: u32 = 0xab_cdef;
pub const STEPS: [u64; 3] = [opcode::RST2INIT_QP, opcode::INIT2RTR_QP, opcode::RTR2RTS_QP];
/// A queue pair's states, as the firmware numbers them.
pub const RESET: u64 = 0;
pub const ERROR: u64 = 6;

pub type Fields<'a> = &'a [(Field, u64)];
pub type Object = *mut mlx5dv_devx_obj;

/// A later field replaces an earlier one.
pub fn command(code: u64, fields: &[Fields]) -> Vec<u8> {
    let mut command = vec![0; COMMAND_BYTES];
    OPCODE.set(&mut command, code);
    fields.concat().iter().for_each(|(field, value)| field.set(&mut command, *value));
    command
}

pub struct Umem {
    pub raw: *mut mlx5dv_devx_umem,
    pub id: u64,
    pub memory: Memory,
    /// The doorbell page of the queues that lie in it.
    pub page: mlx5dv_devx_uar,
}

/// Where a queue's ring and its doorbell record are in one umem.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub umem: &'a Umem,
    pub ring: usize,
    pub record: usize,
    pub log_size: u64,
}

impl<'a> Layout<'a> {
    /// The record is just after the ring.
    pub fn at(umem: &'a Umem, ring: usize, log_size: u64) -> Self {
        Self { umem, ring, record: ring + (64 << log_size), log_size }
    }

    pub fn create_cq(self, others: Fields) -> Vec<u8> {
        let places = [
            (cq::UMEM_ID, self.umem.id),
            (cq::UMEM_OFFSET, self.ring as u64),
            (cq::DBR_UMEM_ID, self.umem.id),
            (cq::DBR_ADDR, self.record as u64),
            (cq::UAR_PAGE, self.umem.page.page_id.into()),
            (cq::LOG_CQ_SIZE, self.log_size),
        ];
        command(opcode::CREATE_CQ, &[&places, others])
    }

    pub fn create_qp(self, rig: &Rig, completions: &Completions, others: Fields) -> Vec<u8> {
        let fields = [
            (qp::UMEM_ID, self.umem.id),
            (qp::UMEM_OFFSET, self.ring as u64),
            (qp::DBR_UMEM_ID, self.umem.id),
            (qp::DBR_ADDR, self.record as u64),
            (qp::UAR_PAGE, self.umem.page.page_id.into()),
            (qp::LOG_SQ_SIZE, self.log_size),
            (qp::RQ_TYPE, qp::NO_RECEIVE_QUEUE),
            (qp::PD, rig.domain_number(rig.pd)),
            (qp::CQN_SND, completions.number.into()),
            (qp::USER_INDEX, USER_INDEX.into()),
        ];
        command(opcode::CREATE_QP, &[&fields, others])
    }

    fn parts(self) -> (Memory, Memory) {
        let memory = self.umem.memory;
        (memory.part(self.ring, 64 << self.log_size), memory.part(self.record, 8))
    }
}

impl Rig {
    pub fn domain_number(&self, pd: *mut ibv_pd) -> u64 {
        let (mut objects, mut answer) = (mlx5dv_obj::default(), mlx5dv_pd::default());
        (objects.pd.in_, objects.pd.out) = (pd, &mut answer);
        // SAFETY: the rig keeps its domains, and the answer outlives the call.
        assert_eq!(unsafe { call!(mlx5dv_init_obj(&mut objects, MLX5DV_OBJ_PD.into())) }, 0);
        answer.pdn.into()
    }

    pub fn umem(&self, bytes: usize) -> Umem {
        let memory = Memory::new(bytes);
        self.umem_at(memory, memory)
    }

    pub fn gpu_umem(&self, bytes: usize) -> Umem {
        let Allocation { device, view } = Allocation::new(bytes);
        self.umem_at(device, view)
    }

    fn umem_at(&self, given: Memory, memory: Memory) -> Umem {
        let (start, bytes, access) = (given.pointer(), given.size(), IBV_ACCESS_LOCAL_WRITE);
        // SAFETY: the device is open, and neither the memory nor the page is ever unmapped.
        unsafe {
            let raw = call!(mlx5dv_devx_umem_reg(self.context, start, bytes, access));
            let raw = self.keep(raw, "mlx5dv_devx_umem_dereg").unwrap();
            let page = *call!(mlx5dv_devx_alloc_uar(self.context, 0));
            Umem { raw, id: (*raw).umem_id.into(), memory, page }
        }
    }

    /// Gives the object and its number.
    pub fn create(&self, command: &[u8]) -> Result<(Object, u32), c_int> {
        let (mut answer, start, bytes) = ([0xff; 16], command.as_ptr().cast(), command.len());
        // SAFETY: the device is open, and both buffers are as long as is said.
        let object = unsafe {
            call!(mlx5dv_devx_obj_create(
                self.context,
                start,
                bytes,
                answer.as_mut_ptr().cast(),
                16
            ))
        };
        let object = self.keep(object, "mlx5dv_devx_obj_destroy");
        assert_eq!(STATUS.get(&answer) == 0, object.is_ok());
        Ok((object?, NUMBER.get(&answer) as u32))
    }

    pub fn completions_in(&self, layout: Layout, others: Fields) -> Completions {
        let (ring, record) = layout.parts();
        let invalid = [(MLX5_CQE_INVALID as u8) << 4 | 1];
        (63..ring.size()).step_by(64).for_each(|at| ring.part(at, 1).set(&invalid));
        let (object, number) = self.create(&layout.create_cq(others)).unwrap();
        Completions { object, number, ring, record, read: Cell::new(0) }
    }

    pub fn completions(&self, log_size: u64, others: Fields) -> Completions {
        self.completions_in(Layout::at(&self.umem((64 << log_size) + 8), 0, log_size), others)
    }

    pub fn sender_in(&self, layout: Layout, completions: &Completions) -> Sender {
        self.sender_with(layout, completions, &[])
    }

    pub fn sender_with(&self, layout: Layout, completions: &Completions, others: Fields) -> Sender {
        let (object, number) = self.create(&layout.create_qp(self, completions, others)).unwrap();
        let (ring, record) = layout.parts();
        // SAFETY: the register is aligned, and its page is never freed.
        let register = unsafe { AtomicU64::from_ptr(layout.umem.page.reg_addr.cast()) };
        Sender { object, number, ring, record, register, written: Cell::new(0) }
    }

    pub fn sender(&self, log_size: u64, completions: &Completions) -> Sender {
        self.sender_in(Layout::at(&self.umem((64 << log_size) + 8), 0, log_size), completions)
    }

    /// Connects `sender` with a new queue pair of the verbs, which can also receive.
    pub fn responder_of(&self, sender: &Sender) -> Qp {
        let peer = self.qp();
        peer.connect(path_to(sender.number));
        sender.take(&STEPS, peer.number, &[]);
        peer
    }

    /// A connected send queue of 16 blocks, with its own completions.
    pub fn queues(&self) -> (Sender, Completions, Qp) {
        let completions = self.completions(5, &[]);
        let sender = self.sender(4, &completions);
        let peer = self.responder_of(&sender);
        (sender, completions, peer)
    }
}

/// Stores a counter of a doorbell record, after everything that it announces.
fn publish(record: Memory, word: u32, count: u32) {
    let cell = record.part(4 * word as usize, 4).pointer();
    // SAFETY: the adapter has accepted the record as aligned, and it is never unmapped.
    unsafe { AtomicU32::from_ptr(cell.cast()) }.store(count.to_be(), Ordering::Release);
}

pub struct Sender {
    pub object: Object,
    pub number: u32,
    ring: Memory,
    record: Memory,
    pub register: &'static AtomicU64,
    /// In blocks.
    pub written: Cell<u16>,
}

impl Sender {
    pub fn name(&self) -> String {
        format!("queue pair {:#x}", self.number)
    }

    pub fn exchange(&self, command: &[u8]) -> c_int {
        let (mut answer, start, bytes) = ([0u8; 16], command.as_ptr().cast(), command.len());
        let answer = answer.as_mut_ptr().cast();
        // SAFETY: the rig keeps the object, and both buffers are as long as is said.
        unsafe { call!(mlx5dv_devx_obj_modify(self.object, start, bytes, answer, 16)) }
    }

    pub fn step(&self, code: u64, peer: u32, others: Fields) -> Vec<u8> {
        let path = [
            (NUMBER, self.number.into()),
            (qp::PORT, 1),
            (qp::MTU, IBV_MTU_4096.into()),
            (qp::LOG_MSG_MAX, 30),
            (qp::MIN_RNR_NAK, 1),
            (qp::RLID, LID.into()),
            (qp::REMOTE_QPN, peer.into()),
            (qp::NEXT_RCV_PSN, FIRST_PSN.into()),
            (qp::NEXT_SEND_PSN, FIRST_PSN.into()),
            (qp::RETRY_COUNT, 7),
            (qp::RNR_RETRY, 7),
        ];
        command(code, &[&path, others])
    }

    pub fn take(&self, steps: &[u64], peer: u32, others: Fields) {
        steps.iter().for_each(|&code| assert_eq!(self.exchange(&self.step(code, peer, others)), 0));
    }

    pub fn try_query(&self, command: &[u8], room: usize) -> Result<Vec<u8>, c_int> {
        let (mut answer, start, bytes) = (vec![0; room], command.as_ptr().cast(), command.len());
        let into = answer.as_mut_ptr().cast();
        // SAFETY: as in `exchange`.
        match unsafe { call!(mlx5dv_devx_obj_query(self.object, start, bytes, into, room)) } {
            0 => Ok(answer),
            code => Err(code),
        }
    }

    pub fn query(&self, field: Field) -> u64 {
        field.get(&self.try_query(&self.step(opcode::QUERY_QP, 0, &[]), COMMAND_BYTES).unwrap())
    }

    /// Fills the next blocks, and does not ring.
    pub fn put(&self, blocks: &[u8]) {
        for block in blocks.chunks(64) {
            let index = self.written.replace(self.written.get().wrapping_add(1));
            self.ring.part(usize::from(index) * 64 % self.ring.size(), 64).set(block);
        }
    }

    pub fn keep_record(&self, blocks: u16) {
        publish(self.record, MLX5_SND_DBR, blocks.into());
    }

    /// What a GPU stores to ring.
    pub fn doorbell(&self, blocks: u16) -> u64 {
        (u64::from(blocks) << 40 | u64::from(self.number) << 8).to_be()
    }

    pub fn ring_doorbell(&self, blocks: u16) {
        self.keep_record(blocks);
        self.register.store(self.doorbell(blocks), Ordering::Release);
    }

    /// Rings once for all of them, and gives the index of the last.
    pub fn post(&self, entries: impl IntoIterator<Item = Entry>) -> u16 {
        let mut index = 0;
        for entry in entries {
            index = self.written.get();
            self.put(&entry.encode(self.number, index));
        }
        self.ring_doorbell(self.written.get());
        index
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cqe {
    pub index: u16,
    pub opcode: u32,
    pub pair: u32,
    pub user_index: u32,
    /// The byte count, or the syndrome.
    pub result: Result<u32, u32>,
}

pub struct Completions {
    pub object: Object,
    pub number: u32,
    pub ring: Memory,
    record: Memory,
    read: Cell<usize>,
}

impl Completions {
    /// The entry in `slot` and its owner bit, unless none has been written there.
    pub fn slot(&self, slot: usize) -> Option<(Cqe, usize)> {
        let entry = self.ring.part(64 * slot, 64);
        // SAFETY: the adapter has accepted the ring as aligned, and it is never unmapped.
        let last = unsafe { AtomicU64::from_ptr(entry.part(56, 8).pointer().cast()) };
        let last = last.load(Ordering::Acquire).to_ne_bytes();
        let bytes = [&entry.get()[..56], &last].concat();
        let number = |at: usize, count: usize| Field(8 * at, 8 * count).get(&bytes) as u32;
        let (op_own, pair) = (offset_of!(mlx5_cqe64, op_own), offset_of!(mlx5_cqe64, sop_drop_qpn));
        let result = match number(op_own, 1) >> 4 {
            MLX5_CQE_INVALID => return None,
            MLX5_CQE_REQ => Ok(number(offset_of!(mlx5_cqe64, byte_cnt), 4)),
            MLX5_CQE_REQ_ERR => Err(number(offset_of!(mlx5_err_cqe, syndrome), 1)),
            other => panic!("a completion of kind {other}"),
        };
        let cqe = Cqe {
            index: number(offset_of!(mlx5_cqe64, wqe_counter), 2) as u16,
            opcode: number(pair, 1),
            pair: number(pair + 1, 3),
            user_index: number(offset_of!(mlx5_cqe64, srqn_uidx) + 1, 3),
            result,
        };
        Some((cqe, number(op_own, 1) as usize & 1))
    }

    /// The next entry is the program's once its owner bit is that of the current lap.
    pub fn peek(&self) -> Option<Cqe> {
        let (read, entries) = (self.read.get(), self.ring.size() / 64);
        self.slot(read % entries).filter(|(_, owner)| *owner == read / entries % 2).map(|it| it.0)
    }

    /// Takes an entry, and does not tell the adapter.
    #[track_caller]
    pub fn next_untold(&self) -> Cqe {
        let cqe = wait_for("a completion entry", || self.peek());
        self.read.set(self.read.get() + 1);
        cqe
    }

    #[track_caller]
    pub fn next(&self) -> Cqe {
        let cqe = self.next_untold();
        publish(self.record, 0, self.read.get() as u32 & 0xff_ffff);
        cqe
    }

    /// The next entry's index, and its syndrome if it has one.
    #[track_caller]
    pub fn outcome(&self) -> (u16, Option<u32>) {
        let cqe = self.next();
        (cqe.index, cqe.result.err())
    }
}
