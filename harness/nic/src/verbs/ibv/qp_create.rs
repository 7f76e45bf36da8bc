//! Making and destroying queue pairs.

use std::ffi::c_int;

use crate::core::{Failure, PairEvent, Queues, Role, WorkQueue};
use parking_lot::Mutex;

use crate::verbs::boundary::{create, destroy};
use crate::verbs::error::{CallError, CallResult, require, unimplemented};
use crate::verbs::hca::{Hca, LOG_MAX_QUEUE};
use crate::verbs::ibv::batch::{BUILDERS, OPERATIONS};
use crate::verbs::ibv::context::{Context, Subject};
use crate::verbs::ibv::cq::Cq;
use crate::verbs::ibv::device::MAX_SGE;
use crate::verbs::ibv::domain;
use crate::verbs::ibv::memory::Pd;
use crate::verbs::ibv::qp::Qp;
use crate::verbs::ibv::section::Section;
use crate::verbs::ibv::srq::Srq;
use crate::verbs::sys::*;

/// ConnectX grants at least the first, and refuses more than the second.
const INLINE_BYTES: std::ops::RangeInclusive<u32> = 60..=828;
/// They choose whether short data comes within its completion, which no caller of the verbs sees.
const SCATTER_FLAGS: u32 =
    MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE | MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE;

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

/// With a shared receive queue, what is asked for receives is ignored.
fn grant(mut asked: ibv_qp_cap, shares_receives: bool) -> CallResult<ibv_qp_cap> {
    if shares_receives {
        (asked.max_recv_wr, asked.max_recv_sge) = (0, 0);
    }
    let limits = [
        ("max_send_wr", asked.max_send_wr, 1 << LOG_MAX_QUEUE),
        ("max_recv_wr", asked.max_recv_wr, 1 << LOG_MAX_QUEUE),
        ("max_send_sge", asked.max_send_sge, MAX_SGE),
        ("max_recv_sge", asked.max_recv_sge, MAX_SGE),
    ];
    for (name, value, most) in limits {
        require!(value <= most, "{name} is {value}, and the device allows {most}");
    }
    // No query tells this limit, so libraries find it by trying.
    let (bytes, most) = (asked.max_inline_data, *INLINE_BYTES.end());
    if bytes > most {
        let why = format!("max_inline_data is {bytes}, and the device allows {most}");
        return Err(CallError::Unable(libc::EINVAL, why));
    }
    let rounded = |count: u32| if count == 0 { 0 } else { count.next_power_of_two() };
    Ok(ibv_qp_cap {
        max_send_wr: rounded(asked.max_send_wr),
        max_recv_wr: rounded(asked.max_recv_wr),
        max_send_sge: asked.max_send_sge.max(1),
        max_recv_sge: asked.max_recv_sge.max((!shares_receives).into()),
        max_inline_data: asked.max_inline_data.max(*INLINE_BYTES.start()),
    })
}

/// Leaves what it grants in `init`.
///
/// # Safety
/// The domain's device must be open, and no other call may destroy the queues in `init` meanwhile.
unsafe fn new(hca: &Hca, pd: &Pd, init: &mut ibv_qp_init_attr, role: Role) -> CallResult<Qp> {
    // SAFETY: the caller's promise.
    let (context, send, receive, shared) = unsafe {
        let context = &*pd.raw.context.cast::<Context>();
        let shared =
            (!init.srq.is_null()).then(|| context.own("the shared receive queue", init.srq));
        (
            context,
            context.own::<Cq>("the completion queue for sends", init.send_cq)?,
            context.own::<Cq>("the completion queue for receives", init.recv_cq)?,
            shared.transpose()? as Option<&Srq>,
        )
    };
    let is_connected = role == Role::Connected;
    require!(is_connected || shared.is_some(), "a DC target needs a shared receive queue");
    init.cap = if is_connected { grant(init.cap, shared.is_some())? } else { Default::default() };
    let subject = context.subject();
    let queue = |cq: &Cq, depth: u32| WorkQueue {
        completions: cq.polled.queue.clone(),
        depth: depth.into(),
    };
    let queues = Queues {
        send: queue(send, init.cap.max_send_wr),
        receive: queue(receive, init.cap.max_recv_wr),
        role,
        shared_receives: shared.map(|srq| srq.receives.clone()),
        on_event: teller(&subject),
    };
    let pair = hca.create_pair(*pd.domain, queues);
    let raw = ibv_qp {
        context: context.as_raw(),
        qp_context: init.qp_context,
        pd: pd.as_raw(),
        send_cq: init.send_cq,
        recv_cq: init.recv_cq,
        srq: init.srq,
        handle: pair.number,
        qp_num: if is_connected { pair.number } else { 0 },
        qp_type: init.qp_type,
        ..Default::default()
    };
    let users = [&send.users, &receive.users].into_iter().chain(shared.map(|srq| &srq.users));
    Ok(Qp {
        raw: raw.into(),
        labels: Default::default(),
        builders: BUILDERS,
        pair,
        created: *init,
        is_extended: false,
        attributes: Mutex::default(),
        batch: Section::opened_by("ibv_wr_start"),
        subject,
        _domain: pd.domain.clone(),
        _queues: users.cloned().collect(),
    })
}

