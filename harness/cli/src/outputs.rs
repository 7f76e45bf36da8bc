//! The ending of every command: its outputs are claimed before anything can fail, and closed with
//! the one [`Ending`] that also gives the exit status.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gin_api::Case;
use gin_provider::launcher::Launcher;
use gin_report::case_names::CHECKED_PROGRAM;
use gin_report::ending::Ending;
use gin_report::events::Run;
use gin_report::exit::Exit;
use gin_report::files::{ExtraFile, Format, GtestNames};
use gin_report::formats::console::Console;
use gin_report::formats::timeline;
use gin_report::hosts::legend;
use gin_report::lock::first_free;
use gin_report::reporter::{Reporter, Subject};
use gin_report::rerun::Rerun;
use gin_report::secrets;
use gin_report::store::{Store, events_path, is_standard_output, remove_earlier};
use gin_report::words::printable;
use gin_runner::process::halt::ending_after;
use gin_setup::ranks_named_in;
use libtest_mimic::ColorSetting;

use crate::args::{Args, Command};
use crate::files::{Content, Output, plot_beside};
use crate::work::Work;

#[derive(Default)]
pub struct Outputs {
    /// Only a command that needs ranks, or `check`, has one.
    pub reporter: Option<Reporter>,
    pub plot: Option<Store>,
    trace: Option<PathBuf>,
    /// Why the first file that cannot be written cannot. The others are there to tell of it.
    refusal: Option<anyhow::Error>,
}

impl Outputs {
    /// After this none of `outputs` holds an earlier run's results, even if this one is killed.
    pub fn claim(args: &Args, work: Option<&Work>, outputs: &[Output], ranks: usize) -> Self {
        let mut claimed = Self::default();
        let is_report = |it: &&Output| matches!(it.content, Content::Report | Content::ToolReport);
        let report = outputs.iter().find(is_report).map(|output| match output.is_default {
            true => first_free(&output.path, Store::claim),
            false => Store::claim(&output.path),
        });
        let report = claimed.note(report.transpose()).flatten().unwrap_or(Store::NOWHERE);
        let (cases, mut extras) = (work.map_or(&[][..], |work| work.cases), Vec::new());
        // A command that will not start has no reason to make a folder.
        let is_idle =
            |it: &&Output| work.is_none() && it.content == Content::Grid && !it.path.exists();
        for output in outputs.iter().filter(|output| !is_idle(output)) {
            let extra = claimed.claim_other(args, cases, output, report.path());
            extras.extend(claimed.note(extra).flatten());
        }
        if let Command::Fuzz(fuzz) = &args.command
            && fuzz.replay.is_none()
            && fuzz.save.is_none()
        {
            claimed.note(Store::open(&gin_tools::fuzz::default_path(report.path(), 0)));
        }
        if args.needs_ranks() || matches!(args.command, Command::Check(_)) {
            let args = work.map_or(args, |work| &work.args);
            let mut reporter = Reporter::new(console(args), report, extras, subject(args, work));
            let (seed, suite_version) =
                (args.flags.choices().seed, env!("CARGO_PKG_VERSION").into());
            let mut run = Run { ranks, seed, suite_version, ..Run::default() };
            if let Some(work) = work {
                run = work.selection.describe(work.cases, run);
            }
            claimed.note(reporter.describe(run));
            claimed.reporter = Some(reporter);
        }
        claimed
    }

    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| _ = self.refusal.get_or_insert(error)).ok()
    }

    /// Gives the file if it is one that the reporter keeps current.
    fn claim_other(
        &mut self,
        args: &Args,
        cases: &[Case],
        output: &Output,
        report: Option<&Path>,
    ) -> Result<Option<ExtraFile>> {
        let (path, names) = (&output.path, || GtestNames::of(cases));
        let extra = |format| ExtraFile::claim(format, path).map(Some);
        match output.content {
            Content::Junit => return extra(Format::Junit),
            Content::GtestXml => return extra(Format::GtestXml(names())),
            Content::GtestJson => return extra(Format::GtestJson(names())),
            Content::Html => return extra(Format::Html),
            Content::Log => create_log(path)?,
            Content::Plot => {
                // The default follows a report that has made way for another job's.
                let path = if output.is_default {
                    report.and_then(plot_beside)
                } else {
                    Some(path.clone())
                };
                path.iter().for_each(|path| remove_earlier(path));
                self.plot = path.as_deref().map(Store::open).transpose()?;
            }
            // Under exec each rank opens the trace itself.
            Content::Trace if !args.needs_ranks() => {}
            Content::Trace => {
                remove_earlier(path);
                self.trace = Some(path.clone());
            }
            Content::Grid if args.needs_ranks() => gin_tools::matrix::clear(path)?,
            Content::Grid => gin_tools::matrix::remove_grid(path),
            // An earlier program stays until there is a new one.
            Content::FuzzProgram | Content::ReproProgram if !is_standard_output(path) => {
                drop(Store::open(path)?)
            }
            Content::FuzzProgram | Content::ReproProgram => {}
            Content::Report | Content::ToolReport => {}
        }
        Ok(None)
    }

    /// For a process that is about to start MPI or a launcher, which may fail with no word to us.
    pub fn remove_earlier(args: &Args, outputs: &[Output]) {
        for Output { content, path, .. } in outputs {
            match content {
                // Whatever is wrong with the folder shows when it is claimed.
                Content::Grid if args.needs_ranks() && path.is_dir() => {
                    drop(gin_tools::matrix::clear(path))
                }
                Content::Grid | Content::FuzzProgram | Content::ReproProgram => {}
                _ if is_standard_output(path) => {}
                _ => remove_earlier(path),
            }
            // A report that is still there is another job's, and so are its events.
            if *content == Content::Report && !path.exists() {
                remove_earlier(&events_path(path));
            }
        }
    }

    /// Fails if some file cannot be written.
    pub fn check(&mut self) -> Result<()> {
        self.refusal.take().map_or(Ok(()), Err)
    }

    /// Closes every output with `result`, prints its error, and gives the exit status. `hosts` are
    /// by rank.
    pub fn close(self, result: Result<Ending>, hosts: &[String]) -> Exit {
        if let (Err(error), Some(trace)) = (&result, &self.trace) {
            timeline::make_room(trace, error);
        }
        let ranks = result.as_ref().err().map_or(Vec::new(), ranks_named_in);
        let mut ending = result.unwrap_or_else(|error| ending_after(&error));
        for message in [&mut ending.error, &mut ending.cut_short].into_iter().flatten() {
            *message = secrets::hide(message);
        }
        if let Some(error) = &mut ending.error {
            error.extend(legend(&ranks, hosts).map(|legend| format!("\n  ({legend})")));
        }
        if let Some(reporter) = self.reporter {
            ending = reporter.finish(ending);
        }
        if let Some(error) = &ending.error {
            // The job must still end when the launcher has taken the terminal away.
            // In one write, so that the lines of several ranks do not run into each other.
            let _ =
                std::io::stderr().write_all(format!("error: {}\n", printable(error)).as_bytes());
        }
        ending.exit
    }
}

