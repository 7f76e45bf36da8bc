//! Runs simulated programs under the real analysis and scheduler.
//!
//! It has the awkward timing of the real thing: the ranks take turns on the GPU, the proxy and the
//! network lag, and the load that ends a wait may go untold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use gin_nic::gate::{Notice, Order, Place, Posted, Route, Transfer};
use gin_preload::check::event::{Access, AccessKind, Event, HostAccess, Issued, Site, What};

use crate::check::analysis::Analysis;
use crate::check::finding::Outcome;
use crate::check::schedule::{Schedule, Scheduler};
use crate::check::spans::{Bytes, bytes_at, overlap};
use crate::check::tests::memory_map::{
    self as map, ALIAS, INLINE, QUEUE_SIZE, SLOT_BYTES, cell_address,
};
use crate::check::tests::program::{Op, Program};

const TURN: Duration = Duration::from_micros(200);
/// Once nothing has happened for so many turns, time passes faster.
const IDLE_TURNS: u32 = 400;
const IDLE_TURN: Duration = Duration::from_millis(50);
pub const TIME_LIMIT: Duration = Duration::from_secs(20);

pub struct Run {
    pub outcome: Outcome,
    pub has_ended: bool,
    pub took: Duration,
    /// How many plain accesses met a request that the network really had not finished with.
    pub collisions: u32,
}

struct Flight {
    posted: Posted,
    /// The address of its counter.
    counter: Option<u64>,
    is_complete: bool,
    is_delivered: bool,
}

#[derive(Default)]
struct Rank {
    next_op: usize,
    launch: u32,
    /// How often the present op has been tried.
    tries: u32,
    meetings: u32,
    wakes_at: Duration,
    cells: BTreeMap<u64, u64>,
    /// By id. The NIC has been told of those up to `posted`.
    flights: Vec<Flight>,
    posted: usize,
    /// By context and peer, the requests ever made, and those that are not complete.
    queues: BTreeMap<(u32, u32), (u32, BTreeSet<u32>)>,
    slots: Vec<u32>,
}

struct Machine<'a> {
    programs: &'a [Program],
    ranks: Vec<Rank>,
    analysis: Analysis,
    scheduler: Scheduler,
    rng: Rng,
    epoch: u64,
    now: Duration,
    network: VecDeque<(usize, Order)>,
    idle_turns: u32,
    collisions: u32,
}

pub fn run(programs: &[Program], seed: u64) -> Run {
    let mut machine = Machine {
        programs,
        ranks: programs.iter().map(|_| Rank::default()).collect(),
        analysis: Analysis::new(Schedule::of(seed).holds()),
        scheduler: Scheduler::new(seed),
        rng: Rng::with_seed(seed),
        epoch: 0,
        now: Duration::ZERO,
        network: VecDeque::new(),
        idle_turns: 0,
        collisions: 0,
    };
    for (rank, program) in programs.iter().enumerate() {
        map::set_up(program.rank, program.ranks)
            .into_iter()
            .for_each(|what| machine.tell_host(rank, what));
    }
    let mut running = 0;
    while !machine.has_ended() && !machine.analysis.is_deadlocked() && machine.now < TIME_LIMIT {
        if machine.rng.u8(..6) == 0 || machine.idle_turns > IDLE_TURNS {
            running = (running + 1) % programs.len();
        }
        machine.turn(running);
    }
    let (has_ended, took, collisions) = (machine.has_ended(), machine.now, machine.collisions);
    Run { outcome: machine.analysis.outcome(), has_ended, took, collisions }
}

