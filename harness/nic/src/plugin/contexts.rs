//! What GIN v13 and RMA v14 share: their table, and its calls on a devComm's contexts.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::core::{Listener, Request};
use crate::gate::{ContextsId, Notice, Route};
use crate::gin::Operation;
use crate::trace::{TraceEvent, Tracepoint, What};

use crate::plugin::boundary::{Absent, Code, Handle, NAME, Name, Opaque, close, entry, ignore};
use crate::plugin::group::{self, Group, Out, Posted, location, payload, signal};
use crate::plugin::properties::{self, PropertiesV12};
use crate::plugin::{gate, installed};

/// The contexts of one devComm. NCCL destroys them before it closes their endpoint.
pub struct Contexts {
    group: &'static Group,
    id: ContextsId,
}

impl Contexts {
    fn route(&self, context: c_int, peer: u32) -> Route {
        Route { contexts: self.id, context: context as u32, peer }
    }

    fn post(
        &self,
        context: c_int,
        peer: u32,
        is_inc: bool,
        out: Posted,
        operation: impl FnOnce() -> anyhow::Result<Operation>,
    ) -> Code {
        let (endpoint, route) = (&self.group.endpoint, self.route(context, peer));
        group::submit(peer, out, operation, |operation| match gate() {
            None => endpoint.post(peer as usize, route.stream(), operation),
            Some(gate) => gate.hold(endpoint, route, operation, is_inc),
        })
    }
}

impl Drop for Contexts {
    fn drop(&mut self) {
        if let Some(gate) = gate() {
            gate.drain();
            gate.tell(Notice::ContextsClosed { contexts: self.id });
        }
    }
}

/// A negative `traffic_class` asks for the default.
pub fn create(group: &'static Group, traffic_class: c_int, out: Out<Box<Contexts>>) -> Code {
    static CREATED: AtomicU32 = AtomicU32::new(0);
    entry(|| {
        installed()?.nic.note_traffic_class(traffic_class.try_into().unwrap_or(0));
        let id = CREATED.fetch_add(1, Ordering::Relaxed);
        if let Some(gate) = gate() {
            gate.tell(Notice::ContextsMade { contexts: id, group: group.id });
        }
        out.write(Box::new(Contexts { group, id }));
        Ok(())
    })
}

extern "C" fn put(
    contexts: &Contexts,
    context: c_int,
    src_offset: u64,
    src: usize,
    bytes: usize,
    dst_offset: u64,
    dst: usize,
    peer: u32,
    out: Posted,
) -> Code {
    let payload = payload(location(src, src_offset), location(dst, dst_offset), bytes);
    contexts.post(context, peer, false, out, || Ok(Operation::Put { payload, signal: None }))
}

pub extern "C" fn put_signal(
    contexts: &Contexts,
    context: c_int,
    src_offset: u64,
    src: usize,
    bytes: usize,
    dst_offset: u64,
    dst: usize,
    peer: u32,
    cell_offset: u64,
    cells: usize,
    value: u64,
    operation: u32,
    strong: bool,
    out: Posted,
) -> Code {
    let payload = payload(location(src, src_offset), location(dst, dst_offset), bytes);
    let signal = signal(location(cells, cell_offset), value, operation, strong);
    contexts.post(context, peer, operation == group::SIGNAL_INC, out, || {
        Ok(Operation::Put { payload, signal: signal? })
    })
}

extern "C" fn get(
    contexts: &Contexts,
    context: c_int,
    remote_offset: u64,
    remote: usize,
    bytes: usize,
    local_offset: u64,
    local: usize,
    peer: u32,
    out: Posted,
) -> Code {
    let (from, to) = (location(remote, remote_offset), location(local, local_offset));
    contexts
        .post(context, peer, false, out, || Ok(Operation::Get { from, to, bytes: bytes as u64 }))
}

/// A get is visible by the time it is done, so there is nothing to wait for.
extern "C" fn flush(
    contexts: &Contexts,
    context: c_int,
    _: usize,
    peer: u32,
    out: Out<Opaque>,
) -> Code {
    TraceEvent {
        what: What::Descriptor,
        connection: context as u32,
        peer,
        ..TraceEvent::default()
    }
    .emit(Tracepoint::Flush);
    out.write(std::ptr::null_mut());
    entry(|| {
        gate().iter().for_each(|gate| gate.note_flush(contexts.route(context, peer)));
        Ok(())
    })
}

/// The two versions differ in the signatures of three entries.
#[repr(C)]
#[rustfmt::skip]
pub struct Table<Create, Register, PutSignal> {
    name: Name,
    init: extern "C" fn(Out<Opaque>, u64, Opaque) -> Code,
    devices: extern "C" fn(Out<c_int>) -> Code,
    properties: extern "C" fn(c_int, Out<PropertiesV12>) -> Code,
    listen: extern "C" fn(Opaque, c_int, Out<Handle>, Out<Box<Listener>>) -> Code,
    connect: unsafe extern "C" fn(Opaque, *const &Handle, c_int, c_int, &Listener, Out<Box<Group>>) -> Code,
    create_contexts: Create,
    register: Register,
    register_dma_buf: Absent,
    deregister: extern "C" fn(&Group, usize) -> Code,
    destroy_contexts: extern "C" fn(Option<Box<Contexts>>) -> Code,
    close_endpoint: extern "C" fn(Option<Box<Group>>) -> Code,
    close_listener: extern "C" fn(Option<Box<Listener>>) -> Code,
    put: extern "C" fn(&Contexts, c_int, u64, usize, usize, u64, usize, u32, Posted) -> Code,
    put_signal: PutSignal,
    get: extern "C" fn(&Contexts, c_int, u64, usize, usize, u64, usize, u32, Posted) -> Code,
    flush: extern "C" fn(&Contexts, c_int, usize, u32, Out<Opaque>) -> Code,
    test: unsafe extern "C" fn(Opaque, *mut Request, Out<c_int>) -> Code,
    progress: Absent,
    query_last_error: extern "C" fn(Opaque, Out<bool>) -> Code,
    finalize: extern "C" fn(Opaque) -> Code,
}

pub const fn table<Create, Register, PutSignal>(
    create_contexts: Create,
    register: Register,
    put_signal: PutSignal,
) -> Table<Create, Register, PutSignal> {
    Table {
        name: NAME,
        init: group::init,
        devices: properties::devices,
        properties: properties::one_sided_v12,
        listen: group::listen,
        connect: group::connect,
        create_contexts,
        register,
        register_dma_buf: None,
        deregister: group::deregister,
        destroy_contexts: close,
        close_endpoint: close,
        close_listener: close,
        put,
        put_signal,
        get,
        flush,
        test: group::test,
        progress: None,
        query_last_error: group::query_last_error,
        finalize: ignore,
    }
}
