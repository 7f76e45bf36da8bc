//! Shared receive queues.

use std::ffi::c_int;
use std::ptr::null_mut;

use gin_nic::verbs::sys::*;
use libc::{EBUSY, EINVAL, ENOMEM, EOPNOTSUPP};

use crate::rig::memory::Buffer;
use crate::rig::pair::Qp;
use crate::rig::request::send;
use crate::rig::{Rig, call};

#[derive(Clone, Copy)]
pub struct Srq {
    pub raw: *mut ibv_srq,
    granted: ibv_srq_attr,
}

impl Srq {
    pub fn new(rig: &Rig, max_wr: u32, max_sge: u32) -> Result<Self, c_int> {
        let attr = ibv_srq_attr { max_wr, max_sge, srq_limit: 0 };
        let mut init = ibv_srq_init_attr { attr, ..Default::default() };
        // SAFETY: the rig keeps the domain.
        let raw =
            rig.keep(unsafe { call!(ibv_create_srq(rig.pd, &mut init)) }, "ibv_destroy_srq")?;
        Ok(Self { raw, granted: init.attr })
    }

    /// A queue pair that takes its receives, and its peer.
    fn pair(self, rig: &Rig) -> (Qp, Qp) {
        let qp = rig.try_qp(|init| init.srq = self.raw).unwrap();
        (qp, rig.peer_of(qp))
    }

    pub fn post(self, wr_id: u64, into: &[Buffer]) -> c_int {
        let mut list: Vec<_> = into.iter().map(Buffer::entry).collect();
        let (sg_list, num_sge, mut bad) = (list.as_mut_ptr(), list.len() as c_int, null_mut());
        let mut receive = ibv_recv_wr { wr_id, next: null_mut(), sg_list, num_sge };
        // SAFETY: the rig keeps the queue and its device, and the list lasts for the call.
        let status = unsafe {
            (*(*self.raw).context).ops.post_srq_recv.unwrap()(self.raw, &mut receive, &mut bad)
        };
        assert_eq!(status != 0, bad == &raw mut receive);
        status
    }

    fn modify(self, mask: u32, value: u32) -> c_int {
        let mut attributes = ibv_srq_attr { max_wr: value, max_sge: 0, srq_limit: value };
        // SAFETY: the rig keeps the queue.
        unsafe { call!(ibv_modify_srq(self.raw, &mut attributes, mask as c_int)) }
    }

    fn query(self) -> ibv_srq_attr {
        let mut attributes = ibv_srq_attr::default();
        // SAFETY: the rig keeps the queue.
        assert_eq!(unsafe { call!(ibv_query_srq(self.raw, &mut attributes)) }, 0);
        attributes
    }
}

#[test]
fn queue_pairs_take_the_shared_receives_in_order_and_have_none_of_their_own() {
    let rig = Rig::new();
    let (srq, into) = (Srq::new(&rig, 4, 1).unwrap(), rig.buffer(3));
    let pairs = [srq.pair(&rig), srq.pair(&rig)];
    (0..3).for_each(|id| assert_eq!(srq.post(id, &[into.part(id as usize, 1)]), 0));
    for (id, (qp, peer)) in [pairs[1], pairs[0], pairs[1]].into_iter().enumerate() {
        peer.succeeds(send(&[rig.holding(&[b'a' + id as u8])]));
        let done = qp.received.next();
        assert_eq!((done.wr_id, done.qp_num, done.byte_len), (id as u64, qp.number, 1));
    }
    assert_eq!(into.get(), b"abc");
    let qp = pairs[0].0;
    assert_eq!((qp.cap.max_recv_wr, qp.try_receive(0, &[])), (0, EINVAL));
    rig.finds(&["ibv_post_recv", &qp.name(), "shared receive queue"]);
    assert_eq!(
        [rig.destroy(srq.raw), rig.destroy(qp.raw), rig.destroy(srq.raw)],
        [EBUSY, 0, EBUSY]
    );
}

