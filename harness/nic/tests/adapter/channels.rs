//! Completion channels.

use std::ffi::c_int;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::{AtomicBool, Ordering};

use gin_nic::verbs::sys::*;
use libc::{EAGAIN, EBUSY};

use crate::rig::pair::{Cq, Qp};
use crate::rig::request::{Request, send, write};
use crate::rig::{Rig, call, errno};

const CQ_CONTEXT: usize = 0x1234;
const ANY: c_int = 0;
const SOLICITED: c_int = 1;

/// A queue pair whose receives complete in a queue with a channel.
struct Listener {
    channel: *mut ibv_comp_channel,
    cq: Cq,
    qp: Qp,
    peer: Qp,
}

impl Listener {
    fn new(rig: &Rig) -> Self {
        // SAFETY: the device is open.
        let (channel, cq) = unsafe {
            let channel = call!(ibv_create_comp_channel(rig.context));
            rig.keep(channel, "ibv_destroy_comp_channel").unwrap();
            libc::fcntl((*channel).fd, libc::F_SETFL, libc::O_NONBLOCK);
            let cq_context = without_provenance_mut(CQ_CONTEXT);
            (channel, call!(ibv_create_cq(rig.context, 64, cq_context, channel, 0)))
        };
        let cq = Cq(rig.keep(cq, "ibv_destroy_cq").unwrap());
        let qp = rig.try_qp(|init| init.recv_cq = cq.0).unwrap();
        Self { channel, cq, qp, peer: rig.peer_of(qp) }
    }

    fn arm(&self, which: c_int) {
        // SAFETY: the rig keeps the queue and its device.
        let status =
            unsafe { (*(*self.cq.0).context).ops.req_notify_cq.unwrap()(self.cq.0, which) };
        assert_eq!(status, 0);
    }

    /// The receive is complete, and its event raised, before the sender hears of it.
    fn deliver(&self, request: Request) {
        self.qp.receive(0, &[]);
        self.peer.succeeds(request);
    }

    /// Fetches an event if there is one, and does not acknowledge it.
    fn fetch(&self) -> bool {
        let (mut cq, mut cq_context) = (null_mut(), null_mut());
        // SAFETY: the rig keeps the channel.
        let (is_readable, status) = unsafe {
            let mut watched =
                libc::pollfd { fd: (*self.channel).fd, events: libc::POLLIN, revents: 0 };
            let is_readable = libc::poll(&mut watched, 1, 0) == 1;
            (is_readable, call!(ibv_get_cq_event(self.channel, &mut cq, &mut cq_context)))
        };
        if is_readable {
            assert_eq!((status, cq, cq_context as usize), (0, self.cq.0, CQ_CONTEXT));
        } else {
            assert_eq!((status, errno()), (-1, EAGAIN));
        }
        is_readable
    }

    fn acknowledge(&self, count: u32) {
        // SAFETY: the queue cannot go while it has events that await this.
        unsafe { call!(ibv_ack_cq_events(self.cq.0, count)) };
    }

    /// Fetches and acknowledges all.
    fn events(&self) -> u32 {
        let count = (0..).take_while(|_| self.fetch()).count() as u32;
        self.acknowledge(count);
        count
    }
}

#[test]
fn each_arming_gives_one_event_for_a_later_completion() {
    let rig = Rig::new();
    let listener = Listener::new(&rig);
    listener.deliver(send(&[]));
    listener.arm(ANY);
    assert_eq!(listener.events(), 0);
    (0..3).for_each(|_| listener.deliver(send(&[])));
    assert_eq!(listener.events(), 1);
    for _ in 0..2 {
        listener.arm(ANY);
        listener.arm(ANY);
        listener.deliver(send(&[]));
    }
    assert_eq!((listener.events(), listener.cq.poll(64).unwrap().len()), (2, 6));
}

#[test]
fn a_queue_may_wait_only_for_solicited_completions_and_errors() {
    let rig = Rig::new();
    let (listener, to) = (Listener::new(&rig), rig.buffer(1));
    for request in [send(&[]), write(&[], to).immediate(1)] {
        listener.arm(SOLICITED);
        listener.deliver(request.clone());
        assert_eq!(listener.events(), 0);
        listener.deliver(request.flag(IBV_SEND_SOLICITED));
        assert_eq!(listener.events(), 1);
    }
    for order in [[ANY, SOLICITED], [SOLICITED, ANY]] {
        order.into_iter().for_each(|which| listener.arm(which));
        listener.deliver(send(&[]));
        assert_eq!(listener.events(), 1);
    }
    listener.arm(SOLICITED);
    listener.qp.receive(0, &[]);
    listener.qp.enter(IBV_QPS_ERR);
    assert_eq!(listener.events(), 1);
}

#[test]
fn destruction_takes_back_unfetched_events_and_waits_for_the_others() {
    let rig = Rig::new();
    let listener = Listener::new(&rig);
    for _ in 0..3 {
        listener.arm(ANY);
        listener.deliver(send(&[]));
    }
    assert!(listener.fetch() && listener.fetch());
    assert_eq!([rig.destroy(listener.qp.raw), rig.destroy(listener.channel)], [0, EBUSY]);
    rig.forget(listener.cq.0);
    let (cq, is_gone) = (listener.cq.0 as usize, AtomicBool::new(false));
    std::thread::scope(|scope| {
        // SAFETY: the only other calls on it acknowledge events.
        let destroy = || unsafe { call!(ibv_destroy_cq(cq as *mut _)) };
        let is_gone = &is_gone;
        scope.spawn(move || is_gone.store(destroy() == 0, Ordering::SeqCst));
        listener.acknowledge(1);
        rig.let_the_adapter_run();
        assert!(!is_gone.load(Ordering::SeqCst));
        listener.acknowledge(1);
    });
    assert!(is_gone.into_inner() && !listener.fetch());
}

#[test]
fn acknowledging_too_many_events_is_a_finding() {
    let rig = Rig::new();
    let listener = Listener::new(&rig);
    listener.arm(ANY);
    listener.deliver(send(&[]));
    assert!(listener.fetch());
    listener.acknowledge(2);
    rig.finds(&["ibv_ack_cq_events", "2 events", "only 1"]);
}
