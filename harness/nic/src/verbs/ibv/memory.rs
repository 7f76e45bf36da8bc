//! Protection domains and memory regions.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use crate::core::{Access, Domain, Key, Memory, Region};

use crate::verbs::boundary::{create, destroy, entry};
use crate::verbs::error::{CallResult, invalid, require, unimplemented, unused};
use crate::verbs::hca::Hca;
use crate::verbs::ibv::context::Context;
use crate::verbs::sys::*;

/// A device ignores those of these that it does not know.
const OPTIONAL: c_uint = (IB_UVERBS_ACCESS_OPTIONAL_LAST << 1) - IB_UVERBS_ACCESS_OPTIONAL_FIRST;
/// Flags that ask for nothing that this adapter could fail to give.
const HINTS: c_uint = IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | OPTIONAL;
/// On-demand paging, and the two kinds of remote flush, which older headers lack.
const UNIMPLEMENTED: c_uint = IBV_ACCESS_ON_DEMAND | 1 << 8 | 1 << 9;

#[repr(C)]
pub struct Pd {
    pub raw: ibv_pd,
    /// Whatever is made in it holds this.
    pub domain: Arc<Domain>,
}

#[repr(C)]
pub struct Mr {
    raw: ibv_mr,
    domain: Arc<Domain>,
    place: Place,
    flags: c_uint,
    memory: Arc<dyn Memory>,
}

#[derive(Clone, Copy)]
struct Place {
    start: u64,
    bytes: u64,
    /// The address by which requests name its first byte.
    iova: u64,
}

impl Pd {
    pub fn as_raw(&self) -> *mut ibv_pd {
        (&raw const self.raw).cast_mut()
    }
}

pub fn access_of(flags: c_uint) -> Access {
    let all = [
        (IBV_ACCESS_LOCAL_WRITE, Access::LOCAL_WRITE),
        (IBV_ACCESS_REMOTE_WRITE, Access::REMOTE_WRITE),
        (IBV_ACCESS_REMOTE_READ, Access::REMOTE_READ),
        (IBV_ACCESS_REMOTE_ATOMIC, Access::REMOTE_ATOMIC),
    ];
    all.into_iter().filter(|(flag, _)| flags & flag != 0).map(|(_, access)| access).collect()
}

fn check_flags(flags: c_uint) -> CallResult {
    let unknown = flags & !(HINTS | UNIMPLEMENTED | IBV_ACCESS_ZERO_BASED | Access::all().bits());
    require!(unknown == 0, "the access flags {unknown:#x} do not exist");
    if flags & UNIMPLEMENTED != 0 {
        return Err(unimplemented("on-demand paging or remote flushes"));
    }
    let access = access_of(flags);
    let writes_remotely = access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
    require!(
        !writes_remotely || access.contains(Access::LOCAL_WRITE),
        "remote write and atomic access need local write access too"
    );
    Ok(())
}

/// A window that is bound to the region later may give the right to write.
fn needs_writable_pages(flags: c_uint) -> bool {
    flags & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND) != 0
}

fn memory_of(hca: &Hca, place: Place, flags: c_uint) -> CallResult<Arc<dyn Memory>> {
    let Place { start, bytes, iova } = place;
    // An adapter translates whole pages.
    require!(
        (start ^ iova).is_multiple_of(rustix::param::page_size() as u64),
        "iova {iova:#x} is at another offset in its page than address {start:#x}"
    );
    if needs_writable_pages(flags) {
        hca.writable_memory_at(start, bytes)
    } else {
        hca.memory_at(start, bytes)
    }
}

impl Mr {
    /// Opens the memory to the requests that name `key`, which no region may have.
    ///
    /// # Safety
    /// As for [`reg_mr_iova`], and `memory` must be the way into `place`.
    unsafe fn open(
        hca: &Hca,
        key: Key,
        pd: &Pd,
        place: Place,
        flags: c_uint,
        memory: Arc<dyn Memory>,
    ) -> Self {
        let Place { start, bytes, iova } = place;
        let base = if flags & IBV_ACCESS_ZERO_BASED == 0 { iova } else { 0 };
        let (access, domain) = (access_of(flags), *pd.domain);
        let region = Region { start, bytes, base, access, domain, memory: memory.clone() };
        // SAFETY: the caller's promise. The memory is the program's, of which Rust knows nothing.
        unsafe { hca.adapter.register(key, region) };
        let (context, addr, length) = (pd.raw.context, start as *mut _, bytes as usize);
        let raw =
            ibv_mr { context, pd: pd.as_raw(), addr, length, handle: key, lkey: key, rkey: key };
        Self { raw, domain: pd.domain.clone(), place, flags, memory }
    }
}

