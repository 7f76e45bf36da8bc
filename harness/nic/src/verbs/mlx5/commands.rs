//! The firmware commands that make queues, and the memory and pages that those lie in.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use crate::core::{Queues as PairQueues, Role, WorkQueue};
use crate::verbs::error::{CallError, CallResult, invalid, require, unimplemented, unused};
use crate::verbs::hca::{Hca, LOG_MAX_COMPLETIONS};
use crate::verbs::mlx5::completion_ring::{CompletionRing, Subscription};
use crate::verbs::mlx5::doorbell::Page;
use crate::verbs::mlx5::fields::{Field, NUMBER, OPCODE, check_length, cq, opcode, qp, unknown};
use crate::verbs::mlx5::queues::{QUEUES, Queues, WatchedPage};
use crate::verbs::mlx5::send_ring::SendRing;
use crate::verbs::mlx5::umem::{Place, Umem};
use crate::verbs::mlx5::{auditor, cqe, poller, transitions, wqe};
use crate::verbs::sys::{IBV_MTU_256, MLX5_SND_DBR};

/// What a command has made, and its number.
#[derive(Clone, Copy)]
pub enum Object {
    CompletionQueue(u32),
    QueuePair(u32),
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

fn page(queues: &Queues, id: u32) -> CallResult<Arc<Page>> {
    let page = queues.pages.get(&id).cloned();
    page.ok_or_else(|| invalid(format!("doorbell page {id:#x} is not allocated")))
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
    page(queues, cq::UAR_PAGE.get(command) as u32)?;
    let number = hca.new_number();
    let ring = CompletionRing::new(ring, entries, is_collapsed, consumed);
    queues.completion_rings.insert(number, ring);
    Ok(number)
}

fn role(queues: &Queues, command: &[u8]) -> CallResult<Role> {
    let get = |field: Field| field.get(command);
    if get(qp::NO_SQ) != 0 || get(qp::SEND_DBR_MODE) != 0 {
        return Err(unimplemented("DevX queue pairs without a send queue or a doorbell record"));
    }
    match get(qp::RQ_TYPE) {
        qp::NO_RECEIVE_QUEUE => {}
        // NVSHMEM names one, and never sends to it. So none of its receives is taken.
        qp::SHARED_RECEIVE_QUEUE => {
            let number = get(qp::SRQN) as u32;
            let exists = queues.shared_receives.contains(&number);
            require!(exists, "shared receive queue {number:#x} does not exist");
        }
        _ => return Err(unimplemented("DevX queue pairs with receives of their own")),
    }
    match get(qp::SERVICE_TYPE) {
        qp::RELIABLE_CONNECTION => Ok(Role::Connected),
        qp::DC_INITIATOR => Ok(Role::Initiator),
        other => Err(unimplemented(format!("DevX queue pairs of service type {other}"))),
    }
}

fn create_qp(hca: &'static Hca, queues: &mut Queues, command: &[u8]) -> CallResult<u32> {
    check_length(command, qp::UMEM_ID)?;
    let (get, role) = (|field: Field| field.get(command), role(queues, command)?);
    let block_bytes = wqe::BLOCK_BYTES as u64;
    let extent = Extent { bytes: block_bytes << get(qp::LOG_SQ_SIZE), alignment: block_bytes };
    let ring = place(queues, command, qp::UMEM_ID, qp::UMEM_OFFSET, extent, "send queue")?;
    let mut record =
        place(queues, command, qp::DBR_UMEM_ID, qp::DBR_ADDR, DOORBELL_RECORD, "doorbell record")?;
    record.address += 4 * u64::from(MLX5_SND_DBR);
    let (page_id, completion_ring) = (get(qp::UAR_PAGE) as u32, get(qp::CQN_SND) as u32);
    let page = page(queues, page_id)?;
    let Some(CompletionRing { queue, .. }) = queues.completion_rings.get(&completion_ring) else {
        return Err(invalid(format!("completion queue {completion_ring:#x} does not exist")));
    };
    // The ring counts its own room, in blocks.
    let send = WorkQueue { completions: queue.clone(), depth: u64::MAX };
    let receive = WorkQueue { completions: queue.clone(), depth: 0 };
    poller::wake(hca)?;
    let pair = hca.create_pair(
        get(qp::PD) as u32,
        PairQueues { role, send, receive, shared_receives: None, on_event: Box::new(|_| {}) },
    );
    let (number, mut context) = (pair.number, command.to_vec());
    // NCCL queries a new queue pair, and takes only a valid size of packet for an answer.
    qp::MTU.set(&mut context, IBV_MTU_256.into());
    queues.send_rings.insert(number, SendRing::new(pair, ring, record, context));
    let watched = queues.watched.entry(page_id).or_insert(WatchedPage { page, pairs: Vec::new() });
    watched.pairs.push(number);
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

/// A doorbell that was rung before this command belongs to the state that the command ends.
fn answer_own_doorbell(hca: &Hca, queues: &mut Queues, object: Object) {
    let Object::QueuePair(number) = object else { return };
    let page = queues.send_rings.get(&number).map(|ring| qp::UAR_PAGE.get(&ring.context) as u32);
    if page.and_then(|id| queues.watched.get(&id)).is_some_and(|it| it.page.has_been_rung()) {
        queues.answer_doorbells(hca);
    }
}

pub fn modify(hca: &Hca, object: Object, command: &[u8]) -> CallResult {
    let queues = &mut *QUEUES.lock();
    answer_own_doorbell(hca, queues, object);
    transitions::modify(hca, send_ring(queues, object, command)?, command)
}

pub fn query(object: Object, command: &[u8], answer: &mut [u8]) -> CallResult {
    transitions::query(send_ring(&mut QUEUES.lock(), object, command)?, command, answer)
}

pub fn destroy(hca: &Hca, object: Object) -> CallResult {
    let queues = &mut *QUEUES.lock();
    answer_own_doorbell(hca, queues, object);
    match object {
        Object::QueuePair(number) => {
            let Some(ring) = queues.send_rings.remove(&number) else { return Ok(()) };
            auditor::await_reading();
            hca.adapter.destroy_pair(&ring.pair);
            let page_id = qp::UAR_PAGE.get(&ring.context) as u32;
            if let Entry::Occupied(mut watched) = queues.watched.entry(page_id) {
                watched.get_mut().pairs.retain(|&pair| pair != number);
                if watched.get().pairs.is_empty() {
                    watched.remove();
                }
            }
        }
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

/// Gives a new doorbell page, and its id.
pub fn add_page(hca: &Hca) -> CallResult<(Arc<Page>, u32)> {
    let (page, id) = (Arc::new(Page::new()?), hca.new_number());
    QUEUES.lock().pages.insert(id, page.clone());
    Ok((page, id))
}

pub fn remove_page(id: u32) {
    QUEUES.lock().pages.remove(&id);
}
