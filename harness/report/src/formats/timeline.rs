//! `--trace`: all ranks' events as one timeline, in the JSON trace format that Perfetto opens.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gin_nic::trace::{TraceEvent, Tracepoint, What};
use serde_json::{Value, json};

use crate::lock::InUse;

const TRACKS: [&str; 4] = ["cases", "proxy", "NIC out", "NIC in"];

const START_KEY: &str = "start_ns";
const JOB_KEY: &str = "job";
const SEPARATOR: &str = ",\n";
const ROOM_BYTES: u64 = 64 << 20;
const END: &[u8] = b"\n]\n";

/// Written as it comes. The format does not need its closing bracket, so a killed run's opens too.
///
/// The ranks of one job may write one file. Each holds a shared lock, so whoever gets an exclusive
/// one is the first or the last. The first names its job in the first record, which keeps others out.
pub struct Timeline {
    file: File,
    pending: Vec<u8>,
    start: u64,
    /// The requests whose arrow has ended, by connection and sequence number.
    arrived: HashSet<(u32, u64)>,
}

impl Timeline {
    /// Starts the timeline at `path`, or joins the one that other ranks of `job` are writing there,
    /// and names `ranks` with their hosts. Fails with [`InUse`] if another job is writing it.
    pub fn open<'a>(
        path: &Path,
        job: u64,
        ranks: impl Iterator<Item = (usize, &'a String)>,
    ) -> Result<Self> {
        Self::begin(path, ranks, Some(job))
    }

    /// As [`Timeline::open`] for all the ranks of a job, so any other writer is another job.
    pub fn open_alone<'a>(
        path: &Path,
        ranks: impl Iterator<Item = (usize, &'a String)>,
    ) -> Result<Self> {
        Self::begin(path, ranks, None)
    }

    fn begin<'a>(
        path: &Path,
        ranks: impl Iterator<Item = (usize, &'a String)>,
        job: Option<u64>,
    ) -> Result<Self> {
        let (file, start) = join(path, job)
            .with_context(|| format!("cannot write the trace to {}", path.display()))?;
        let mut timeline = Self { file, pending: Vec::new(), start, arrived: HashSet::new() };
        for (rank, host) in ranks {
            timeline.name_rank(rank, host)?;
        }
        Ok(timeline)
    }

    /// Gives a rank its title and its tracks.
    pub fn name_rank(&mut self, rank: usize, host: &str) -> Result<()> {
        let label = |of: &str, track, name: &str| {
            let (pid, tid) = (pid(rank), tid(rank, track));
            json!({ "ph": "M", "name": of, "pid": pid, "tid": tid, "args": { "name": name } })
        };
        self.push(label("process_name", 0, &format!("rank {rank} ({host})")))?;
        for (track, name) in TRACKS.iter().enumerate() {
            self.push(label("thread_name", track, name))?;
        }
        self.flush()
    }

    /// In one write, which the other writers' cannot split.
    fn flush(&mut self) -> Result<()> {
        self.file.write_all(&std::mem::take(&mut self.pending)).context("cannot write the trace")
    }

    fn push(&mut self, record: Value) -> Result<()> {
        Ok(write!(self.pending, "{SEPARATOR}{record}")?)
    }

    fn micros(&self, time: u64) -> f64 {
        time.saturating_sub(self.start) as f64 / 1000.0
    }

    /// A span on rank 0's first track, from `start` until now.
    pub fn task(&mut self, name: &str, start: u64) -> Result<()> {
        let (ts, end) = (self.micros(start), self.micros(gin_nic::trace::now()));
        self.arrived.clear();
        self.push(json!({ "ph": "X", "name": name, "pid": pid(0), "tid": tid(0, 0), "ts": ts, "dur": end - ts }))?;
        self.flush()
    }

