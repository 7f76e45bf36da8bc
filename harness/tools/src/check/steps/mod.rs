//! Turns events, which speak of addresses, keys and slots, into [`Step`]s, which speak of the contract.
//!
//! The analysis and the scheduler both follow the steps. Whatever is out of bounds shows here.

mod job;
mod layout;
mod queue;
mod requests;
mod spins;
mod step;

use std::rc::Rc;

use gin_nic::gate::{Notice, Order, Posted, Transfer};
use gin_preload::check::event::{Access, AccessKind, Epoch, Event, HostAccess, Issued, Site, What};
use rustc_hash::FxHashMap;

use crate::check::finding::{Action, Finding, Mistake, Object, Side};
use crate::check::spans::bytes_at;
pub use job::Job;
use layout::Area;
pub use layout::{CELL_BYTES, CONSUMED_BYTES};
use queue::{Pair, Queue};
use requests::Reading;
use spins::{LOADS_OF_A_POLL, LOADS_OF_A_WAIT, Spins};
pub use step::{
    Issue, Key, Origin, POLLED_BYTES, Party, Repetition, Request, Step, Ticket, Touch, WORD_BYTES,
};

#[derive(Default)]
pub struct Translator {
    pub job: Job,
    /// By the address of the word that counts its completions.
    queues: FxHashMap<(Party, u64), Queue>,
    spins: FxHashMap<Party, Spins>,
    last_ticket: Ticket,
    /// Those of the last event.
    pub steps: Vec<Step>,
}

impl Translator {
    pub fn take(&mut self, event: &Event) {
        self.steps.clear();
        if event.what == What::Second {
            return self.second();
        }
        let (party, epoch) = (self.job.party_of(event.process), event.epoch);
        let layout = &mut self.job.processes[party].layout;
        match &event.what {
            What::Access(access) => self.access(party, access, epoch),
            What::Issued(issued) => self.issued(party, issued, epoch),
            What::HostAccess(access) => self.host_access(party, access, epoch),
            What::Busy | What::KernelBegan { .. } => self.steps.push(Step::Busy(party)),
            &What::KernelEnded { launch } => self.steps.push(Step::KernelEnded { party, launch }),
            &What::Rank(rank) => self.job.processes[party].rank = rank,
            What::Window(window) => layout.add_window((**window).clone()),
            &What::WindowGone { handle } => {
                self.steps
                    .extend(layout.remove_window(handle).map(|bytes| Step::Freed { party, bytes }));
            }
            What::DevComm(dev_comm) => layout.add_dev_comm((**dev_comm).clone()),
            &What::DevCommGone { table } => {
                for bytes in layout.remove_dev_comm(table) {
                    self.queues.retain(|(owner, at), _| *owner != party || !bytes.contains(at));
                    self.steps.push(Step::Freed { party, bytes });
                }
            }
            What::HostWaits { call } => {
                self.steps.push(Step::HostWaits { party, call: Some(call.clone()) })
            }
            What::HostGoesOn => self.steps.push(Step::HostWaits { party, call: None }),
            What::HostInCuda => self.steps.push(Step::HostInCuda(party)),
            &What::StreamWaits { address } => self.steps.push(Step::StreamWaits { party, address }),
            What::Ended => {
                self.job.end(event.process);
                self.queues.retain(|(owner, _), _| *owner != party);
                self.spins.remove(&party);
                self.steps.push(Step::Ended(party));
            }
            &What::Nic(Notice::Posted(posted)) => self.posted(party, posted, epoch),
            &What::Nic(Notice::Over(id)) => self.steps.push(Step::Over((party, id))),
            What::Nic(Notice::Closing) => self.steps.push(Step::Closing(party)),
            &What::Nic(notice) => self.job.note(party, notice),
            &What::Ordered(Order::Complete(id)) => self.steps.push(Step::Completed((party, id))),
            &What::Ordered(Order::Deliver(id)) => self.steps.push(Step::Delivered((party, id))),
            What::Ordered(Order::GoOn) | What::Second | What::Raised => {}
        }
    }

