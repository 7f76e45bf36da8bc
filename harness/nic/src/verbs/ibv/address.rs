//! Address handles. No queue pair here sends datagrams, but programs that write mlx5 queues have one
//! made in order to read its address vector.

use std::any::Any;
use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use crate::core::Domain;

use crate::verbs::boundary::{create, destroy};
use crate::verbs::ibv::memory::Pd;
use crate::verbs::ibv::port::route_of;
use crate::verbs::port::Route;
use crate::verbs::sys::*;

#[repr(C)]
pub struct Ah {
    pub raw: ibv_ah,
    pub route: Route,
    /// What the route was made from.
    pub attributes: ibv_ah_attr,
    /// What `mlx5dv_init_obj` has made for it.
    pub direct: OnceLock<Box<dyn Any + Send + Sync>>,
    _domain: Arc<Domain>,
}

pub extern "C" fn create_ah(pd: &Pd, address: &ibv_ah_attr) -> *mut Ah {
    create("ibv_create_ah", |hca| {
        let route = route_of(hca, address)?;
        let raw = ibv_ah { context: pd.raw.context, pd: pd.as_raw(), handle: hca.new_number() };
        Ok(Ah {
            raw,
            route,
            attributes: *address,
            direct: OnceLock::new(),
            _domain: pd.domain.clone(),
        })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn destroy_ah(ah: *mut Ah) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_destroy_ah", ah, |_, _| Ok(())) }
}
