//! Keeping the report and the event stream on disk, valid at every moment.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::events::RunEvent;
use crate::report::Report;

/// The report of a job with more ranks than this is not rewritten after every case, but so that it
/// takes about one part in `WRITING_SHARE` of the run's time.
const LARGE_JOB: usize = 64;
const WRITING_SHARE: u32 = 50;

pub enum Store {
    /// The report is replaced whole after each event, and events are appended beside it.
    Files { report: PathBuf, events: Option<File>, busy_until: Option<Instant> },
    /// Standard output, a pipe or a device: the report is written once, at the end.
    Stream(File),
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn events_path(report: &Path) -> PathBuf {
    match report.extension() {
        Some(extension) if extension == "json" => report.with_extension("jsonl"),
        _ => with_suffix(report, ".jsonl"),
    }
}

fn to_text(report: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(report)? + "\n")
}

fn draft_path(report: &Path) -> PathBuf {
    with_suffix(report, ".partial")
}

impl Store {
    /// Makes sure that `path` can be written, and leaves what is there until the run starts.
    /// With `-`, whatever else the process prints goes to standard error from now on.
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path)
            .with_context(|| format!("cannot write the report to {}", path.display()))
    }

    fn try_open(path: &Path) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            let stdout = std::io::stdout().as_fd().try_clone_to_owned()?;
            rustix::stdio::dup2_stdout(std::io::stderr())?;
            return Ok(Self::Stream(stdout.into()));
        }
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!is_folder, "it is a directory");
        if path.exists() && !path.is_file() {
            return Ok(Self::Stream(File::options().write(true).open(path)?));
        }
        // A symbolic link stays one.
        let report = if path.is_symlink() { path.canonicalize()? } else { path.into() };
        fs::create_dir_all(report.parent().context("it has no file name")?)?;
        File::create(draft_path(&report))?;
        fs::remove_file(draft_path(&report))?;
        for existing in [events_path(&report), report.clone()].iter().filter(|path| path.exists()) {
            File::options()
                .append(true)
                .open(existing)
                .with_context(|| existing.display().to_string())?;
        }
        Ok(Self::Files { report, events: None, busy_until: None })
    }

    /// Where the report can be found afterwards.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Files { report, .. } => Some(report),
            Self::Stream(_) => None,
        }
    }

    /// Replaces the report with `text`, at once.
    pub fn write_text(&mut self, text: &str) -> Result<()> {
        match self {
            Self::Stream(stream) => Ok(stream.write_all(text.as_bytes())?),
            Self::Files { report, .. } => {
                let draft = draft_path(report);
                let replaced = fs::write(&draft, text).and_then(|()| fs::rename(&draft, report));
                Ok(replaced.inspect_err(|_| drop(fs::remove_file(&draft)))?)
            }
        }
    }

    pub fn write(&mut self, report: &impl Serialize) -> Result<()> {
        self.write_text(&to_text(report)?)
    }

    /// Replaces the report with what `render` makes, if `event` calls for that.
    pub fn update(
        &mut self,
        event: &RunEvent,
        render: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        let start = Instant::now();
        match (event, &mut *self) {
            (RunEvent::RunFinished { .. }, _) => {}
            (RunEvent::CaseStarted { .. }, _) | (_, Self::Stream(_)) => return Ok(()),
            (RunEvent::RunStarted { run, .. }, Self::Files { busy_until, .. }) => {
                *busy_until = (run.ranks > LARGE_JOB).then_some(start)
            }
            (_, Self::Files { busy_until, .. }) if Some(start) < *busy_until => return Ok(()),
            _ => {}
        }
        self.write_text(&render()?)?;
        if let Self::Files { busy_until: Some(until), .. } = self {
            *until = start + WRITING_SHARE * start.elapsed();
        }
        Ok(())
    }

    /// Records `event`, which `report` already includes.
    pub fn record(&mut self, event: &RunEvent, report: &Report) -> Result<()> {
        self.update(event, || to_text(report))?;
        let events = match self {
            Self::Stream(_) => return Ok(()),
            Self::Files { events: Some(events), .. } => events,
            Self::Files { report, events, .. } => events.insert(File::create(events_path(report))?),
        };
        Ok(events.write_all((serde_json::to_string(event)? + "\n").as_bytes())?)
    }
}
