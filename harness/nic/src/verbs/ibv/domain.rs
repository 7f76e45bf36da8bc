//! Thread domains, and parent domains, which join one to a protection domain.
//!
//! They let a provider drop its locks, and take its queues' memory from the program's allocator. This
//! adapter keeps its locks and has no such memory, so only their lifetimes matter.

use std::ffi::c_int;
use std::sync::Arc;

use crate::core::Domain;

use crate::verbs::boundary::{create, destroy, object};
use crate::verbs::error::{CallResult, require, unused};
use crate::verbs::handles;
use crate::verbs::ibv::context::Context;
use crate::verbs::ibv::memory::{self, Pd};
use crate::verbs::sys::*;

/// The allocators, their context, and leave to use memory that is not confidential.
const PARENT_MEMBERS: u32 = 0b111;

#[repr(C)]
pub struct Td {
    raw: ibv_td,
    /// Its parent domains hold this.
    users: Arc<()>,
}

/// It serves wherever a protection domain does. It has that one's number, and users of its own.
#[repr(C)]
pub struct ParentDomain {
    pd: Pd,
    _protection_domain: Arc<Domain>,
    _thread_domain: Option<Arc<()>>,
}

/// The protection domain or parent domain that the program has named.
///
/// # Safety
/// No other call may destroy it while the reference is in use.
pub unsafe fn any<'a>(pd: *mut ibv_pd) -> CallResult<&'a Pd> {
    // SAFETY: the caller's promise.
    unsafe {
        match handles::get::<ParentDomain>(pd as usize) {
            Some(parent) => Ok(&parent.pd),
            None => object("the protection domain", pd),
        }
    }
}

/// Likewise, of that context.
///
/// # Safety
/// As for [`any`].
pub unsafe fn within<'a>(context: &Context, pd: *mut ibv_pd) -> CallResult<&'a Pd> {
    // SAFETY: the caller's promise.
    let pd = unsafe { any(pd) }?;
    require!(
        pd.raw.context == context.as_raw(),
        "the protection domain belongs to another context"
    );
    Ok(pd)
}

/// # Safety
/// As for [`any`].
pub unsafe fn parent<'a>(context: &Context, pd: *mut ibv_pd) -> CallResult<&'a Pd> {
    // SAFETY: the caller's promise.
    Ok(&unsafe { context.own::<ParentDomain>("the parent domain", pd) }?.pd)
}

pub extern "C" fn alloc_td(context: &Context, init: &ibv_td_init_attr) -> *mut Td {
    create("ibv_alloc_td", |_| {
        require!(init.comp_mask == 0, "comp_mask has the unknown bits {:#x}", init.comp_mask);
        Ok(Td { raw: ibv_td { context: context.as_raw() }, users: Arc::default() })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn dealloc_td(td: *mut Td) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_dealloc_td", td, |_, td| unused(&td.users)) }
}

/// # Safety
/// No other call may destroy the domains that `init` names meanwhile.
pub unsafe extern "C" fn alloc_parent_domain(
    context: &Context,
    init: &ibv_parent_domain_init_attr,
) -> *mut ParentDomain {
    create("ibv_alloc_parent_domain", |_| {
        let unknown = init.comp_mask & !PARENT_MEMBERS;
        require!(unknown == 0, "comp_mask has the unknown bits {unknown:#x}");
        // SAFETY: the caller's promise.
        let (pd, td) = unsafe {
            let td = (!init.td.is_null()).then(|| context.own::<Td>("the thread domain", init.td));
            (within(context, init.pd)?, td.transpose()?)
        };
        Ok(ParentDomain {
            pd: Pd { raw: pd.raw, domain: Arc::new(*pd.domain) },
            _protection_domain: pd.domain.clone(),
            _thread_domain: td.map(|td| td.users.clone()),
        })
    })
}

/// Frees either kind.
///
/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn dealloc_pd(pd: *mut Pd) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if handles::is_of::<ParentDomain>(pd as usize) {
            destroy("ibv_dealloc_pd", pd.cast::<ParentDomain>(), |_, it| unused(&it.pd.domain))
        } else {
            memory::dealloc_pd(pd)
        }
    }
}
