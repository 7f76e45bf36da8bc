//! Events, and what may still happen to an object that is being destroyed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gin_nic::verbs::sys::*;

use crate::mlx5::encoder::Entry;
use crate::rig::request::{fetch_add, write};
use crate::rig::{Rig, call, errno, wait_for};

fn has_event(rig: &Rig) -> bool {
    // SAFETY: the device is open, and the call is given one entry.
    unsafe {
        let fd = (*rig.context).async_fd;
        libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, 0) == 1
    }
}

#[test]
fn a_subscriber_is_told_of_an_error_completion_and_of_no_other() {
    const COOKIE: u64 = 0x1234_5678_9abc;
    let rig = Rig::new();
    let (sender, completions, _) = rig.queues();
    // SAFETY: the objects are live, and an event without data is its cookie.
    unsafe {
        let omit_data = 1;
        let channel = call!(mlx5dv_devx_create_event_channel(rig.context, omit_data));
        libc::fcntl((*channel).fd, libc::F_SETFL, libc::O_NONBLOCK);
        let subscribe =
            |object| call!(mlx5dv_devx_subscribe_devx_event(channel, object, 2, &mut 0, COOKIE));
        assert_eq!([sender.object, completions.object].map(subscribe), [libc::EOPNOTSUPP, 0]);
        let next = || {
            let mut cookie = 0u64;
            (call!(mlx5dv_devx_get_event(channel, (&raw mut cookie).cast(), 8)) == 8)
                .then_some(cookie)
        };
        sender.post([Entry::nop()]);
        completions.next();
        assert_eq!((next(), errno()), (None, libc::EAGAIN));
        sender.post([Entry::new(0x77)]);
        assert_eq!(wait_for("an event", next), COOKIE);
        call!(mlx5dv_devx_destroy_event_channel(channel));
    }
    assert!(completions.peek().is_some_and(|it| it.result.is_err()));
    rig.finds(&["opcode 0x77"]);
}

#[test]
fn destruction_waits_until_an_event_is_acknowledged() {
    let rig = Rig::new();
    let ((qp, _), buffer) = (rig.pair(), rig.buffer(8));
    qp.post([write(&[buffer], buffer.moved(8))]);
    let (mut event, is_gone) = (ibv_async_event::default(), AtomicBool::new(false));
    // SAFETY: the device is open, and the event names a queue pair that only this test uses.
    unsafe {
        assert_eq!(call!(ibv_get_async_event(rig.context, &mut event)), 0);
        let failed = event.element.qp as usize;
        rig.forget(event.element.qp);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                is_gone.store(call!(ibv_destroy_qp(failed as *mut _)) == 0, Ordering::SeqCst)
            });
            rig.let_the_adapter_run();
            let was_gone = is_gone.load(Ordering::SeqCst);
            call!(ibv_ack_async_event(&mut event));
            assert!(!was_gone);
        });
    }
    assert!(is_gone.into_inner());
    rig.finds(&["out of bounds"]);
}

#[test]
fn a_destroyed_queue_pair_leaves_its_memory_alone() {
    let rig = Rig::new();
    let cell = rig.buffer(8);
    for _ in 0..200 {
        let ((qp, _), result) = (rig.pair(), rig.buffer(8));
        qp.post([fetch_add(cell, 1, result)]);
        // An answer that came after these would be a finding.
        assert_eq!([rig.destroy(qp.raw), rig.destroy(result.mr)], [0, 0]);
    }
}

#[test]
fn the_descriptor_is_readable_only_while_an_event_is_left() {
    let rig = Rig::new();
    let buffer = rig.buffer(8);
    let failed = [(); 2].map(|()| {
        let (qp, peer) = rig.pair();
        assert_eq!(qp.status_of(write(&[buffer], buffer.moved(8))), IBV_WC_REM_ACCESS_ERR);
        rig.finds(&["out of bounds"]);
        peer
    });
    assert_eq!(rig.destroy(failed[0].raw), 0);
    assert!(has_event(&rig));
    assert_eq!(rig.destroy(failed[1].raw), 0);
    assert!(!has_event(&rig));
}

#[test]
fn an_event_that_races_with_destruction_never_names_a_freed_queue_pair() {
    let rig = Rig::new();
    let (buffer, context) = (rig.buffer(8), rig.context as usize);
    // SAFETY: the device is open.
    unsafe { libc::fcntl((*rig.context).async_fd, libc::F_SETFL, libc::O_NONBLOCK) };
    let deadline = Instant::now() + Duration::from_secs(1);
    let listen = || {
        let mut event = ibv_async_event::default();
        while Instant::now() < deadline {
            // SAFETY: the device is open, and the event's queue pair is not followed.
            unsafe {
                if call!(ibv_get_async_event(context as *mut _, &mut event)) != 0 {
                    std::thread::yield_now();
                    continue;
                }
                let is_live = (gin_nic::verbs::gin_tests_verbs.owns)(event.element.qp as usize);
                call!(ibv_ack_async_event(&mut event));
                assert!(is_live);
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(listen);
        while Instant::now() < deadline {
            let (qp, peer) = rig.pair();
            qp.post([write(&[buffer], buffer.moved(8))]);
            rig.finds(&["out of bounds"]);
            assert_eq!([rig.destroy(peer.raw), rig.destroy(qp.raw)], [0, 0]);
        }
    });
}
