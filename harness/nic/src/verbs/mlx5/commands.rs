//! The firmware commands that make queues and change their state.

use crate::core::{
    Access, CompletionQueue, Queues as PairQueues, Retries, State, Transition, WorkQueue,
};

use crate::verbs::error::{CallError, CallResult, invalid, require, unimplemented, unused};
use crate::verbs::hca::{Hca, LOG_MAX_COMPLETIONS, LOG_MAX_QUEUE};
use crate::verbs::mlx5::fields::{Field, NUMBER, OP_MOD, OPCODE, capability, cq, opcode, qp};
use crate::verbs::mlx5::poller::{self, QUEUES};
use crate::verbs::mlx5::queues::{CompletionRing, Place, Queues, SendRing, Subscription, Umem};
use crate::verbs::mlx5::{cqe, wqe};
use crate::verbs::sys::{IBV_MTU_256, MLX5_SND_DBR};

/// What a command has made, and its number.
#[derive(Clone, Copy)]
pub enum Object {
    CompletionQueue(u32),
    QueuePair(u32),
}

fn unknown(command: &[u8]) -> CallError {
    unimplemented(format!("the firmware command {:#x} in this call", OPCODE.get(command)))
}

fn check_length(command: &[u8], last: Field) -> CallResult {
    require!(command.len() >= last.end(), "a command of {} bytes is cut short", command.len());
    Ok(())
}

/// Only the general capabilities have any that are set.
pub fn general(command: &[u8], answer: &mut [u8]) -> CallResult {
    if OPCODE.get(command) != opcode::QUERY_HCA_CAP {
        return Err(unknown(command));
    }
    let general = [
        (capability::RC, 1),
        (capability::NUM_PORTS, 1),
        (capability::LOG_MAX_QP_SZ, LOG_MAX_QUEUE),
        (capability::LOG_MAX_CQ_SZ, LOG_MAX_COMPLETIONS),
        (capability::MAX_WQE_SZ_SQ, 512),
        (capability::MAX_WQE_SZ_RQ, 512),
    ];
    if OP_MOD.get(command) >> 1 == 0 {
        general.into_iter().for_each(|(field, value)| field.set(answer, value.into()));
    }
    Ok(())
}

/// The room that a ring or a record needs.
#[derive(Clone, Copy)]
struct Extent {
    bytes: u64,
    alignment: u64,
}

const DOORBELL_RECORD: Extent = Extent { bytes: 8, alignment: 4 };

/// The memory that the command's fields `id` and `offset` point to.
fn place(
    queues: &Queues,
    command: &[u8],
    id: Field,
    offset: Field,
    Extent { bytes, alignment }: Extent,
    name: &str,
) -> CallResult<Place> {
    let (id, offset) = (id.get(command) as u32, offset.get(command));
    let umem = queues.umems.get(&id).ok_or_else(|| {
        invalid(format!("the {name} is in memory {id:#x}, which is not registered"))
    })?;
    require!(
        offset.checked_add(bytes).is_some_and(|end| end <= umem.bytes),
        "the {name}, {bytes} bytes at offset {offset:#x}, is out of bounds in memory of {} bytes",
        umem.bytes
    );
    let address = umem.start + offset;
    require!(address.is_multiple_of(alignment), "the {name} is not aligned to {alignment} bytes");
    Ok(Place { umem: umem.clone(), address })
}

pub fn create(hca: &'static Hca, command: &[u8], answer: &mut [u8]) -> CallResult<Object> {
    let queues = &mut *QUEUES.lock();
    let object = match OPCODE.get(command) {
        opcode::CREATE_CQ => Object::CompletionQueue(create_cq(hca, queues, command)?),
        opcode::CREATE_QP => Object::QueuePair(create_qp(hca, queues, command)?),
        // NCCL asks for statistics of its own, and does without.
        opcode::ALLOC_Q_COUNTER => return Err(CallError::Quiet(libc::EOPNOTSUPP)),
        _ => return Err(unknown(command)),
    };
    let (Object::CompletionQueue(number) | Object::QueuePair(number)) = object;
    NUMBER.set(answer, number.into());
    Ok(object)
}

