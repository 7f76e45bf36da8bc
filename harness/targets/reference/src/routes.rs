//! How a request from a kernel becomes an operation of the NIC.

use gin_api::Fault;
use gin_kernels::abi::{AtomicOp, OFFSET_BITS, Operand, Request};
use gin_softnic::{Atomic, Change, Location, Operation, Payload, RegionId, Signal, Source};

use crate::mailbox::{Descriptor, Mailbox};

pub(crate) struct Routes {
    pub fault: Option<Fault>,
    pub rank: usize,
    /// For each rank, whether requests may go to it.
    pub connected: Vec<bool>,
    pub first_context: u64,
    pub signal_region: RegionId,
    pub mailbox_region: RegionId,
    pub signals_per_context: u64,
    pub counters_per_context: usize,
}

fn location(place: u64) -> Location {
    Location {
        region: (place >> OFFSET_BITS) as RegionId,
        offset: place & ((1 << OFFSET_BITS) - 1),
    }
}

impl Routes {
    #[inline]
    pub fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    /// `id`, as `fault` leaves it.
    fn id(&self, id: u64, fault: Fault) -> u64 {
        if self.has(fault) { id & 0xffff } else { id }
    }

    fn cell_row(&self, d: &Descriptor) -> u32 {
        if self.has(Fault::ContextAlias) { 0 } else { d.context }
    }

    /// `None` for a request that the proxy carries out itself.
    #[inline]
    pub fn operation(&self, d: &Descriptor) -> Option<Operation> {
        let (remote, local) = (location(d[Operand::Remote]), location(d[Operand::Local]));
        let put = |payload| Operation::Put { payload, signal: self.signal(d) };
        Some(match d.request {
            Request::Signal => put(None),
            Request::Put => put(Some(Payload {
                from: Source::Region(local),
                to: remote,
                bytes: d[Operand::Size],
            })),
            Request::PutInline => {
                let kept =
                    if self.has(Fault::TruncateInline) { (1 << (4 * d.width)) - 1 } else { !0 };
                let from = Source::Inline(d[Operand::Local] & kept);
                put(Some(Payload { from, to: remote, bytes: d.width }))
            }
            Request::Get => Operation::Get { from: remote, to: local, bytes: d[Operand::Size] },
            Request::GetScalars => {
                let offset = Mailbox::landing(d[Operand::Notify] - 1);
                let to = Location { region: self.mailbox_region, offset };
                Operation::Get { from: remote, to, bytes: d[Operand::Size] * d.width }
            }
            Request::Atomic => Operation::Atomic { cell: remote, atomic: self.atomic(d) },
            Request::Fence | Request::Quiet | Request::MakeVisible | Request::Exit => return None,
        })
    }

    #[inline]
    fn signal(&self, d: &Descriptor) -> Option<Signal> {
        let cell = match location(d[Operand::Cell]) {
            Location { region: 0, offset } => {
                let id = self.id(offset.checked_sub(1)?, Fault::ShortSignalId);
                let index = u64::from(self.cell_row(d)) * self.signals_per_context + id;
                Location { region: self.signal_region, offset: 8 * index }
            }
            in_window => in_window,
        };
        Some(Signal { cell, addend: d[Operand::Addend], strong: d.strong })
    }

    pub fn atomic(&self, d: &Descriptor) -> Atomic {
        let given = d[Operand::Local];
        let (change, operand) = match d.atomic {
            _ if self.has(Fault::LoseAtomic) => (Change::Add, 0),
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
        self.cell_row(d) as usize * self.counters_per_context
            + self.id(id, Fault::ShortCounterId) as usize
    }
}
