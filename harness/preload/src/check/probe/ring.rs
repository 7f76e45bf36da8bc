//! A process's ring of records, in a file that it and `check` both map. `kernels/abi/probe.h` has the
//! layout.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use anyhow::Result;
use gin_kernels::abi::{PROBE_RING_RECORDS, ProbeRecord, ProbeRing};
use memmap2::{MmapOptions, MmapRaw};

pub struct Ring(MmapRaw);

impl Ring {
    pub const RECORDS: u64 = PROBE_RING_RECORDS as u64;
    /// Whole pages, on any system.
    pub const BYTES: usize = size_of::<ProbeRing>().next_multiple_of(1 << 16);

    /// Adds one to the file at `path`, and gives its offset too.
    pub fn append_to(path: &Path) -> Result<(Self, u64)> {
        // An append is how processes get places of their own with no lock.
        let mut file = File::options().read(true).append(true).open(path)?;
        file.write_all(&vec![0; Self::BYTES])?;
        let offset = file.stream_position()? - Self::BYTES as u64;
        Ok((Self::open(&file, offset)?, offset))
    }

    pub fn open(file: &File, offset: u64) -> Result<Self> {
        Ok(Self(MmapOptions::new().offset(offset).len(Self::BYTES).map_raw(file)?))
    }

    pub fn address(&self) -> *mut ProbeRing {
        self.0.as_mut_ptr().cast()
    }

    /// How many records `check` has read. The GPU may then write over them.
    pub fn tail(&self) -> &AtomicU64 {
        // SAFETY: the ring is mapped while `self` lives, and the word is only reached whole.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.address()).tail) }
    }

    pub fn launches(&self) -> &AtomicU64 {
        // SAFETY: as for the tail.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.address()).launches) }
    }

    pub fn busy(&self) -> &AtomicU64 {
        // SAFETY: as for the tail.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.address()).busy) }
    }

    /// How many calls of the driver the program has begun, and how many have returned.
    pub fn calls(&self) -> [&AtomicU64; 2] {
        let ring = self.address();
        // SAFETY: as for the tail.
        unsafe {
            [&raw mut (*ring).callsBegun, &raw mut (*ring).callsEnded]
                .map(|word| AtomicU64::from_ptr(word))
        }
    }

    /// Has a thread that spins on the word at `address` add to it. The last raise must have been made.
    pub fn raise(&self, address: u64, by: u64) {
        let ring = self.address();
        // SAFETY: as for the tail.
        unsafe {
            AtomicU64::from_ptr(&raw mut (*ring).raiseAt).store(address, Ordering::Relaxed);
            AtomicU64::from_ptr(&raw mut (*ring).raiseBy).store(by, Ordering::Relaxed);
            AtomicU64::from_ptr(&raw mut (*ring).raises).fetch_add(1, Ordering::Release);
        }
    }

    /// The lap that the record at `place` bears.
    pub fn lap(place: u64) -> u16 {
        (place / Self::RECORDS + 1) as u16
    }

    pub fn slot(&self, place: u64) -> *mut ProbeRecord {
        // SAFETY: the index is within the array, which is mapped.
        unsafe { &raw mut (*self.address()).records[(place % Self::RECORDS) as usize] }
    }

    /// The record at `place`, if all of it has come. That must be less than a lap past the tail.
    pub fn record(&self, place: u64) -> Option<ProbeRecord> {
        let slot = self.slot(place);
        // SAFETY: the slot is mapped, and any bytes are a record. Once its laps are right, nothing
        // writes it until the tail has passed it.
        unsafe {
            let laps = [
                &raw const (*slot).firstLap,
                &raw const (*slot).secondLap,
                &raw const (*slot).thirdLap,
            ];
            laps.iter().all(|lap| lap.read_volatile() == Self::lap(place)).then(|| {
                fence(Ordering::Acquire);
                slot.read()
            })
        }
    }
}
