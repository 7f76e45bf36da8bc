//! The beginning of every command: its words are parsed, its paths compared and its inputs read, in
//! that order, and only then are its [`Outputs`] claimed.

use std::ffi::OsString;

use anyhow::Result;
use gin_api::Case;
use gin_provider::NicKind;
use gin_report::ending::Ending;
use gin_report::exit::Exit;
use gin_report::known::{KnownDefects, Vocabulary};
use gin_report::load::load_verdicts;
use gin_runner::plan::rerun::RerunList;
use gin_runner::plan::select::Selection;
use gin_runner::pool::RunOptions;
use gin_runner::process::halt::ending_after;
use gin_setup::Choices;
use gin_tools::fuzz::FuzzProgram;
use strum::VariantNames;

use crate::args::{Args, Command, Reading, RunArgs, shard_from_variables};
use crate::files::Files;
use crate::outputs::Outputs;
use crate::suite::Suite;

/// What the user has asked for. Every rank has one.
pub struct Request {
    cases: &'static [Case],
    pub words: Vec<String>,
    /// After a mistake, only what could be made out.
    args: Option<Args>,
    files: Option<Files>,
    /// Why the command line is refused, which every rank can tell by itself.
    mistake: Option<String>,
}

/// A request with its inputs read. Only the first rank has one.
pub struct Work {
    pub args: Args,
    pub cases: &'static [Case],
    pub selection: Selection,
    pub known: KnownDefects,
    pub replay: Option<FuzzProgram>,
}

impl Request {
    /// The error is the help or the version, if that is all that was asked for.
    pub fn read(suite: Suite, words: Vec<OsString>) -> Result<Self, String> {
        let shown = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (args, mistake, unknown) =
            match Args::read(suite.targets, words, &gin_provider::facts::environment()) {
                Reading::Help(text) => return Err(text),
                Reading::Understood(args) => (Some(args), None, Vec::new()),
                Reading::Mistaken { message, rest, dropped } => (rest, Some(message), dropped),
            };
        let files = args.as_ref().map(|args| Files::of(args, &unknown));
        Ok(Self { cases: suite.cases, words: shown, args, files, mistake })
    }

    /// The arguments, unless they have a mistake.
    pub fn args(&self) -> Option<&Args> {
        self.args.as_ref().filter(|_| self.mistake.is_none())
    }

    pub fn needs_ranks(&self) -> bool {
        self.args.as_ref().is_some_and(Args::needs_ranks)
    }

    /// The arguments, or how the command ends for a mistake in them or in their paths.
    pub fn check(&self) -> Result<&Args, Box<Ending>> {
        let objection = self.mistake.clone().or_else(|| self.files.as_ref()?.objection());
        match (objection, &self.args) {
            (None, Some(args)) => Ok(args),
            (objection, _) => {
                Err(Ending::stopped(Exit::SetUp, objection.unwrap_or_default()).into())
            }
        }
    }

    /// Reads every input. The error is how the command ends without starting.
    pub fn prepare(&self) -> Result<Work, Box<Ending>> {
        let work =
            Work::read(self.check()?.clone(), self.cases).map_err(|error| ending_after(&error))?;
        match work.objection() {
            Some(objection) => Err(Ending::stopped(Exit::NothingRan, objection).into()),
            None => Ok(work),
        }
    }

    /// Makes sure that no output of an earlier run is left, where this process cannot hold them.
    pub fn remove_earlier_outputs(&self, work: Option<&Work>) {
        if let Some((args, files)) = self.args.as_ref().zip(self.files.as_ref())
            && !work.is_some_and(Work::has_nothing_to_rerun)
        {
            Outputs::remove_earlier(args, &files.safe_outputs(false));
        }
    }

    /// `work` is `None` if the command will not start. Its outputs are then there to say why.
    pub fn claim_outputs(&self, work: Option<&Work>, ranks: usize) -> Outputs {
        match self.args.as_ref().zip(self.files.as_ref()) {
            Some((args, files)) if !work.is_some_and(Work::has_nothing_to_rerun) => {
                Outputs::claim(args, work, &files.safe_outputs(work.is_some()), ranks)
            }
            _ => Outputs::default(),
        }
    }
}

