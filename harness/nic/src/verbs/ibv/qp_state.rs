//! Taking a queue pair through its states.

use std::ffi::{c_int, c_uint};
use std::fmt::Display;
use std::mem::MaybeUninit;

use crate::core::{QueuePair, Retries, State, Transition};
use crate::verbs::boundary::status;
use crate::verbs::error::{CallResult, invalid, require, unimplemented};
use crate::verbs::hca::{Hca, NUMBER_MASK, Receiving, RemotePair};
use crate::verbs::ibv::device::MAX_READS;
use crate::verbs::ibv::memory::access_of;
use crate::verbs::ibv::port::route_of;
use crate::verbs::ibv::qp::Qp;
use crate::verbs::port::{Link, PORT_NUMBER};
use crate::verbs::sys::*;

const STATES: [(State, ibv_qp_state); 5] = [
    (State::Reset, IBV_QPS_RESET),
    (State::Init, IBV_QPS_INIT),
    (State::ReadyToReceive, IBV_QPS_RTR),
    (State::ReadyToSend, IBV_QPS_RTS),
    (State::Error, IBV_QPS_ERR),
];

fn code_of(state: State) -> ibv_qp_state {
    STATES.iter().find(|it| it.0 == state).map_or(IBV_QPS_UNKNOWN, |it| it.1)
}

/// The attributes that a change of state must set, and the others that it may.
fn attributes_of(from: State, to: State) -> Option<(c_uint, c_uint)> {
    let port = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    let receiving = IBV_QP_AV
        | IBV_QP_PATH_MTU
        | IBV_QP_DEST_QPN
        | IBV_QP_RQ_PSN
        | IBV_QP_MAX_DEST_RD_ATOMIC
        | IBV_QP_MIN_RNR_TIMER;
    let sending = IBV_QP_TIMEOUT
        | IBV_QP_RETRY_CNT
        | IBV_QP_RNR_RETRY
        | IBV_QP_SQ_PSN
        | IBV_QP_MAX_QP_RD_ATOMIC;
    let running = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
    match (from, to) {
        // Linux refuses this one, for every adapter.
        (State::Reset, State::Error) => None,
        (_, State::Reset | State::Error) => Some((0, 0)),
        (State::Reset, State::Init) => Some((port, 0)),
        (State::Init, State::Init) => Some((0, port)),
        (State::Init, State::ReadyToReceive) => {
            Some((receiving, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX))
        }
        (State::ReadyToReceive, State::ReadyToSend) => Some((sending, running)),
        (State::ReadyToSend, State::ReadyToSend) => Some((0, running)),
        _ => None,
    }
}

/// `kept`, with the attributes of `mask` taken from `given`.
fn merged(mut kept: ibv_qp_attr, given: &ibv_qp_attr, mask: c_uint) -> CallResult<ibv_qp_attr> {
    macro_rules! take {
        ($($flag:ident: $field:ident $(in $range:expr)?;)+) => {$(
            if mask & $flag != 0 {
                $(require!($range.contains(&given.$field), "{} is {}", stringify!($field), given.$field);)?
                kept.$field = given.$field;
            }
        )+};
    }
    take! {
        IBV_QP_ACCESS_FLAGS: qp_access_flags;
        IBV_QP_PKEY_INDEX: pkey_index in 0..=0;
        IBV_QP_PORT: port_num in PORT_NUMBER..=PORT_NUMBER;
        IBV_QP_AV: ah_attr;
        IBV_QP_PATH_MTU: path_mtu in IBV_MTU_256..=IBV_MTU_4096;
        IBV_QP_DEST_QPN: dest_qp_num in 0..=NUMBER_MASK;
        IBV_QP_RQ_PSN: rq_psn;
        IBV_QP_SQ_PSN: sq_psn;
        IBV_QP_MAX_DEST_RD_ATOMIC: max_dest_rd_atomic in 0..=MAX_READS;
        IBV_QP_MAX_QP_RD_ATOMIC: max_rd_atomic in 0..=MAX_READS;
        IBV_QP_MIN_RNR_TIMER: min_rnr_timer in 0..32;
        IBV_QP_TIMEOUT: timeout in 0..32;
        IBV_QP_RETRY_CNT: retry_cnt in 0..8;
        IBV_QP_RNR_RETRY: rnr_retry in 0..8;
    }
    // Hardware keeps the low bits of packet numbers, and the logarithms of these counts.
    (kept.rq_psn, kept.sq_psn) = (kept.rq_psn & NUMBER_MASK, kept.sq_psn & NUMBER_MASK);
    for count in [&mut kept.max_rd_atomic, &mut kept.max_dest_rd_atomic] {
        *count = if *count == 0 { 0 } else { count.next_power_of_two() };
    }
    Ok(kept)
}