fn role_of(kind: ibv_qp_type) -> CallResult<Role> {
    match kind {
        IBV_QPT_RC => Ok(Role::Connected),
        _ => Err(unimplemented("queue pairs other than reliable ones")),
    }
}

fn dynamic_role(kind: ibv_qp_type, dynamic: &mlx5dv_dc_init_attr) -> CallResult<Role> {
    require!(kind == IBV_QPT_DRIVER, "the qp_type of a dynamic connection must be IBV_QPT_DRIVER");
    // SAFETY: the union holds only numbers.
    let key = unsafe { dynamic.__bindgen_anon_1.dct_access_key };
    match dynamic.dc_type {
        MLX5DV_DCTYPE_DCT => Ok(Role::Target { key }),
        _ => Err(unimplemented("DC initiators, other than through DevX")),
    }
}

/// # Safety
/// As for [`new`]. An older program's struct ends before the members that it does not name.
unsafe fn new_extended(
    hca: &Hca,
    context: &Context,
    init: *mut ibv_qp_init_attr_ex,
    role: Role,
) -> CallResult<Qp> {
    const KNOWN: u32 =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    // SAFETY: the caller's promise, and the struct starts as the original one does.
    unsafe {
        let mask = (*init).comp_mask;
        if mask & !KNOWN != 0 {
            return Err(unimplemented(format!("the members {:#x} of comp_mask", mask & !KNOWN)));
        }
        if mask & IBV_QP_INIT_ATTR_CREATE_FLAGS != 0 && (*init).create_flags != 0 {
            return Err(unimplemented(format!("the create_flags {:#x}", { (*init).create_flags })));
        }
        let is_extended = mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0;
        let missing = if is_extended { (*init).send_ops_flags & !u64::from(OPERATIONS) } else { 0 };
        if missing != 0 {
            return Err(unimplemented(format!("the send_ops_flags {missing:#x}")));
        }
        require!(mask & IBV_QP_INIT_ATTR_PD != 0, "comp_mask names no protection domain");
        Ok(Qp {
            is_extended,
            ..new(hca, domain::within(context, (*init).pd)?, &mut *init.cast(), role)?
        })
    }
}

fn publish(name: &str, new: impl FnOnce(&'static Hca) -> CallResult<Qp>) -> *mut Qp {
    let qp = create(name, new);
    // SAFETY: it is null, or has just been made.
    unsafe { qp.as_ref() }.inspect(|qp| qp.subject.set_handle(*qp));
    qp
}

/// # Safety
/// As for [`new`].
pub unsafe extern "C" fn create_qp(pd: &Pd, init: &mut ibv_qp_init_attr) -> *mut Qp {
    publish("ibv_create_qp", |hca| {
        let role = role_of(init.qp_type)?;
        // SAFETY: the caller's promise.
        unsafe { new(hca, pd, init, role) }
    })
}

/// # Safety
/// As for [`new_extended`].
pub unsafe extern "C" fn create_qp_ex(
    context: &Context,
    init: *mut ibv_qp_init_attr_ex,
) -> *mut Qp {
    // SAFETY: the caller's promise.
    publish("ibv_create_qp_ex", |hca| unsafe {
        new_extended(hca, context, init, role_of((*init).qp_type)?)
    })
}

/// # Safety
/// As for [`new_extended`], of both structs. `options` may be null.
pub unsafe extern "C" fn create_mlx5_qp(
    context: &Context,
    init: *mut ibv_qp_init_attr_ex,
    options: *const mlx5dv_qp_init_attr,
) -> *mut Qp {
    // SAFETY: the caller's promise.
    publish("mlx5dv_create_qp", |hca| unsafe {
        let mask = if options.is_null() { 0 } else { (*options).comp_mask };
        let has = |member: u32| mask & u64::from(member) != 0;
        let known = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS | MLX5DV_QP_INIT_ATTR_MASK_DC;
        let others = mask & !u64::from(known);
        if others != 0 {
            return Err(unimplemented(format!("the members {others:#x} of mlx5's comp_mask")));
        }
        let has_flags = has(MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS);
        let flags = if has_flags { (*options).create_flags & !SCATTER_FLAGS } else { 0 };
        if flags != 0 {
            return Err(unimplemented(format!("mlx5's create_flags {flags:#x}")));
        }
        let role = match has(MLX5DV_QP_INIT_ATTR_MASK_DC) {
            true => dynamic_role((*init).qp_type, &(*options).dc_init_attr)?,
            false => role_of((*init).qp_type)?,
        };
        new_extended(hca, context, init, role)
    })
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
