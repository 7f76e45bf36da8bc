//! Shared receive queues, from which several queue pairs take their receives.

use std::any::Any;
use std::ffi::{c_int, c_uint};
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use crate::core::{Domain, SharedReceives};

use crate::verbs::boundary::{create, destroy, status};
use crate::verbs::error::{CallResult, require, unimplemented, unused};
use crate::verbs::hca::{Hca, LOG_MAX_QUEUE};
use crate::verbs::ibv::context::{Context, Subject};
use crate::verbs::ibv::domain;
use crate::verbs::ibv::memory::Pd;
use crate::verbs::sys::*;

/// ConnectX keeps one entry of the ring free, and one segment of each entry for a link.
pub const MAX_RECEIVES: u32 = (1 << LOG_MAX_QUEUE) - 1;
pub const MAX_SHARED_SGE: u32 = 31;

#[repr(C)]
pub struct Srq {
    raw: ibv_srq,
    pub receives: Arc<SharedReceives>,
    /// What was granted. It has no limit.
    pub granted: ibv_srq_attr,
    /// Its queue pairs hold this.
    pub users: Arc<()>,
    /// What `mlx5dv_init_obj` has made for it.
    pub direct: OnceLock<Box<dyn Any + Send + Sync>>,
    _domain: Arc<Domain>,
    subject: Subject,
}

impl Srq {
    pub fn number(&self) -> u32 {
        self.raw.handle
    }
}

/// Leaves what it grants in `asked`.
fn new(hca: &Hca, pd: &Pd, raw: ibv_srq, asked: &mut ibv_srq_attr) -> CallResult<Srq> {
    let limits = [
        ("max_wr", asked.max_wr, 1..=MAX_RECEIVES),
        ("max_sge", asked.max_sge, 0..=MAX_SHARED_SGE),
    ];
    for (name, value, allowed) in limits {
        require!(allowed.contains(&value), "{name} is {value}, and the device allows {allowed:?}");
    }
    asked.max_wr = (asked.max_wr + 1).next_power_of_two() - 1;
    asked.max_sge = asked.max_sge.max(1);
    // SAFETY: a domain's device is open.
    let subject = unsafe { &*pd.raw.context.cast::<Context>() }.subject();
    let on_limit = subject.alarm(IBV_EVENT_SRQ_LIMIT_REACHED);
    Ok(Srq {
        raw: ibv_srq { context: pd.raw.context, pd: pd.as_raw(), handle: hca.new_number(), ..raw },
        receives: SharedReceives::new(*pd.domain, asked.max_wr.into(), on_limit),
        granted: ibv_srq_attr { srq_limit: 0, ..*asked },
        users: Arc::default(),
        direct: OnceLock::new(),
        _domain: pd.domain.clone(),
        subject,
    })
}

fn publish(name: &str, new: impl FnOnce(&'static Hca) -> CallResult<Srq>) -> *mut Srq {
    let srq = create(name, new);
    // SAFETY: it is null, or has just been made.
    unsafe { srq.as_ref() }.inspect(|srq| srq.subject.set_handle(*srq));
    srq
}

pub extern "C" fn create_srq(pd: &Pd, init: &mut ibv_srq_init_attr) -> *mut Srq {
    let raw = ibv_srq { srq_context: init.srq_context, ..Default::default() };
    publish("ibv_create_srq", |hca| new(hca, pd, raw, &mut init.attr))
}

/// # Safety
/// No other call may destroy the domain meanwhile.
pub unsafe extern "C" fn create_srq_ex(
    context: &Context,
    init: &mut ibv_srq_init_attr_ex,
) -> *mut Srq {
    publish("ibv_create_srq_ex", |hca| {
        if init.comp_mask & IBV_SRQ_INIT_ATTR_TYPE != 0 && init.srq_type != IBV_SRQT_BASIC {
            return Err(unimplemented("shared receive queues for XRC or for matching tags"));
        }
        require!(init.comp_mask & IBV_SRQ_INIT_ATTR_PD != 0, "comp_mask names no domain");
        let raw = ibv_srq { srq_context: init.srq_context, ..Default::default() };
        // SAFETY: the caller's promise.
        new(hca, unsafe { domain::within(context, init.pd) }?, raw, &mut init.attr)
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_srq(srq: *mut Srq) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        destroy("ibv_destroy_srq", srq, |_, srq| unused(&srq.users).map(|()| srq.subject.retire()))
    }
}

pub extern "C" fn modify_srq(srq: &Srq, given: &ibv_srq_attr, mask: c_uint) -> c_int {
    status("ibv_modify_srq", |_| {
        require!(mask & IBV_SRQ_MAX_WR == 0, "the device does not have IBV_DEVICE_SRQ_RESIZE");
        if mask & IBV_SRQ_LIMIT != 0 {
            let (limit, most) = (given.srq_limit, srq.granted.max_wr);
            require!(limit <= most, "srq_limit is {limit}, and the queue holds {most}");
            srq.receives.arm(limit);
        }
        Ok(())
    })
}

pub extern "C" fn query_srq(srq: &Srq, out: &mut MaybeUninit<ibv_srq_attr>) -> c_int {
    status("ibv_query_srq", |_| {
        out.write(ibv_srq_attr { srq_limit: srq.receives.limit(), ..srq.granted });
        Ok(())
    })
}
