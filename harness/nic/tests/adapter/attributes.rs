//! Corners of `ibv_modify_qp` and `ibv_query_qp`, as Linux's own checks have them.

use gin_nic::verbs::sys::*;
use libc::EINVAL;

use crate::rig::Rig;
use crate::rig::pair::{STEPS, TO_RTR, path_to};
use crate::rig::request::write;

#[test]
fn some_states_cannot_be_asked_for() {
    let rig = Rig::new();
    let (fresh, (running, _)) = (rig.qp(), rig.pair());
    for (qp, state, words) in [
        (fresh, IBV_QPS_ERR, "RESET to ERR"),
        (fresh, IBV_QPS_SQD, "RESET to state 4"),
        (running, IBV_QPS_SQE, "RTS to state 5"),
        (running, 77, "RTS to state 77"),
    ] {
        assert_eq!(qp.modify((state, IBV_QP_STATE), Default::default()), EINVAL);
        rig.finds(&["ibv_modify_qp", &qp.name(), words]);
    }
}

#[test]
fn the_current_state_must_be_the_true_one() {
    let rig = Rig::new();
    let ((qp, _), step) = (rig.pair(), (IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_CUR_STATE));
    let claiming = |cur_qp_state| ibv_qp_attr { cur_qp_state, ..Default::default() };
    assert_eq!([IBV_QPS_RTS, IBV_QPS_INIT].map(|it| qp.modify(step, claiming(it))), [0, EINVAL]);
    rig.finds(&[&qp.name(), "cur_qp_state"]);
}

#[test]
fn a_refused_path_takes_no_rights_away() {
    let rig = Rig::new();
    let (qp, peer, buffer) = (rig.qp(), rig.qp(), rig.buffer(8));
    let mut bad = ibv_qp_attr { qp_access_flags: 0, ..path_to(qp.number) };
    bad.ah_attr.port_num = 9;
    peer.take(&STEPS[..1], path_to(qp.number));
    assert_eq!(peer.modify((IBV_QPS_RTR, TO_RTR | IBV_QP_ACCESS_FLAGS), bad), EINVAL);
    rig.finds(&["ibv_modify_qp", "port"]);
    peer.take(&STEPS[1..], path_to(qp.number));
    qp.connect(path_to(peer.number));
    qp.succeeds(write(&[buffer], buffer));
}

#[test]
fn a_query_gives_what_hardware_keeps() {
    let rig = Rig::new();
    let qp = rig.qp();
    qp.connect(ibv_qp_attr { sq_psn: 1 << 24 | 5, max_rd_atomic: 3, ..path_to(qp.number) });
    assert_eq!((qp.query().sq_psn, qp.query().max_rd_atomic), (5, 4));
}

#[test]
fn a_query_tells_the_handle_of_an_error() {
    let rig = Rig::new();
    let ((qp, _), buffer) = (rig.pair(), rig.buffer(8));
    assert_eq!(qp.status_of(write(&[buffer], buffer.moved(1))), IBV_WC_REM_ACCESS_ERR);
    rig.finds(&["out of bounds"]);
    // SAFETY: the rig keeps the queue pair.
    let of_handle = || unsafe { (*qp.raw).state };
    assert_eq!([of_handle(), qp.state(), of_handle()], [IBV_QPS_RTS, IBV_QPS_ERR, IBV_QPS_ERR]);
}
