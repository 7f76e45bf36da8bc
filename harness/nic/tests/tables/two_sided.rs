//! The two-sided table. No call may block, so one thread plays both ends.

use std::ptr::null_mut;

use crate::layouts::*;
use crate::{call, describe, install, pattern, until};

const HOST_DEVICE: i32 = 0;
const TAG: i32 = 7;

/// Sends each of `messages` before any is received, into buffers with room to spare.
///
/// # Safety
/// `sender` and `receiver` must be the two ends of a connection of `net`.
unsafe fn carries_in_order(net: &NetV11, sender: Ptr, receiver: Ptr, mut messages: Vec<Vec<u8>>) {
    const SPARE: [u8; 9] = [0xee; _];
    let mut buffers: Vec<_> =
        messages.iter().map(|it| vec![SPARE[0]; it.len() + SPARE.len()]).collect();
    let (mut pending, mut registered) = (Vec::new(), Vec::new());
    // SAFETY: the caller's promise. Every buffer outlives its request, which is not tested again
    // once it is done.
    unsafe {
        let mut register = |end: Ptr, buffer: &mut Vec<u8>| {
            let (data, mut region): (Ptr, _) = (buffer.as_mut_ptr().cast(), null_mut());
            call!(net.register, end, data, buffer.len(), HOST_MEMORY, &mut region);
            registered.push((end, region));
            (data, buffer.len(), region, null_mut())
        };
        for message in &mut messages {
            let (data, bytes, region, mut request) = register(sender, message);
            call!(net.send, sender, data, bytes, TAG, region, null_mut(), &mut request);
            pending.push((request, bytes));
        }
        for buffer in &mut buffers {
            let (mut data, mut room, mut region, mut request) = register(receiver, buffer);
            let (mut tag, mut profile) = (TAG, null_mut());
            call!(
                net.receive,
                receiver,
                1,
                &mut data,
                &mut room,
                &mut tag,
                &mut region,
                &mut profile,
                &mut request
            );
            pending.push((request, room - SPARE.len()));
        }
        until(|| {
            pending.retain(|&(request, expected)| {
                let (mut done, mut bytes) = (-1, -1);
                call!(net.test, request, &mut done, &mut bytes);
                assert!(done == 0 || (done, bytes as usize) == (1, expected), "{done}, {bytes}");
                done == 0
            });
            pending.is_empty()
        });
        registered.into_iter().for_each(|(end, region)| call!(net.deregister, end, region));
    }
    for (message, buffer) in messages.iter().zip(buffers) {
        assert!(buffer == [message, &SPARE[..]].concat(), "the message of {} bytes", message.len());
    }
}

#[test]
fn net_v11_sends_and_receives() {
    install();
    let [mut context, mut listener, mut sender, mut offload, mut region] = [null_mut(); 5];
    let mut handle = [0u8; HANDLE_BYTES];
    let handle: Ptr = handle.as_mut_ptr().cast();
    // SAFETY: the table is constant, and the calls come in NCCL's order.
    unsafe {
        let net = &ncclNetPlugin_v11;
        let unused = [
            net.register_dma_buf,
            net.flush,
            net.device_registration,
            net.receive_consumed,
            net.merge_devices,
            net.set_attributes,
        ];
        assert!(unused.iter().all(|entry| entry.is_null()));
        let device = describe(net.name, net.devices, net.properties);
        assert_eq!(
            (device.device_type, device.memory_kinds, device.max_receives),
            (HOST_DEVICE, HOST_MEMORY, 1)
        );
        call!(net.init, &mut context, 1, &mut -1, null_mut(), null_mut());
        call!(net.listen, context, 0, handle, &mut listener);
        let mut receiver = listener;
        call!(net.accept, listener, &mut receiver, &mut offload);
        assert!(receiver.is_null(), "nobody has called yet");
        call!(net.connect, context, 0, handle, &mut sender, &mut offload);
        until(|| {
            call!(net.accept, listener, &mut receiver, &mut offload);
            !receiver.is_null()
        });
        call!(net.close_listener, listener);

        // The largest is more than a socket holds.
        let messages = [100, 0, 8 << 20, 1].map(|bytes| pattern(bytes, bytes));
        carries_in_order(net, sender, receiver, messages.into());
        assert_eq!((net.register)(sender, handle, 8, CUDA_MEMORY, &mut region), SYSTEM_ERROR);

        call!(net.close_sender, sender);
        call!(net.close_receiver, receiver);
        call!(net.finalize, context);
    }
}
