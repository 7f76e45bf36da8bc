//! The GIN and RMA tables. Two ranks, a thread each, send to each other.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use crate::layouts::*;
use crate::{call, describe, install, pattern, until};

const BYTES: usize = 1 << 20;
const PROXY_DEVICE: c_int = 2;
const CELL: u64 = 16;
const ADDEND: u64 = 5 << 32;

/// Source offset, size and destination offset. One is small and one goes in several segments.
type Transfer = (u64, usize, u64);
const PLAIN: Transfer = (3, 700_001, 4099);
const SIGNALLED: Transfer = (800_000, 77, 9);
const EMPTY: Transfer = (0, 0, 0);
const FETCHED: Transfer = (11, 5000, 900_001);

type Handle = [u8; HANDLE_BYTES];

struct Rank {
    rank: c_int,
    peer: u32,
    to_peer: Sender<Handle>,
    from_peer: Receiver<Handle>,
    src: Vec<u8>,
    dst: Vec<u8>,
    cells: Vec<u64>,
}

fn source_of(rank: usize) -> Vec<u8> {
    pattern(12345 * rank, BYTES)
}

impl Rank {
    /// Both ranks' handles, by rank. It fails, and does not hang, if the peer has panicked.
    fn exchange(&self, mine: Handle) -> [Handle; 2] {
        self.to_peer.send(mine).unwrap();
        let theirs = self.from_peer.recv().unwrap();
        if self.rank == 0 { [mine, theirs] } else { [theirs, mine] }
    }

    fn barrier(&self) {
        self.exchange([0; _]);
    }

    fn regions(&mut self) -> [(Ptr, usize); 3] {
        [
            (self.src.as_mut_ptr().cast(), BYTES),
            (self.dst.as_mut_ptr().cast(), BYTES),
            (self.cells.as_mut_ptr().cast(), 8 * self.cells.len()),
        ]
    }
}

/// Runs `body` on both ranks. Each must then hold `transfers` from the other, and nothing else.
fn on_two_ranks(transfers: &[Transfer], body: impl Fn(&mut Rank) + Sync) {
    install();
    let ((to_0, from_1), (to_1, from_0)) = (channel(), channel());
    thread::scope(|scope| {
        for (rank, to_peer, from_peer) in [(0, to_1, from_1), (1, to_0, from_0)] {
            let body = &body;
            scope.spawn(move || {
                let (src, dst, cells) = (source_of(rank), vec![0; BYTES], vec![0; 4]);
                let peer = 1 - rank as u32;
                let mut me =
                    Rank { rank: rank as c_int, peer, to_peer, from_peer, src, dst, cells };
                body(&mut me);
                let (theirs, mut expected) = (source_of(1 - rank), vec![0; BYTES]);
                for &(from, bytes, to) in transfers {
                    expected[to as usize..][..bytes]
                        .copy_from_slice(&theirs[from as usize..][..bytes]);
                }
                assert_eq!(me.dst.iter().zip(&expected).position(|(a, b)| a != b), None);
                assert_eq!(me.cells, [0, 0, ADDEND + 1, 0]);
            });
        }
    });
}

/// Posts a request and tests it until it is done or has failed.
///
/// # Safety
/// `post` must make a request that `test` takes, on `group`.
unsafe fn finish(
    test: unsafe extern "C" fn(Ptr, Ptr, *mut c_int) -> Code,
    group: Ptr,
    post: impl FnOnce(Out) -> Code,
) -> Code {
    let (mut request, mut done) = (null_mut(), 0);
    let mut code = post(&mut request);
    until(|| {
        if code == SUCCESS {
            // SAFETY: the caller's promise, and the request is not done yet.
            code = unsafe { test(group, request, &mut done) };
        }
        code != SUCCESS || done == 1
    });
    code
}

