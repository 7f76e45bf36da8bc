//! The faults of a devComm's proxy.

use anyhow::Result;
use gin_api::Fault;
use gin_kernels::abi::{AtomicOp, OFFSET_BITS, Operand, Request as Asked};
use gin_nic::core::{Request, Status};

use crate::reference::mailbox::Descriptor;
use crate::reference::relay::{Direct, Relay};

pub(super) struct FaultyRelay {
    clean: Direct,
    fault: Fault,
    loses_data: bool,
}

impl FaultyRelay {
    pub fn new(mut clean: Direct, fault: Fault, loses_data: bool) -> Self {
        if fault == Fault::ContextAlias {
            // Every context's cells then start where the first one's do.
            (clean.routes.signals_per_context, clean.routes.counters_per_context) = (0, 0);
        }
        Self { clean, fault, loses_data }
    }
}

/// Keeps 16 bits of the id in `operand`, which is an id plus 1, or 0 for none.
fn shorten_id(operand: &mut u64) {
    *operand = operand.checked_sub(1).map_or(0, |id| (id & 0xffff) + 1);
}

impl Relay for FaultyRelay {
    fn waits_for_earlier(&self, d: &Descriptor) -> bool {
        match (self.fault, d.request) {
            (Fault::NoopOrder, Asked::Fence) | (Fault::NoopQuiet, Asked::Quiet) => false,
            _ => self.clean.waits_for_earlier(d),
        }
    }

    fn post(&self, d: &mut Descriptor) -> Result<Option<Request>> {
        let signal_is_numbered = d[Operand::Cell] >> OFFSET_BITS == 0;
        match (self.fault, d.request) {
            (_, Asked::Put) if self.loses_data => d.request = Asked::Signal,
            (Fault::ShortSignalId, _) if signal_is_numbered => shorten_id(&mut d[Operand::Cell]),
            (Fault::ShortCounterId, Asked::Put) => shorten_id(&mut d[Operand::Notify]),
            (Fault::TruncateInline, Asked::PutInline) => {
                d[Operand::Local] &= (1 << (4 * d.width)) - 1
            }
            (Fault::LoseAtomic, Asked::Atomic) => {
                (d.atomic, d[Operand::Local]) = (AtomicOp::Add, 0)
            }
            _ => {}
        }
        let request = self.clean.post(d)?;
        if (self.fault, d.request) == (Fault::EarlyCounter, Asked::Put) {
            self.clean.notify(d, &[]);
            d[Operand::Notify] = 0;
        }
        Ok(request)
    }

    fn post_exit(&self, peer: usize, status: u64) -> Option<Request> {
        if self.fault == Fault::LocalExit && peer != self.clean.routes.rank {
            return None;
        }
        self.clean.post_exit(peer, status)
    }

    fn answers(&self, d: &Descriptor, status: Status, fetched: u64) -> Result<Vec<u64>> {
        let answers = |status, fetched| self.clean.answers(d, status, fetched);
        match (self.fault, d.request) {
            (Fault::SwallowError, _) => answers(Status::Done, fetched),
            (Fault::FetchNew, Asked::Atomic) => {
                answers(status, self.clean.routes.atomic(d).applied_to(fetched))
            }
            (Fault::SwapReplies, Asked::GetScalars) => {
                Ok(answers(status, fetched)?.into_iter().rev().collect())
            }
            _ => answers(status, fetched),
        }
    }

    fn notify(&self, d: &Descriptor, answers: &[u64]) {
        self.clean.notify(d, answers);
    }
}