#[test]
fn it_holds_what_was_granted_and_may_be_as_large_as_the_device_says() {
    let rig = Rig::new();
    let (srq, buffer) = (Srq::new(&rig, 5, 2).unwrap(), rig.buffer(1));
    let ibv_srq_attr { max_wr, max_sge, .. } = srq.granted;
    assert!(max_wr >= 5 && max_sge >= 2);
    assert_eq!((srq.query().max_wr, srq.query().max_sge), (max_wr, max_sge));
    assert_eq!(srq.post(0, &vec![buffer; max_sge as usize + 1]), EINVAL);
    rig.finds(&["ibv_post_srq_recv", "list entries"]);
    (0..max_wr).for_each(|_| assert_eq!(srq.post(0, &[]), 0));
    assert_eq!(srq.post(0, &[]), ENOMEM);
    rig.finds(&["ibv_post_srq_recv", "already holds"]);
    assert_eq!(srq.modify(IBV_SRQ_MAX_WR, 100), EINVAL);
    rig.finds(&["ibv_modify_srq", "IBV_DEVICE_SRQ_RESIZE"]);

    let mut limits = ibv_device_attr::default();
    // SAFETY: the device is open.
    assert_eq!(unsafe { call!(ibv_query_device(rig.context, &mut limits)) }, 0);
    let (most, entries) = (limits.max_srq_wr as u32, limits.max_srq_sge as u32);
    assert_eq!(Srq::new(&rig, most, entries).unwrap().granted.max_wr, most);
    for (max_wr, max_sge, name) in [(0, 1, "wr"), (most + 1, 1, "wr"), (1, entries + 1, "sge")] {
        assert_eq!(Srq::new(&rig, max_wr, max_sge).err(), Some(EINVAL));
        rig.finds(&["ibv_create_srq", &format!("max_{name}")]);
    }
}

#[test]
fn falling_below_the_limit_is_an_event_and_disarms_it() {
    let rig = Rig::new();
    let srq = Srq::new(&rig, 3, 1).unwrap();
    let (qp, peer) = srq.pair(&rig);
    assert_eq!(srq.modify(IBV_SRQ_LIMIT, srq.granted.max_wr + 1), EINVAL);
    rig.finds(&["ibv_modify_srq", "srq_limit"]);
    (0..3).for_each(|id| assert_eq!(srq.post(id, &[]), 0));
    assert_eq!(srq.modify(IBV_SRQ_LIMIT, 2), 0);
    let limits = [(); 3].map(|()| {
        peer.succeeds(send(&[]));
        srq.query().srq_limit
    });
    assert_eq!(limits, [2, 0, 0]);
    qp.enter(IBV_QPS_ERR);
    assert_eq!(rig.event(), (IBV_EVENT_SRQ_LIMIT_REACHED, srq.raw as usize));
    assert_eq!(rig.event(), (IBV_EVENT_QP_LAST_WQE_REACHED, qp.raw as usize));
}

#[test]
fn a_failed_queue_pair_leaves_the_shared_receives_to_the_others() {
    let rig = Rig::new();
    let srq = Srq::new(&rig, 1, 1).unwrap();
    let ((failed, _), (qp, peer)) = (srq.pair(&rig), srq.pair(&rig));
    assert_eq!(srq.post(7, &[]), 0);
    failed.enter(IBV_QPS_ERR);
    peer.succeeds(send(&[]));
    assert_eq!(qp.received.outcomes(1), [(7, IBV_WC_SUCCESS)]);
    assert!(failed.received.is_empty());
}

#[test]
fn the_extended_call_makes_the_basic_kind() {
    let rig = Rig::new();
    let make = |srq_type| {
        let mut init = ibv_srq_init_attr_ex {
            attr: ibv_srq_attr { max_wr: 2, max_sge: 1, srq_limit: 0 },
            comp_mask: IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
            srq_type,
            pd: rig.pd,
            ..Default::default()
        };
        // SAFETY: the rig keeps the domain.
        let raw = unsafe { rig.extended().create_srq_ex.unwrap()(rig.context, &mut init) };
        rig.keep(raw, "ibv_destroy_srq").map(|raw| Srq { raw, granted: init.attr })
    };
    assert_eq!([IBV_SRQT_XRC, IBV_SRQT_TM].map(|kind| make(kind).err()), [Some(EOPNOTSUPP); 2]);
    let srq = make(IBV_SRQT_BASIC).unwrap();
    assert_eq!((srq.query().max_wr, rig.destroy(rig.pd)), (srq.granted.max_wr, EBUSY));
}