    fn second(&mut self) {
        self.queues.values_mut().for_each(Queue::note_second);
        self.queues
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|queue| self.pair(queue));
        self.steps.push(Step::Second);
    }

    fn flaw(&mut self, mistake: Mistake, object: Object, side: Side) {
        let finding = Finding { mistake, object: Some(object), sides: vec![side], times: 1 };
        self.steps.push(Step::Flaw(Box::new(finding)));
    }

    fn access(&mut self, party: Party, access: &Access, epoch: Epoch) {
        let Access { mut kind, mut address, site, launch, .. } = *access;
        let layout = &self.job.processes[party].layout;
        let area = layout.area(address);
        match area {
            Area::Window { shift } => address = address.wrapping_add(shift),
            Area::Signals(_) | Area::Counters(_) | Area::Consumed(_) => {}
            // Where there are offsets, a reset stores to one in place of its signal.
            Area::SignalOffsets(place) if kind == AccessKind::Store => {
                address =
                    address - layout.context(place).signal_offsets + layout.context(place).signals;
            }
            Area::PastContexts(first) => {
                let connection = layout.connection(first);
                let index =
                    ((address - connection.table) / u64::from(connection.stride.max(1))) as usize;
                let context = layout.context_number(layout::ContextPlace { index, ..first });
                let mistake = Mistake::ContextNotAsked { asked: layout.dev_comm(first).contexts };
                let object = Object::Context { rank: self.job.rank(party), context };
                return self.flaw(mistake, object, self.job.side(party, Some(site), Action::Load));
            }
            _ => return,
        }
        let is_window = matches!(area, Area::Window { .. });
        if !is_window {
            kind = if kind == AccessKind::Store { kind } else { AccessKind::StrongLoad };
            self.check_cell(party, area, address + u64::from(access.bytes.max(1)) - 1, site, kind);
        }
        let limit = if is_window { LOADS_OF_A_POLL } else { LOADS_OF_A_WAIT };
        let on_poll = |site| self.steps.extend(is_window.then_some(Step::Polls(site)));
        let repetition = self.spins.entry(party).or_default().of_kernel(access, limit, on_poll);
        let (bytes, origin) =
            (bytes_at(address, access.bytes.into()), Some(Origin { site, launch }));
        self.steps.push(Step::Touch(Touch { party, kind, bytes, origin, epoch, repetition }));
    }

    /// A wait or a reset shows to be out of bounds only past the last context's cells.
    fn check_cell(&mut self, party: Party, area: Area, address: u64, site: Site, kind: AccessKind) {
        let (Area::Signals(place) | Area::SignalOffsets(place) | Area::Counters(place)) = area
        else {
            return;
        };
        let dev_comm = self.job.processes[party].layout.dev_comm(place);
        let (mistake, object) = match self.job.name(party, &bytes_at(address, 1)) {
            Some(it @ Object::Signal { signal, .. }) if signal >= dev_comm.signals => {
                (Mistake::SignalNotAsked { asked: dev_comm.signals_asked }, it)
            }
            Some(it @ Object::Counter { counter, .. }) if counter >= dev_comm.counters => {
                (Mistake::CounterNotAsked { asked: dev_comm.counters }, it)
            }
            _ => return,
        };
        let action = if kind == AccessKind::Store { Action::Reset } else { Action::Load };
        self.flaw(mistake, object, self.job.side(party, Some(site), action));
    }

    fn host_access(&mut self, party: Party, access: &HostAccess, epoch: Epoch) {
        let bytes = bytes_at(access.address, access.bytes);
        let (kind, repetition) = match access {
            HostAccess { is_over: false, is_store: false, .. } => return,
            HostAccess { is_over: false, .. } => {
                return self.steps.push(Step::Queued { party, bytes });
            }
            HostAccess { is_store: true, .. } => (AccessKind::Store, Repetition::First),
            _ if access.bytes > POLLED_BYTES => (AccessKind::Load, Repetition::First),
            _ => (
                AccessKind::StrongLoad,
                self.spins.entry(party).or_default().of_host(access.address),
            ),
        };
        self.steps.push(Step::Touch(Touch { party, kind, bytes, origin: None, epoch, repetition }));
    }

    fn issued(&mut self, party: Party, issued: &Issued, epoch: Epoch) {
        let Issued { address, site, launch, thread, counter } = *issued;
        let layout = &self.job.processes[party].layout;
        let Area::Queues(place) = layout.area(address) else { return };
        let (described, asked) = (layout.context(place), layout.dev_comm(place).counters);
        let slots = ((address - described.queues) / u64::from(described.slot_bytes)) as u32;
        let (peer, slot) = (slots / described.queue_size, slots % described.queue_size);
        let name = (party, described.consumed + u64::from(peer) * CONSUMED_BYTES);
        // Told at once, since the library may well crash on it.
        if let Some(counter) = counter.filter(|&counter| counter >= asked) {
            let (rank, context) = (self.job.rank(party), layout.context_number(place));
            let side = self.job.side(party, Some(site), Action::Put { peer, context });
            self.flaw(
                Mistake::CounterNotAsked { asked },
                Object::Counter { rank, context, counter },
                side,
            );
        }
        let queue = self.queues.entry(name).or_default();
        if !queue.has_passed(epoch) {
            self.last_ticket += 1;
            queue.issue(slot, Issue { ticket: self.last_ticket, site, thread, counter });
            self.spins.entry(party).or_default().clear();
            self.steps.push(Step::Issued { party, ticket: self.last_ticket, launch });
            self.pair(name);
        }
    }

    fn posted(&mut self, party: Party, posted: Posted, epoch: Epoch) {
        let Some(reading) = Reading::of(&self.job, party, &posted) else {
            return self.steps.push(Step::Foreign((party, posted.id)));
        };
        let (consumed, size) = reading.queue(posted.route.peer);
        self.queues.entry((party, consumed)).or_default().post(posted, epoch, size);
        self.pair((party, consumed));
    }

    fn pair(&mut self, name: (Party, u64)) {
        while let Some(Pair { posted, issue, after_put }) =
            self.queues.get_mut(&name).and_then(Queue::pair)
        {
            // A flush, or a put of no bytes, is no matter of the contract's.
            let asks = posted.transfer != Transfer::None || posted.signal.is_some();
            let Some(mut reading) = Reading::of(&self.job, name.0, &posted).filter(|_| asks) else {
                self.steps.extend(issue.map(|issue| Step::Void(issue.ticket)));
                self.steps.push(Step::Foreign((name.0, posted.id)));
                continue;
            };
            let request = reading.request(&posted, issue, after_put);
            for (mistake, object) in reading.flaws {
                self.flaw(mistake, object, self.job.side_of(&request));
            }
            self.steps.push(Step::Request(Rc::new(request)));
        }
    }
}
