//! Taking the target of dynamic connections through its states. It only receives, so its way ends at
//! RTR, and nothing leads back.

use std::ffi::{c_int, c_uint};

use crate::core::{Role, State, Transition};

use crate::verbs::boundary::status;
use crate::verbs::error::{CallResult, invalid, require};
use crate::verbs::hca::{Hca, Receiving};
use crate::verbs::ibv::memory::access_of;
use crate::verbs::ibv::port::route_of;
use crate::verbs::ibv::qp::Qp;
use crate::verbs::ibv::qp_state;
use crate::verbs::port::PORT_NUMBER;
use crate::verbs::sys::*;

const TO_INIT: c_uint = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
const TO_RTR: c_uint = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER;

/// For a queue pair of either kind.
pub extern "C" fn modify_qp(qp: &Qp, given: &ibv_qp_attr, mask: c_uint) -> c_int {
    match qp.pair.role() {
        Role::Target { .. } => status("ibv_modify_qp", |hca| modify(hca, qp, given, mask)),
        _ => qp_state::modify_qp(qp, given, mask),
    }
}

fn modify(hca: &Hca, qp: &Qp, given: &ibv_qp_attr, mask: c_uint) -> CallResult {
    let (mut kept, pair) = (qp.attributes.lock(), &*qp.pair);
    let check_mask = |needed| {
        require!(mask == needed, "that step of a DC target takes the attributes {needed:#x} alone");
        Ok(())
    };
    // Hardware makes it at the last step, and so a program that reads its number earlier gets none.
    let number = match (pair.state(), given.qp_state) {
        (State::Reset, IBV_QPS_INIT) => {
            check_mask(TO_INIT)?;
            let ibv_qp_attr { qp_access_flags, port_num, pkey_index, .. } = *given;
            require!(port_num == PORT_NUMBER, "port_num is {port_num}");
            require!(pkey_index == 0, "pkey_index is {pkey_index}");
            pair.allow(access_of(qp_access_flags));
            hca.change(pair, Transition::Init)?;
            *kept = ibv_qp_attr { qp_access_flags, port_num, ..*kept };
            0
        }
        (State::Init, IBV_QPS_RTR) => {
            check_mask(TO_RTR)?;
            let ibv_qp_attr { ah_attr, path_mtu, min_rnr_timer, .. } = *given;
            require!(min_rnr_timer < 32, "min_rnr_timer is {min_rnr_timer}");
            route_of(hca, &ah_attr)?;
            let (peer, mtu_code) = (None, path_mtu);
            let receiving =
                Receiving { peer, mtu_code, psn: 0, min_rnr_timer, answers_fetches: true };
            hca.make_ready(pair, receiving)?;
            *kept = ibv_qp_attr { ah_attr, path_mtu, min_rnr_timer, ..*kept };
            pair.number
        }
        (from, to) => {
            return Err(invalid(format!("no way leads a DC target from {from} to state {to}")));
        }
    };
    let raw = qp.raw.get();
    // SAFETY: the lock is held, and Rust does not read the struct.
    unsafe { ((*raw).state, (*raw).qp_num) = (given.qp_state, number) };
    Ok(())
}
