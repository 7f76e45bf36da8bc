//! `--trace`: all ranks' events as one timeline, in the JSON trace format that Perfetto opens.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gin_trace::{Event, Kind, What};
use serde_json::{Value, json};

const TRACKS: [&str; 4] = ["cases", "proxy", "NIC out", "NIC in"];

/// Written as it comes. The format does not need its closing bracket, so a killed run's opens too.
pub struct Timeline {
    file: BufWriter<File>,
    start: u64,
    /// The requests whose arrow has ended, by connection and sequence number.
    arrived: HashSet<(u32, u64)>,
}

impl Timeline {
    pub fn create(path: &Path, rank_hosts: &[String]) -> Result<Self> {
        let file =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(path));
        let mut file = BufWriter::new(
            file.with_context(|| format!("cannot write the trace to {}", path.display()))?,
        );
        write!(
            file,
            "[{}",
            json!({ "ph": "M", "name": "generator", "pid": 0, "args": { "name": "gin-tests" } })
        )?;
        let mut timeline = Self { file, start: gin_trace::now(), arrived: HashSet::new() };
        for (rank, host) in rank_hosts.iter().enumerate() {
            timeline.push(json!({ "ph": "M", "name": "process_name", "pid": pid(rank), "args": { "name": format!("rank {rank} ({host})") } }))?;
            for (track, name) in TRACKS.iter().enumerate() {
                timeline.push(json!({ "ph": "M", "name": "thread_name", "pid": pid(rank), "tid": tid(rank, track), "args": { "name": name } }))?;
            }
        }
        Ok(timeline)
    }

    fn push(&mut self, record: Value) -> Result<()> {
        write!(self.file, ",\n{record}").context("cannot write the trace")
    }

    fn micros(&self, time: u64) -> f64 {
        time.saturating_sub(self.start) as f64 / 1000.0
    }

    /// A span on rank 0's first track, from `start` until now.
    pub(crate) fn task(&mut self, name: &str, start: u64) -> Result<()> {
        let (ts, end) = (self.micros(start), self.micros(gin_trace::now()));
        self.arrived.clear();
        self.push(json!({ "ph": "X", "name": name, "pid": pid(0), "tid": tid(0, 0), "ts": ts, "dur": end - ts }))?;
        Ok(self.file.flush()?)
    }

    /// `lost` events before these were overwritten before they could be read.
    pub(crate) fn events(&mut self, rank: usize, events: &[Event], lost: u64) -> Result<()> {
        if let Some(first) = events.first().filter(|_| lost > 0) {
            let (name, ts) = (format!("{lost} events lost"), self.micros(first.time));
            self.push(
                json!({ "ph": "i", "name": name, "pid": pid(rank), "tid": tid(rank, 0), "ts": ts }),
            )?;
        }
        for event in events {
            let Event { kind, what, device, rail, connection, peer, seq, bytes, request, .. } =
                *event;
            let arrives = matches!(kind, Kind::Receive | Kind::EagerReceive)
                || kind == Kind::ControlReceived && matches!(what, What::Signal | What::Get);
            let track = if what == What::Descriptor {
                1
            } else if arrives || kind == Kind::SegmentReceived {
                3
            } else {
                2
            };
            let (pid, tid, ts) = (pid(rank), tid(rank, track), self.micros(event.time));
            let args = json!({ "device": device, "rail": rail, "connection": connection, "peer": peer, "seq": seq, "size": bytes, "request": request });
            self.push(json!({ "ph": "X", "name": format!("{kind} {what}"), "pid": pid, "tid": tid, "ts": ts, "dur": 0.01, "args": args }))?;
            let end =
                if arrives && self.arrived.insert((connection, seq)) { Some("f") } else { None };
            if let Some(phase) = end.or((kind == Kind::Send && track == 2).then_some("s")) {
                let id = format!("{:#x}", u64::from(connection) << 32 | seq & 0xffff_ffff);
                self.push(json!({ "ph": phase, "bp": "e", "name": "request", "cat": "nic", "id": id, "pid": pid, "tid": tid, "ts": ts }))?;
            }
        }
        Ok(())
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        // The file opens without it.
        let _ = self.file.write_all(b"\n]\n");
    }
}

/// Viewers treat process and thread 0 as the idle task.
fn pid(rank: usize) -> usize {
    rank + 1
}

fn tid(rank: usize, track: usize) -> usize {
    pid(rank) * TRACKS.len() + track
}
