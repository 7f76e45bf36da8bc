//! Keeping the report and the event stream on disk, valid at every moment.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gin_worker::protocol;
use serde::Serialize;

use crate::events::Event;
use crate::report::Report;

pub enum Store {
    /// The report is replaced whole after each event, and events are appended beside it.
    Files { report: PathBuf, events: Option<File> },
    /// Standard output, a pipe or a device: the report is written once, at the end.
    Stream(File),
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn events_path(report: &Path) -> PathBuf {
    match report.extension() {
        Some(extension) if extension == "json" => report.with_extension("jsonl"),
        _ => with_suffix(report, ".jsonl"),
    }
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
        Ok(Self::Files { report, events: None })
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
        self.write_text(&(serde_json::to_string_pretty(report)? + "\n"))
    }

    /// Records `event`, which `report` already includes.
    pub fn record(&mut self, event: &Event, report: &Report) -> Result<()> {
        match (event, &self) {
            (Event::CaseStarted { .. }, _) => {}
            (Event::RunFinished { .. }, _) | (_, Self::Files { .. }) => self.write(report)?,
            _ => {}
        }
        match self {
            Self::Stream(_) => Ok(()),
            Self::Files { events: Some(events), .. } => protocol::send(events, event),
            Self::Files { report, events } => {
                protocol::send(events.insert(File::create(events_path(report))?), event)
            }
        }
    }
}
