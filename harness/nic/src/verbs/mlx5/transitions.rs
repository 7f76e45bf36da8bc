//! The firmware commands that take a queue pair through its states, and the one that asks about it.

use std::net::Ipv6Addr;
use std::ops::RangeInclusive;

use crate::core::{Access, Retries, Role, State, Transition};
use crate::verbs::error::{CallResult, invalid, require};
use crate::verbs::hca::{Hca, LOG_MAX_READS, PORT_MESSAGE_BYTES, Receiving, RemotePair};
use crate::verbs::mlx5::fields::{Field, OPCODE, check_length, opcode, qp, unknown};
use crate::verbs::mlx5::send_ring::SendRing;
use crate::verbs::port::{Link, PORT_NUMBER, Route, RoutingHeader};

const RIGHTS: [(Field, Access); 3] = [
    (qp::REMOTE_READ, Access::REMOTE_READ),
    (qp::REMOTE_WRITE, Access::REMOTE_WRITE),
    (qp::REMOTE_ATOMIC, Access::REMOTE_ATOMIC),
];
/// Any of the three steps to RTS may set these, and none clears them.
const GRANTS: [Field; 4] = [qp::REMOTE_READ, qp::REMOTE_WRITE, qp::REMOTE_ATOMIC, qp::ATOMIC_MODE];

/// A field that a step sets, and that the firmware checks.
struct Limit {
    name: &'static str,
    field: Field,
    allowed: RangeInclusive<u32>,
}

const fn limit(name: &'static str, field: Field, allowed: RangeInclusive<u32>) -> Limit {
    Limit { name, field, allowed }
}

const PKEY_INDEX: Limit = limit("pkey_index", qp::PKEY_INDEX, 0..=0);
const TO_INIT: [Limit; 2] =
    [limit("vhca_port_num", qp::PORT, PORT_NUMBER as u32..=PORT_NUMBER as u32), PKEY_INDEX];
const TO_RTR: [Limit; 3] = [
    limit("log_msg_max", qp::LOG_MSG_MAX, 0..=PORT_MESSAGE_BYTES.ilog2()),
    limit("log_rra_max", qp::LOG_RRA_MAX, 0..=LOG_MAX_READS),
    PKEY_INDEX,
];
const TO_RTS: [Limit; 1] = [limit("log_sra_max", qp::LOG_SRA_MAX, 0..=LOG_MAX_READS)];

fn check_step(ring: &SendRing, command: &[u8], from: State, limits: &[Limit]) -> CallResult {
    check_length(command, qp::DBR_UMEM_ID)?;
    let (number, state) = (ring.pair.number, ring.pair.state());
    require!(
        state == from,
        "queue pair {number:#x} is in state {state}, and that step is from {from}"
    );
    for Limit { name, field, allowed } in limits {
        let (value, most) = (field.get(command) as u32, allowed.end());
        require!(
            allowed.contains(&value),
            "queue pair {number:#x}: {name} is {value}, and the adapter allows {} to {most}",
            allowed.start()
        );
    }
    Ok(())
}

/// RoCE always has a routing header, whatever the path's bit for one says.
fn route(link: Link, command: &[u8]) -> Route {
    let (is_roce, mut gid, mut mac) = (link == Link::Roce, [0; 16], [0; 6]);
    gid.copy_from_slice(&command[qp::REMOTE_GID.bytes()]);
    mac.copy_from_slice(&command[qp::REMOTE_MAC.bytes()]);
    let source_index = qp::SOURCE_GID_INDEX.get(command) as u8;
    let header = RoutingHeader { source_index, destination: Ipv6Addr::from(gid) };
    Route {
        lid: qp::RLID.get(command) as u16,
        header: (is_roce || qp::GRH.get(command) == 1).then_some(header),
        mac: is_roce.then_some(mac),
    }
}

