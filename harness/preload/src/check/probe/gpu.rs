//! The probe's memory on the GPU: the callbacks' state, and the table of what they watch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gin_kernels::abi::{
    PROBE_LAUNCH_SHIFT, PROBE_RANGES, ProbeRange, ProbeState, ProbeTable, ProbeWatch,
};
use parking_lot::Mutex;

use super::driver::Driver;
use super::notes::{Note, Settings};
use super::ring::Ring;
use super::sanitizer::Handle;
use crate::check::clock::Clock;
use crate::check::link::Link;

/// They are used in turn, so that a running kernel keeps its own through several changes.
const TABLES: u64 = 32;
const POLL: Duration = Duration::from_micros(200);

static CURRENT: Mutex<Option<Arc<Watch>>> = Mutex::new(None);

/// What callbacks on the host need of the newest table.
pub struct Watch {
    context: Handle,
    table: u64,
    pub ring: &'static Ring,
    link: &'static Link,
    windows: Vec<Range<u64>>,
}

/// `None` for the NIC's own contexts, and until the program has a window or a devComm.
pub fn current(context: Handle) -> Option<Arc<Watch>> {
    CURRENT.lock().clone().filter(|watch| watch.context == context)
}

pub fn end_context(context: Handle) {
    CURRENT.lock().take_if(|watch| watch.context == context);
}

impl Watch {
    /// Gives the launch's user data.
    pub fn begin_launch(&self) -> u64 {
        self.link.clock().advance();
        let number = self.ring.launches().fetch_add(1, Ordering::SeqCst) + 1;
        self.table | number << PROBE_LAUNCH_SHIFT
    }

    pub fn has_window_in(&self, bytes: &Range<u64>) -> bool {
        self.windows.iter().any(|window| window.start < bytes.end && bytes.start < window.end)
    }

    /// Returns once `check` has read the records that are there now.
    pub fn wait_until_read(&self) {
        let tail = || self.ring.tail().load(Ordering::Acquire);
        let start = tail();
        while tail() < start + Ring::RECORDS && self.ring.record(tail()).is_some() {
            std::thread::sleep(POLL);
        }
    }
}

pub struct Gpu {
    pub driver: Driver,
    link: &'static Link,
    ring: &'static Ring,
    /// As the GPU reaches them.
    state_address: u64,
    ring_address: u64,
    clock_address: u64,
    tables: u64,
    uploads: u64,
}

impl Gpu {
    /// In the calling thread's context.
    pub fn new(link: &'static Link) -> Result<Self> {
        let driver = Driver::open()?;
        let (ring, offset) = Ring::append_to(&Settings::inherited()?.rings)?;
        let ring = &*Box::leak(Box::new(ring));
        Note::Ring(offset).send()?;
        let [state_address, ring_address, clock_address, tables] = driver.within(|| {
            Ok([
                driver.allocate(size_of::<ProbeState>())?,
                // SAFETY: it is never unmapped.
                unsafe { driver.map(ring.address().cast(), Ring::BYTES)? },
                // SAFETY: nor is this.
                unsafe { driver.map(link.clock().address().cast(), Clock::bytes())? },
                driver.allocate(TABLES as usize * size_of::<ProbeTable>())?,
            ])
        })?;
        ensure!(tables >> PROBE_LAUNCH_SHIFT == 0, "the GPU's addresses have too many bits");
        let gpu = Self {
            driver,
            link,
            ring,
            state_address,
            ring_address,
            clock_address,
            tables,
            uploads: 0,
        };
        gpu.publish(tables, Vec::new());
        Ok(gpu)
    }

    /// Whether its context has not been destroyed, as by `cudaDeviceReset`.
    pub fn is_live(&self) -> bool {
        current(self.driver.context).is_some()
    }

    /// Has later launches watch `ranges`, and the host's copies `windows`.
    pub fn watch(&mut self, ranges: Vec<ProbeRange>, windows: Vec<Range<u64>>) -> Result<()> {
        let ranges = disjoint(ranges);
        let mut table = Box::new(ProbeTable {
            state: self.state_address as _,
            ring: self.ring_address as _,
            epoch: self.clock_address as _,
            rangeCount: ranges.len() as u32,
            ..ProbeTable::default()
        });
        let too_many = || {
            format!(
                "the program's windows and contexts lie in {} ranges of memory, and at most {PROBE_RANGES} can be watched",
                ranges.len()
            )
        };
        table.ranges.get_mut(..ranges.len()).with_context(too_many)?.copy_from_slice(&ranges);
        self.uploads += 1;
        let address = self.tables + self.uploads % TABLES * size_of::<ProbeTable>() as u64;
        // SAFETY: it is one of the tables that were allocated.
        self.driver.within(|| unsafe { self.driver.write(address, &*table) })?;
        self.publish(address, windows);
        Ok(())
    }

    fn publish(&self, table: u64, windows: Vec<Range<u64>>) {
        let Self { ring, link, .. } = *self;
        let watch = Watch { context: self.driver.context, table, ring, link, windows };
        *CURRENT.lock() = Some(Arc::new(watch));
    }
}

/// Sorts them, and joins those of one kind that touch.
fn disjoint(mut ranges: Vec<ProbeRange>) -> Vec<ProbeRange> {
    ranges.sort_by_key(|range| range.start);
    let mut table: Vec<ProbeRange> = Vec::new();
    for mut range in ranges {
        match table.last_mut() {
            Some(last) if last.watch == range.watch && range.start <= last.end => {
                last.end = last.end.max(range.end);
                continue;
            }
            // A margin is a guess, and gives way to what is known to lie in it.
            Some(last)
                if last.watch == ProbeWatch::Fatal || range.watch == ProbeWatch::Requests =>
            {
                last.end = last.end.min(range.start);
            }
            Some(last) => range.start = range.start.max(last.end),
            None => {}
        }
        table.extend((range.start < range.end).then_some(range));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_sorted_and_joined_and_margins_give_way() {
        use ProbeWatch::{All, Fatal, Requests};
        let ranges = |list: &[(u64, u64, ProbeWatch)]| -> Vec<_> {
            list.iter().map(|&(start, end, watch)| ProbeRange { start, end, watch }).collect()
        };
        let given = [
            (500, 600, All),
            (20, 40, All),
            (0, 30, All),
            (5, 10, All),
            (40, 50, All),
            (70, 70, All),
            (100, 200, All),
            (128, 256, Requests),
            (400, 900, Fatal),
        ];
        let table = [
            (0, 50, All),
            (100, 128, All),
            (128, 256, Requests),
            (400, 500, Fatal),
            (500, 600, All),
        ];
        assert_eq!(disjoint(ranges(&given)), ranges(&table));
    }
}