/// The state that a queue pair in `from` is to be in, if `mask` has the attributes of that step.
fn next_state(number: u32, from: State, given: &ibv_qp_attr, mask: c_uint) -> CallResult<State> {
    let code = if mask & IBV_QP_STATE == 0 { code_of(from) } else { given.qp_state };
    let drains = (from, code) == (State::ReadyToSend, IBV_QPS_SQD);
    if drains || mask & (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT) != 0 {
        return Err(unimplemented("draining, alternate paths or rate limits"));
    }
    let no_way = |to: &dyn Display| {
        invalid(format!("no way leads queue pair {number:#x} from {from} to {to}"))
    };
    let to = STATES.iter().find(|it| it.1 == code).map(|it| it.0);
    let to = to.ok_or_else(|| no_way(&format_args!("state {code}")))?;
    let (needed, optional) = attributes_of(from, to).ok_or_else(|| no_way(&to))?;
    let step = format!("queue pair {number:#x} from {from} to {to}");
    let (missing, extra) = (needed & !mask, mask & !(needed | optional | IBV_QP_STATE));
    require!(missing == 0, "taking {step} needs the attributes {missing:#x} too");
    require!(extra == 0, "taking {step} cannot set the attributes {extra:#x}");
    require!(
        mask & IBV_QP_CUR_STATE == 0 || given.cur_qp_state == code_of(from),
        "queue pair {number:#x} is in {from}, and cur_qp_state is {}",
        given.cur_qp_state
    );
    Ok(to)
}

fn enter(hca: &Hca, pair: &QueuePair, to: State, new: &ibv_qp_attr) -> CallResult {
    match to {
        State::Reset => hca.change(pair, Transition::Reset),
        State::Init => hca.change(pair, Transition::Init),
        State::ReadyToReceive => {
            let route = route_of(hca, &new.ah_attr)?;
            let class = match hca.port().link {
                Link::Roce => new.ah_attr.grh.traffic_class,
                Link::Ib | Link::IbGrh => new.ah_attr.sl,
            };
            let receiving = Receiving {
                peer: Some(RemotePair { route, number: new.dest_qp_num, class }),
                mtu_code: new.path_mtu,
                psn: new.rq_psn,
                min_rnr_timer: new.min_rnr_timer,
                answers_fetches: new.max_dest_rd_atomic > 0,
            };
            hca.make_ready(pair, receiving)
        }
        State::ReadyToSend => {
            let retries = Retries::of(new.timeout, new.retry_cnt, new.rnr_retry);
            hca.change(pair, Transition::ReadyToSend { psn: new.sq_psn, retries })
        }
        State::Error => hca.change(pair, Transition::Error),
    }
}

/// A change that is refused sets nothing.
pub extern "C" fn modify_qp(qp: &Qp, given: &ibv_qp_attr, mask: c_uint) -> c_int {
    status("ibv_modify_qp", |hca| {
        let (mut kept, pair, from) = (qp.attributes.lock(), &*qp.pair, qp.pair.state());
        let to = next_state(pair.number, from, given, mask)?;
        let new = merged(if to == State::Reset { Default::default() } else { *kept }, given, mask)?;
        // First, because the peer's requests may already be waiting for RTR.
        pair.allow(access_of(new.qp_access_flags));
        if (from, to) != (State::ReadyToSend, State::ReadyToSend) {
            enter(hca, pair, to, &new)
                .inspect_err(|_| pair.allow(access_of(kept.qp_access_flags)))?;
        }
        *kept = new;
        // SAFETY: the lock is held, and Rust reads no other part of the struct.
        unsafe { (*qp.raw.get()).state = code_of(to) };
        Ok(())
    })
}

pub extern "C" fn query_qp(
    qp: &Qp,
    attributes: &mut MaybeUninit<ibv_qp_attr>,
    _mask: c_int,
    created: &mut MaybeUninit<ibv_qp_init_attr>,
) -> c_int {
    status("ibv_query_qp", |_| {
        let (kept, state, cap) = (qp.attributes.lock(), code_of(qp.pair.state()), qp.created.cap);
        attributes.write(ibv_qp_attr { qp_state: state, cur_qp_state: state, cap, ..*kept });
        created.write(qp.created);
        // SAFETY: as in `modify_qp`. This is how the handle learns of an error.
        unsafe { (*qp.raw.get()).state = state };
        Ok(())
    })
}
