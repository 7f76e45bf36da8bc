//! What a job can be asked to do once it is set up: the suite, the mutants, or fuzzing.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use gin_api::{Case, Fault};
use gin_fuzz::Program;
use gin_reports::{View, annotations};
use gin_runner::conclusion::conclude;
use gin_runner::console::{Console, describe_findings};
use gin_runner::events::{Run, seconds};
use gin_runner::exit::Exit;
use gin_runner::fuzzing::{Campaign, Fuzzer};
use gin_runner::known::KnownDefects;
use gin_runner::mutants::{Matrix, Mutants};
use gin_runner::plan::{Planned, plan};
use gin_runner::report::Report;
use gin_runner::rig::Rig;
use gin_runner::store::Store;
use gin_runner::suite::run_suite;
use gin_runner::words::count;
use strum::VariantArray;

use crate::args::Args;
use crate::outputs::Outputs;
use crate::setup::Setup;
use crate::subcommands::FuzzArgs;

pub struct Session<'a> {
    pub args: &'a Args,
    pub setup: &'a Setup<'a>,
    pub cases: &'a [Case],
    pub known: KnownDefects,
    pub console: Console,
    pub store: Store,
    pub outputs: Outputs,
    pub rig: Rig<'a>,
}

pub fn close(run: &mut Run, start: Instant, result: &Result<()>) {
    (run.seconds, run.complete) = (seconds(start.elapsed()), result.is_ok());
    run.cut_short = result.as_ref().err().map(|error| format!("{error:#}"));
}

impl<'a> Session<'a> {
    fn plan(&self) -> Vec<Planned<'a>> {
        plan(self.cases, &self.args.selection(), &self.setup.capabilities)
    }

    pub fn suite(&mut self) -> Result<Exit> {
        let (plan, selection, mut report) = (self.plan(), self.args.selection(), Report::default());
        let (rerun_flags, strict) = (self.args.rerun_flags(), self.args.strict);
        run_suite(&mut self.rig, &self.setup.run, &plan, &self.known, &mut |event| {
            report.apply(&event);
            let stored = self.store.record(&event, &report).context("cannot write the report");
            let view = View { report: &report, rerun_flags: &rerun_flags, strict };
            let stored = stored.and_then(|()| self.outputs.update(&event, view, self.cases));
            self.console.show(&event);
            stored
        })?;
        if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
            let view = View { report: &report, rerun_flags: &rerun_flags, strict };
            annotations::lines(view).iter().for_each(|line| self.console.say(line));
        }
        let required = plan.iter().filter(|planned| selection.requires(planned.case));
        let required: Vec<_> = required.map(|planned| planned.case.id).collect();
        Ok(conclude(&report, &required, self.args.strict, &self.console, self.store.path()))
    }

    pub fn mutants(&mut self) -> Result<Exit> {
        let (plan, run, start) = (self.plan(), &self.setup.run, Instant::now());
        let wanted = |fault: &Fault| {
            run.fault.is_none_or(|only| only == *fault) && self.setup.can_plant(*fault)
        };
        let faults: Vec<_> = Fault::VARIANTS.iter().copied().filter(wanted).collect();
        let mutants = Mutants {
            faults: &faults,
            whole_suite: plan.len() == self.cases.len(),
            is_known: &|id| self.known.0.iter().any(|defect| defect.applies(run, id)),
            say: &|line| self.console.say(line),
        };
        let mut matrix = Matrix::new(run.clone());
        let result = mutants.run(&mut self.rig, &plan, &mut matrix);
        close(&mut matrix.run, start, &result);
        self.store.write(&matrix).and(result)?;
        let pairs: usize = matrix.cases.iter().map(|row| row.faults.len()).sum();
        matrix.problems.iter().for_each(|problem| self.console.say(&format!("PROBLEM: {problem}")));
        self.console.say(&format!(
            "{} of case and fault tried, {}",
            count(pairs, "pair"),
            count(matrix.problems.len(), "problem")
        ));
        Ok(match (matrix.problems.len(), pairs) {
            (0, 0) => Exit::NothingRan,
            (0, _) => Exit::Passed,
            _ => Exit::Failed,
        })
    }

    pub fn fuzz(&mut self, options: &FuzzArgs, replay: Option<&Program>) -> Result<Exit> {
        let (run, start) = (&self.setup.run, Instant::now());
        let mut campaign = Campaign::new(run.clone());
        let mut fuzzer = Fuzzer {
            rig: &mut self.rig,
            capabilities: &self.setup.capabilities,
            fault: run.fault,
            campaign: &mut campaign,
        };
        let result = match replay {
            Some(program) => fuzzer.fails(program).map(drop),
            None => fuzzer.search(options.seconds),
        };
        close(&mut campaign.run, start, &result);
        self.store.write(&campaign).and(result)?;
        let Campaign { programs, operations, checks, .. } = campaign;
        self.console.say(&format!(
            "{} of {operations} operations in all, {checks} checks",
            count(programs as usize, "program")
        ));
        let Some(failure) = campaign.failure else { return Ok(Exit::Passed) };
        let text = failure.program.to_text()?;
        self.console.say(&format!("FAIL\n{text}{}", describe_findings(&failure.findings, run)));
        if replay.is_none() {
            let path = options.save.clone().unwrap_or_else(|| {
                self.beside_report(&format!("fuzz-{}.json", failure.program.seed))
            });
            Store::open(&path)?.write_text(&text)?;
            let flags = self.args.rerun_flags();
            self.console.say(&format!(
                "  rerun: mpirun -np {} gin-tests fuzz --replay {}{flags}",
                run.ranks,
                path.display()
            ));
        }
        Ok(Exit::Failed)
    }

    fn beside_report(&self, name: &str) -> std::path::PathBuf {
        self.store.path().unwrap_or(Path::new("")).with_file_name(name)
    }
}
