//! One run of the program, under one schedule.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use gin_nic::core::say;
use gin_preload::check::link;
use gin_report::secrets;
use gin_report::words::printable;

use crate::check::finding::{Finding, Outcome};
use crate::check::located::Located;
use crate::check::probe::Probe;
use crate::check::session::{Hub, SECONDS_TO_NOTE, Session};
use crate::exec::signals::Signals;
use crate::exec::stage::Stage;
use crate::exec::watch::{End, Watch};

/// Where this is set, each run's events are kept in a file whose name begins with its value.
const RECORD: &str = "GIN_TESTS_RECORD";

pub(crate) struct Trial {
    pub outcome: Outcome,
    pub end: End,
    /// What exec would have seen.
    pub watch: Watch,
}

impl Trial {
    pub fn run(stage: &Stage, probe: &Probe, seed: u64, signals: &mut Signals) -> Result<Self> {
        let mut watch = stage.watch()?;
        // The session has to see the program at the time limit, before it is killed.
        let limit = watch.timeout.take();
        let (hub, (attachment, reader)) = (Hub::new()?, probe.attach()?);
        let mut variables = attachment.variables.clone();
        variables.push((link::VARIABLE, hub.address().into()));
        let start = stage.start(&stage.settings(&watch)?, variables)?;
        let mut session = Session::new(hub, Box::new(reader), seed, recording(seed).as_deref())?;

        let (stop, began) = (AtomicBool::new(false), Instant::now());
        let is_late = |limit: &Duration| began.elapsed() >= *limit;
        let (end, outcome) = thread::scope(|scope| {
            let analysis = scope.spawn(|| session.run(&stop, |waits| note(waits, probe)));
            let end = watch.attend(start, signals, &|| {
                stop.fetch_or(limit.as_ref().is_some_and(is_late), Ordering::Relaxed);
                analysis.is_finished()
            });
            let has_timed_out = stop.swap(true, Ordering::Relaxed);
            let end = end.map(|end| match (end, limit) {
                (End::Stopped, Some(limit)) if has_timed_out => End::TimedOut(limit),
                _ => end,
            });
            (end, analysis.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        Ok(Self { end: end?, outcome: outcome?, watch })
    }
}

fn note(waits: &Finding, probe: &Probe) {
    let deeds = Located::new(waits.clone(), |site| probe.locate(site)).deeds().join("\n  ");
    say(&printable(&secrets::hide(&format!(
        "note: kernels have only waited for {SECONDS_TO_NOTE} s. A host may yet send what they wait for, so the \
         program runs on until Ctrl-C or --timeout\n  {deeds}"
    ))));
}

fn recording(seed: u64) -> Option<PathBuf> {
    let mut path: OsString = std::env::var_os(RECORD)?;
    path.push(format!(".{seed}.events"));
    Some(path.into())
}
