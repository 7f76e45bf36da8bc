//! Each rank's first message to rank 0.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Result;
use gin_report::words::agree;
use gin_setup::RankFacts;
use gin_tools::doctor::Examination;
use gin_tools::matrix::FoundLibraries;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::args::{Args, Command};
use crate::work::choices;

#[derive(Serialize, Deserialize)]
struct Introduction {
    host: String,
    executable_digest: String,
    command_line: Vec<String>,
    found: Option<(RankFacts, Examination, FoundLibraries)>,
}

/// What the ranks have found, each by rank.
pub struct Found {
    pub facts: Vec<RankFacts>,
    pub examinations: Vec<Examination>,
    /// Only `matrix` looks for these.
    pub libraries: Vec<FoundLibraries>,
}

/// `args` is `None` if the command line needs no facts.
pub fn introduce(command_line: Vec<String>, args: Option<&Args>) -> Result<Value> {
    let find = |args: &Args| {
        let choices = choices(args);
        let facts = gin_setup::find_facts(&choices)?;
        let copy_sizes =
            if let Command::Doctor(doctor) = &args.command { &doctor.copy[..] } else { &[] };
        let examination = Examination::make(&choices, &facts, copy_sizes);
        let is_matrix = matches!(args.command, Command::Matrix(_));
        let folders = if is_matrix { &args.flags.system.library.lib[..] } else { &[] };
        let libraries =
            folders.iter().map(|folder| gin_setup::library_in(&choices, &facts, folder)).collect();
        anyhow::Ok((facts, examination, libraries))
    };
    Ok(serde_json::to_value(Introduction {
        host: gin_provider::facts::host_name(),
        executable_digest: digest_of_executable()?,
        command_line,
        found: args.map(find).transpose()?,
    })?)
}

/// It only has to tell builds apart, and a cryptographic hash would take a quarter of a rank's start.
/// It reads a piece at a time, since to hold the whole file would cost more than the digest does.
fn digest_of_executable() -> Result<String> {
    let file = File::open(std::env::current_exe()?)?;
    let (mut pieces, mut digest) =
        (BufReader::with_capacity(1 << 16, file), crc32fast::Hasher::new());
    while let piece @ [_, ..] = pieces.fill_buf()? {
        digest.update(piece);
        let length = piece.len();
        pieces.consume(length);
    }
    Ok(format!("{:08x}", digest.finalize()))
}

/// The name of each rank's host. It can be read even from another executable's message.
pub fn hosts(all: &[Value]) -> Vec<String> {
    all.iter().map(|it| it["host"].as_str().unwrap_or("an unknown host").into()).collect()
}

/// Fails unless all run the same command.
pub fn read_all(all: Vec<Value>) -> Result<Found> {
    // Another executable's message may have another shape, so this comes before decoding.
    let digests = all.iter().map(|it| format!("digest {}", it["executable_digest"]));
    agree("the gin-tests executable", digests)?;
    let all: Vec<Introduction> = serde_json::from_value(all.into())?;
    agree("the command line", all.iter().map(|it| format!("{:?}", it.command_line.join(" "))))?;
    let (facts, examinations, libraries): (Vec<_>, _, _) =
        all.into_iter().filter_map(|it| it.found).collect();
    facts
        .iter()
        .flat_map(|rank: &RankFacts| &rank.warnings)
        .unique()
        .for_each(|it| eprintln!("warning: {it}"));
    Ok(Found { facts, examinations, libraries })
}