pub extern "C" fn alloc_pd(context: &Context) -> *mut Pd {
    create("ibv_alloc_pd", |hca| {
        let handle = hca.new_number();
        Ok(Pd { raw: ibv_pd { context: context.as_raw(), handle }, domain: Arc::new(handle) })
    })
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn dealloc_pd(pd: *mut Pd) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_dealloc_pd", pd, |_, pd| unused(&pd.domain)) }
}

/// # Safety
/// A GPU's memory must stay allocated until it is deregistered. Host memory is guarded.
pub unsafe extern "C" fn reg_mr_iova(
    pd: &Pd,
    start: u64,
    bytes: u64,
    iova: u64,
    flags: c_uint,
) -> *mut Mr {
    create("ibv_reg_mr", |hca| {
        check_flags(flags)?;
        let place = Place { start, bytes, iova };
        let memory = memory_of(hca, place, flags)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { Mr::open(hca, hca.new_key(&*memory)?, pd, place, flags, memory) })
    })
}

/// It keeps its keys, as on ConnectX, unless it moves between a GPU and the host. After a failure
/// it is as it was.
///
/// # Safety
/// As for [`reg_mr_iova`]. `pd` must be live if it is to change.
pub unsafe extern "C" fn rereg_mr(
    mr: &mut Mr,
    changes: c_uint,
    pd: *const Pd,
    start: u64,
    bytes: u64,
    flags: c_uint,
) -> c_int {
    let change = |hca: &Hca| {
        let has = |change| changes & change != 0;
        require!(
            changes != 0 && !has(!IBV_REREG_MR_FLAGS_SUPPORTED),
            "{changes:#x} is no set of changes"
        );
        require!(
            flags == 0 || has(IBV_REREG_MR_CHANGE_ACCESS),
            "access flags are given, but not IBV_REREG_MR_CHANGE_ACCESS"
        );
        let flags = if has(IBV_REREG_MR_CHANGE_ACCESS) { flags } else { mr.flags };
        check_flags(flags)?;
        let pd = if has(IBV_REREG_MR_CHANGE_PD) { pd } else { mr.raw.pd.cast() };
        // SAFETY: the caller's promise, and a region keeps its own domain.
        let pd = unsafe { pd.as_ref() }.filter(|pd| pd.raw.context == mr.raw.context);
        let pd = pd.ok_or_else(|| invalid("the domain is null, or of another context"))?;
        let moves = has(IBV_REREG_MR_CHANGE_TRANSLATION);
        let place = if moves { Place { start, bytes, iova: start } } else { mr.place };
        let pins_anew = moves || needs_writable_pages(flags) && !needs_writable_pages(mr.flags);
        let memory = if pins_anew { memory_of(hca, place, flags)? } else { mr.memory.clone() };
        let keeps_key = memory.defers() == mr.memory.defers();
        let key = if keeps_key { mr.raw.handle } else { hca.new_key(&*memory)? };
        hca.adapter.deregister(mr.raw.handle);
        // SAFETY: the caller's promise.
        *mr = unsafe { Mr::open(hca, key, pd, place, flags, memory) };
        Ok(0)
    };
    entry("ibv_rereg_mr", change).unwrap_or(IBV_REREG_MR_ERR_INPUT)
}

/// # Safety
/// As for [`reg_mr_iova`].
pub unsafe extern "C" fn reg_mr(pd: &Pd, start: u64, bytes: u64, flags: c_uint) -> *mut Mr {
    // SAFETY: the caller's promise.
    unsafe { reg_mr_iova(pd, start, bytes, start, flags) }
}

/// # Safety
/// As for [`destroy`].
pub unsafe extern "C" fn dereg_mr(mr: *mut Mr) -> c_int {
    let release = |hca: &Hca, mr: &Mr| {
        hca.adapter.deregister(mr.raw.handle);
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_dereg_mr", mr, release) }
}
