//! Keeping the report and the event stream on disk, valid at every moment.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::events::RunEvent;
use crate::lock;
use crate::report::Report;

/// The report of a job with more ranks than this is not rewritten after every case, but so that it
/// takes about one part in `WRITING_SHARE` of the run's time.
const LARGE_JOB: usize = 64;
const WRITING_SHARE: u32 = 50;

pub enum Store {
    /// The report is replaced whole after each event, and events are appended beside it.
    Files {
        report: PathBuf,
        events: Option<File>,
        busy_until: Option<Instant>,
        /// Keeps other jobs away.
        held: Option<File>,
        /// Whether the report on disk is this run's, and says that it has failed or has not finished.
        is_red: bool,
    },
    /// Standard output, a pipe or a device: the report is written once, at the end.
    Stream(Option<Stream>),
}

pub struct Stream {
    file: File,
    path: PathBuf,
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

pub(crate) fn to_text(report: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(report)? + "\n")
}

/// Where the next version of `report` is written, before it takes its place.
pub fn draft_path(report: &Path) -> PathBuf {
    with_suffix(report, ".partial")
}

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Removes what an earlier run left at `path`, unless another job is writing it. For a file that is
/// written only at the end of a run. Whatever is wrong with the path shows when it is opened.
pub fn remove_earlier(path: &Path) {
    if path.is_file()
        && !path.starts_with("/dev")
        && let Ok(file) = lock::hold(path)
    {
        // A symbolic link stays one.
        let _ = if path.is_symlink() { file.set_len(0) } else { fs::remove_file(path) };
    }
}

impl Store {
    /// It writes nothing.
    pub const NOWHERE: Self = Self::Stream(None);

    /// Makes sure that `path` can be written and that no other job is writing it, and leaves what
    /// is there. With `-`, whatever else the process prints goes to standard error from now on.
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path, path.exists()).with_context(|| cannot_write(path))
    }

    /// As [`Store::open`], but it creates the file at once, so that no other job can take it.
    pub fn claim(path: &Path) -> Result<Self> {
        Self::try_open(path, true).with_context(|| cannot_write(path))
    }

    fn try_open(path: &Path, holds: bool) -> Result<Self> {
        if is_standard_output(path) {
            let stdout = std::io::stdout().as_fd().try_clone_to_owned()?;
            rustix::stdio::dup2_stdout(std::io::stderr())?;
            return Ok(Self::Stream(Some(Stream {
                file: stdout.into(),
                path: "/dev/stdout".into(),
            })));
        }
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!is_folder, "it is a directory");
        if path.exists() && !path.is_file() {
            let file = File::options().write(true).open(path)?;
            return Ok(Self::Stream(Some(Stream { file, path: path.into() })));
        }
        // A symbolic link stays one.
        let report = if path.is_symlink() { path.canonicalize()? } else { path.into() };
        fs::create_dir_all(report.parent().context("it has no file name")?)?;
        let events = events_path(&report);
        if events.exists() {
            File::options()
                .append(true)
                .open(&events)
                .with_context(|| events.display().to_string())?;
        }
        let held = holds.then(|| lock::hold(&report)).transpose()?;
        File::create(draft_path(&report))?;
        fs::remove_file(draft_path(&report))?;
        Ok(Self::Files { report, events: None, busy_until: None, held, is_red: false })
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
            Self::Stream(stream) => {
                let Some(Stream { mut file, path }) = stream.take() else { return Ok(()) };
                file.write_all(text.as_bytes()).with_context(|| cannot_write(&path))
            }
            Self::Files { report, held, is_red, .. } => {
                let draft = draft_path(report);
                let mut replace = || {
                    fs::write(&draft, text)?;
                    let next = lock::hold(&draft)?;
                    fs::rename(&draft, &report)?;
                    (*held, *is_red) = (Some(next), false);
                    anyhow::Ok(())
                };
                let replaced = replace().inspect_err(|_| drop(fs::remove_file(&draft)));
                replaced.with_context(|| cannot_write(report))
            }
        }
    }

    /// Removes a report that cannot be replaced, if it could be taken for a pass.
    pub fn discard(&self) {
        if let Self::Files { report, is_red: false, .. } = self {
            // The caller is already reporting that this file cannot be written.
            let _ = fs::remove_file(report);
            let _ = fs::remove_file(events_path(report));
        }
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
            (RunEvent::CaseStarted { .. } | RunEvent::CaseInterrupted { .. }, _)
            | (_, Self::Stream(_)) => return Ok(()),
            (RunEvent::RunStarted { run, .. }, Self::Files { busy_until, .. }) => {
                *busy_until = (run.ranks > LARGE_JOB).then_some(start)
            }
            (_, Self::Files { busy_until, .. }) if Some(start) < *busy_until => return Ok(()),
            _ => {}
        }
        self.write_text(&render()?)?;
        if let Self::Files { busy_until, is_red, .. } = self {
            *busy_until = busy_until.map(|_| start + WRITING_SHARE * start.elapsed());
            *is_red = !matches!(event, RunEvent::RunFinished { exit_status: Some(0), .. });
        }
        Ok(())
    }

    /// Records `event`, which `report` already includes.
    pub fn record(&mut self, event: &RunEvent, report: &Report) -> Result<()> {
        self.update(event, || to_text(report))?;
        let Self::Files { report, events, .. } = self else { return Ok(()) };
        let events = match events {
            Some(events) if !matches!(event, RunEvent::RunStarted { .. }) => events,
            _ => {
                let path = events_path(report);
                events.insert(File::create(&path).with_context(|| cannot_write(&path))?)
            }
        };
        let start = events.stream_position()?;
        let written = events.write_all((serde_json::to_string(event)? + "\n").as_bytes());
        // Half a line would spoil the next, which may be the one that reports this error.
        let written = written
            .inspect_err(|_| drop(events.set_len(start).and(events.seek(SeekFrom::Start(start)))));
        written.with_context(|| cannot_write(&events_path(report)))
    }
}
