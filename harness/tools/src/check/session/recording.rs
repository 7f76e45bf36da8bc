//! A file of one run's events, in the order in which the analysis took them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gin_preload::check::event::Event;
use gin_preload::check::frames::{self, Inbox};
use std::io::Read;

use crate::check::analysis::Analysis;
use crate::check::finding::Outcome;
use crate::check::schedule::Schedule;

/// The file starts with this, and then the seed.
const MAGIC: &[u8; 16] = b"gin-tests-events";

pub struct Recording {
    file: BufWriter<File>,
    frame: Vec<u8>,
}

impl Recording {
    pub fn create(path: &Path, seed: u64) -> Result<Self> {
        let file =
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let mut file = BufWriter::new(file);
        file.write_all(&[&MAGIC[..], &seed.to_le_bytes()].concat())?;
        Ok(Self { file, frame: Vec::new() })
    }

    pub fn add(&mut self, event: &Event) -> Result<()> {
        self.frame.clear();
        frames::append(event, &mut self.frame)?;
        Ok(self.file.write_all(&self.frame)?)
    }

    pub fn close(mut self) -> Result<()> {
        Ok(self.file.flush()?)
    }
}

/// Analyses a recorded run again.
pub fn replay(path: &Path) -> Result<Outcome> {
    let analyse = || {
        let mut file = File::open(path)?;
        let (mut magic, mut seed) = ([0; MAGIC.len()], [0; size_of::<u64>()]);
        let has_header =
            file.read_exact(&mut magic).and_then(|()| file.read_exact(&mut seed)).is_ok();
        ensure!(has_header && magic == *MAGIC, "it is not a recording of check");
        let mut analysis = Analysis::new(Schedule::of(u64::from_le_bytes(seed)).holds());
        let mut inbox = Inbox::default();
        while inbox.fill(&file)? > 0 {
            inbox.take()?.iter().for_each(|event| _ = analysis.take(event));
        }
        ensure!(inbox.is_empty(), "it is cut short");
        Ok(analysis.outcome())
    };
    analyse().with_context(|| format!("cannot replay {}", path.display()))
}
