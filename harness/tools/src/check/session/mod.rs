//! One run of a program under `check`: gathers its events, analyses them, and steers its NICs.
//!
//! Each *turn* starts a new epoch, and then reads all that has been told. Whatever had ended before that
//! epoch has been told in full, so the events before it can be taken in the order of their stamps.

mod hub;
mod merge;
mod recording;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_preload::check::event::{Event, What};

use crate::check::analysis::Analysis;
use crate::check::finding::{Finding, Mistake, Outcome};
use crate::check::inquiry::{Inquiry, Raise};
use crate::check::probe::Reader;
use crate::check::schedule::{Schedule, Scheduler};
pub use hub::Hub;
use merge::{Merge, Teller};
use recording::Recording;
pub use recording::replay;

/// The pause after a turn with little to do. A thread that spins tells so once in each.
const PAUSE: Duration = Duration::from_micros(50);
/// After how long the user hears of waits that cannot be shown to be a deadlock.
pub const SECONDS_TO_NOTE: u32 = 5;
const SECOND: Duration = Duration::from_secs(1);
/// The most time that is spent on finding out what a deadlock's waits want.
const INQUIRY: Duration = Duration::from_secs(2);

/// Where the events of the GPU come from.
pub trait Source {
    /// Adds all that has been told so far, each process's in its own order.
    fn drain(&mut self, into: &mut Vec<Event>) -> Result<()>;
    fn raise(&mut self, raise: Raise);
}

pub struct Session {
    hub: Hub,
    source: Box<dyn Source + Send>,
    seed: u64,
    recording: Option<Recording>,
    merge: Merge,
    /// Empty between turns.
    told: Vec<Event>,
}

impl Session {
    /// With the schedule of `seed`.
    pub fn new(
        hub: Hub,
        source: Box<dyn Source + Send>,
        seed: u64,
        record_to: Option<&Path>,
    ) -> Result<Self> {
        let recording = record_to.map(|path| Recording::create(path, seed)).transpose()?;
        Ok(Self { hub, source, seed, recording, merge: Merge::default(), told: Vec::new() })
    }

    /// Returns once `stop` is set, or when the program is deadlocked and must be ended. The
    /// program aborts if the session is dropped before that. `note` is given the first long standstill
    /// that may not be a deadlock.
    pub fn run(&mut self, stop: &AtomicBool, note: impl FnOnce(&Finding)) -> Result<Outcome> {
        let mut analysis = Analysis::new(Schedule::of(self.seed).holds());
        let mut scheduler = Scheduler::new(self.seed);
        let (start, mut next_second, mut note) = (Instant::now(), SECOND, Some(note));
        loop {
            let (is_last, began) = (stop.load(Ordering::Acquire), start.elapsed());
            if began >= next_second {
                next_second = began + SECOND;
                self.add(0, What::Second);
            }
            let epoch = self.hub.clock.advance();
            self.gather()?;
            for event in self.merge.before(if is_last { u64::MAX } else { epoch }) {
                self.recording.iter_mut().try_for_each(|recording| recording.add(&event))?;
                analysis.take(&event).iter().for_each(|step| scheduler.take(step));
            }
            if is_last || analysis.is_deadlocked() {
                self.recording.take().map_or(Ok(()), Recording::close)?;
                let mut outcome = analysis.outcome();
                if let Some(it) =
                    outcome.findings.iter_mut().find(|it| it.mistake == Mistake::Deadlock)
                {
                    self.inquire(Inquiry::new(&mut it.sides), &mut analysis, stop)?;
                }
                return Ok(outcome);
            }
            if let Some(waits) = analysis.standstill_of(SECONDS_TO_NOTE)
                && let Some(note) = note.take()
            {
                note(waits);
            }
            for (party, order) in scheduler.turn(start.elapsed(), analysis.job()) {
                if let Some(process) = analysis.job().processes[party].id {
                    self.add(process, What::Ordered(order));
                    self.hub.order(process, order)?;
                }
            }
            self.hub.send();
            std::thread::sleep(PAUSE.saturating_sub(start.elapsed() - began));
        }
    }

    fn inquire(
        &mut self,
        mut inquiry: Inquiry,
        analysis: &mut Analysis,
        stop: &AtomicBool,
    ) -> Result<()> {
        let start = Instant::now();
        while !inquiry.is_over() && start.elapsed() < INQUIRY && !stop.load(Ordering::Acquire) {
            let epoch = self.hub.clock.advance();
            self.gather()?;
            for event in self.merge.before(epoch) {
                let steps = analysis.take(&event).to_vec();
                if let Some(raise) = inquiry.take(&event, &steps, analysis.job(), start.elapsed()) {
                    self.source.raise(raise);
                }
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn add(&mut self, process: u32, what: What) {
        self.merge.add(Teller::Host, Event { process, epoch: self.hub.clock.advance(), what });
    }

    fn gather(&mut self) -> Result<()> {
        self.hub.drain(&mut self.told)?;
        self.told.drain(..).for_each(|event| self.merge.add(Teller::Host, event));
        self.source.drain(&mut self.told)?;
        self.told.drain(..).for_each(|event| self.merge.add(Teller::Gpu, event));
        Ok(())
    }
}

impl Source for Reader {
    fn drain(&mut self, into: &mut Vec<Event>) -> Result<()> {
        Reader::drain(self, into)
    }

    fn raise(&mut self, Raise { process, address, by }: Raise) {
        Reader::raise(self, process, address, by);
    }
}
