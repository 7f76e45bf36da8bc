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
/// How many crews are started ahead. A worker that starts holds up every other's driver calls.
const STARTED_AHEAD: usize = 2;
/// Other cases slow one that runs beside them, so it starts early only with this much time.
const LEAST_EARLY_LIMIT: Duration = Duration::from_secs(20);
/// A crew is replaced once this many communicators have been left in it.
const MOST_LITTER: usize = 16;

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
    /// How many communicators have been left in it.
    litter: usize,
}

/// A case that is running before its turn.
struct Early {
    case: &'static str,
    crew: CrewId,
    began: Instant,
}

pub struct Rig<'a> {
    pub dispatcher: Dispatcher<'a>,
    pub options: Options,
    recipes: Recipes<'a>,
    /// How many crews may wait beside the one that runs.
    spares: usize,
    idle: Vec<Idle>,
    early: Option<Early>,
    /// What came of the early case, until its turn.
    collected: Option<(&'static str, (Outcome, Duration))>,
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
        let (idle, early, collected, upcoming) = Default::default();
        Self { dispatcher, options, recipes, spares, idle, early, collected, upcoming }
    }

    /// Takes over a healthy crew that has no fault and has run something already.
    pub fn adopt(&mut self, id: CrewId, spec: WorkerSpec) {
        self.idle.push(Idle { id, kind: (spec, None), used: true, litter: 0 });
    }

    /// Starts `case` in a crew of its own if there is room for one, and says whether it has.
    /// [`Self::run_case`] then waits for it.
    pub fn start_early(&mut self, case: &Case, kind: Kind, seed: u64) -> Result<bool> {
        let has_room = self.spares > 1 && self.early.is_none();
        if !has_room || self.options.timeout < LEAST_EARLY_LIMIT || self.dispatcher.is_tracing() {
            return Ok(false);
        }
        let crew = self.hire(kind)?.id;
        if self.dispatcher.follow(crew, START_LIMIT)?.findings.is_empty() {
            self.dispatcher.begin(crew, Command::Run { case: case.id.into(), seed })?;
            self.early = Some(Early { case: case.id, crew, began: Instant::now() });
        }
        Ok(self.early.is_some())
    }

    pub fn run_case(
        &mut self,
        case: &Case,
        booking: Booking,
        seed: u64,
        limit: Duration,
    ) -> Result<(Outcome, Duration)> {
        self.collect_early(case.id)?;
        match self.collected.take_if(|(id, _)| *id == case.id) {
            Some((_, result)) => Ok(result),
            None => self.run(Command::Run { case: case.id.into(), seed }, booking, limit),
        }
    }

    /// Concludes the early case if it is the `next`, is over or is late. A kernel that is left
    /// spinning would slow every other case.
    fn collect_early(&mut self, next: &str) -> Result<()> {
        let (dispatcher, limit) = (&mut self.dispatcher, self.options.timeout);
        let is_due = |it: &mut Early| {
            let is_over = dispatcher.done_at(it.crew).is_some() || dispatcher.is_broken(it.crew);
            it.case == next || is_over || it.began.elapsed() >= limit
        };
        let Some(Early { case, crew, began }) = self.early.take_if(is_due) else { return Ok(()) };
        let ended = dispatcher.done_at(crew);
        let outcome = demand_checks(dispatcher.follow_since(crew, began, limit)?);
        self.collected = Some((case, (outcome, ended.unwrap_or_else(Instant::now) - began)));
        dispatcher.dismiss(crew)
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
        let (crew, ahead) = loop {
            let (crew, ahead) = self.arrange(&booking)?;
            let started = if crew.used {
                Outcome::default()
            } else {
                self.dispatcher.follow(crew.id, start_limit)?
            };
            if started.findings.is_empty() {
                break (crew, ahead);
            }
            if std::mem::take(&mut self.spares) == 0 {
                return Ok((started, Duration::ZERO));
            }
            // The GPU may admit only one process, or lack the memory for several.
            self.idle.drain(..).try_for_each(|idle| self.dispatcher.dismiss(idle.id))?;
        };
        for kind in ahead {
            let spare = self.hire(kind)?;
            self.idle.push(spare);
        }
        if booking.undisturbed {
            self.dispatcher.settle(start_limit)?;
        }
        let start = Instant::now();
        let outcome = self.dispatcher.perform(crew.id, command, limit)?;
        let took = start.elapsed();
        let litter = crew.litter + usize::from(booking.litters);
        if outcome.findings.is_empty() && !booking.last && litter < MOST_LITTER {
            self.idle.push(Idle { used: true, litter, ..crew });
        } else {
            self.dispatcher.dismiss(crew.id)?;
        }
        Ok((demand_checks(outcome), took))
    }

    /// Keeps or starts a crew for `booking`, and ends those that no coming task needs. Gives also
    /// the kinds of crew that are to be started ahead.
    fn arrange(&mut self, booking: &Booking) -> Result<(Idle, Vec<Kind>)> {
        let wanted = needing_crews([booking].into_iter().chain(&self.upcoming));
        let mut keep = |booking: &Booking| {
            let fits = |idle: &Idle| idle.kind == booking.kind && !(booking.fresh && idle.used);
            // Used ones first, which leaves the fresh for those who need them.
            let best = self.idle.iter().enumerate().filter(|(_, idle)| fits(idle));
            let best = best.min_by_key(|(_, idle)| (!idle.used, idle.id)).map(|(at, _)| at);
            best.map(|at| self.idle.remove(at))
        };
        let mut crews: Vec<_> =
            wanted.take(1 + self.spares).map(|it| (it.kind.clone(), keep(it))).collect();
        self.idle.drain(..).try_for_each(|idle| self.dispatcher.dismiss(idle.id))?;
        if crews.iter().all(|(_, kept)| kept.is_none()) {
            self.dispatcher.await_dismissed()?;
        }
        let (kind, kept) = crews.remove(0);
        let crew = kept.map_or_else(|| self.hire(kind), Ok)?;
        let ahead = if booking.undisturbed { 0 } else { STARTED_AHEAD };
        let missing = crews.iter().take(ahead).filter(|(_, kept)| kept.is_none());
        let missing = missing.map(|(kind, _)| kind.clone()).collect();
        self.idle.extend(crews.into_iter().filter_map(|(_, kept)| kept));
        Ok((crew, missing))
    }

    fn hire(&mut self, kind: Kind) -> Result<Idle> {
        let id = self.dispatcher.hire(|rank| (self.recipes)(&kind.0, kind.1, rank))?;
        Ok(Idle { id, kind, used: false, litter: 0 })
    }
}

fn demand_checks(mut outcome: Outcome) -> Outcome {
    if outcome.findings.is_empty() && outcome.score.checks == 0 {
        outcome.findings.push(Finding::new(0, Cause::Error, "the case made no check"));
    }
    outcome
}
