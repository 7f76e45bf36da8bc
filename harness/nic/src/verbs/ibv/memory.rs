//! Protection domains and memory regions.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use crate::core::{Access, Domain, Region};

use crate::verbs::boundary::{create, destroy};
use crate::verbs::error::{CallError, require, unimplemented, unused};
use crate::verbs::ibv::context::Context;
use crate::verbs::sys::*;

/// Flags that ask for nothing that this adapter could fail to give.
const HINTS: c_uint =
    IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IB_UVERBS_ACCESS_OPTIONAL_FIRST.wrapping_neg();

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

/// The kernel atomically adds 0 to the word there, and so a read-only one is an error and not a signal.
fn is_read_only(address: u64) -> bool {
    let (operation, word) = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, address & !3);
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    // SAFETY: the kernel checks the pointer, and the word keeps its value.
    let result = unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, 0, word, add_zero) };
    result < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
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
/// The memory must stay mapped until it is deregistered.
pub unsafe extern "C" fn reg_mr_iova(
    pd: &Pd,
    start: u64,
    bytes: u64,
    iova: u64,
    flags: c_uint,
) -> *mut Mr {
    create("ibv_reg_mr", |hca| {
        let access = access_of(flags);
        let others = flags & !HINTS & !IBV_ACCESS_ZERO_BASED & !Access::all().bits();
        if others != 0 {
            return Err(unimplemented(format!("the access flags {others:#x}")));
        }
        let writes_remotely = access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        require!(
            !writes_remotely || access.contains(Access::LOCAL_WRITE),
            "remote write and atomic access need local write access too"
        );
        let memory = hca.memory_at(start, bytes)?;
        let is_written = access.contains(Access::LOCAL_WRITE) && !memory.defers();
        if is_written && (is_read_only(start) || is_read_only(start + (bytes - 1))) {
            let why = format!("{bytes} bytes at {start:#x} are not writable");
            return Err(CallError::Misuse(libc::EFAULT, why));
        }
        let key = hca.new_key(&*memory)?;
        let base = if flags & IBV_ACCESS_ZERO_BASED == 0 { iova } else { 0 };
        // SAFETY: the caller's promise. The memory is the program's, of which Rust knows nothing.
        unsafe {
            hca.adapter
                .register(key, Region { start, bytes, base, access, domain: *pd.domain, memory })
        };
        let (context, addr, length) = (pd.raw.context, start as *mut _, bytes as usize);
        let raw =
            ibv_mr { context, pd: pd.as_raw(), addr, length, handle: key, lkey: key, rkey: key };
        Ok(Mr { raw, domain: pd.domain.clone() })
    })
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
    let release = |hca: &crate::verbs::hca::Hca, mr: &Mr| {
        hca.adapter.deregister(mr.raw.handle);
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { destroy("ibv_dereg_mr", mr, release) }
}