    /// `lost` events before these were overwritten before they could be read.
    pub fn events(&mut self, rank: usize, events: &[TraceEvent], lost: u64) -> Result<()> {
        if let Some(first) = events.first().filter(|_| lost > 0) {
            let (name, ts) = (format!("{lost} events lost"), self.micros(first.time));
            self.push(
                json!({ "ph": "i", "name": name, "pid": pid(rank), "tid": tid(rank, 0), "ts": ts }),
            )?;
        }
        for event in events {
            let TraceEvent {
                kind,
                what,
                device,
                rail,
                connection,
                peer,
                seq,
                bytes,
                request,
                queue_pair,
                ..
            } = *event;
            let arrives = matches!(kind, Tracepoint::Receive | Tracepoint::EagerReceive)
                || kind == Tracepoint::ControlReceived
                    && matches!(what, What::Signal | What::Get | What::Atomic);
            let track = if what == What::Descriptor {
                1
            } else if arrives || kind == Tracepoint::SegmentReceived {
                3
            } else {
                2
            };
            let (pid, tid, ts) = (pid(rank), tid(rank, track), self.micros(event.time));
            let args = json!({
                "device": device, "rail": rail, "connection": connection, "peer": peer,
                "seq": seq, "size": bytes, "request": request, "queue_pair": queue_pair,
            });
            self.push(json!({ "ph": "X", "name": format!("{kind} {what}"), "pid": pid, "tid": tid, "ts": ts, "dur": 0.01, "args": args }))?;
            let end =
                if arrives && self.arrived.insert((connection, seq)) { Some("f") } else { None };
            if let Some(phase) = end.or((kind == Tracepoint::Send && track == 2).then_some("s")) {
                let id = format!("{:#x}", u64::from(connection) << 32 | seq & 0xffff_ffff);
                self.push(json!({ "ph": phase, "bp": "e", "name": "request", "cat": "nic", "id": id, "pid": pid, "tid": tid, "ts": ts }))?;
            }
        }
        self.flush()
    }
}

/// If `error` is that of a full disk, cuts off the end of the closed trace at `path`, between two
/// records. That leaves room for the report, which may be on the same disk.
pub fn make_room(path: &Path, error: &anyhow::Error) {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let kind = error.root_cause().downcast_ref().map(std::io::Error::kind);
    let cut = || {
        let mut file = File::options().read(true).write(true).open(path)?;
        let length = file.metadata()?.len();
        let from = file.seek(SeekFrom::Start(length - ROOM_BYTES.min(length / 2)))?;
        let line = BufReader::new(&file).skip_until(b'\n')? as u64;
        file.set_len((from + line).saturating_sub(SEPARATOR.len() as u64))
    };
    if matches!(kind, Some(StorageFull | QuotaExceeded | FileTooLarge)) && path.is_file() {
        // The report's own error tells if this was not enough.
        let _ = cut();
    }
}

/// The file, and the time from which its records count. With no `job`, it is not shared.
fn join(path: &Path, job: Option<u64>) -> Result<(File, u64)> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let mut start = gin_nic::trace::now();
    // A file system without locks has one writer.
    let is_first = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    ensure!(is_first || job.is_some(), InUse);
    // As text, like the start, because a viewer's numbers have fewer than 64 bits.
    let job = job.map(|job| job.to_string());
    if is_first {
        if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        let mut args = json!({ "name": "gin-tests", START_KEY: start.to_string() });
        if let Some(job) = &job {
            args[JOB_KEY] = job.as_str().into();
        }
        write!(file, "[{}", json!({ "ph": "M", "name": "generator", "pid": 0, "args": args }))?;
    }
    let _ = file.lock_shared();
    if !is_first {
        file.seek(SeekFrom::Start(1))?;
        let mut records =
            serde_json::Deserializer::from_reader(BufReader::new(&file)).into_iter::<Value>();
        let first = records.next().context("another program is using it")??;
        ensure!(first["args"][JOB_KEY].as_str() == job.as_deref(), InUse);
        start = first["args"][START_KEY].as_str().unwrap_or_default().parse()?;
    }
    Ok((file, start))
}

impl Drop for Timeline {
    fn drop(&mut self) {
        let _ = self.file.unlock();
        if matches!(self.file.try_lock(), Err(TryLockError::WouldBlock)) {
            return;
        }
        let (length, mut tail) = (self.file.metadata().map_or(0, |it| it.len()), [0; END.len()]);
        let _ = self.file.read_exact_at(&mut tail, length.saturating_sub(END.len() as u64));
        if tail != END {
            // The file opens without it.
            let _ = self.file.write_all(END);
        }
    }
}

/// Viewers treat process and thread 0 as the idle task.
fn pid(rank: usize) -> usize {
    rank + 1
}

fn tid(rank: usize, track: usize) -> usize {
    pid(rank) * TRACKS.len() + track
}
