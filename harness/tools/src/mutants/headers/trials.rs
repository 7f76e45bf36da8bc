//! Taking the mutants through their cases.
//!
//! Compiling is most of the cost, and most mutants are caught early. So a mutant meets its cases in
//! **trials** of growing size, and each trial compiles only what its own cases run. The trials wait in
//! one queue: the first has the GPU while the parts of those behind it are compiled, and a mutant that
//! passes goes to the back with its next trial.

use std::collections::VecDeque;

use anyhow::Result;
use gin_api::kernel::DeviceCode;
use gin_device::Edit;
use gin_runner::pool::WorkerPool;
use gin_runner::pool::demand::Demand;

use crate::mutants::headers::background::{Background, Pending};
use crate::mutants::headers::find::{Mutant, code_of};
use crate::mutants::headers::judge::{Judge, Outcome, Subject};
use crate::mutants::headers::rank::Outline;
use crate::mutants::headers::score::Verdict;
use crate::mutants::headers::workshop::{Effect, Workshop};

/// How many cases a mutant's first trial has, and how many times as many it has met after each more.
const FIRST_TRIAL: usize = 2;
const GROWTH: usize = 4;

/// A mutant that has no verdict yet, and its next trial.
struct Trial<'a> {
    /// Its place among the mutants.
    index: usize,
    mutant: &'a Mutant,
    /// The cases of this trial, and those that are left for later ones.
    cases: Vec<usize>,
    later: &'a [usize],
    passed: Vec<&'static str>,
    effects: Vec<(DeviceCode, Effect)>,
    compiling: Vec<(DeviceCode, Pending<Effect>)>,
    linking: Option<Pending<()>>,
}

pub struct Trials<'a> {
    pub workshop: &'a Workshop,
    pub background: &'a Background,
    /// These two are of the same cases, in the same order.
    pub subjects: &'a [Subject<'a>],
    pub outlines: &'a [Outline],
    pub most_cases: usize,
    pub judge: Judge,
}

