//! Polling a completion queue: into an array, or one completion at a time with the extended calls.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::Arc;

use crate::core::{Completion, CompletionQueue, Failure, Work};

use crate::verbs::boundary::{entry, status};
use crate::verbs::error::{CallError, CallResult, require};
use crate::verbs::hca::Hca;
use crate::verbs::ibv::section::Section;
use crate::verbs::sys::*;

/// The part of a completion queue that polling needs.
#[repr(C)]
pub struct Polled {
    /// Its `cqe` changes with its size, and `status` and `wr_id` within `current`.
    raw: UnsafeCell<ibv_cq_ex>,
    pub queue: Arc<CompletionQueue>,
    /// The fields that the program has said that it will read.
    wc_flags: u64,
    current: Section<ibv_wc>,
}

/// Defines the extended call `name`, which reads a field of the current completion if the queue's
/// `wc_flags` have `flag`.
macro_rules! reader {
    ($name:ident, $flag:expr, $read:expr) => {{
        unsafe extern "C" fn reader<T: Field>(cq: *mut ibv_cq_ex) -> T {
            // SAFETY: only a `Polled` has this function.
            let polled = unsafe { &*cq.cast::<Polled>() };
            T::narrowed(polled.read(stringify!($name), $flag, $read))
        }
        Some(reader)
    }};
}

/// The type of a completion's field.
trait Field {
    fn narrowed(value: u32) -> Self;
}

impl<T: TryFrom<u32> + Default> Field for T {
    fn narrowed(value: u32) -> Self {
        value.try_into().unwrap_or_default()
    }
}

impl Polled {
    pub fn new(raw: ibv_cq_ex, queue: Arc<CompletionQueue>, wc_flags: u64) -> Self {
        let raw = ibv_cq_ex {
            start_poll: Some(start_poll),
            next_poll: Some(next_poll),
            end_poll: Some(end_poll),
            read_opcode: reader!(ibv_wc_read_opcode, 0, |wc| wc.opcode),
            read_vendor_err: reader!(ibv_wc_read_vendor_err, 0, |wc| wc.vendor_err),
            read_wc_flags: reader!(ibv_wc_read_wc_flags, 0, |wc| wc.wc_flags),
            read_byte_len: reader!(ibv_wc_read_byte_len, IBV_WC_EX_WITH_BYTE_LEN, |wc| wc.byte_len),
            read_imm_data: reader!(ibv_wc_read_imm_data, IBV_WC_EX_WITH_IMM, immediate_of),
            read_qp_num: reader!(ibv_wc_read_qp_num, IBV_WC_EX_WITH_QP_NUM, |wc| wc.qp_num),
            read_src_qp: reader!(ibv_wc_read_src_qp, IBV_WC_EX_WITH_SRC_QP, |wc| wc.src_qp),
            read_slid: reader!(ibv_wc_read_slid, IBV_WC_EX_WITH_SLID, |wc| wc.slid.into()),
            read_sl: reader!(ibv_wc_read_sl, IBV_WC_EX_WITH_SL, |wc| wc.sl.into()),
            read_dlid_path_bits: reader!(
                ibv_wc_read_dlid_path_bits,
                IBV_WC_EX_WITH_DLID_PATH_BITS,
                |wc| wc.dlid_path_bits.into()
            ),
            // No queue can be made with the flags of these, so reading them is always a finding.
            read_completion_ts: reader!(
                ibv_wc_read_completion_ts,
                IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
                |_| 0
            ),
            read_completion_wallclock_ns: reader!(
                ibv_wc_read_completion_wallclock_ns,
                IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
                |_| 0
            ),
            read_cvlan: reader!(ibv_wc_read_cvlan, IBV_WC_EX_WITH_CVLAN, |_| 0),
            read_flow_tag: reader!(ibv_wc_read_flow_tag, IBV_WC_EX_WITH_FLOW_TAG, |_| 0),
            read_tm_info: Some(read_tm_info),
            ..raw
        };
        Self { raw: raw.into(), queue, wc_flags, current: Section::opened_by("ibv_start_poll") }
    }

    /// Fails with the number of completions that it holds, if those would not fit.
    pub fn resize(&self, entries: c_int) -> Result<(), usize> {
        self.queue.resize(entries as usize)?;
        // SAFETY: Rust does not read the field, and C's readers must keep clear of a resizing.
        unsafe { (*self.raw.get()).cqe = entries };
        Ok(())
    }

    /// Whether it has nothing for the program.
    fn is_idle(&self, hca: &Hca) -> bool {
        let is_empty = self.queue.is_empty();
        // The engine may need this very CPU to make the completion.
        if is_empty && !hca.nic().behaviour.spin {
            std::thread::yield_now();
        }
        is_empty
    }

    fn check_intact(&self) -> CallResult {
        if self.queue.has_overflowed() { Err(CallError::Quiet(libc::EOVERFLOW)) } else { Ok(()) }
    }

    /// Takes the next completion, and shows its id and status. It is called within `current`.
    fn advance(&self) -> CallResult<ibv_wc> {
        let Some(wc) = self.queue.poll().as_ref().map(wc_of) else {
            return self.check_intact().and(Err(CallError::Quiet(libc::ENOENT)));
        };
        let raw = self.raw.get();
        // SAFETY: only the thread that is within `current` uses these fields.
        unsafe { ((*raw).wr_id, (*raw).status) = (wc.wr_id, wc.status) };
        Ok(wc)
    }

