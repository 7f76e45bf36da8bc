//! Making reliable queue pairs.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::Arc;

use crate::core::{Domain, Failure, PairEvent, QueuePair, Queues, Role, WorkQueue};
use parking_lot::Mutex;

use crate::verbs::boundary::{create, destroy};
use crate::verbs::error::{CallResult, invalid, require, unimplemented};
use crate::verbs::hca::{Hca, LOG_MAX_QUEUE};
use crate::verbs::ibv::context::{Context, Subject};
use crate::verbs::ibv::cq::Cq;
use crate::verbs::ibv::device::MAX_SGE;
use crate::verbs::ibv::memory::Pd;
use crate::verbs::sys::*;

/// ConnectX grants at least the first, and refuses more than the second.
const INLINE_BYTES: std::ops::RangeInclusive<u32> = 60..=828;

#[repr(C)]
pub struct Qp {
    /// Only its `state` changes, under the lock of `attributes`.
    pub(super) raw: UnsafeCell<ibv_qp>,
    pub pair: Arc<QueuePair>,
    /// With what was granted.
    pub created: ibv_qp_init_attr,
    pub(super) attributes: Mutex<ibv_qp_attr>,
    /// While it holds these, its domain and completion queues cannot be destroyed.
    _domain: Arc<Domain>,
    _completion_queues: [Arc<()>; 2],
    subject: Subject,
}

fn teller(subject: &Subject) -> Box<dyn Fn(PairEvent) + Send + Sync> {
    let [access, request, fatal, last] = [
        IBV_EVENT_QP_ACCESS_ERR,
        IBV_EVENT_QP_REQ_ERR,
        IBV_EVENT_QP_FATAL,
        IBV_EVENT_QP_LAST_WQE_REACHED,
    ]
    .map(|kind| subject.alarm(kind));
    Box::new(move |event| match event {
        PairEvent::Violated(Failure::RemoteAccess) => access(),
        PairEvent::Violated(Failure::RemoteInvalidRequest) => request(),
        PairEvent::Violated(_) => fatal(),
        PairEvent::LastReceiveTaken => last(),
    })
}

fn grant(asked: ibv_qp_cap) -> CallResult<ibv_qp_cap> {
    let limits = [
        ("max_send_wr", asked.max_send_wr, 1 << LOG_MAX_QUEUE),
        ("max_recv_wr", asked.max_recv_wr, 1 << LOG_MAX_QUEUE),
        ("max_send_sge", asked.max_send_sge, MAX_SGE),
        ("max_recv_sge", asked.max_recv_sge, MAX_SGE),
        ("max_inline_data", asked.max_inline_data, *INLINE_BYTES.end()),
    ];
    for (name, value, most) in limits {
        require!(value <= most, "{name} is {value}, and the device allows {most}");
    }
    let rounded = |count: u32| if count == 0 { 0 } else { count.next_power_of_two() };
    Ok(ibv_qp_cap {
        max_send_wr: rounded(asked.max_send_wr),
        max_recv_wr: rounded(asked.max_recv_wr),
        max_send_sge: asked.max_send_sge.max(1),
        max_recv_sge: asked.max_recv_sge.max(1),
        max_inline_data: asked.max_inline_data.max(*INLINE_BYTES.start()),
    })
}

/// # Safety
/// The completion queues in `init` must be live or null, and the domain's device open.
pub unsafe extern "C" fn create_qp(pd: &Pd, init: &mut ibv_qp_init_attr) -> *mut Qp {
    let qp = create("ibv_create_qp", |hca| {
        if init.qp_type != IBV_QPT_RC || !init.srq.is_null() {
            return Err(unimplemented(
                "queue pairs other than reliable ones with their own receives",
            ));
        }
        // SAFETY: the caller's promise.
        let (context, cqs) = unsafe {
            (
                &*pd.raw.context.cast::<Context>(),
                [init.send_cq, init.recv_cq].map(|it| it.cast::<Cq>().as_ref()),
            )
        };
        let [Some(send), Some(receive)] = cqs else {
            return Err(invalid("a completion queue is null"));
        };
        init.cap = grant(init.cap)?;
        let subject = context.subject();
        let pair = hca.create_pair(
            *pd.domain,
            Queues {
                send: WorkQueue {
                    completions: send.queue.clone(),
                    depth: init.cap.max_send_wr.into(),
                },
                receive: WorkQueue {
                    completions: receive.queue.clone(),
                    depth: init.cap.max_recv_wr.into(),
                },
                role: Role::Connected,
                shared_receives: None,
                on_event: teller(&subject),
            },
        );
        let raw = ibv_qp {
            context: context.as_raw(),
            qp_context: init.qp_context,
            pd: pd.as_raw(),
            send_cq: init.send_cq,
            recv_cq: init.recv_cq,
            handle: pair.number,
            qp_num: pair.number,
            qp_type: IBV_QPT_RC,
            ..Default::default()
        };

        Ok(Qp {
            raw: raw.into(),
            pair,
            created: *init,
            attributes: Mutex::default(),
            _domain: pd.domain.clone(),
            _completion_queues: [send.users.clone(), receive.users.clone()],
            subject,
        })
    });
    // SAFETY: it is null, or has just been made.
    unsafe { qp.as_ref() }.inspect(|qp| qp.subject.set_handle(*qp));
    qp
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_qp(qp: *mut Qp) -> c_int {
    let release = |hca: &Hca, qp: &Qp| {
        hca.adapter.destroy_pair(&qp.pair);
        qp.subject.retire();
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_destroy_qp", qp, release) }
}
