//! Completion queues and queue pairs. They live as long as the [`Rig`] that made them.

use std::ffi::c_int;
use std::ptr::null_mut;

use gin_nic::verbs::sys::*;

use super::memory::{Buffer, REMOTE_ACCESS};
use super::request::Request;
use super::{LID, Rig, call, wait_for};

pub const TO_INIT: u32 = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
pub const TO_RTR: u32 = IBV_QP_STATE
    | IBV_QP_AV
    | IBV_QP_PATH_MTU
    | IBV_QP_DEST_QPN
    | IBV_QP_RQ_PSN
    | IBV_QP_MAX_DEST_RD_ATOMIC
    | IBV_QP_MIN_RNR_TIMER;
pub const TO_RTS: u32 = IBV_QP_STATE
    | IBV_QP_TIMEOUT
    | IBV_QP_RETRY_CNT
    | IBV_QP_RNR_RETRY
    | IBV_QP_SQ_PSN
    | IBV_QP_MAX_QP_RD_ATOMIC;
pub const STEPS: [(ibv_qp_state, u32); 3] =
    [(IBV_QPS_INIT, TO_INIT), (IBV_QPS_RTR, TO_RTR), (IBV_QPS_RTS, TO_RTS)];
/// Near the end of its range, so that most tests see it wrap.
pub const FIRST_PSN: u32 = 0xff_fffd;

/// The attributes of a connection to queue pair `number` that retries for ever.
pub fn path_to(number: u32) -> ibv_qp_attr {
    ibv_qp_attr {
        port_num: 1,
        qp_access_flags: REMOTE_ACCESS,
        ah_attr: ibv_ah_attr { dlid: LID, port_num: 1, ..Default::default() },
        path_mtu: IBV_MTU_4096,
        dest_qp_num: number,
        rq_psn: FIRST_PSN,
        sq_psn: FIRST_PSN,
        max_dest_rd_atomic: 16,
        max_rd_atomic: 16,
        min_rnr_timer: 1,
        timeout: 0,
        retry_cnt: 7,
        rnr_retry: 7,
        ..Default::default()
    }
}

#[derive(Clone, Copy)]
pub struct Cq(pub *mut ibv_cq);

impl Cq {
    pub fn poll(self, most: usize) -> Result<Vec<ibv_wc>, c_int> {
        let mut all = vec![ibv_wc::default(); most];
        // SAFETY: the rig keeps the queue and its device, and `all` has the room.
        let count = unsafe {
            (*(*self.0).context).ops.poll_cq.unwrap()(self.0, most as c_int, all.as_mut_ptr())
        };
        all.truncate(count.try_into().map_err(|_| count)?);
        Ok(all)
    }

    #[track_caller]
    pub fn next(self) -> ibv_wc {
        wait_for("a completion", || self.poll(1).unwrap().pop())
    }

    /// The ids and statuses of the next `count` completions.
    #[track_caller]
    pub fn outcomes(self, count: usize) -> Vec<(u64, ibv_wc_status)> {
        (0..count).map(|_| self.next()).map(|it| (it.wr_id, it.status)).collect()
    }

