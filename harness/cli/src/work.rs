//! A command's inputs, once they are read.

use anyhow::Result;
use gin_api::Case;
use gin_provider::NicKind;
use gin_report::known::{KnownDefects, Vocabulary};
use gin_report::load::load_verdicts;
use gin_runner::plan::rerun::RerunList;
use gin_runner::plan::select::Selection;
use gin_runner::plan::sets;
use gin_runner::pool::RunOptions;
use gin_setup::Choices;
use gin_tools::fuzz::FuzzProgram;
use strum::VariantNames;

use crate::args::{Args, Command, RunArgs, shard_from_variables};

/// A request with its inputs read. Only the first rank has one.
pub struct Work {
    pub args: Args,
    pub cases: &'static [Case],
    pub selection: Selection,
    pub known: KnownDefects,
    pub replay: Option<FuzzProgram>,
}

impl Work {
    pub fn read(args: Args, cases: &'static [Case]) -> Result<Self> {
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
    pub fn objection(&self) -> Option<String> {
        let Self { selection, cases, .. } = self;
        let Some(objection) = selection.objection(cases) else {
            return self.unsettled().filter(|_| self.has_nothing_to_rerun());
        };
        let is_idle = |filter: &&String| !cases.iter().any(|case| selection.matches(filter, case));
        let suggestion = selection.filters.iter().find(is_idle).and_then(|typed| {
            Some(format!("no case matches {typed:?}; {}", likely_mistake(typed)?))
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

/// What may have been meant by a filter that matches nothing, other than a case with a similar name.
fn likely_mistake(filter: &str) -> Option<String> {
    if let Some(name) = Args::subcommand_like(filter) {
        Some(format!("did you mean the subcommand {name}?"))
    } else if filter.contains(['*', '?']) {
        Some("a filter is a part of a name, such as put::, and has no wildcards".into())
    } else if filter.contains([',', ' ', '|']) {
        Some("give each filter as an argument of its own".into())
    } else {
        let set = format!("@{filter}");
        sets::named(&set).map(|_| format!("did you mean the set {set}?"))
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
