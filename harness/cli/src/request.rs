//! The beginning of every command: its words are parsed, its paths compared and its inputs read, in
//! that order, and only then are its [`Outputs`] claimed.

use std::ffi::OsString;

use anyhow::Result;
use gin_api::Case;
use gin_report::ending::Ending;
use gin_report::exit::Exit;
use gin_runner::process::halt::ending_after;

use crate::args::{Args, Reading};
use crate::files::Files;
use crate::outputs::Outputs;
use crate::suite::Suite;
use crate::work::Work;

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

impl Request {
    /// The error is the help or the version, if that is all that was asked for.
    pub fn read(suite: Suite, words: Vec<OsString>) -> Result<Self, String> {
        let shown = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (args, mistake, unknown) =
            match Args::read(suite.targets, words, &gin_provider::facts::environment()) {
                Reading::Help(text) => return Err(text),
                Reading::Understood(args) => {
                    let contradiction = args.flags.system.library.network.objection();
                    (Some(args), contradiction, Vec::new())
                }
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
