//! A program for all ranks, and its file format.
//!
//! The operations are in one order, of which each rank runs its own part. Every transfer and every
//! awaited cell has a place of its own, and a wait refers only to what came earlier. So any list of
//! operations is valid under the contract, cannot deadlock, and stays so when some are removed.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gin_api::Feature;
use gin_report::text::read_text;
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: u32 = 1;
const MAX_OPS: usize = 1000;
const MAX_BYTES: u64 = 1 << 20;
const MAX_CONTEXTS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    #[default]
    None,
    /// An Inc with no prefix, which is strong.
    Default,
    Strong,
    Weak,
    /// An Add to the cell that all ranks share on that context. Only its final sum is checked.
    Shared,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fenced {
    #[default]
    None,
    Put,
    Get,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Op {
    Put {
        rank: usize,
        peer: usize,
        context: usize,
        bytes: u64,
        signal: Notify,
        counter: bool,
    },
    Signal {
        rank: usize,
        peer: usize,
        context: usize,
        signal: Notify,
    },
    Get {
        rank: usize,
        peer: usize,
        context: usize,
        bytes: u64,
    },
    Flush {
        rank: usize,
        context: usize,
    },
    /// Waits for the latest signal to `rank` that it has not waited for, if there is one.
    WaitSignal {
        rank: usize,
    },
    /// The same for the counters of `rank`.
    WaitCounter {
        rank: usize,
    },
    /// The world barrier, entered by every rank.
    Barrier {
        context: usize,
        fence: Fenced,
    },
}

impl Op {
    pub(crate) fn bytes(&self) -> u64 {
        match self {
            Self::Put { bytes, .. } | Self::Get { bytes, .. } => *bytes,
            _ => 0,
        }
    }

    /// The highest rank that it names, and its context.
    fn reach(&self) -> (usize, usize) {
        match *self {
            Self::Put { rank, peer, context, .. }
            | Self::Signal { rank, peer, context, .. }
            | Self::Get { rank, peer, context, .. } => (rank.max(peer), context),
            Self::Flush { rank, context } => (rank, context),
            Self::WaitSignal { rank } | Self::WaitCounter { rank } => (rank, 0),
            Self::Barrier { context, .. } => (0, context),
        }
    }

    pub(crate) fn needs(&self) -> &'static [Feature] {
        match self {
            Self::Put { signal, .. } | Self::Signal { signal, .. } => match signal {
                Notify::Strong => &[Feature::Strengths, Feature::StrongSignals],
                Notify::Weak => &[Feature::Strengths],
                _ => &[],
            },
            Self::Get { .. } => &[Feature::Get],
            Self::Barrier { fence, .. } if *fence != Fenced::None => &[Feature::Fences],
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FuzzProgram {
    pub format: u32,
    /// Of the data patterns and of chaos.
    pub seed: u64,
    pub ranks: usize,
    pub contexts: usize,
    pub ops: Vec<Op>,
}

impl FuzzProgram {
    pub fn read(path: &Path) -> Result<Self> {
        let program = read_text(path).and_then(|text| Self::parse(&text));
        program.with_context(|| format!("cannot replay {}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_str(text)?;
        match value["format"].as_u64() {
            Some(format) => ensure!(
                format == u64::from(FORMAT),
                "it has format {format}, and this gin-tests reads format {FORMAT}"
            ),
            None => bail!("it is not a fuzz program: it has no `format` number"),
        }
        let program: Self = serde_json::from_str(text)?;
        ensure!(program.ops.len() <= MAX_OPS, "it has more than {MAX_OPS} operations");
        ensure!(
            (1..=MAX_CONTEXTS).contains(&program.contexts),
            "`contexts` must be 1 to {MAX_CONTEXTS}"
        );
        for (number, op) in (1..).zip(&program.ops) {
            let (rank, context) = op.reach();
            ensure!(
                rank < program.ranks,
                "operation {number} names rank {rank} of {}",
                program.ranks
            );
            ensure!(
                context < program.contexts,
                "operation {number} names context {context} of {}",
                program.contexts
            );
            ensure!(
                op.bytes() <= MAX_BYTES,
                "operation {number} moves more than {MAX_BYTES} bytes"
            );
        }
        Ok(program)
    }

    /// JSON with one operation on each line.
    pub fn to_text(&self) -> Result<String> {
        let Self { format, seed, ranks, contexts, .. } = self;
        let ops = self
            .ops
            .iter()
            .map(serde_json::to_string)
            .collect::<Result<Vec<_>, _>>()?
            .join(",\n  ");
        Ok(format!(
            "{{\"format\": {format}, \"seed\": {seed}, \"ranks\": {ranks}, \"contexts\": {contexts}, \"ops\": [\n  {ops}\n]}}\n"
        ))
    }
}