pub fn modify(hca: &Hca, ring: &mut SendRing, command: &[u8]) -> CallResult {
    let (get, pair) = (|field: Field| field.get(command), ring.pair.clone());
    let kept: &[Field] = match OPCODE.get(command) {
        opcode::TO_ERR_QP => return hca.change(&pair, Transition::Error),
        opcode::TO_RST_QP => {
            ring.reset();
            GRANTS.iter().for_each(|field| field.set(&mut ring.context, 0));
            return hca.change(&pair, Transition::Reset);
        }
        opcode::RST2INIT_QP => {
            check_step(ring, command, State::Reset, &TO_INIT)?;
            hca.change(&pair, Transition::Init)?;
            &[qp::PORT]
        }
        opcode::INIT2RTR_QP => {
            check_step(ring, command, State::Init, &TO_RTR)?;
            let (route, number) = (route(hca.port().link, command), get(qp::REMOTE_QPN) as u32);
            let class = match hca.port().link {
                Link::Roce => (get(qp::DSCP) as u8) << 2,
                Link::Ib | Link::IbGrh => get(qp::SERVICE_LEVEL) as u8,
            };
            let receiving = Receiving {
                peer: (pair.role() == Role::Connected).then_some(RemotePair {
                    route,
                    number,
                    class,
                }),
                mtu_code: get(qp::MTU) as u32,
                psn: get(qp::NEXT_RCV_PSN) as u32,
                min_rnr_timer: get(qp::MIN_RNR_NAK) as u8,
                answers_fetches: true,
            };
            hca.make_ready(&pair, receiving)?;
            let gid = qp::REMOTE_GID.bytes();
            ring.context[gid.clone()].copy_from_slice(&command[gid]);
            &[
                qp::MTU,
                qp::LOG_MSG_MAX,
                qp::LOG_RRA_MAX,
                qp::MIN_RNR_NAK,
                qp::OUT_OF_ORDER,
                qp::RLID,
                qp::GRH,
                qp::SOURCE_GID_INDEX,
                qp::REMOTE_MAC,
                qp::REMOTE_QPN,
                qp::NEXT_RCV_PSN,
            ]
        }
        opcode::RTR2RTS_QP => {
            check_step(ring, command, State::ReadyToReceive, &TO_RTS)?;
            ring.clear_record()?;
            let [timeout, count, rnr] =
                [qp::ACK_TIMEOUT, qp::RETRY_COUNT, qp::RNR_RETRY].map(|it| get(it) as u8);
            let (psn, retries) = (get(qp::NEXT_SEND_PSN) as u32, Retries::of(timeout, count, rnr));
            hca.change(&pair, Transition::ReadyToSend { psn, retries })?;
            &[qp::NEXT_SEND_PSN, qp::ACK_TIMEOUT, qp::RETRY_COUNT, qp::RNR_RETRY, qp::LOG_SRA_MAX]
        }
        _ => return Err(unknown(command)),
    };
    let granted = GRANTS.iter().filter(|field| get(**field) != 0);
    kept.iter().chain(granted).for_each(|&field| field.set(&mut ring.context, get(field)));
    let rights = RIGHTS.iter().filter(|(field, _)| field.get(&ring.context) == 1);
    let (mut access, mode): (Access, _) =
        (rights.map(|(_, access)| *access).collect(), qp::ATOMIC_MODE.get(&ring.context));
    if mode == 0 {
        access.remove(Access::REMOTE_ATOMIC);
    }
    pair.allow(access);
    pair.allow_masked_atomics(mode > 1);
    Ok(())
}

pub fn query(ring: &SendRing, command: &[u8], answer: &mut [u8]) -> CallResult {
    if OPCODE.get(command) != opcode::QUERY_QP {
        return Err(unknown(command));
    }
    let context =
        answer.get_mut(qp::CONTEXT_BYTES).ok_or_else(|| invalid("the answer has no room"))?;
    context.copy_from_slice(&ring.context[qp::CONTEXT_BYTES]);
    let state = match ring.pair.state() {
        State::Reset => 0,
        State::Init => 1,
        State::ReadyToReceive => 2,
        State::ReadyToSend => 3,
        State::Error => 6,
    };
    qp::STATE.set(answer, state);
    Ok(())
}
