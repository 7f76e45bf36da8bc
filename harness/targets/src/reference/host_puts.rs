//! The host-side one-sided calls, and their signals.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use gin_api::CommOptions;
use gin_api::target::stream_call::{HostPut, HostSignal, HostWait, Operation as Call};
use gin_device::Buffer;
use gin_nic::core::{HostMemory, Location, Signal};
use gin_nic::gin::{Operation, Payload, Source};

use crate::reference::fabric::{Fabric, invalid};
use crate::reference::window::{Registration, Windows, locate};

pub(crate) struct HostPuts {
    /// A word for each context, index and sender.
    signals: Arc<dyn Buffer>,
    registration: Registration,
    /// How much of each signal earlier waits have taken.
    taken: Vec<u64>,
    /// How many contexts, indices and ranks there are.
    bounds: [i32; 3],
}

/// A call whose arguments are good.
enum Checked {
    /// With the peer.
    Send(usize, Operation),
    /// For each signal, its position and how many more.
    Wait(Vec<(usize, u64)>),
    Other,
}

impl HostPuts {
    pub fn new(fabric: &Fabric, options: &CommOptions) -> Result<Self> {
        let bounds = [options.hostContexts, options.hostSignals, fabric.teams().ranks as i32];
        let bounds = bounds.map(|count| count.max(1));
        let count = bounds.iter().product::<i32>() as usize;
        let bytes = 8 * count as u64;
        let signals = fabric.device.allocate_mailbox(bytes)?;
        let memory = (&signals, Arc::new(HostMemory) as _);
        let registration = Registration::new(&fabric.endpoint, memory, 0, bytes)?;
        Ok(Self { signals, registration, taken: vec![0; count], bounds })
    }

    /// Refuses a one-sided call whose arguments are bad.
    pub fn check(&self, fabric: &Fabric, windows: &Windows, call: &Call) -> Result<()> {
        self.checked(fabric, windows, call).map(drop)
    }

    /// Carries out a one-sided call to its end.
    pub fn run(&mut self, fabric: &Fabric, windows: &Windows, call: &Call) -> Result<()> {
        match self.checked(fabric, windows, call)? {
            Checked::Send(peer, operation) => fabric.transfer(peer, operation),
            Checked::Wait(waits) => {
                for (position, count) in waits {
                    self.taken[position] += count;
                    let word = self.signals.range(8 * position as u64, 8)?;
                    // SAFETY: it is an aligned word of host memory, which the NIC changes atomically.
                    let signal = unsafe { AtomicU64::from_ptr(word as *mut u64) };
                    fabric.wait_until(|| signal.load(Ordering::Acquire) >= self.taken[position]);
                }
                fabric.endpoint.settle()
            }
            Checked::Other => Ok(()),
        }
    }

    fn checked(&self, fabric: &Fabric, windows: &Windows, call: &Call) -> Result<Checked> {
        let send = |signal: HostSignal, flags, payload| {
            let position = self.position(signal).and(require(flags == 0, "flags must be 0"));
            let own = HostSignal { peer: fabric.teams().rank as i32, ..signal };
            let address = 8 * position.and(self.position(own))? as u64;
            let cell = Location { key: self.registration.region, address };
            let raise = Some(Signal { cell, addend: 1, strong: true });
            Ok(Checked::Send(signal.peer as usize, Operation::Put { payload, signal: raise }))
        };
        let wait = |it: &HostWait| {
            require(it.count > 0, "a wait's count must be positive")?;
            Ok((self.position(it.signal())?, it.count as u64))
        };
        let (name, checked) = match call {
            Call::Put(put) => (
                "ncclPutSignal",
                payload(windows, put).and_then(|it| send(put.signal, put.flags, it)),
            ),
            Call::Signal(signal, flags) => ("ncclSignal", send(*signal, *flags, None)),
            Call::Wait(waits) => {
                let some = require(!waits.is_empty(), "there is no descriptor");
                let all = some.and_then(|()| waits.iter().map(wait).collect());
                ("ncclWaitSignal", all.map(Checked::Wait))
            }
            _ => return Ok(Checked::Other),
        };
        checked.map_err(|mistake| invalid(name, mistake))
    }

    fn position(&self, signal: HostSignal) -> Result<usize, Mistake> {
        let mut parts = [signal.context, signal.index, signal.peer].into_iter().zip(self.bounds);
        parts.try_fold(0, |position, (part, bound)| {
            require((0..bound).contains(&part), "there is no such context, signal or peer")?;
            Ok(position * bound as usize + part as usize)
        })
    }
}

type Mistake = &'static str;

fn require(holds: bool, otherwise: Mistake) -> Result<(), Mistake> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn payload(windows: &Windows, put: &HostPut) -> Result<Option<Payload>, Mistake> {
    let size = put.data_type.bytes().ok_or("there is no such data type")?;
    let bytes = put.count.saturating_mul(size);
    let (src, address) = locate(windows, put.src, bytes).ok_or("the source is in no window")?;
    let dst = windows.get(&put.window).ok_or("there is no such window")?;
    require(put.offset.saturating_add(bytes) <= dst.bytes, "the put ends outside its window")?;
    let from = Source::Region(Location { key: src.registration.region, address });
    let to = Location { key: dst.registration.region, address: put.offset };
    Ok((bytes > 0).then_some(Payload { from, to, bytes }))
}
