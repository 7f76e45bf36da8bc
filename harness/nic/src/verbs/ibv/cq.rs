//! Making completion queues, resizing them, and arming them for events.

use std::any::Any;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use crate::core::{Awaited, CompletionQueue, Domain, Refused};
use anyhow::anyhow;

use crate::verbs::boundary::{create, destroy, status};
use crate::verbs::error::{CallError, CallResult, require, unimplemented, unused};
use crate::verbs::hca::{Hca, LOG_MAX_COMPLETIONS};
use crate::verbs::ibv::channel::{Channel, Notifier};
use crate::verbs::ibv::context::{Context, Subject};
use crate::verbs::ibv::domain;
use crate::verbs::ibv::poll::Polled;
use crate::verbs::sys::*;

/// A completion vector stands for an interrupt, and one thread raises all events here.
pub const COMPLETION_VECTORS: u32 = 1;

/// `ibv_cq` is the start of `ibv_cq_ex`, so every queue serves as both.
#[repr(C)]
pub struct Cq {
    pub polled: Polled,
    /// Its queue pairs hold this.
    pub users: Arc<()>,
    pub number: u32,
    /// What `mlx5dv_init_obj` has made for it.
    pub direct: OnceLock<Box<dyn Any + Send + Sync>>,
    cq_context: *mut c_void,
    subject: Subject,
    notifier: Option<Notifier>,
    _parent_domain: Option<Arc<Domain>>,
}

fn check_vector(vector: u32) -> CallResult {
    require!(
        vector < COMPLETION_VECTORS,
        "there is no completion vector {}: the device has {COMPLETION_VECTORS}",
        vector as c_int
    );
    Ok(())
}

/// DevX names a vector by the number of its event queue.
pub extern "C" fn query_eqn(_: &Context, vector: u32, number: &mut MaybeUninit<u32>) -> c_int {
    status("mlx5dv_devx_query_eqn", |_| check_vector(vector).map(|()| _ = number.write(vector + 1)))
}

/// It rounds up as ConnectX does, which programs may unknowingly depend on.
fn grant(entries: c_int) -> CallResult<c_int> {
    require!(
        (1..1 << LOG_MAX_COMPLETIONS).contains(&entries),
        "{entries} entries are out of range"
    );
    Ok((entries as u32 + 1).next_power_of_two() as c_int - 1)
}

/// # Safety
/// No other call may destroy the objects that `init` names meanwhile.
unsafe fn new(hca: &'static Hca, context: &Context, init: &ibv_cq_init_attr_ex) -> CallResult<Cq> {
    let cqe = grant(init.cqe as c_int)?;
    check_vector(init.comp_vector)?;
    let unknown = init.comp_mask & !(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD);
    require!(unknown == 0, "comp_mask has the unknown bits {unknown:#x}");
    let has = |member| init.comp_mask & member != 0;
    if has(IBV_CQ_INIT_ATTR_MASK_FLAGS) && init.flags & !IBV_CREATE_CQ_ATTR_SINGLE_THREADED != 0 {
        return Err(unimplemented(format!("the flags {:#x} of a completion queue", init.flags)));
    }
    let fields = init.wc_flags & !u64::from(IBV_WC_STANDARD_FLAGS);
    if fields != 0 {
        return Err(unimplemented(format!("the fields {fields:#x} of a completion")));
    }
    // SAFETY: the caller's promise.
    let (channel, parent_domain) = unsafe {
        let channel = (!init.channel.is_null()).then(|| context.own("the channel", init.channel));
        let parent =
            has(IBV_CQ_INIT_ATTR_MASK_PD).then(|| domain::parent(context, init.parent_domain));
        (channel.transpose()?, parent.transpose()?)
    };
    let subject = context.subject();
    let (handle, raise) = (hca.new_number(), subject.alarm(IBV_EVENT_CQ_ERR));
    let on_overflow = Box::new(move || {
        hca.nic().report(Refused::Completion, anyhow!("its queue {handle:#x} has overflowed"));
        raise();
    });
    let raw = ibv_cq_ex {
        context: context.as_raw(),
        channel: init.channel,
        cq_context: init.cq_context,
        cqe,
        handle,
        ..Default::default()
    };
    Ok(Cq {
        polled: Polled::new(raw, CompletionQueue::new(cqe as usize, on_overflow), init.wc_flags),
        users: Arc::default(),
        number: handle,
        direct: OnceLock::new(),
        cq_context: init.cq_context,
        subject,
        notifier: channel.map(Channel::notifier),
        _parent_domain: parent_domain.map(|pd| pd.domain.clone()),
    })
}

