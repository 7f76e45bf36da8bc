//! How a request from a kernel becomes an operation of the NIC.

use gin_kernels::abi::{AtomicOp, OFFSET_BITS, Operand, Request};
use gin_nic::core::{Atomic, Change, Key, Location, Signal};
use gin_nic::gin::{Operation, Payload, Source};

use crate::reference::mailbox::{Descriptor, Mailbox};

pub(crate) struct Routes {
    pub rank: usize,
    pub first_context: u64,
    pub signal_region: Key,
    pub mailbox_region: Key,
    pub signals_per_context: u64,
    pub counters_per_context: usize,
}

fn location(place: u64) -> Location {
    Location { key: (place >> OFFSET_BITS) as Key, address: place & ((1 << OFFSET_BITS) - 1) }
}

impl Routes {
    /// `None` for a request that the proxy carries out itself.
    pub fn operation(&self, d: &Descriptor) -> Option<Operation> {
        let (remote, local) = (location(d[Operand::Remote]), location(d[Operand::Local]));
        let bytes = d.bytes();
        let put = |payload| Operation::Put { payload, signal: self.signal(d) };
        Some(match d.request {
            Request::Signal => put(None),
            Request::Put => put(Some(Payload { from: Source::Region(local), to: remote, bytes })),
            Request::PutInline => {
                put(Some(Payload { from: Source::Inline(d[Operand::Local]), to: remote, bytes }))
            }
            Request::Get => Operation::Get { from: remote, to: local, bytes },
            Request::GetScalars => {
                let offset = Mailbox::landing(d[Operand::Notify] - 1);
                let to = Location { key: self.mailbox_region, address: offset };
                Operation::Get { from: remote, to, bytes }
            }
            Request::Atomic => Operation::Atomic { cell: remote, atomic: self.atomic(d) },
            Request::Fence | Request::Quiet | Request::Exit => return None,
        })
    }

    fn signal(&self, d: &Descriptor) -> Option<Signal> {
        let cell = match location(d[Operand::Cell]) {
            Location { key: 0, address: offset } => {
                let id = offset.checked_sub(1)?;
                let index = u64::from(d.context) * self.signals_per_context + id;
                Location { key: self.signal_region, address: 8 * index }
            }
            in_window => in_window,
        };
        Some(Signal { cell, addend: d[Operand::Addend], strong: d.strong })
    }

    pub fn atomic(&self, d: &Descriptor) -> Atomic {
        let given = d[Operand::Local];
        let (change, operand) = match d.atomic {
            AtomicOp::Add => (Change::Add, given),
            AtomicOp::Increment => (Change::Add, 1),
            AtomicOp::Set => (Change::Set, given),
            AtomicOp::CompareSwap => (Change::SetIfEqual, given),
            AtomicOp::And => (Change::And, given),
            AtomicOp::Or => (Change::Or, given),
            AtomicOp::Xor => (Change::Xor, given),
        };
        Atomic { change, wide: d.width == 8, operand, expected: d[Operand::Size] }
    }

    /// The index of counter `id` among those of all contexts.
    pub fn counter(&self, d: &Descriptor, id: u64) -> usize {
        d.context as usize * self.counters_per_context + id as usize
    }
}