impl Trials<'_> {
    /// After each trial `tell` hears a mutant's index, and its verdict so far.
    pub fn run(
        &mut self,
        pool: &mut WorkerPool,
        mutants: &[Mutant],
        mut tell: impl FnMut(usize, Verdict) -> Result<()>,
    ) -> Result<()> {
        let mut queue = VecDeque::new();
        for (index, mutant) in mutants.iter().enumerate() {
            let mut trial = Trial {
                index,
                mutant,
                cases: Vec::new(),
                later: &mutant.cases,
                passed: Vec::new(),
                effects: Vec::new(),
                compiling: Vec::new(),
                linking: None,
            };
            self.prepare(&mut trial)?;
            queue.push_back(trial);
        }
        while let Some(mut trial) = queue.pop_front() {
            let verdict = self.hold(pool, &mut trial, &queue)?;
            let is_open = matches!(verdict, Verdict::Unfinished { .. });
            tell(trial.index, verdict)?;
            if is_open {
                self.prepare(&mut trial)?;
                queue.push_back(trial);
            }
        }
        Ok(())
    }

    /// Picks the next cases, and has their code compiled.
    fn prepare(&self, trial: &mut Trial) -> Result<()> {
        let mutant = trial.mutant;
        let met = mutant.cases.len() - trial.later.len();
        let size = FIRST_TRIAL.max(met * (GROWTH - 1));
        let size = size.min(trial.later.len()).min(self.most_cases - trial.passed.len());
        let (now, later) = trial.later.split_at(size);
        (trial.cases, trial.later) = (now.to_vec(), later);
        // Cases that can share workers follow each other.
        trial.cases.sort_by_key(|&case| {
            let Demand { key, fresh, .. } = &self.subjects[case].demand;
            (*fresh, key.spec.node_size, &key.spec.settings)
        });

        let mut code = code_of(now.iter().map(|&case| &self.outlines[case]));
        let is_new = |part: &DeviceCode| trial.effects.iter().all(|(known, _)| known != part);
        for &part in code.iter().filter(|part| mutant.parts.contains(part) && is_new(part)) {
            let (workshop, edit) = (self.workshop.clone(), mutant.site.edit.clone());
            let effect = self.background.give(move || workshop.effect(&edit, part))?;
            trial.compiling.push((part, effect));
        }
        code.retain(|part| part.kernel().is_none());
        let (workshop, edit) = (self.workshop.clone(), mutant.edit());
        // A part that does not compile is told by its effect, and a worker makes what is missing.
        let link = move || Ok(_ = workshop.complete(&edit, &code));
        trial.linking = Some(self.background.give(link)?);
        Ok(())
    }

    fn hold(
        &mut self,
        pool: &mut WorkerPool,
        trial: &mut Trial,
        behind: &VecDeque<Trial>,
    ) -> Result<Verdict> {
        for (part, effect) in trial.compiling.drain(..) {
            match effect.wait(&mut pool.dispatcher)? {
                Effect::DoesNotCompile(error) => return Ok(Verdict::DoesNotCompile { error }),
                effect => trial.effects.push((part, effect)),
            }
        }
        trial.linking.take().map(|link| link.wait(&mut pool.dispatcher)).transpose()?;
        let is_changed = |part| trial.effects.contains(&(part, Effect::OtherCode));
        trial.cases.retain(|&case| trial.mutant.parts_in(&self.outlines[case]).any(is_changed));

        let edit = trial.mutant.edit();
        for (done, &case) in (1..).zip(&trial.cases) {
            let subject = &self.subjects[case];
            pool.upcoming = self.upcoming(subject, &edit, &trial.cases[done..], behind);
            let mut has_passed = false;
            for _ in 0..pool.options.repeat {
                let run = |edit: &Edit, limit| subject.run(pool, edit, limit);
                match self.judge.try_case(subject.case.id, &edit, run)? {
                    Outcome::Caught(finding) => {
                        let case = subject.case.id;
                        return Ok(Verdict::Caught { case, finding: finding.message });
                    }
                    Outcome::Passed => has_passed = true,
                    Outcome::SaysNothing => break,
                }
            }
            trial.passed.extend(has_passed.then_some(subject.case.id));
        }
        Ok(self.verdict_of_survivor(trial))
    }

    fn verdict_of_survivor(&self, trial: &Trial) -> Verdict {
        let (cases, untried) = (trial.passed.clone(), trial.later.len());
        let is_same = |(_, effect): &(_, Effect)| *effect == Effect::SameCode;
        if untried > 0 && cases.len() < self.most_cases {
            Verdict::Unfinished { cases }
        } else if !cases.is_empty() {
            Verdict::Survived { cases, untried }
        } else if !trial.effects.is_empty() && trial.effects.iter().all(is_same) {
            Verdict::SameCode
        } else {
            Verdict::NotReached
        }
    }

    /// The workers to start ahead while `subject` runs: those for the rest of its trial, clean ones in
    /// case it fails, and those of the next trials.
    fn upcoming(
        &self,
        subject: &Subject,
        edit: &Edit,
        rest: &[usize],
        behind: &VecDeque<Trial>,
    ) -> VecDeque<Demand> {
        let of_trial = rest.iter().map(|&case| self.subjects[case].demand_with(edit));
        let is_plain = |it: &&Subject| !it.demand.fresh && it.demand.key.spec.settings.is_empty();
        let usual = [subject].into_iter().chain(self.subjects).find(is_plain);
        let clean = usual.map(|it| it.demand_with(&Edit::default()));
        let first =
            |it: &Trial| Some(self.subjects[*it.cases.first()?].demand_with(&it.mutant.edit()));
        clean.into_iter().chain(of_trial).chain(behind.iter().filter_map(first).take(2)).collect()
    }
}