/// The life of a GIN table. The closures call the three entries in which the versions differ.
///
/// # Safety
/// `gin` must be a table of the plugin, and the closures must pass their arguments on to it.
unsafe fn use_gin<C, P, S>(
    gin: &Gin<C, P, S>,
    me: &mut Rank,
    connect: impl Fn(Ptr, *mut Ptr, c_int, Ptr, Out) -> Code,
    put: impl Fn(Ptr, [Ptr; 3], Transfer, u32, Out) -> Code,
    put_signal: impl Fn(Ptr, [Ptr; 3], Transfer, u32, u32, Out) -> Code,
) {
    assert!(gin.create_context.is_null() && gin.register_dma_buf.is_null());
    let [mut context, mut listener, mut group] = [null_mut(); 3];
    let (mut handle, mut has_error, peer) = ([0; HANDLE_BYTES], true, me.peer);
    // SAFETY: the calls come in NCCL's order, and the memory outlives its registration.
    unsafe {
        let device = describe(gin.name, gin.devices, gin.properties);
        assert_eq!(
            (device.device_type, device.memory_kinds),
            (PROXY_DEVICE, HOST_MEMORY | CUDA_MEMORY)
        );
        call!(gin.init, &mut context, 1, null_mut());
        call!(gin.listen, context, 0, handle.as_mut_ptr().cast(), &mut listener);
        let mut handles = me.exchange(handle);
        let mut handles: [Ptr; 2] = handles.each_mut().map(|it| it.as_mut_ptr().cast());
        call!(connect, context, handles.as_mut_ptr(), me.rank, listener, &mut group);
        call!(gin.close_listener, listener);
        let registered = me.regions().map(|(address, bytes)| {
            let [mut for_host, mut for_device] = [null_mut(); 2];
            call!(
                gin.register,
                group,
                address,
                bytes,
                HOST_MEMORY,
                0,
                &mut for_host,
                &mut for_device
            );
            assert!(!for_host.is_null() && for_device == for_host);
            for_host
        });
        me.barrier();

        call!(finish, gin.test, group, |out| put(group, registered, PLAIN, peer, out));
        for (transfer, operation) in [(SIGNALLED, ADD), (EMPTY, INCREMENT)] {
            call!(finish, gin.test, group, |out| put_signal(
                group, registered, transfer, peer, operation, out
            ));
        }
        call!(gin.progress, group);
        call!(gin.last_error, group, &mut has_error);
        assert!(!has_error);
        let unknown =
            finish(gin.test, group, |out| put_signal(group, registered, EMPTY, peer, 3, out));
        let nobody = finish(gin.test, group, |out| put(group, registered, PLAIN, 2, out));
        assert_eq!([unknown, nobody], [SYSTEM_ERROR; 2]);
        me.barrier();

        registered.into_iter().for_each(|region| call!(gin.deregister, group, region));
        call!(gin.destroy_context, group);
        call!(gin.close_group, group);
        call!(gin.finalize, context);
    }
}

#[test]
fn gin_v11_puts_and_signals() {
    // SAFETY: the table is constant, and each closure passes its arguments on.
    on_two_ranks(&[PLAIN, SIGNALLED], |me| unsafe {
        let gin = &ncclGinPlugin_v11;
        use_gin(
            gin,
            me,
            |context, handles, rank, listener, out| {
                (gin.connect)(context, handles, 2, rank, listener, out)
            },
            |group, [src, dst, _], (from, bytes, to), peer, out| {
                (gin.put)(group, from, src, bytes, to, dst, peer, out)
            },
            |group, [src, dst, cells], (from, bytes, to), peer, op, out| {
                (gin.put_signal)(
                    group, from, src, bytes, to, dst, peer, CELL, cells, ADDEND, op, out,
                )
            },
        )
    });
}

#[test]
fn gin_v12_puts_and_signals() {
    // SAFETY: the table is constant, and each closure passes its arguments on.
    on_two_ranks(&[PLAIN, SIGNALLED], |me| unsafe {
        let gin = &ncclGinPlugin_v12;
        use_gin(
            gin,
            me,
            |context, handles, rank, listener, out| {
                (gin.connect)(context, handles, 2, rank, 4, 64, listener, out)
            },
            |group, [src, dst, _], (from, bytes, to), peer, out| {
                (gin.put)(group, from, src, bytes, to, dst, peer, 3, out)
            },
            |group, [src, dst, cells], (from, bytes, to), peer, op, out| {
                let put_signal = gin.put_signal;
                put_signal(group, from, src, bytes, to, dst, peer, CELL, cells, ADDEND, op, 3, out)
            },
        )
    });
}

