//! Memory that a worker and its kernels write, and that its supervisor reads when they hang.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use gin_api::engine::Activity;
use gin_api::target::NOTES_BYTES;
use gin_api::{Finding, Kind, name_of_cell};
use gin_kernels::abi::{CellKind, Code, MAX_BLOCKS, Note, Progress};
use gin_nic::trace::{Recorder, TraceEvent};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::vitals::{BlockVitals, Vitals};

const SHOWN_EVENTS: u64 = 6;
const SHOWN_REQUESTS: usize = 4;
const NOTE_WORDS: usize = size_of::<Note>() / 8;

#[repr(C)]
struct Contents {
    notes: [AtomicU64; NOTES_BYTES / 8],
    /// These three are the fields of an [`Activity`].
    what: Text,
    params: Text,
    is_on_split: AtomicU8,
    /// What the engine has said through [`gin_api::engine::Job`].
    awaits_kernels: AtomicU8,
    has_brief_kernels: AtomicU8,
    host_polls: AtomicU64,
    recorder: Recorder,
}

/// It ends at the first zero.
#[repr(transparent)]
struct Text([AtomicU8; 256]);

impl Text {
    fn store(&self, text: &str) {
        for (cell, byte) in self.0.iter().zip(text.bytes().chain([0])) {
            cell.store(byte, Relaxed);
        }
    }

    fn load(&self) -> String {
        let bytes = self.0.iter().map(|cell| cell.load(Relaxed)).take_while(|&byte| byte != 0);
        String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
    }
}

/// What a block of a running kernel is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockState {
    pub block: usize,
    /// Its message says what the block is doing, and its peer is the one rank that it waits for.
    pub hang: Finding,
    /// Whether it can only go on when something comes from outside.
    pub waiting: bool,
    /// Whether that is something that other ranks' kernels send.
    pub needs_peers: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub activity: Activity,
    pub blocks: Vec<BlockState>,
    /// How many requests the soft NIC has not finished.
    pub unfinished: u64,
    pub oldest_unfinished: Vec<TraceEvent>,
    pub last_events: Vec<TraceEvent>,
}

pub struct BlackBox {
    file: File,
    map: MmapRaw,
}

impl BlackBox {
    pub fn new() -> Result<Self> {
        Self::map(memfd_create("gin-tests-black-box", MemfdFlags::CLOEXEC)?.into())
    }

    /// Maps the box that another process has at `path`.
    pub fn open(path: &str) -> Result<Self> {
        Self::map(File::options().read(true).write(true).open(path)?)
    }

