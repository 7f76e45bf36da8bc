//! Reading the notes and the rings of all of a program's processes.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use anyhow::{Result, bail};
use gin_preload::check::event::Event;
use gin_preload::check::frames::Inbox;
use gin_preload::check::probe::notes::Note;
use gin_preload::check::probe::ring::Ring;
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};

use super::Files;
use super::code::Code;
use super::process::Process;

pub struct Reader {
    files: Arc<Files>,
    inbox: Inbox,
    code: Arc<Mutex<Code>>,
    /// Each with the offset of its ring.
    processes: Vec<(Process, u64)>,
}

impl Reader {
    pub(super) fn new(files: Arc<Files>, code: Arc<Mutex<Code>>) -> Self {
        Self { files, inbox: Inbox::default(), code, processes: Vec::new() }
    }

    /// Adds what has come from the GPU, each ring's in its order. It fails if the probe has.
    pub fn drain(&mut self, into: &mut Vec<Event>) -> Result<()> {
        self.read_notes()?;
        let have_come = self.processes.iter_mut().map(|(process, _)| process.collect());
        if have_come.filter(|&any| any).count() > 0 {
            // Those that the records need were written before them.
            self.read_notes()?;
        }
        let code = self.code.lock();
        self.processes.retain_mut(|(process, offset)| {
            process.decode(&code, into);
            if process.has_ended {
                release(&self.files.rings.0, *offset, Ring::BYTES as u64);
            }
            !process.has_ended
        });
        Ok(())
    }

    /// Has a thread of that process which spins on the word at `address` add to it.
    pub fn raise(&self, id: u32, address: u64, by: u64) {
        if let Some((process, _)) = self.processes.iter().rfind(|(it, _)| it.id == id) {
            process.ring.raise(address, by);
        }
    }

    fn read_notes(&mut self) -> Result<()> {
        let files = self.files.clone();
        let mut file = &files.notes.0;
        if self.inbox.fill(file)? == 0 {
            return Ok(());
        }
        while self.inbox.fill(file)? > 0 {}
        release(file, 0, file.stream_position()?);
        self.inbox.take()?.into_iter().try_for_each(|(id, note)| self.take(id, note))
    }

    fn take(&mut self, id: u32, note: Note) -> Result<()> {
        match note {
            Note::Ring(offset) => {
                let ring = Ring::open(&self.files.rings.0, offset)?;
                self.processes.push((Process::new(id, ring), offset));
            }
            Note::Image { hash, cubin } => self.code.lock().add_image(hash, cubin),
            Note::Function { image, name, pc, bytes } => {
                let function = self.code.lock().add_function(image, name);
                if let Some((process, _)) = self.processes.iter_mut().rfind(|(it, _)| it.id == id) {
                    process.place(function, pc..pc + bytes);
                }
            }
            Note::Failed(why) => bail!("cannot watch the program's kernels: {why}"),
        }
        Ok(())
    }
}

/// If this fails, the bytes only take up memory.
fn release(file: &File, offset: u64, bytes: u64) {
    let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, bytes);
}