fn create_log(path: &Path) -> Result<()> {
    // Opening a pipe twice would give its reader an end after the first time.
    if path.exists() && !path.is_file() && !path.is_dir() {
        return Ok(());
    }
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let log = folder.and_then(|()| File::create(path));
    log.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

fn subject(args: &Args, work: Option<&Work>) -> Subject {
    match &args.command {
        Command::Bench(_) => Subject::tool("bench"),
        Command::Fuzz(_) => Subject::tool("fuzz"),
        Command::Mutants(mutants) if mutants.headers => Subject::tool("header-mutants"),
        Command::Mutants(_) => Subject::tool("mutants"),
        Command::Doctor(_) => Subject::tool("doctor"),
        Command::Matrix(_) => Subject::tool("matrix"),
        Command::Check(_) => Subject::Cases(vec![CHECKED_PROGRAM.into()]),
        _ => {
            let selected = work.into_iter().flat_map(|work| work.selection.select(work.cases));
            Subject::Cases(selected.map(|case| case.id.into()).collect())
        }
    }
}

pub fn console(args: &Args) -> Console {
    let mut libtest = match &args.command {
        Command::Run(run) => run.libtest(),
        _ => Default::default(),
    };
    libtest.list = args.flags.selection.list;
    // Launchers lend a terminal whatever their own output is, so being on one says nothing.
    libtest.color = libtest.color.or(Launcher::detect().map(|_| ColorSetting::Never));
    let rerun = Rerun { flags: secrets::hide(&args.flags.for_rerun()), ..Rerun::default() };
    Console::new(libtest, rerun, args.flags.verdicts.strict)
}