    pub fn is_empty(self) -> bool {
        self.poll(1).unwrap().is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Qp {
    pub raw: *mut ibv_qp,
    pub number: u32,
    pub sent: Cq,
    pub received: Cq,
    /// What was granted.
    pub cap: ibv_qp_cap,
}

impl Rig {
    pub fn try_cq(&self, entries: c_int) -> Result<Cq, c_int> {
        // SAFETY: the device is open.
        let cq = unsafe { call!(ibv_create_cq(self.context, entries, null_mut(), null_mut(), 0)) };
        self.keep(cq, "ibv_destroy_cq").map(Cq)
    }

    pub fn try_qp(&self, change: impl FnOnce(&mut ibv_qp_init_attr)) -> Result<Qp, c_int> {
        let cap = ibv_qp_cap {
            max_send_wr: 512,
            max_recv_wr: 512,
            max_send_sge: 4,
            max_recv_sge: 4,
            max_inline_data: 128,
        };
        let (send_cq, recv_cq) = (self.try_cq(512)?.0, self.try_cq(512)?.0);
        let mut init =
            ibv_qp_init_attr { send_cq, recv_cq, cap, qp_type: IBV_QPT_RC, ..Default::default() };
        change(&mut init);
        // SAFETY: the rig keeps the domain and the completion queues.
        let (raw, number) = unsafe {
            let raw = self.keep(call!(ibv_create_qp(self.pd, &mut init)), "ibv_destroy_qp")?;
            (raw, (*raw).qp_num)
        };
        Ok(Qp { raw, number, sent: Cq(init.send_cq), received: Cq(init.recv_cq), cap: init.cap })
    }

    pub fn qp(&self) -> Qp {
        self.try_qp(|_| {}).unwrap()
    }

    /// Connects `qp` with a new one.
    pub fn peer_of(&self, qp: Qp) -> Qp {
        let peer = self.qp();
        qp.connect(path_to(peer.number));
        peer.connect(path_to(qp.number));
        peer
    }

    pub fn pair(&self) -> (Qp, Qp) {
        let qp = self.qp();
        (qp, self.peer_of(qp))
    }
}

impl Qp {
    /// As findings name it.
    pub fn name(self) -> String {
        format!("queue pair {:#x}", self.number)
    }

    pub fn modify(self, (qp_state, mask): (ibv_qp_state, u32), path: ibv_qp_attr) -> c_int {
        let mut attributes = ibv_qp_attr { qp_state, ..path };
        // SAFETY: the rig keeps the queue pair.
        unsafe { call!(ibv_modify_qp(self.raw, &mut attributes, mask as c_int)) }
    }

    /// For RESET and ERR, which need no attributes.
    pub fn enter(self, state: ibv_qp_state) {
        assert_eq!(self.modify((state, IBV_QP_STATE), Default::default()), 0);
    }

    pub fn take(self, steps: &[(ibv_qp_state, u32)], path: ibv_qp_attr) {
        steps.iter().for_each(|&step| assert_eq!(self.modify(step, path), 0));
    }

    pub fn connect(self, path: ibv_qp_attr) {
        self.take(&STEPS, path);
    }

    pub fn query(self) -> ibv_qp_attr {
        let (mut attributes, mut init) = Default::default();
        let mask = (TO_INIT | TO_RTR | TO_RTS) as c_int;
        // SAFETY: the rig keeps the queue pair.
        assert_eq!(unsafe { call!(ibv_query_qp(self.raw, &mut attributes, mask, &mut init)) }, 0);
        attributes
    }

    pub fn state(self) -> ibv_qp_state {
        self.query().qp_state
    }

    /// Posts them as one list. Fails with the error, and the index of the request that has it.
    pub fn try_post(
        self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<(), (c_int, usize)> {
        let mut requests: Vec<_> = requests.into_iter().collect();
        let (mut first, mut bad) = (null_mut(), null_mut());
        for Request { raw, list } in requests.iter_mut().rev() {
            (raw.next, raw.sg_list, raw.num_sge) = (first, list.as_mut_ptr(), list.len() as c_int);
            first = raw;
        }
        // SAFETY: the rig keeps the queue pair, and the list lasts for the call.
        match unsafe { (*(*self.raw).context).ops.post_send.unwrap()(self.raw, first, &mut bad) } {
            0 => Ok(()),
            code => Err((code, requests.iter().position(|it| std::ptr::eq(&it.raw, bad)).unwrap())),
        }
    }

    #[track_caller]
    pub fn post(self, requests: impl IntoIterator<Item = Request>) {
        self.try_post(requests).unwrap();
    }

    #[track_caller]
    pub fn status_of(self, request: Request) -> ibv_wc_status {
        self.post([request]);
        self.sent.next().status
    }

    #[track_caller]
    pub fn succeeds(self, request: Request) -> ibv_wc {
        let id = request.raw.wr_id;
        self.post([request]);
        let done = self.sent.next();
        assert_eq!((done.status, done.wr_id, done.qp_num), (IBV_WC_SUCCESS, id, self.number));
        done
    }

    pub fn try_receive(self, wr_id: u64, into: &[Buffer]) -> c_int {
        let mut list: Vec<_> = into.iter().map(Buffer::entry).collect();
        let (sg_list, num_sge, mut bad) = (list.as_mut_ptr(), list.len() as c_int, null_mut());
        let mut receive = ibv_recv_wr { wr_id, next: null_mut(), sg_list, num_sge };
        // SAFETY: as in `try_post`.
        let status = unsafe {
            (*(*self.raw).context).ops.post_recv.unwrap()(self.raw, &mut receive, &mut bad)
        };
        assert_eq!(status != 0, bad == &raw mut receive);
        status
    }

    #[track_caller]
    pub fn receive(self, id: u64, into: &[Buffer]) {
        assert_eq!(self.try_receive(id, into), 0);
    }
}