fn publish(name: &str, new: impl FnOnce(&'static Hca) -> CallResult<Cq>) -> *mut Cq {
    let cq = create(name, new);
    // SAFETY: it is null, or has just been made.
    unsafe { cq.as_ref() }.inspect(|cq| cq.subject.set_handle(*cq));
    cq
}

/// # Safety
/// No other call may destroy the channel meanwhile.
pub unsafe extern "C" fn create_cq(
    context: &Context,
    cqe: u32,
    cq_context: *mut c_void,
    channel: *mut ibv_comp_channel,
    comp_vector: u32,
) -> *mut Cq {
    let init = ibv_cq_init_attr_ex { cqe, cq_context, channel, comp_vector, ..Default::default() };
    // SAFETY: the caller's promise.
    publish("ibv_create_cq", |hca| unsafe { new(hca, context, &init) })
}

/// # Safety
/// As for [`new`].
pub unsafe extern "C" fn create_cq_ex(context: &Context, init: &ibv_cq_init_attr_ex) -> *mut Cq {
    // SAFETY: the caller's promise.
    publish("ibv_create_cq_ex", |hca| unsafe { new(hca, context, init) })
}

/// # Safety
/// As for [`new`].
pub unsafe extern "C" fn create_mlx5_cq(
    context: &Context,
    init: &ibv_cq_init_attr_ex,
    options: Option<&mlx5dv_cq_init_attr>,
) -> *mut Cq {
    publish("mlx5dv_create_cq", |hca| match options.map_or(0, |it| it.comp_mask) {
        // SAFETY: the caller's promise.
        0 => unsafe { new(hca, context, init) },
        _ => Err(unimplemented("compressed or padded completions, or a choice of their size")),
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_cq(cq: *mut Cq) -> c_int {
    let release = |_: &Hca, cq: &Cq| {
        unused(&cq.users)?;
        cq.subject.retire();
        cq.notifier.iter().for_each(Notifier::retire);
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_destroy_cq", cq, release) }
}

pub extern "C" fn resize_cq(cq: &Cq, entries: c_int) -> c_int {
    status("ibv_resize_cq", |_| {
        let granted = grant(entries)?;
        // Completions may come at any time, so the caller cannot always know.
        cq.polled.resize(granted).map_err(|held| {
            CallError::Unable(libc::EINVAL, format!("it holds {held} completions, not {granted}"))
        })
    })
}

/// The events of a queue that has no channel go nowhere.
pub extern "C" fn req_notify_cq(cq: &Cq, solicited_only: c_int) -> c_int {
    status("ibv_req_notify_cq", |_| {
        let awaited = if solicited_only == 0 { Awaited::Any } else { Awaited::Solicited };
        if let Some(notifier) = &cq.notifier {
            let event = notifier.event(std::ptr::from_ref(cq) as usize, cq.cq_context);
            cq.polled.queue.arm(awaited, event);
        }
        Ok(())
    })
}

pub extern "C" fn ack_cq_events(cq: &Cq, count: c_uint) {
    status("ibv_ack_cq_events", |_| match &cq.notifier {
        Some(notifier) => notifier.acknowledge(count.into()),
        None => {
            require!(count == 0, "the completion queue has no channel, and so no events");
            Ok(())
        }
    });
}