fn create_cq(hca: &Hca, queues: &mut Queues, command: &[u8]) -> CallResult<u32> {
    check_length(command, cq::UMEM_ID)?;
    if cq::CQE_SZ.get(command) != 0 {
        return Err(unimplemented("completions of 128 bytes"));
    }
    let log_size = cq::LOG_CQ_SIZE.get(command);
    require!(log_size <= LOG_MAX_COMPLETIONS.into(), "log_cq_size is {log_size}");
    let (entries, is_collapsed) = (1 << log_size, cq::COLLAPSED.get(command) == 1);
    let slots = if is_collapsed { 1 } else { entries };
    let extent = Extent { bytes: slots * cqe::BYTES as u64, alignment: cqe::BYTES as u64 };
    let ring = place(queues, command, cq::UMEM_ID, cq::UMEM_OFFSET, extent, "completion queue")?;
    let may_overflow = cq::OVERRUN_IGNORE.get(command) == 0 && !is_collapsed;
    let record = || {
        place(queues, command, cq::DBR_UMEM_ID, cq::DBR_ADDR, DOORBELL_RECORD, "doorbell record")
    };
    let consumed = may_overflow.then(record).transpose()?;
    // The poller empties this one, and it is the ring that can overflow.
    let (number, queue) = (hca.new_number(), CompletionQueue::new(usize::MAX, Box::new(|| {})));
    let ring = CompletionRing {
        queue,
        ring,
        entries,
        is_collapsed,
        consumed,
        written: 0,
        has_overflowed: false,
        has_new_error: false,
        subscriptions: Vec::new(),
    };
    queues.completion_rings.insert(number, ring);
    Ok(number)
}

fn create_qp(hca: &'static Hca, queues: &mut Queues, command: &[u8]) -> CallResult<u32> {
    check_length(command, qp::UMEM_ID)?;
    let get = |field: Field| field.get(command);
    if [qp::SERVICE_TYPE, qp::NO_SQ, qp::SEND_DBR_MODE, qp::RQ_TYPE].map(get)
        != [0, 0, 0, qp::NO_RECEIVE_QUEUE]
    {
        return Err(unimplemented(
            "DevX queue pairs other than reliable ones that only send, with a doorbell record",
        ));
    }
    let (blocks, block_bytes) = (1 << get(qp::LOG_SQ_SIZE), wqe::BLOCK_BYTES as u64);
    let extent = Extent { bytes: u64::from(blocks) * block_bytes, alignment: block_bytes };
    let ring = place(queues, command, qp::UMEM_ID, qp::UMEM_OFFSET, extent, "send queue")?;
    let mut doorbell =
        place(queues, command, qp::DBR_UMEM_ID, qp::DBR_ADDR, DOORBELL_RECORD, "doorbell record")?;
    doorbell.address += 4 * u64::from(MLX5_SND_DBR);
    if doorbell.umem.memory.defers() {
        return Err(unimplemented(
            "the GPU's own doorbell; the doorbell record must be in host memory",
        ));
    }
    let completion_ring = get(qp::CQN_SND) as u32;
    let Some(CompletionRing { queue, .. }) = queues.completion_rings.get(&completion_ring) else {
        return Err(invalid(format!("completion queue {completion_ring:#x} does not exist")));
    };
    // The ring counts its own room, in blocks.
    let send = WorkQueue { completions: queue.clone(), depth: u64::MAX };
    let receive = WorkQueue { completions: queue.clone(), depth: 0 };
    poller::wake(hca)?;
    let pair = hca.create_pair(
        get(qp::PD) as u32,
        PairQueues {
            role: crate::core::Role::Connected,
            send,
            receive,
            shared_receives: None,
            on_event: Box::new(|_| {}),
        },
    );
    let (number, user_index, mut context) =
        (pair.number, get(qp::USER_INDEX) as u32, command.to_vec());
    // NCCL queries a new queue pair, and takes only a valid size of packet for an answer.
    qp::MTU.set(&mut context, IBV_MTU_256.into());
    let ring = SendRing {
        pair,
        ring,
        blocks,
        doorbell,
        completion_ring,
        user_index,
        context,
        fetched: 0,
        completed: 0,
    };
    queues.send_rings.insert(number, ring);
    Ok(number)
}

fn send_ring<'a>(
    queues: &'a mut Queues,
    object: Object,
    command: &[u8],
) -> CallResult<&'a mut SendRing> {
    let Object::QueuePair(number) = object else { return Err(unknown(command)) };
    let named = NUMBER.get(command);
    require!(
        named == u64::from(number),
        "a command for queue pair {named:#x} was sent to {number:#x}"
    );
    queues.send_rings.get_mut(&number).ok_or_else(|| invalid("the queue pair does not exist"))
}

const RIGHTS: [(Field, Access); 3] = [
    (qp::REMOTE_READ, Access::REMOTE_READ),
    (qp::REMOTE_WRITE, Access::REMOTE_WRITE),
    (qp::REMOTE_ATOMIC, Access::REMOTE_ATOMIC),
];

