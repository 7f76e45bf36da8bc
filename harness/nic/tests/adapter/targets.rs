//! Making the target of dynamic connections, and its states.

use std::ffi::c_int;
use std::ptr::null_mut;

use gin_nic::verbs::sys::*;
use libc::{EINVAL, EOPNOTSUPP};

use crate::rig::pair::{Qp, STEPS, TO_INIT, path_to};
use crate::rig::request::send;
use crate::rig::{Rig, call};
use crate::srq::Srq;

const TO_RTR: u32 = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER;

fn try_target(
    rig: &Rig,
    dc_type: mlx5dv_dc_type,
    change: impl FnOnce(&mut ibv_qp_init_attr_ex),
) -> Result<Qp, c_int> {
    let (srq, comp_mask) = (Srq::new(rig, 1, 1).unwrap().raw, IBV_QP_INIT_ATTR_PD);
    let mut init = ibv_qp_init_attr_ex { srq, comp_mask, qp_type: IBV_QPT_DRIVER, ..rig.init_ex() };
    change(&mut init);
    let mut options = mlx5dv_qp_init_attr {
        comp_mask: MLX5DV_QP_INIT_ATTR_MASK_DC.into(),
        dc_init_attr: mlx5dv_dc_init_attr { dc_type, ..Default::default() },
        ..Default::default()
    };
    // SAFETY: the rig keeps the domain and the queues.
    rig.keep_qp(unsafe { call!(mlx5dv_create_qp(rig.context, &mut init, &mut options)) }, &init)
}

#[test]
fn a_target_needs_shared_receives_and_the_drivers_type() {
    let rig = Rig::new();
    let failure = |change: fn(&mut _)| try_target(&rig, MLX5DV_DCTYPE_DCT, change).err();
    assert_eq!(failure(|init| init.srq = null_mut()), Some(EINVAL));
    rig.finds(&["mlx5dv_create_qp", "shared receive queue"]);
    assert_eq!(failure(|init| init.qp_type = IBV_QPT_RC), Some(EINVAL));
    rig.finds(&["mlx5dv_create_qp", "IBV_QPT_DRIVER"]);
    assert_eq!(try_target(&rig, MLX5DV_DCTYPE_DCI, |_| {}).err(), Some(EOPNOTSUPP));
}

#[test]
fn a_target_takes_two_steps_gets_its_number_with_the_second_and_never_sends() {
    let rig = Rig::new();
    let (target, path) = (try_target(&rig, MLX5DV_DCTYPE_DCT, |_| {}).unwrap(), path_to(0));
    // SAFETY: the rig keeps the queue pair.
    let number = || unsafe { (*target.raw).qp_num };
    let refuses = |step, words| {
        assert_eq!(target.modify(step, path), EINVAL);
        rig.finds(&["ibv_modify_qp", "DC target", words]);
    };
    refuses((IBV_QPS_RTR, TO_RTR), "no way");
    target.take(&[(IBV_QPS_INIT, TO_INIT)], path);
    refuses(STEPS[1], "attributes");
    assert_eq!(number(), 0);
    target.take(&[(IBV_QPS_RTR, TO_RTR)], path);
    assert_ne!(number(), 0);
    assert_eq!((target.state(), target.query().path_mtu), (IBV_QPS_RTR, path.path_mtu));
    refuses(STEPS[2], "no way");
    assert_eq!(target.try_post([send(&[])]), Err((EINVAL, 0)));
    rig.finds(&["ibv_post_send", "RTR"]);
}
