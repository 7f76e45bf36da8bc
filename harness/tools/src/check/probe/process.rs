//! From one process's records to events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gin_kernels::abi::{
    PROBE_ATOMIC, PROBE_COPY, PROBE_IDS, PROBE_KERNEL_BEGAN, PROBE_KERNEL_ENDED, PROBE_OPERATION,
    PROBE_RAISED, PROBE_READ, ProbeRecord,
};
use gin_preload::check::event::{Access, AccessKind, Epoch, Event, Issued, Site, What};
use gin_preload::check::probe::ring::Ring;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::code::Code;

/// `ncclGinProxyOpWithCounter`, in the word of a request that has its operation.
const WITH_COUNTER: u64 = 1 << 2 << 8;
/// The counter's id follows the first bit of its word.
const COUNTER_MASK: u64 = (1 << 23) - 1;
/// How often the calls of the driver are looked at.
const CALLS_INTERVAL: Duration = Duration::from_millis(250);

pub struct Process {
    pub id: u32,
    /// It had ended before its records were collected, so there will be no more.
    pub has_ended: bool,
    pub ring: Ring,
    /// The place of the next record to collect.
    next: u64,
    collected: Vec<ProbeRecord>,
    epoch: Epoch,
    busy: u64,
    /// How many calls of the driver had returned when they were last looked at, and when that was.
    calls_ended: u64,
    calls_seen_at: Instant,
    /// By the address at which its code starts, where a function ends and its name in a [`Site`].
    functions: BTreeMap<u64, (u64, u64)>,
    /// The last instruction that was looked up, its site, and whether it is a plain load.
    last_seen: Option<(u64, Site, bool)>,
    running: BTreeSet<u32>,
    /// By slot, the record of a request's first store. The compiler chooses which that is.
    half_issued: BTreeMap<u64, ProbeRecord>,
}

impl Process {
    pub fn new(id: u32, ring: Ring) -> Self {
        Self {
            id,
            has_ended: false,
            ring,
            next: 0,
            collected: Vec::new(),
            epoch: 0,
            busy: 0,
            calls_ended: 0,
            calls_seen_at: Instant::now(),
            functions: BTreeMap::new(),
            last_seen: None,
            running: BTreeSet::new(),
            half_issued: BTreeMap::new(),
        }
    }

    pub fn place(&mut self, function: u64, code: Range<u64>) {
        self.functions.retain(|&start, &mut (end, _)| end <= code.start || code.end <= start);
        self.functions.insert(code.start, (code.end, function));
        self.last_seen = None;
    }

    /// Copies the records that have come, and says whether there are any.
    pub fn collect(&mut self) -> bool {
        let pid = Pid::from_raw(self.id as i32);
        self.has_ended = pid.is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH));
        let records = (self.next..self.next + Ring::RECORDS).map(|place| self.ring.record(place));
        if self.has_ended {
            // A fault or a kill may have stopped threads between taking a place and filling it.
            self.collected.extend(records.flatten());
        } else {
            self.collected.extend(records.map_while(|record| record));
        }
        self.next += self.collected.len() as u64;
        !self.collected.is_empty()
    }

    /// Turns those into events, and gives their places back.
    pub fn decode(&mut self, code: &Code, into: &mut Vec<Event>) {
        let mut records = std::mem::take(&mut self.collected);
        let launches = self.ring.launches().load(Ordering::Acquire) as u32;
        for record in records.drain(..) {
            // A record has only the low bits of its launch's number.
            let age = (launches as u16).wrapping_sub(record.launch);
            let launch = launches.wrapping_sub(age.into());
            self.epoch = u64::from(record.epochHigh) << 32 | u64::from(record.epochLow);
            // Any of a kernel's threads may be the first to leave a record.
            if self.running.insert(launch) {
                into.push(self.event(What::KernelBegan { launch }));
            }
            into.extend(self.what(record, launch, code).map(|what| self.event(what)));
        }
        self.collected = records;
        self.ring.tail().store(self.next, Ordering::Release);
        let busy = self.ring.busy().load(Ordering::Relaxed);
        if std::mem::replace(&mut self.busy, busy) != busy {
            into.push(self.event(What::Busy));
        }
        if self.calls_seen_at.elapsed() >= CALLS_INTERVAL && !self.has_ended {
            self.calls_seen_at = Instant::now();
            let [begun, ended] = self.ring.calls().map(|count| count.load(Ordering::Relaxed));
            if std::mem::replace(&mut self.calls_ended, ended) != begun {
                into.push(self.event(What::HostInCuda));
            }
        }
    }

    fn event(&self, what: What) -> Event {
        Event { process: self.id, epoch: self.epoch, what }
    }

    fn what(&mut self, record: ProbeRecord, launch: u32, code: &Code) -> Option<What> {
        let ProbeRecord { address, thread, .. } = record;
        match record.kind {
            PROBE_KERNEL_BEGAN => None,
            PROBE_RAISED => Some(What::Raised),
            PROBE_KERNEL_ENDED => {
                self.running.remove(&launch);
                Some(What::KernelEnded { launch })
            }
            PROBE_IDS | PROBE_OPERATION => {
                let first = self.half_issued.insert(address, record)?;
                let (ids, operation) = match (first.kind, record.kind) {
                    (PROBE_IDS, PROBE_OPERATION) => (first.value, record.value),
                    (PROBE_OPERATION, PROBE_IDS) => (record.value, first.value),
                    _ => return None,
                };
                self.half_issued.remove(&address);
                let counter =
                    (operation & WITH_COUNTER != 0).then_some((ids >> 1 & COUNTER_MASK) as u32);
                let (site, _) = self.instruction(record.pc, code);
                Some(What::Issued(Issued { address, site, launch, thread, counter }))
            }
            kind => {
                let (site, is_plain) = self.instruction(record.pc, code);
                let kind = match kind & !PROBE_COPY {
                    PROBE_READ if is_plain || kind & PROBE_COPY != 0 => AccessKind::Load,
                    PROBE_READ => AccessKind::StrongLoad,
                    PROBE_ATOMIC => AccessKind::Atomic,
                    _ => AccessKind::Store,
                };
                let (bytes, repeats) = (record.value as u32, record.repeats.into());
                Some(What::Access(Access { kind, address, bytes, site, launch, thread, repeats }))
            }
        }
    }

    fn instruction(&mut self, pc: u64, code: &Code) -> (Site, bool) {
        if let Some((_, site, is_plain)) = self.last_seen.filter(|(last, ..)| *last == pc) {
            return (site, is_plain);
        }
        let site = match self.functions.range(..=pc).next_back() {
            Some((start, &(end, function))) if pc < end => {
                Site { function, offset: (pc - start) as u32 }
            }
            _ => Site { function: 0, offset: pc as u32 },
        };
        let is_plain = code.is_plain_load(site);
        self.last_seen = Some((pc, site, is_plain));
        (site, is_plain)
    }
}
