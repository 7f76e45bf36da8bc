//! The worker's connection to its supervisor, and through it to the other ranks.

use std::io::BufReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use gin_api::engine::{Activity, Job};
use gin_api::{Condition, Fault, Finding, Placement};
use gin_nic::core::Nic;
use parking_lot::Mutex;

use crate::black_box::BlackBox;
use crate::faults;
use crate::protocol::{self, Bytes, Command, Message};

pub(crate) struct Uplink {
    reader: Mutex<BufReader<UnixStream>>,
    writer: Mutex<UnixStream>,
}

/// Without its supervisor a worker has nothing to do and nobody to tell.
fn orphaned() -> ! {
    // SAFETY: it ends the process at once, without the exit handlers that could wait for a kernel.
    unsafe { libc::_exit(1) }
}

impl Uplink {
    pub fn on_stdin() -> Result<Self> {
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        Ok(Self {
            reader: Mutex::new(BufReader::new(socket.try_clone()?)),
            writer: Mutex::new(socket),
        })
    }

    pub fn send(&self, message: &Message) {
        protocol::send(&*self.writer.lock(), message).unwrap_or_else(|_| orphaned());
    }

    pub fn receive(&self) -> Command {
        protocol::receive(&mut *self.reader.lock()).ok().flatten().unwrap_or_else(|| orphaned())
    }
}

pub(crate) struct Rank {
    pub uplink: Arc<Uplink>,
    pub placement: Placement,
    pub black_box: &'static BlackBox,
    pub nic: Option<Arc<Nic>>,
    pub fault: Option<Fault>,
    /// Whether rank 0 wants to hear of this task's kernels.
    pub times_kernels: AtomicBool,
    /// Whether rank 0 has heard of a kernel's start, and not yet of its end.
    pub is_in_kernel: AtomicBool,
}

impl Job for Rank {
    fn placement(&self) -> &Placement {
        &self.placement
    }

    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        self.uplink.send(&Message::Gather(Bytes(mine.to_vec())));
        match self.uplink.receive() {
            Command::Gathered(all) => {
                let mut all: Vec<_> = all.into_iter().map(|bytes| bytes.0).collect();
                all.resize(self.placement.ranks, Vec::new());
                all
            }
            other => panic!("{other:?} in the middle of an all-gather"),
        }
    }

    fn doing(&self, activity: Activity) {
        self.black_box.set_activity(&activity);
        // A rank goes on to something else only when its kernel has returned.
        if self.is_in_kernel.swap(false, Ordering::Relaxed) {
            self.uplink.send(&Message::KernelEnded);
        }
    }

    fn launching(&self) {
        self.black_box.set_awaiting_kernels();
        if self.times_kernels.load(Ordering::Relaxed) {
            self.is_in_kernel.store(true, Ordering::Relaxed);
            self.uplink.send(&Message::KernelStarted);
        }
    }

    fn polled_in_vain(&self) {
        self.black_box.count_host_poll();
    }

    fn expect_brief_kernels(&self, are_brief: bool) {
        self.black_box.set_brief_kernels(are_brief);
    }

    fn communicating(&self) {
        if let Some(fault) = self.fault {
            faults::before_traffic(fault, &self.placement);
        }
    }

    fn closing(&self) {
        self.uplink.send(&Message::Closing);
    }

    fn record(&self, finding: Finding) {
        self.uplink.send(&Message::Found(finding));
    }

    fn compiling(&self, done: usize, total: usize) {
        self.uplink.send(&Message::Compiling { done, total });
    }

    fn ask_for_chaos(&self, wanted: bool) {
        self.nic.iter().for_each(|nic| nic.ask_for_chaos(wanted));
    }

    fn nic_registrations(&self) -> usize {
        self.nic.as_ref().map_or(0, |nic| nic.registrations())
    }

    fn nic_queue_pairs_made(&self) -> usize {
        self.nic.as_ref().map_or(0, |nic| nic.pairs_made())
    }

    fn take_nic_traffic_classes(&self) -> Vec<u32> {
        self.nic.iter().flat_map(|nic| nic.take_traffic_classes()).collect()
    }

    fn set_nic_condition(&self, condition: Condition) {
        if let Some(nic) = &self.nic {
            nic.set_condition(condition);
        }
    }
}
