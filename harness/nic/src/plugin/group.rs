//! The one-sided calls that every version of the interface has, under whichever signature.
//!
//! A memory handle is the region's key, which is never 0.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::core::{
    HostMemory, Key, Listener, Location, Memory, Reason, Refused, Request, Signal, Status,
};
use crate::gate::{GroupId, Notice};
use crate::gin::{Endpoint, Operation, Payload, Source};
use anyhow::{Result, bail};

use crate::plugin::boundary::{
    Code, Handle, Opaque, SUCCESS, SYSTEM_ERROR, contact_in, entry, handle_of,
};
use crate::plugin::properties::{CUDA_POINTER, HOST_POINTER};
use crate::plugin::{gate, installed};

/// `NCCL_NET_MR_FLAG_FORCE_SO`.
const STRICT_ORDERING: u64 = 1;

pub const SIGNAL_INC: u32 = 1;

pub type Out<'a, T> = &'a mut MaybeUninit<T>;
pub type Posted<'a> = Out<'a, Box<Request>>;

/// What NCCL calls a collective communicator.
pub struct Group {
    pub endpoint: Arc<Endpoint>,
    pub id: GroupId,
}

pub extern "C" fn init(context: Out<Opaque>, _comm_id: u64, _logger: Opaque) -> Code {
    entry(|| {
        context.write(std::ptr::from_ref(installed()?) as Opaque);
        Ok(())
    })
}

pub extern "C" fn listen(
    _: Opaque,
    _: c_int,
    handle: Out<Handle>,
    out: Out<Box<Listener>>,
) -> Code {
    entry(|| {
        let listener = Listener::new(&installed()?.nic)?;
        handle.write(handle_of(listener.contact()));
        out.write(Box::new(listener));
        Ok(())
    })
}

/// # Safety
/// `handles` must point to `ranks` handles.
pub unsafe extern "C" fn connect(
    _context: Opaque,
    handles: *const &Handle,
    ranks: c_int,
    rank: c_int,
    listener: &Listener,
    out: Out<Box<Group>>,
) -> Code {
    entry(|| {
        // SAFETY: the caller's promise.
        let handles = unsafe { std::slice::from_raw_parts(handles, ranks.try_into()?) };
        let peers = handles.iter().map(|handle| contact_in(handle)).collect::<Result<Vec<_>>>()?;
        let endpoint = Arc::new(Endpoint::connect(listener, rank.try_into()?, &peers)?);
        let mut hasher = DefaultHasher::new();
        handles.hash(&mut hasher);
        let id = hasher.finish();
        if let Some(gate) = gate() {
            gate.tell(Notice::Joined { group: id, rank: rank.try_into()? });
        }
        out.write(Box::new(Group { endpoint, id }));
        Ok(())
    })
}

/// # Safety
/// The memory must be of the kind named, and live until it is deregistered.
pub unsafe extern "C" fn register(
    group: &Group,
    address: Opaque,
    bytes: usize,
    kind: c_int,
    flags: u64,
    handle: Out<usize>,
) -> Code {
    entry(|| {
        let memory: Arc<dyn Memory> = match kind {
            HOST_POINTER => Arc::new(HostMemory),
            CUDA_POINTER => (installed()?.gpu_memory)(address as u64)?,
            other => bail!("cannot register memory of kind {other}"),
        };
        let (address, bytes) = (address as u64, bytes as u64);
        // SAFETY: the caller's promise.
        let key = unsafe { group.endpoint.register(address, bytes, memory) };
        if let Some(gate) = gate() {
            let is_strict = flags & STRICT_ORDERING != 0;
            gate.tell(Notice::Registered { group: group.id, key, address, bytes, is_strict });
        }
        handle.write(key as usize);
        Ok(())
    })
}

/// The GIN tables give one handle for the host and one for the device. Here they are the same.
///
/// # Safety
/// As for [`register`].
pub unsafe extern "C" fn register_for_both(
    group: &Group,
    address: Opaque,
    bytes: usize,
    kind: c_int,
    flags: u64,
    for_host: Out<usize>,
    for_device: Out<usize>,
) -> Code {
    // SAFETY: the caller's promise.
    let code = unsafe { register(group, address, bytes, kind, flags, for_host) };
    *for_device = *for_host;
    code
}

pub extern "C" fn deregister(group: &Group, handle: usize) -> Code {
    entry(|| {
        let key = handle.try_into()?;
        if let Some(gate) = gate() {
            gate.drain();
            gate.tell(Notice::Deregistered { group: group.id, key });
        }
        group.endpoint.deregister(key);
        Ok(())
    })
}

/// A handle that is no key becomes key 0, which the NIC refuses.
pub fn location(handle: usize, offset: u64) -> Location {
    Location { key: Key::try_from(handle).unwrap_or(0), address: offset }
}

pub fn payload(from: Location, to: Location, bytes: usize) -> Option<Payload> {
    (bytes > 0).then_some(Payload { from: Source::Region(from), to, bytes: bytes as u64 })
}

pub fn signal(cell: Location, value: u64, operation: u32, strong: bool) -> Result<Option<Signal>> {
    let addend = match operation {
        SIGNAL_INC => 1,
        2 => value,
        other => bail!("unknown signal operation {other}"),
    };
    Ok(Some(Signal { cell, addend, strong }))
}

pub fn post(
    group: &Group,
    peer: u32,
    context: u64,
    out: Posted,
    operation: impl FnOnce() -> Result<Operation>,
) -> Code {
    submit(peer, out, operation, |operation| group.endpoint.post(peer as usize, context, operation))
}

/// Hands `operation` to `post`, unless it is malformed.
pub fn submit(
    peer: u32,
    out: Posted,
    operation: impl FnOnce() -> Result<Operation>,
    post: impl FnOnce(Operation) -> Request,
) -> Code {
    entry(|| {
        let nic = &installed()?.nic;
        let operation = operation().inspect_err(|error| {
            let reason = Reason::Other(format!("{error:#}"));
            nic.report(Refused::RelaxedRequest { peer: peer as usize }, reason);
        })?;
        out.write(Box::new(post(operation)));
        Ok(())
    })
}

/// # Safety
/// `request` must come from `post`, and must not be used again once it was reported done.
pub unsafe extern "C" fn test(_: Opaque, request: *mut Request, done: Out<c_int>) -> Code {
    // SAFETY: the caller's promise.
    let status = unsafe { &*request }.status();
    done.write((status == Status::Done).into());
    match status {
        // SAFETY: `post` boxed it, and this is its last use.
        Status::Done => drop(unsafe { Box::from_raw(request) }),
        // Never freed: a library that ignores the error asks again.
        Status::Failed => return SYSTEM_ERROR,
        Status::Pending => {}
    }
    SUCCESS
}

/// Every error belongs to a request and is reported by `test`.
pub extern "C" fn query_last_error(_: Opaque, has_error: Out<bool>) -> Code {
    has_error.write(false);
    SUCCESS
}