    fn read(&self, name: &str, flag: u32, field: impl FnOnce(&ibv_wc) -> u32) -> u32 {
        let read = |_| {
            // The real library would call a null pointer.
            let is_asked = u64::from(flag) & !self.wc_flags == 0;
            require!(is_asked, "the queue was made without {flag:#x} in its wc_flags");
            self.current.with(|wc| Ok(field(wc)))
        };
        entry(name, read).unwrap_or(0)
    }
}

/// # Safety
/// `out` must have room for `most` completions.
pub unsafe extern "C" fn poll_cq(cq: &Polled, most: c_int, out: *mut ibv_wc) -> c_int {
    let polled = entry("ibv_poll_cq", |hca| {
        if cq.is_idle(hca) {
            return Ok(0);
        }
        let taken = (0..most.max(0) as usize).map_while(|index| Some((index, cq.queue.poll()?)));
        // SAFETY: the caller's promise.
        match taken.map(|(index, it)| unsafe { out.add(index).write(wc_of(&it)) }).count() {
            0 => cq.check_intact().map(|()| 0),
            count => Ok(count),
        }
    });
    polled.map_or_else(|code| -code, |count| count as c_int)
}

unsafe extern "C" fn start_poll(cq: *mut ibv_cq_ex, options: *mut ibv_poll_cq_attr) -> c_int {
    // SAFETY: only a `Polled` has this function, and the verb requires its options.
    let (cq, unknown) = unsafe { (&*cq.cast::<Polled>(), (*options).comp_mask) };
    status("ibv_start_poll", |hca| {
        require!(unknown == 0, "comp_mask has the unknown bits {unknown:#x}");
        cq.current.enter(|| cq.advance()).inspect_err(|_| _ = cq.is_idle(hca))
    })
}

unsafe extern "C" fn next_poll(cq: *mut ibv_cq_ex) -> c_int {
    // SAFETY: only a `Polled` has this function.
    let cq = unsafe { &*cq.cast::<Polled>() };
    status("ibv_next_poll", |hca| {
        let advance = |current: &mut ibv_wc| cq.advance().map(|next| *current = next);
        cq.current.with(advance).inspect_err(|_| _ = cq.is_idle(hca))
    })
}

unsafe extern "C" fn end_poll(cq: *mut ibv_cq_ex) {
    // SAFETY: only a `Polled` has this function.
    let cq = unsafe { &*cq.cast::<Polled>() };
    status("ibv_end_poll", |_| cq.current.leave(|_| Ok(())));
}

unsafe extern "C" fn read_tm_info(cq: *mut ibv_cq_ex, _: *mut ibv_wc_tm_info) {
    // SAFETY: only a `Polled` has this function.
    unsafe { &*cq.cast::<Polled>() }.read("ibv_wc_read_tm_info", IBV_WC_EX_WITH_TM_INFO, |_| 0);
}

fn immediate_of(wc: &ibv_wc) -> u32 {
    // SAFETY: both members of the union are numbers of this size.
    unsafe { wc.__bindgen_anon_1.imm_data }
}

fn wc_of(completion: &Completion) -> ibv_wc {
    let status = match completion.failure {
        None => IBV_WC_SUCCESS,
        Some(Failure::LocalLength) => IBV_WC_LOC_LEN_ERR,
        Some(Failure::LocalOperation) => IBV_WC_LOC_QP_OP_ERR,
        Some(Failure::LocalProtection) => IBV_WC_LOC_PROT_ERR,
        Some(Failure::Flushed) => IBV_WC_WR_FLUSH_ERR,
        Some(Failure::RemoteInvalidRequest) => IBV_WC_REM_INV_REQ_ERR,
        Some(Failure::RemoteAccess) => IBV_WC_REM_ACCESS_ERR,
        Some(Failure::RemoteOperation) => IBV_WC_REM_OP_ERR,
        Some(Failure::RetryExceeded) => IBV_WC_RETRY_EXC_ERR,
        Some(Failure::ReceiverNotReady) => IBV_WC_RNR_RETRY_EXC_ERR,
    };
    let opcode = match completion.work {
        Work::Write => IBV_WC_RDMA_WRITE,
        Work::Send | Work::Other => IBV_WC_SEND,
        Work::Read => IBV_WC_RDMA_READ,
        Work::FetchAdd => IBV_WC_FETCH_ADD,
        Work::CompareSwap => IBV_WC_COMP_SWAP,
        Work::Receive => IBV_WC_RECV,
        Work::ReceiveOfWrite => IBV_WC_RECV_RDMA_WITH_IMM,
    };
    let (wr_id, qp_num, byte_len) = (completion.id, completion.pair, completion.bytes as u32);
    let wc_flags = completion.immediate.map_or(0, |_| IBV_WC_WITH_IMM);
    let mut wc = ibv_wc { wr_id, status, opcode, byte_len, qp_num, wc_flags, ..Default::default() };
    wc.__bindgen_anon_1.imm_data = completion.immediate.unwrap_or(0);
    wc
}