impl Work {
    fn read(args: Args, cases: &'static [Case]) -> Result<Self> {
        let mut work = Self {
            selection: Selection { inherited: args.inherited.clone(), ..args.flags.selection() },
            known: known_defects(&args, cases)?,
            replay: None,
            args,
            cases,
        };
        match work.args.command.clone() {
            Command::Run(run) => work.complete_selection(&run)?,
            Command::Bench(bench) => bench.options().check()?,
            Command::Fuzz(fuzz) => {
                work.replay = fuzz.replay.as_deref().map(FuzzProgram::read).transpose()?
            }
            _ => {}
        }
        Ok(work)
    }

    fn complete_selection(&mut self, run: &RunArgs) -> Result<()> {
        self.selection.shuffle = run.gtest.shuffle();
        self.selection.shard = self.selection.shard.or(shard_from_variables()?);
        if let Some(path) = &run.rerun_failed {
            let report = load_verdicts(path)?;
            let (list, seed) =
                (RerunList::of(&report, self.cases), &mut self.args.flags.workers.seed);
            self.selection.rerun = Some(if seed.is_some() { list.without_seeds() } else { list });
            seed.get_or_insert(report.run.seed);
        }
        Ok(())
    }

    /// Why it can test nothing of what was meant, if so.
    fn objection(&self) -> Option<String> {
        let Self { selection, cases, .. } = self;
        let Some(objection) = selection.objection(cases) else {
            return self.unsettled().filter(|_| self.has_nothing_to_rerun());
        };
        let is_idle = |filter: &&String| !cases.iter().any(|case| selection.matches(filter, case));
        let suggestion = selection.filters.iter().find(is_idle).and_then(|typed| {
            let name = Args::subcommand_like(typed)?;
            Some(format!("no case matches {typed:?}; did you mean the subcommand {name}?"))
        });
        Some(suggestion.unwrap_or(objection))
    }

    /// Whether the report to rerun leaves none of the selected cases to run.
    pub fn has_nothing_to_rerun(&self) -> bool {
        self.selection.rerun.is_some()
            && !self.args.lists()
            && self.selection.select(self.cases).is_empty()
    }

    /// Why a rerun cannot pass, whatever its cases do.
    pub fn unsettled(&self) -> Option<String> {
        let error = self.selection.rerun.as_ref()?.unsettled.as_ref()?;
        Some(format!("a rerun cannot settle this, so repeat the earlier run whole: {error}"))
    }

    pub fn choices(&self) -> Choices {
        choices(&self.args)
    }

    pub fn options(&self, ranks: usize) -> RunOptions {
        let options = self.args.flags.options(ranks);
        let Command::Run(run) = &self.args.command else { return options };
        RunOptions { dry_run: run.dry_run, duration: run.duration.unwrap_or_default(), ..options }
    }
}

/// What the flags choose, with what the command itself implies.
pub fn choices(args: &Args) -> Choices {
    Choices {
        inert: matches!(&args.command, Command::Bench(bench) if bench.inert),
        examines: matches!(args.command, Command::Doctor(_)),
        ..args.flags.choices()
    }
}

/// The targets' own, and those of `--expect`.
fn known_defects(args: &Args, cases: &[Case]) -> Result<KnownDefects> {
    let targets: Vec<_> = args.flags.targets.iter().map(|target| target.name()).collect();
    let vocabulary = Vocabulary { cases, targets: targets.clone(), nics: NicKind::VARIANTS };
    // The built-in lists are about the built-in cases, whether or not this executable has them.
    let built_in = Vocabulary { cases: &gin_cases::all(), targets, ..vocabulary };
    let mut known = KnownDefects::default();
    for target in args.flags.targets {
        known.parse("the built-in list", target.known_defects(), &built_in)?;
    }
    args.flags.cases.expect.iter().try_for_each(|file| known.read(file, &vocabulary))?;
    Ok(known)
}