pub fn modify(hca: &Hca, object: Object, command: &[u8]) -> CallResult {
    let queues = &mut *QUEUES.lock();
    let ring = send_ring(queues, object, command)?;
    let (get, pair) = (|field: Field| field.get(command), &*ring.pair);
    let kept: &[Field] = match OPCODE.get(command) {
        opcode::TO_ERR_QP => return hca.change(pair, Transition::Error),
        opcode::TO_RST_QP => {
            (ring.fetched, ring.completed) = (0, 0);
            RIGHTS.iter().for_each(|(field, _)| field.set(&mut ring.context, 0));
            return hca.change(pair, Transition::Reset);
        }
        opcode::RST2INIT_QP => {
            check_length(command, qp::DBR_UMEM_ID)?;
            require!(pair.state() == State::Reset, "RST2INIT in state {}", pair.state());
            hca.change(pair, Transition::Init)?;
            &[qp::PORT]
        }
        opcode::INIT2RTR_QP => {
            check_length(command, qp::DBR_UMEM_ID)?;
            let (lid, number) = (get(qp::RLID) as u16, get(qp::REMOTE_QPN) as u32);
            let route = crate::verbs::port::Route { lid, header: None, mac: None };
            let receiving = crate::verbs::hca::Receiving {
                peer: Some(crate::verbs::hca::RemotePair { route, number }),
                mtu_code: get(qp::MTU) as u32,
                psn: get(qp::NEXT_RCV_PSN) as u32,
                min_rnr_timer: 1,
                answers_fetches: true,
            };
            hca.make_ready(pair, receiving)?;
            &[qp::MTU, qp::RLID, qp::REMOTE_QPN, qp::NEXT_RCV_PSN]
        }
        opcode::RTR2RTS_QP => {
            check_length(command, qp::DBR_UMEM_ID)?;
            let [timeout, count, rnr] =
                [qp::ACK_TIMEOUT, qp::RETRY_COUNT, qp::RNR_RETRY].map(|it| get(it) as u8);
            let (psn, retries) = (get(qp::NEXT_SEND_PSN) as u32, Retries::of(timeout, count, rnr));
            hca.change(pair, Transition::ReadyToSend { psn, retries })?;
            &[qp::NEXT_SEND_PSN, qp::ACK_TIMEOUT, qp::RETRY_COUNT, qp::RNR_RETRY]
        }
        _ => return Err(unknown(command)),
    };
    // Any of the three steps may grant a right.
    let granted = RIGHTS.iter().map(|(field, _)| field).filter(|field| get(**field) == 1);
    kept.iter().chain(granted).for_each(|&field| field.set(&mut ring.context, get(field)));
    let rights = RIGHTS.iter().filter(|(field, _)| field.get(&ring.context) == 1);
    pair.allow(rights.map(|(_, access)| *access).collect());
    Ok(())
}

pub fn query(object: Object, command: &[u8], answer: &mut [u8]) -> CallResult {
    if OPCODE.get(command) != opcode::QUERY_QP {
        return Err(unknown(command));
    }
    let queues = &mut *QUEUES.lock();
    let ring = send_ring(queues, object, command)?;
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

pub fn destroy(hca: &Hca, object: Object) -> CallResult {
    let queues = &mut *QUEUES.lock();
    match object {
        Object::QueuePair(number) => queues
            .send_rings
            .remove(&number)
            .iter()
            .for_each(|ring| hca.adapter.destroy_pair(&ring.pair)),
        Object::CompletionQueue(number) => {
            if queues.send_rings.values().any(|ring| ring.completion_ring == number) {
                return Err(CallError::Unable(libc::EBUSY, "a queue pair still uses it".into()));
            }
            queues.completion_rings.remove(&number);
        }
    }
    Ok(())
}

pub fn subscribe(number: u32, subscription: Subscription) -> CallResult {
    let rings = &mut QUEUES.lock().completion_rings;
    let ring =
        rings.get_mut(&number).ok_or_else(|| invalid("the completion queue does not exist"))?;
    ring.subscriptions.push(subscription);
    Ok(())
}

pub fn add_umem(hca: &Hca, start: u64, bytes: u64) -> CallResult<u32> {
    let (umem, id) =
        (Umem { start, bytes, memory: hca.memory_at(start, bytes)? }, hca.new_number());
    QUEUES.lock().umems.insert(id, umem.into());
    Ok(id)
}

pub fn remove_umem(id: u32) -> CallResult {
    let umems = &mut QUEUES.lock().umems;
    umems.get(&id).map_or(Ok(()), unused)?;
    umems.remove(&id);
    Ok(())
}