impl Machine<'_> {
    fn has_ended(&self) -> bool {
        let is_done = |(rank, program): (&Rank, &Program)| {
            rank.next_op == program.ops.len() && rank.posted == rank.flights.len()
        };
        self.ranks.iter().zip(self.programs).all(is_done)
    }

    fn tell(&mut self, rank: usize, what: What) {
        let event = Event { process: 100 + rank as u32, epoch: self.epoch, what };
        self.analysis.take(&event).iter().for_each(|step| self.scheduler.take(step));
    }

    fn tell_host(&mut self, rank: usize, what: What) {
        self.epoch += 1;
        self.tell(rank, what);
    }

    fn turn(&mut self, running: usize) {
        let before = self.now;
        self.now += if self.idle_turns > IDLE_TURNS { IDLE_TURN } else { TURN };
        (self.epoch, self.idle_turns) = (self.epoch + 1, self.idle_turns + 1);
        if self.now.as_secs() > before.as_secs() {
            self.tell_host(0, What::Second);
        }
        for _ in 0..self.rng.u8(1..20) {
            let Some((site, op)) = self.programs[running].ops.get(self.ranks[running].next_op)
            else {
                break;
            };
            let is_done = self.attempt(running, Site { function: 1, offset: *site }, op);
            if !is_done {
                if !matches!(op, Op::Sleep { .. } | Op::BesideWait { .. }) {
                    self.tell(running, What::HostInCuda);
                }
                self.ranks[running].tries += 1;
                break;
            }
            let rank = &mut self.ranks[running];
            (rank.next_op, rank.tries, self.idle_turns) = (rank.next_op + 1, 0, 0);
        }
        for rank in 0..self.ranks.len() {
            while let Some(flight) = self.ranks[rank]
                .flights
                .get(self.ranks[rank].posted)
                .filter(|_| self.rng.u8(..4) > 0)
            {
                self.tell_host(rank, What::Nic(Notice::Posted(flight.posted)));
                self.ranks[rank].posted += 1;
            }
        }
        for (party, order) in self.scheduler.turn(self.now, self.analysis.job()) {
            self.tell_host(party, What::Ordered(order));
            self.network.push_back((party, order));
        }
        while let Some((rank, order)) = self.network.pop_front_if(|_| self.rng.u8(..8) > 0) {
            self.idle_turns = 0;
            self.carry_out(rank, order);
        }
    }

    fn access(&mut self, rank: usize, site: Site, kind: AccessKind, bytes: &Bytes) {
        let Rank { launch, tries, .. } = self.ranks[rank];
        let (address, bytes, repeats) =
            (bytes.start, (bytes.end - bytes.start) as u32, if tries > 0 { 40 } else { 0 });
        self.tell(
            rank,
            What::Access(Access { kind, address, bytes, site, launch, thread: 0, repeats }),
        );
    }

    /// One load of a wait, which is over if `holds`.
    fn spin(
        &mut self,
        rank: usize,
        site: Site,
        kind: AccessKind,
        bytes: &Bytes,
        holds: bool,
    ) -> bool {
        if !holds || self.ranks[rank].tries == 0 || self.rng.bool() {
            self.access(rank, site, kind, bytes);
        }
        holds
    }

    /// Says whether the op is done.
    fn attempt(&mut self, rank: usize, site: Site, op: &Op) -> bool {
        let (count, own) = (self.ranks.len() as u32, &mut self.ranks[rank]);
        let (launch, is_first_try) = (own.launch, own.tries == 0);
        match *op {
            Op::Access(kind, ref bytes) => {
                self.collisions += u32::from(self.collides(rank, kind, bytes));
                self.access(rank, site, kind, bytes);
            }
            Op::Request { context, peer, transfer, signal, counter } => {
                let described = map::context(count, context);
                let (made, open) = own.queues.entry((context, peer)).or_default();
                if open.first().is_some_and(|oldest| *made - oldest >= QUEUE_SIZE) {
                    let word = bytes_at(described.consumed + 4 * u64::from(peer), 4);
                    return self.spin(rank, site, AccessKind::StrongLoad, &word, false);
                }
                let address = described.queues
                    + u64::from((peer * QUEUE_SIZE + *made % QUEUE_SIZE) * SLOT_BYTES);
                let posted = Posted {
                    id: own.flights.len() as u64,
                    route: Route { contexts: 0, context, peer },
                    transfer,
                    signal,
                };
                let cell = counter.map(|id| described.counters + 8 * u64::from(id));
                own.flights.push(Flight {
                    posted,
                    counter: cell,
                    is_complete: false,
                    is_delivered: false,
                });
                own.slots.push(*made);
                open.insert(*made);
                *made += 1;
                self.tell(rank, What::Issued(Issued { address, site, launch, thread: 0, counter }));
            }
            Op::Wait { kind, address, cell, least } => {
                let holds = own.cells.get(&cell).copied().unwrap_or(0) >= least;
                return self.spin(rank, site, kind, &bytes_at(address, 8), holds);
            }
            Op::Flush { context } => {
                let holds = own
                    .queues
                    .range((context, 0)..(context + 1, 0))
                    .all(|(_, (_, open))| open.is_empty());
                let words = bytes_at(map::context(count, context).consumed, 4 * u64::from(count));
                return self.spin(rank, site, AccessKind::StrongLoad, &words, holds);
            }
            Op::Reset { address, cell } => {
                own.cells.remove(&cell);
                self.access(rank, site, AccessKind::Store, &bytes_at(address, 8));
            }
            Op::MeetWhileRunning => return self.on_host(rank, &Op::Meet, is_first_try),
            Op::BesideWait { address, seconds, ref meanwhile } => {
                meanwhile.iter().for_each(|what| self.tell_host(rank, what.clone()));
                self.access(rank, site, AccessKind::StrongLoad, &bytes_at(address, 8));
                return self.on_host(rank, &Op::Sleep { seconds }, is_first_try);
            }
            Op::NextKernel
            | Op::Meet
            | Op::Sleep { .. }
            | Op::Copy { .. }
            | Op::StreamWait { .. } => {
                if is_first_try {
                    own.launch += 1;
                    self.tell(rank, What::KernelEnded { launch });
                }
                return self.on_host(rank, op, is_first_try);
            }
        }
        true
    }

    fn on_host(&mut self, rank: usize, op: &Op, is_first_try: bool) -> bool {
        match *op {
            Op::Meet if is_first_try => {
                self.ranks[rank].meetings += 1;
                self.tell_host(rank, What::HostWaits { call: "MPI_Barrier".into() });
                false
            }
            Op::Meet => {
                let has_met = self.ranks.iter().all(|it| it.meetings >= self.ranks[rank].meetings);
                has_met.then(|| self.tell_host(rank, What::HostGoesOn)).is_some()
            }
            Op::Sleep { seconds } if is_first_try => {
                self.ranks[rank].wakes_at = self.now + Duration::from_secs(seconds);
                false
            }
            Op::StreamWait { address } if is_first_try => {
                self.tell_host(rank, What::StreamWaits { address });
                false
            }
            Op::StreamWait { address } => self.ranks[rank].cells.contains_key(&address),
            Op::Copy { is_store, ref bytes } => {
                let (address, bytes) = (map::address(bytes.start), bytes.end - bytes.start);
                self.tell_host(
                    rank,
                    What::HostAccess(HostAccess { is_store, address, bytes, is_over: true }),
                );
                true
            }
            _ => self.now >= self.ranks[rank].wakes_at,
        }
    }

    fn collides(&self, rank: usize, kind: AccessKind, bytes: &Bytes) -> bool {
        let hits = |at: Place, count| {
            at != INLINE
                && !overlap(&bytes_at(cell_address(at) - map::address(0) + ALIAS, count), bytes)
                    .is_empty()
        };
        let flights = self
            .ranks
            .iter()
            .enumerate()
            .flat_map(|(poster, it)| it.flights.iter().map(move |it| (poster, it)));
        flights.filter(|(_, it)| !it.is_delivered).any(|(poster, it)| {
            match (kind, it.posted.transfer) {
                (AccessKind::Load, Transfer::Put { to, bytes, .. }) => {
                    it.posted.route.peer as usize == rank && hits(to, bytes)
                }
                (AccessKind::Load, Transfer::Get { to, bytes, .. }) => {
                    poster == rank && hits(to, bytes)
                }
                (AccessKind::Store, Transfer::Put { from, bytes, .. }) => {
                    poster == rank && !it.is_complete && hits(from, bytes)
                }
                _ => false,
            }
        })
    }

    fn carry_out(&mut self, rank: usize, order: Order) {
        let own = &mut self.ranks[rank];
        match order {
            Order::Complete(id) => {
                let flight = &mut own.flights[id as usize];
                let Route { context, peer, .. } = flight.posted.route;
                flight.is_complete = true;
                own.queues.entry((context, peer)).or_default().1.remove(&own.slots[id as usize]);
                flight
                    .counter
                    .into_iter()
                    .for_each(|cell| *own.cells.entry(cell).or_default() += 1);
            }
            Order::Deliver(id) => {
                own.flights[id as usize].is_delivered = true;
                let Posted { route, transfer, signal, .. } = own.flights[id as usize].posted;
                let cells = &mut self.ranks[route.peer as usize].cells;
                if let Transfer::Put { to, .. } = transfer {
                    *cells.entry(cell_address(to)).or_default() += 1;
                }
                signal.into_iter().for_each(|it| {
                    *cells.entry(cell_address(it.cell)).or_default() += it.addend.unwrap_or(1)
                });
                self.tell_host(rank, What::Nic(Notice::Over(id)));
            }
            Order::GoOn => {}
        }
    }
}