/// The life of a table that has contexts and gets.
///
/// # Safety
/// As for [`use_gin`].
unsafe fn use_contexts<C, R, S>(
    table: &WithContexts<C, R, S>,
    me: &mut Rank,
    create_context: impl Fn(Ptr, Out) -> Code,
    register: impl Fn(Ptr, Ptr, usize, Out) -> Code,
    put_signal: impl Fn(Ptr, [Ptr; 3], Transfer, u32, u32, Out) -> Code,
) {
    // SAFETY: the calls come in NCCL's order, and the memory outlives its registration.
    unsafe {
        assert!(table.register_dma_buf.is_null() && table.progress.is_null());
        let device = describe(table.name, table.devices, table.properties);
        assert_eq!((device.device_type, device.ids), (PROXY_DEVICE, [-1; 2]));
        let [mut context, mut listener, mut group, mut contexts] = [null_mut(); 4];
        let (mut handle, mut has_error, peer) = ([0; HANDLE_BYTES], true, me.peer);
        call!(table.init, &mut context, 1, null_mut());
        call!(table.listen, context, 0, handle.as_mut_ptr().cast(), &mut listener);
        let mut handles = me.exchange(handle);
        let mut handles: [Ptr; 2] = handles.each_mut().map(|it| it.as_mut_ptr().cast());
        call!(table.connect, context, handles.as_mut_ptr(), 2, me.rank, listener, &mut group);
        call!(table.close_listener, listener);
        call!(create_context, group, &mut contexts);
        let [src, dst, cells] = me.regions().map(|(address, bytes)| {
            let mut region = null_mut();
            call!(register, group, address, bytes, &mut region);
            region
        });
        me.barrier();

        let (from, bytes, to) = PLAIN;
        call!(finish, table.test, group, |out| (table.put)(
            contexts, 3, from, src, bytes, to, dst, peer, out
        ));
        // NCCL names no memory in a signal that has no payload.
        let alone = [null_mut(), null_mut(), cells];
        for (regions, transfer, op) in
            [([src, dst, cells], SIGNALLED, ADD), (alone, EMPTY, INCREMENT)]
        {
            call!(finish, table.test, group, |out| put_signal(
                contexts, regions, transfer, peer, op, out
            ));
        }
        let (from, bytes, to) = FETCHED;
        call!(finish, table.test, group, |out| (table.get)(
            contexts, 3, from, src, bytes, to, dst, peer, out
        ));
        let mut request = dst;
        call!(table.flush, contexts, 3, dst, peer, &mut request);
        assert!(request.is_null(), "a flush leaves nothing to test");
        call!(table.last_error, contexts, &mut has_error);
        assert!(!has_error);
        me.barrier();

        [src, dst, cells].into_iter().for_each(|region| call!(table.deregister, group, region));
        call!(table.destroy_context, contexts);
        call!(table.close_group, group);
        call!(table.finalize, context);
    }
}

#[test]
fn gin_v13_puts_signals_and_gets() {
    // SAFETY: the table is constant, and each closure passes its arguments on.
    on_two_ranks(&[PLAIN, SIGNALLED, FETCHED], |me| unsafe {
        let gin = &ncclGinPlugin_v13;
        use_contexts(
            gin,
            me,
            |group, out| (gin.create_context)(group, &mut [8, 8, 4, 0, -1], out, null_mut()),
            |group, address, bytes, for_host| {
                let mut for_device = null_mut();
                let code = (gin.register)(
                    group,
                    address,
                    bytes,
                    HOST_MEMORY,
                    0,
                    for_host,
                    &mut for_device,
                );
                assert!(!for_device.is_null() && for_device == *for_host);
                code
            },
            |contexts, [src, dst, cells], (from, bytes, to), peer, op, out| {
                let put_signal = gin.put_signal;
                put_signal(
                    contexts, 3, from, src, bytes, to, dst, peer, CELL, cells, ADDEND, op, out,
                )
            },
        )
    });
}

#[test]
fn rma_v14_puts_signals_and_gets() {
    // SAFETY: the table is constant, and each closure passes its arguments on.
    on_two_ranks(&[PLAIN, SIGNALLED, FETCHED], |me| unsafe {
        let rma = &ncclRmaPlugin_v14;
        use_contexts(
            rma,
            me,
            |group, out| (rma.create_context)(group, &mut [4, -1, 1], out),
            |group, address, bytes, out| (rma.register)(group, address, bytes, HOST_MEMORY, 0, out),
            |contexts, [src, dst, cells], (from, bytes, to), peer, op, out| {
                let (put_signal, strong) = (rma.put_signal, op == ADD);
                put_signal(
                    contexts, 3, from, src, bytes, to, dst, peer, CELL, cells, ADDEND, op, strong,
                    out,
                )
            },
        )
    });
}
