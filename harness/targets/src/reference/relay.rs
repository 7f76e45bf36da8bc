//! What passes between a devComm's ring and the NIC: requests one way, and answers the other.

use std::sync::Arc;

use anyhow::{Result, ensure};
use gin_kernels::abi::{Operand, Request as Asked};
use gin_nic::core::{Atomic, Change, Location, Request, Status};
use gin_nic::gin::{Endpoint, Operation};

use crate::reference::emulation::EFA_LARGEST_ADD;
use crate::reference::mailbox::{Descriptor, EXIT, Mailbox};
use crate::reference::routes::Routes;

/// What each request means. The proxy only decides when each of these is called.
pub(crate) trait Relay: Send {
    /// Whether `d` stays in the ring until everything before it has been applied.
    fn waits_for_earlier(&self, d: &Descriptor) -> bool;

    /// Starts `d`, and leaves it as the later calls are to see it. `None` if the NIC has no part.
    fn post(&self, d: &mut Descriptor) -> Result<Option<Request>>;

    /// Tells `peer` of a global exit. `None` if nothing was sent.
    fn post_exit(&self, peer: usize, status: u64) -> Option<Request>;

    /// A value for each ticket of `d`, which has ended with `status`.
    fn answers(&self, d: &Descriptor, status: Status, fetched: u64) -> Result<Vec<u64>>;

    /// Raises the counter of `d`, or answers its tickets.
    fn notify(&self, d: &Descriptor, answers: &[u64]);
}

/// Carries out each request as it was made.
pub(crate) struct Direct {
    pub routes: Routes,
    pub mailbox: Mailbox,
    pub endpoint: Arc<Endpoint>,
    /// An Add of N is sent as N increments, with N cut to 32 bits, as on EFA-GDA.
    pub splits_adds: bool,
}

impl Direct {
    /// Sends all but one of the increments that the Add of `d` stands for, and leaves it that one.
    fn split_add(&self, d: &mut Descriptor) -> Result<()> {
        let count = d[Operand::Addend] as u32;
        ensure!(count <= EFA_LARGEST_ADD, "an Add of {count} would take that many writes");
        d[Operand::Addend] = count.min(1).into();
        let mut increment = *d;
        increment.request = Asked::Signal;
        (1..count).try_for_each(|_| self.post(&mut increment).map(drop))
    }
}

/// The request's counter or its first ticket, if it has either.
fn notified(d: &Descriptor) -> Option<u64> {
    d[Operand::Notify].checked_sub(1)
}

impl Relay for Direct {
    fn waits_for_earlier(&self, d: &Descriptor) -> bool {
        matches!(d.request, Asked::Fence | Asked::Quiet)
    }

    fn post(&self, d: &mut Descriptor) -> Result<Option<Request>> {
        if self.splits_adds && d[Operand::Addend] > 1 {
            self.split_add(d)?;
        }
        let context = self.routes.first_context + u64::from(d.context);
        Ok(self.routes.operation(d).map(|operation| self.endpoint.post(d.peer, context, operation)))
    }

    /// The first exit to reach a rank is the one that it keeps.
    fn post_exit(&self, peer: usize, status: u64) -> Option<Request> {
        let Routes { rank, mailbox_region, first_context, .. } = self.routes;
        let operand = Mailbox::exit_word(rank, status);
        let operation = Operation::Atomic {
            cell: Location { key: mailbox_region, address: EXIT },
            atomic: Atomic { change: Change::SetIfEqual, wide: true, operand, expected: 0 },
        };
        Some(self.endpoint.post(peer, first_context, operation))
    }

    fn answers(&self, d: &Descriptor, status: Status, fetched: u64) -> Result<Vec<u64>> {
        ensure!(status != Status::Failed, "a request failed in the NIC");
        Ok(match (d.request, notified(d)) {
            (Asked::Put, _) | (_, None) => Vec::new(),
            // All are read before any is answered, which frees its slot and its landing place.
            (Asked::GetScalars, Some(first)) => {
                (0..d[Operand::Size]).map(|i| self.mailbox.scalar(first, i, d.width)).collect()
            }
            _ => vec![fetched],
        })
    }

    fn notify(&self, d: &Descriptor, answers: &[u64]) {
        let Some(id) = notified(d) else { return };
        if d.request == Asked::Put {
            self.mailbox.raise_counter(self.routes.counter(d, id));
        }
        for (ticket, &value) in (id..).zip(answers) {
            self.mailbox.reply(ticket, value, answers.len() as u64);
        }
    }
}
