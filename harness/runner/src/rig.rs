//! Running one task in workers of the right kind, reusing them where that is safe.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_api::{Case, Cause, Fault, Finding};
use gin_worker::protocol::Command;

use crate::crew::{Outcome, Recipe};
use crate::dispatch::Dispatcher;
use crate::orders::CrewId;
use crate::plan::WorkerSpec;
use crate::roster::{Booking, Kind, needing_crews};

/// Starting a worker is not part of a case, and on a GPU may take longer than a short deadline.
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Options {
    pub timeout: Duration,
    pub seed: u64,
    pub repeat: u64,
    pub fail_fast: bool,
    pub isolate: bool,
    /// Known defects and unexpected passes count as failures.
    pub strict: bool,
}

/// How to start a given rank's worker.
pub type Recipes<'a> = &'a dyn Fn(&WorkerSpec, Option<Fault>, usize) -> Recipe;

/// Workers that are starting, or waiting for a task.
struct Idle {
    id: CrewId,
    kind: Kind,
    used: bool,
}

pub struct Rig<'a> {
    pub dispatcher: Dispatcher<'a>,
    pub options: Options,
    recipes: Recipes<'a>,
    /// How many crews may wait beside the one that runs.
    spares: usize,
    idle: Vec<Idle>,
    /// The tasks after the next one, where they are known.
    pub(crate) upcoming: VecDeque<Booking>,
}

impl<'a> Rig<'a> {
    pub fn new(
        dispatcher: Dispatcher<'a>,
        recipes: Recipes<'a>,
        options: Options,
        spares: usize,
    ) -> Self {
        let spares = if options.isolate { 0 } else { spares };
        Self { dispatcher, options, recipes, spares, idle: Vec::new(), upcoming: VecDeque::new() }
    }

    pub fn run_case(
        &mut self,
        case: &Case,
        spec: &WorkerSpec,
        fault: Option<Fault>,
        seed: u64,
        limit: Duration,
    ) -> Result<(Outcome, Duration)> {
        let command = Command::Run { case: case.id.into(), seed };
        self.run(command, Booking::of(case, spec, fault), limit)
    }

    /// Says also how long it took once its workers were ready, which is zero if they never were.
    pub fn run(
        &mut self,
        command: Command,
        mut booking: Booking,
        limit: Duration,
    ) -> Result<(Outcome, Duration)> {
        booking.fresh |= self.options.isolate;
        let start_limit = START_LIMIT.max(limit);
        let crew = loop {
            let crew = self.arrange(&booking)?;
            let started = if crew.used {
                Outcome::default()
            } else {
                self.dispatcher.follow(crew.id, start_limit)?
            };
            if started.findings.is_empty() {
                break crew;
            }
            if std::mem::take(&mut self.spares) == 0 {
                return Ok((started, Duration::ZERO));
            }
            // The GPU may admit only one process, or lack the memory for several.
            self.idle.clear();
        };
        if booking.undisturbed {
            self.dispatcher.settle(start_limit)?;
        }
        let start = Instant::now();
        let mut outcome = self.dispatcher.perform(crew.id, command, limit)?;
        let took = start.elapsed();
        if outcome.findings.is_empty() && !booking.last {
            self.idle.push(Idle { used: true, ..crew });
        } else {
            self.dispatcher.dismiss(crew.id)?;
        }
        if outcome.findings.is_empty() && outcome.score.checks == 0 {
            outcome.findings.push(Finding::new(0, Cause::Error, "the case made no check"));
        }
        Ok((outcome, took))
    }

    /// Keeps or starts a crew for `booking` and for the next that need one, and ends all others.
    fn arrange(&mut self, booking: &Booking) -> Result<Idle> {
        let wanted = needing_crews([booking].into_iter().chain(&self.upcoming));
        let mut keep = |booking: &Booking| {
            let fits = |idle: &Idle| idle.kind == booking.kind && !(booking.fresh && idle.used);
            // Used ones first, which leaves the fresh for those who need them.
            let best = self.idle.iter().enumerate().filter(|(_, idle)| fits(idle));
            let best = best.min_by_key(|(_, idle)| (!idle.used, idle.id)).map(|(at, _)| at);
            best.map(|at| self.idle.remove(at))
        };
        let crews: Vec<_> =
            wanted.take(1 + self.spares).map(|it| (it.kind.clone(), keep(it))).collect();
        self.idle.drain(..).try_for_each(|idle| self.dispatcher.dismiss(idle.id))?;
        if crews.iter().all(|(_, kept)| kept.is_none()) {
            self.dispatcher.stop()?;
        }
        for (kind, kept) in crews {
            let hire = || {
                let id = self.dispatcher.hire(|rank| (self.recipes)(&kind.0, kind.1, rank))?;
                anyhow::Ok(Idle { id, kind, used: false })
            };
            let crew = kept.map_or_else(hire, Ok)?;
            self.idle.push(crew);
        }
        Ok(self.idle.remove(0))
    }
}
