//! Version 11 of the two-sided interface, for host memory. NCCL before 2.29.7 takes a GIN plugin
//! only from a library that has this too, and then sends its collectives through it.

use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use crate::core::{Caller, Listener};
use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::plugin::boundary::{
    Absent, Code, Handle, NAME, Name, Opaque, SUCCESS, close, contact_in, entry, ignore,
};
use crate::plugin::group::{self, Out};
use crate::plugin::installed;
use crate::plugin::properties::{self, PropertiesV11};

const LENGTH_BYTES: usize = size_of::<usize>();

/// On the wire, a length and then that many bytes.
struct Message {
    id: u64,
    buffer: *mut u8,
    capacity: usize,
    length: [u8; LENGTH_BYTES],
    moved: usize,
}

// SAFETY: NCCL lends the buffer to the plugin, not to a thread, until the message is done.
unsafe impl Send for Message {}

/// One direction of a connection. Messages move in the order posted.
pub struct Stream {
    socket: TcpStream,
    sending: bool,
    queue: VecDeque<Message>,
    lengths_done: HashMap<u64, usize>,
    posted: u64,
}

type Shared = Arc<Mutex<Stream>>;

pub struct Ticket {
    stream: Shared,
    id: u64,
}

impl Stream {
    fn open(socket: TcpStream, sending: bool) -> Result<Box<Shared>> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let (queue, lengths_done) = Default::default();
        Ok(Box::new(Arc::new(Mutex::new(Self { socket, sending, queue, lengths_done, posted: 0 }))))
    }

    fn progress(&mut self) -> Result<()> {
        while let Some(message) = self.queue.front_mut() {
            let length = usize::from_le_bytes(message.length);
            let rest = match message.moved.checked_sub(LENGTH_BYTES) {
                None => &mut message.length[message.moved..],
                Some(moved) if moved == length => {
                    self.lengths_done.insert(message.id, length);
                    self.queue.pop_front();
                    continue;
                }
                Some(moved) => {
                    ensure!(
                        length <= message.capacity,
                        "{length} bytes for a buffer of {}",
                        message.capacity
                    );
                    // SAFETY: within the buffer that `post` was lent.
                    unsafe {
                        std::slice::from_raw_parts_mut(message.buffer.add(moved), length - moved)
                    }
                }
            };
            match if self.sending { self.socket.write(rest) } else { self.socket.read(rest) } {
                Ok(0) => return Err(io::Error::from(ErrorKind::UnexpectedEof).into()),
                Ok(count) => message.moved += count,
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// # Safety
/// `capacity` bytes at `buffer` must be the plugin's until the ticket is reported done.
unsafe fn post(shared: &Shared, buffer: *mut u8, capacity: usize, out: Out<Box<Ticket>>) -> Code {
    entry(|| {
        installed()?.nic.note_request();
        let mut stream = shared.lock();
        stream.posted += 1;
        let id = stream.posted;
        stream.queue.push_back(Message {
            id,
            buffer,
            capacity,
            length: capacity.to_le_bytes(),
            moved: 0,
        });
        out.write(Box::new(Ticket { stream: shared.clone(), id }));
        Ok(())
    })
}

extern "C" fn init(
    context: Out<Opaque>,
    comm_id: u64,
    _: Opaque,
    logger: Opaque,
    _: Opaque,
) -> Code {
    group::init(context, comm_id, logger)
}

extern "C" fn connect(
    _: Opaque,
    _: c_int,
    handle: &Handle,
    out: Out<Box<Shared>>,
    _: Opaque,
) -> Code {
    entry(|| {
        installed()?.nic.note_connection();
        out.write(Stream::open(contact_in(handle)?.dial(Caller::default())?, true)?);
        Ok(())
    })
}

/// Gives null until the peer has called, and NCCL asks again.
extern "C" fn accept(listener: &mut Listener, out: Out<Option<Box<Shared>>>, _: Opaque) -> Code {
    entry(|| {
        out.write(listener.admit()?.map(|caller| Stream::open(caller.socket, false)).transpose()?);
        Ok(())
    })
}

extern "C" fn register(_: Opaque, _: Opaque, _: usize, kind: c_int, handle: Out<usize>) -> Code {
    handle.write(0);
    entry(|| {
        ensure!(kind == properties::HOST_POINTER, "two-sided transfers take only host memory");
        Ok(())
    })
}

extern "C" fn deregister(_: Opaque, _: usize) -> Code {
    SUCCESS
}

/// # Safety
/// As for [`post`].
unsafe extern "C" fn send(
    stream: &Shared,
    data: *mut u8,
    bytes: usize,
    _tag: c_int,
    _: Opaque,
    _: Opaque,
    out: Out<Box<Ticket>>,
) -> Code {
    // SAFETY: the caller's promise.
    unsafe { post(stream, data, bytes, out) }
}

/// The properties allow one buffer to a receive.
///
/// # Safety
/// As for [`post`].
unsafe extern "C" fn receive(
    stream: &Shared,
    _buffers: c_int,
    data: &*mut u8,
    capacity: &usize,
    _tags: Opaque,
    _: Opaque,
    _: Opaque,
    out: Out<Box<Ticket>>,
) -> Code {
    // SAFETY: the caller's promise.
    unsafe { post(stream, *data, *capacity, out) }
}

/// # Safety
/// `ticket` must come from `post`, and must not be used again once it was reported done.
unsafe extern "C" fn test(
    ticket: *mut Ticket,
    done: Out<c_int>,
    bytes: Option<Out<c_int>>,
) -> Code {
    entry(|| {
        let length = {
            // SAFETY: the caller's promise.
            let Ticket { stream, id } = unsafe { &*ticket };
            let mut stream = stream.lock();
            if !stream.lengths_done.contains_key(id) {
                stream.progress()?;
            }
            stream.lengths_done.remove(id)
        };
        done.write(length.is_some().into());
        if let Some(length) = length {
            bytes.map(|bytes| length.try_into().map(|length| bytes.write(length))).transpose()?;
            // SAFETY: `post` boxed it, and this is its last use.
            drop(unsafe { Box::from_raw(ticket) });
        }
        Ok(())
    })
}

#[repr(C)]
#[rustfmt::skip]
pub struct NetV11 {
    name: Name,
    init: extern "C" fn(Out<Opaque>, u64, Opaque, Opaque, Opaque) -> Code,
    devices: extern "C" fn(Out<c_int>) -> Code,
    properties: extern "C" fn(c_int, Out<PropertiesV11>) -> Code,
    listen: extern "C" fn(Opaque, c_int, Out<Handle>, Out<Box<Listener>>) -> Code,
    connect: extern "C" fn(Opaque, c_int, &Handle, Out<Box<Shared>>, Opaque) -> Code,
    accept: extern "C" fn(&mut Listener, Out<Option<Box<Shared>>>, Opaque) -> Code,
    register: extern "C" fn(Opaque, Opaque, usize, c_int, Out<usize>) -> Code,
    register_dma_buf: Absent,
    deregister: extern "C" fn(Opaque, usize) -> Code,
    send: unsafe extern "C" fn(&Shared, *mut u8, usize, c_int, Opaque, Opaque, Out<Box<Ticket>>) -> Code,
    receive: unsafe extern "C" fn(&Shared, c_int, &*mut u8, &usize, Opaque, Opaque, Opaque, Out<Box<Ticket>>) -> Code,
    /// Only for GPU memory.
    flush: Absent,
    test: unsafe extern "C" fn(*mut Ticket, Out<c_int>, Option<Out<c_int>>) -> Code,
    close_sender: extern "C" fn(Option<Box<Shared>>) -> Code,
    close_receiver: extern "C" fn(Option<Box<Shared>>) -> Code,
    close_listener: extern "C" fn(Option<Box<Listener>>) -> Code,
    device_registration: Absent,
    receive_consumed: Absent,
    merge_devices: Absent,
    finalize: extern "C" fn(Opaque) -> Code,
    set_attributes: Absent,
}

#[unsafe(no_mangle)]
pub static ncclNetPlugin_v11: NetV11 = NetV11 {
    name: NAME,
    init,
    devices: properties::devices,
    properties: properties::two_sided_v11,
    listen: group::listen,
    connect,
    accept,
    register,
    register_dma_buf: None,
    deregister,
    send,
    receive,
    flush: None,
    test,
    close_sender: close,
    close_receiver: close,
    close_listener: close,
    device_registration: None,
    receive_consumed: None,
    merge_devices: None,
    finalize: ignore,
    set_attributes: None,
};