    fn map(file: File) -> Result<Self> {
        file.set_len(size_of::<Contents>() as u64)?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, file })
    }

    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    fn contents(&self) -> &Contents {
        // SAFETY: the mapping is page-aligned and large enough, and atomics allow any bits and any
        // concurrent writer.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub(crate) fn notes(&self) -> &[AtomicU64; NOTES_BYTES / 8] {
        &self.contents().notes
    }

    pub fn recorder(&self) -> &Recorder {
        &self.contents().recorder
    }

    pub(crate) fn set_activity(&self, activity: &Activity) {
        let contents = self.contents();
        contents.awaits_kernels.store(0, Relaxed);
        contents.what.store(&activity.what);
        contents.params.store(&activity.params);
        contents.is_on_split.store(activity.is_on_split.into(), Relaxed);
    }

    /// Until the next activity.
    pub(crate) fn set_awaiting_kernels(&self) {
        self.contents().awaits_kernels.store(1, Relaxed);
    }

    pub(crate) fn set_brief_kernels(&self, are_brief: bool) {
        self.contents().has_brief_kernels.store(are_brief.into(), Relaxed);
    }

    pub(crate) fn count_host_poll(&self) {
        self.contents().host_polls.fetch_add(1, Relaxed);
    }

    fn activity(&self) -> Activity {
        let Contents { what, params, is_on_split, .. } = self.contents();
        Activity {
            what: what.load(),
            params: params.load(),
            is_on_split: is_on_split.load(Relaxed) != 0,
        }
    }

    /// The notes of the blocks that are running, each with its block's index.
    fn running(&self) -> impl Iterator<Item = (usize, Note)> {
        let (notes, _) = self.notes().as_chunks::<NOTE_WORDS>();
        let load = |words: &[AtomicU64; NOTE_WORDS]| {
            let words = words.each_ref().map(|word| word.load(Relaxed));
            // SAFETY: a note is nothing but 64-bit numbers.
            unsafe { std::mem::transmute::<[u64; NOTE_WORDS], Note>(words) }
        };
        let notes = notes.iter().take(MAX_BLOCKS as usize).map(load).enumerate();
        notes.filter(|(_, note)| note.progress == Progress::Running as u64)
    }

    pub fn vitals(&self) -> Vitals {
        let Contents { awaits_kernels, has_brief_kernels, host_polls, recorder, .. } =
            self.contents();
        let are_brief = has_brief_kernels.load(Relaxed) != 0;
        let blocks = self.running().map(|(block, note)| {
            // A case's own kernel notes the beginning of a wait, and not its end.
            let is_current = note.line == 0 || are_brief;
            let is_endless = is_current && note.duration == 0 && read_note(block, &note).waiting;
            let Note { moves, seen, idleTurns: idle_turns, runTime: run_time, .. } = note;
            BlockVitals { block, moves, seen, idle_turns, run_time: is_endless.then_some(run_time) }
        });
        Vitals {
            activity: self.activity(),
            events: recorder.recorded(),
            is_under_way: recorder.is_busy(),
            awaits_kernels: awaits_kernels.load(Relaxed) != 0,
            host_polls: host_polls.load(Relaxed),
            blocks: blocks.collect(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let blocks = self.running().map(|(block, note)| read_note(block, &note));
        let (recorder, recorded) = (self.recorder(), self.recorder().recorded());
        let (unfinished, oldest_unfinished) = recorder.unfinished(SHOWN_REQUESTS);
        Snapshot {
            activity: self.activity(),
            blocks: blocks.collect(),
            unfinished,
            oldest_unfinished,
            last_events: recorder.between(recorded.saturating_sub(SHOWN_EVENTS), recorded),
        }
    }
}

fn read_note(block: usize, note: &Note) -> BlockState {
    let is = |code: Code| note.code == code as u64;
    let context = note.context as u32;
    let peer = usize::try_from(note.peer as i64).ok();
    let kinds = [CellKind::Counter, CellKind::VaSignal, CellKind::Word];
    let kind = kinds.into_iter().find(|&kind| kind as u64 == note.cellKind);
    let (kind, index) = (kind.unwrap_or(CellKind::Signal), note.cellIndex);
    let cell = name_of_cell(kind, index, context);
    let (wanted, seen) = (note.wanted, note.seen);
    let (wait, doing) = if is(Code::Wait) || is(Code::MeetShadow) {
        ("cell", format!("waiting for {cell}: wanted {wanted}, seen {seen}"))
    } else if is(Code::FollowShadow) {
        ("follow", format!("waiting for {cell}: wanted {wanted} more than its shadow, seen {seen}"))
    } else if is(Code::Flush) || is(Code::WaitRequest) {
        ("requests", format!("waiting for its requests on context {context} to complete"))
    } else if is(Code::Peer) {
        ("reply", "in a call that involves a peer".into())
    } else if is(Code::Team) {
        ("barrier", "waiting for its team".into())
    } else if is(Code::Barrier) {
        ("barrier", format!("waiting in a barrier on context {context}"))
    } else if [Code::Put, Code::PutValue, Code::Signal, Code::Get].into_iter().any(is) {
        ("post", format!("waiting to post a request on context {context}"))
    } else if is(Code::Argument) {
        ("none", "in the case's own kernel".into())
    } else {
        ("none", format!("at step {} of its script", note.step))
    };
    let doing = match note.line {
        0 => doing,
        line => format!("{doing}, after line {line} of the case's own kernel"),
    };
    let (waiting, on_cell) = (wait != "none", matches!(wait, "cell" | "follow"));
    let hang = Finding::new(0, Kind::Hang, doing);
    let hang = hang.with("wait", wait).involving(peer.filter(|_| waiting));
    let hang = if on_cell {
        hang.at_cell(kind, index, context).with("wanted", wanted).with("seen", seen)
    } else {
        hang.with("context", context)
    };
    let needs_peers = wait == "barrier" || on_cell && kind != CellKind::Counter;
    BlockState { block, hang, waiting, needs_peers }
}
