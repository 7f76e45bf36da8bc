//! How the program refers to ranks, windows, cells and data.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use gin_api::Data;
use gin_api::target::WindowHandle;
use gin_kernels::abi::{Cell, CellKind, Place, Step, Team};
use gin_worker::rehearsal::FIRST_OWN_CELL;

/// Other ranks are named by where they are from this one, so that ranks which do the same get the same
/// text.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub rank: usize,
    pub ranks: usize,
    /// The variable of each live window.
    pub windows: &'a BTreeMap<WindowHandle, String>,
}

impl Names<'_> {
    /// With two ranks the other is both `next` and `prev`, and `usual` decides.
    pub fn rank(&self, rank: usize, usual: &str) -> String {
        let distance = (rank + self.ranks - self.rank) % self.ranks;
        match (distance, self.ranks - distance) {
            (0, _) => "rank".into(),
            (1, 1) => usual.into(),
            (1, _) => "next".into(),
            (_, 1) => "prev".into(),
            _ => format!("(rank + {distance}) % {}", self.ranks),
        }
    }

    /// The step's team, and its peer in that.
    pub fn peer(&self, step: &Step) -> String {
        match step.team {
            Team::World => format!("world, {}", self.rank(step.peer as usize, "next")),
            Team::Lsa => format!("ncclTeamLsa(comm), {}", step.peer),
            Team::Rail => format!("ncclTeamRail(comm), {}", step.peer),
        }
    }

    pub fn window(&self, handle: WindowHandle) -> Result<&str> {
        Ok(self.windows.get(&handle).context("it uses a window that it has released")?)
    }

    pub fn place(&self, Place { window, offset }: Place) -> Result<String> {
        Ok(format!("{}, {offset}", self.window(window)?))
    }

    /// The arguments that name the cell in a call.
    pub fn cell(&self, Cell { kind, window, index }: Cell) -> Result<String> {
        let first = if kind == CellKind::Counter { "firstCounter" } else { "firstSignal" };
        Ok(match (kind, index.checked_sub(FIRST_OWN_CELL.into())) {
            (CellKind::VaSignal, _) => self.place(Place { window, offset: index })?,
            (_, Some(listed)) => format!("listed.{first} + {listed}"),
            (_, None) => index.to_string(),
        })
    }

    /// `data` from byte `skipped` on.
    pub fn data(&self, data: &Data, skipped: u64) -> Result<String> {
        Ok(match data {
            Data::Pattern { rank, allocation, round, origin } => {
                format!(
                    "pattern({}, {allocation}, {round}, {})",
                    self.rank(*rank, "prev"),
                    origin + skipped
                )
            }
            Data::Bytes(bytes) if bytes.len() <= 8 || bytes.iter().all(|&byte| byte == 0) => {
                let bits = bytes[skipped as usize..]
                    .iter()
                    .rev()
                    .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                format!("number({bits:#x})")
            }
            _ => bail!("it writes a table of its own from the host"),
        })
    }
}

/// A string literal of C.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
