//! `doctor --copy`: timed, verified copies between the host and each GPU, and between GPUs.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::held::Held;
use crate::{Buffer, Driver, GpuInfo, Stream, TIMED_COPIES};

/// Rates are in GB/s.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Copied {
    pub from: String,
    pub to: String,
    pub bytes: u64,
    pub one_way: f64,
    /// The sum of this direction and the other, at once.
    pub both_ways: f64,
}

/// Bytes that differ with `seed` and with their place.
pub fn pattern(seed: usize, bytes: u64) -> Vec<u8> {
    (0..bytes)
        .map(|at| (at.wrapping_mul(0x9E37_79B9) >> 16) as u8 ^ (1 + 85 * seed) as u8)
        .collect()
}

/// One direction of a pair, driven by one GPU.
struct Lane {
    stream: Box<dyn Stream>,
    from: Held,
    to: Held,
    /// For filling `from` and reading `to` back.
    window: Held,
    expected: Vec<u8>,
}

impl Lane {
    /// An end that is `None` is the host.
    fn new(
        by: &Arc<dyn Driver>,
        ends: [Option<&Arc<dyn Driver>>; 2],
        expected: Vec<u8>,
    ) -> Result<Self> {
        let bytes = expected.len() as u64;
        let [from, to] = ends
            .map(|end| end.map_or_else(|| Held::pinned(by, bytes), |gpu| Held::device(gpu, bytes)));
        let lane = Self {
            stream: by.stream()?,
            from: from?,
            to: to?,
            window: Held::pinned(by, bytes)?,
            expected,
        };
        // By way of the far end, because memory that the CPU wrote last is slower to read.
        lane.load(&lane.to, lane.expected.iter().copied())?;
        lane.copy(&lane.from, &lane.to)?;
        lane.stream.synchronize()?;
        Ok(lane)
    }

    fn copy(&self, to: &Held, from: &Held) -> Result<()> {
        // SAFETY: both are this lane's own, of that size, and every user synchronises.
        unsafe { self.stream.copy(to.address(), from.address(), self.expected.len()) }
    }

    fn load(&self, into: &Held, bytes: impl Iterator<Item = u8>) -> Result<()> {
        // SAFETY: the window is host memory of that size, and the stream is idle.
        let window = unsafe {
            std::slice::from_raw_parts_mut(self.window.address() as *mut u8, self.expected.len())
        };
        window.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        self.copy(into, &self.window)?;
        self.stream.synchronize()
    }

    fn has_arrived(&self) -> Result<bool> {
        self.copy(&self.window, &self.to)?;
        self.stream.synchronize()?;
        // SAFETY: as in `load`.
        let window = unsafe {
            std::slice::from_raw_parts(self.window.address() as *const u8, self.expected.len())
        };
        Ok(window == self.expected)
    }
}

/// The best rate of each lane, while all of them copy.
fn race(lanes: &[&Lane], what: &str) -> Result<f64> {
    lanes
        .iter()
        .try_for_each(|lane| lane.load(&lane.to, lane.expected.iter().map(|byte| !byte)))?;
    let mut best: f64 = 0.0;
    for _ in 0..TIMED_COPIES {
        for lane in lanes {
            lane.stream.start_clock()?;
            lane.copy(&lane.to, &lane.from)?;
            lane.stream.stop_clock()?;
        }
        let rate = |lane: &&Lane| {
            Ok(lane.expected.len() as f64 / lane.stream.read_clock()?.as_nanos().max(1) as f64)
        };
        best = best.max(lanes.iter().map(rate).sum::<Result<f64>>()?);
    }
    for lane in lanes {
        ensure!(lane.has_arrived()?, "a copy between {what} delivered wrong data");
    }
    Ok(best)
}

pub fn time_all(gpus: &[(GpuInfo, Arc<dyn Driver>)], sizes: &[u64]) -> Result<Vec<Copied>> {
    let mut results = Vec::new();
    for (index, (info, gpu)) in gpus.iter().enumerate() {
        let mutual = |&other: &usize| other < index && gpus[other].0.reaches.contains(&index);
        for other in [None].into_iter().chain(info.reaches.iter().copied().filter(mutual).map(Some))
        {
            let far = other.map(|other| &gpus[other].1);
            if let Some((other, far)) = other.zip(far) {
                gpu.enable_peer(other)?;
                far.enable_peer(index)?;
            }
            let names =
                [other.map_or("host".into(), |other| format!("gpu{other}")), format!("gpu{index}")];
            for &bytes in sizes {
                let inward = Lane::new(far.unwrap_or(gpu), [far, Some(gpu)], pattern(0, bytes))?;
                let outward = Lane::new(gpu, [Some(gpu), far], pattern(1, bytes))?;
                let what = names.join(" and ");
                let both_ways = race(&[&inward, &outward], &what)?;
                for (lane, [from, to]) in [(&inward, [0, 1]), (&outward, [1, 0])] {
                    let (from, to) = (names[from].clone(), names[to].clone());
                    results.push(Copied {
                        from,
                        to,
                        bytes,
                        one_way: race(&[lane], &what)?,
                        both_ways,
                    });
                }
            }
        }
    }
    Ok(results)
}
