//! `gin-tests repro`: a case or a fuzz program as one CUDA file, which needs only the library and MPI.
//!
//! The case is rehearsed on every rank, and what it would have done is written out call by call.

mod barrier;
mod dev_comm;
mod names;
mod own_kernel;
mod program;
mod shmem;
mod step;
mod text;
mod transfer;

use std::path::{Path, PathBuf};

use crate::fuzz::FuzzProgram;
use anyhow::{Context, Result, bail, ensure};
use gin_api::engine::transcript::Action;
use gin_api::{Api, Case, Layout, Setting};
use gin_report::case_names::{names, suggest};
use gin_report::store::Store;
use gin_report::text::read_up_to;
use gin_worker::Generated;
use gin_worker::rehearsal::{Rehearsal, node_size};
use itertools::Itertools;

use crate::repro::program::Program;
use crate::repro::text::nested;

const MOST_RANKS: usize = 64;
/// What the heading of every program says.
const SIGNATURE: &str = "// Written by `gin-tests repro`.";

/// How to build a program of GIN.
const BUILD: &str = "nvcc -std=c++17 -arch=native -ccbin mpicxx --expt-relaxed-constexpr -I$NCCL_HOME/include \\
//     THIS_FILE.cu -L$NCCL_HOME/lib -l:libnccl.so.2 -o repro";

pub struct ReproOptions {
    /// A case's name, or the path of a fuzz program.
    pub case: String,
    pub output: PathBuf,
    pub ranks: Option<usize>,
    pub seed: u64,
    /// The values of sweeps to keep.
    pub at: Vec<(String, u64)>,
    /// Those that choose the network in the heading's `exec` command, each after a space.
    pub exec_flags: String,
}

pub fn parse_point(text: &str) -> Result<(String, u64)> {
    let point =
        text.split_once('=').and_then(|(name, value)| Some((name.into(), value.parse().ok()?)));
    point.context("expected a name and a number, such as bytes=4096")
}

/// Whether the file at `path` is one that `repro` wrote.
pub fn is_program(path: &Path) -> bool {
    read_up_to(path, u32::MAX.into())
        .is_ok_and(|text| text.lines().take(3).any(|line| line.starts_with(SIGNATURE)))
}

/// Writes the file, and gives what to print.
pub fn export(cases: &[Case], options: &ReproOptions) -> Result<String> {
    let (named, path) = (options.case.as_str(), &options.output);
    let fuzzed;
    let (case, ranks) = match cases.iter().find(|case| names(case).any(|name| name == named)) {
        Some(case) => (case, options.ranks),
        None if Path::new(named).exists() => {
            let program = FuzzProgram::read(named.as_ref())?;
            let ranks = program.ranks;
            fuzzed = program.into_case();
            (&fuzzed, options.ranks.or(Some(ranks)))
        }
        None => bail!("{named:?} is neither a case nor a file; {}", suggest(named, cases)),
    };
    let text = source(case, ranks, options.seed, &options.at, &options.exec_flags)
        .with_context(|| format!("cannot write {named} as a program"))?;
    if path == Path::new("-") {
        return Ok(text);
    }
    Store::open(path)?.write_text(&text)?;
    Ok(format!("wrote {}; its first lines say how to build and run it\n", path.display()))
}

/// The program, for `ranks` ranks and at the points of the sweeps that agree with `at`.
pub fn source(
    case: &Case,
    ranks: Option<usize>,
    seed: u64,
    at: &[(String, u64)],
    exec_flags: &str,
) -> Result<String> {
    let needs = &case.needs;
    let least = needs
        .ranks
        .max(needs.nodes)
        .max(needs.hosts)
        .max(if needs.layout == Layout::Grid { 4 } else { 1 });
    let ranks = ranks.unwrap_or(least.max(2));
    ensure!(ranks >= least, "it needs {least} ranks");
    ensure!(ranks <= MOST_RANKS, "it has {ranks} ranks, and the most is {MOST_RANKS}");
    ensure!(
        needs.layout != Layout::Grid || ranks.is_multiple_of(2),
        "it needs an even number of ranks"
    );
    let mut rehearsals = Rehearsal::of_job(case, ranks, seed)?;
    // Every rank must have had its part, and a rehearsal cannot tell that another's reached a peer.
    if let Some(reason) =
        rehearsals.iter().map(|it| it.skipped.as_ref()).collect::<Option<Vec<_>>>()
    {
        bail!("it skips: {}", reason[0]);
    }
    rehearsals.iter_mut().try_for_each(|it| keep_points(&mut it.actions, at))?;
    let transcripts = Vec::from_iter(rehearsals.iter().map(|it| &it.actions[..]));

    let set = |&(Setting::Forced(name, value)
               | Setting::Exactly(name, value)
               | Setting::AtLeast(name, value))| {
        format!("setenv(\"{name}\", \"{value}\", 1);")
    };
    if needs.api == Api::Shmem {
        let program = shmem::program(&transcripts, seed, needs.settings.iter().map(set).collect())?;
        return Ok(format!("{}\n{program}", heading(case, ranks, exec_flags)));
    }
    let program = Program::of(transcripts)?;
    let main =
        needs.settings.iter().map(set).chain([format!("start({ranks});")]).chain(program.calls());
    let main = nested("int main()", main.chain(["return conclude();".into()]).collect()).join("\n");
    let own = format!(
        "{}{}\n\n{main}\n",
        own_kernel::definitions(&program.own_kernels)?,
        program.functions()
    );
    Ok(format!(
        "{}\n{}\n// The case itself.\n\n{own}",
        heading(case, ranks, exec_flags),
        prelude_for(&own)
    ))
}

fn keep_points(actions: &mut Vec<Action>, at: &[(String, u64)]) -> Result<()> {
    let (mut is_kept, mut points) = (true, Vec::new());
    actions.retain(|action| {
        if let Action::Begin(point) = action {
            is_kept = at
                .iter()
                .all(|(name, value)| point.iter().any(|it| it.name == name && it.value == *value));
            points.extend(point.iter().map(ToString::to_string));
        }
        is_kept
    });
    let points = if points.is_empty() { "none".into() } else { points.iter().unique().join(", ") };
    ensure!(!actions.is_empty(), "--at matches no point of its sweeps, whose values are {points}");
    Ok(())
}

fn heading(case: &Case, ranks: usize, exec_flags: &str) -> String {
    let Case { id, summary, .. } = case;
    let chaos = if case.has_chaos() { " --chaos" } else { "" };
    let nodes = match node_size(case, ranks) {
        1 => String::new(),
        size => format!(" --node-size {size}"),
    };
    let (build, network, exec_flags) = match case.needs.api {
        Api::Gin => (BUILD, "a GIN network", exec_flags),
        Api::Shmem => (shmem::BUILD, "RDMA adapters", " --target nvshmem --backend BACKEND"),
    };
    format!(
        "// {id}: {summary}
//
{SIGNATURE} It prints whatever is not as expected, and then exits with 1.
//
//   {build}
//   mpirun -np {ranks} ./repro  # On nodes of {} with {network}.
//   mpirun -np {ranks} gin-tests exec{exec_flags}{chaos}{nodes} -- ./repro  # On one GPU with no NIC.
",
        gin_report::words::count(node_size(case, ranks), "rank")
    )
}

/// A paragraph of the prelude that starts with `//? TEXT` is kept only if the code has that text.
fn prelude_for(code: &str) -> String {
    let keep = |paragraph: &'static str| match paragraph
        .strip_prefix("//? ")
        .and_then(|it| it.split_once('\n'))
    {
        Some((wanted, rest)) => code.contains(wanted).then_some(rest),
        None => Some(paragraph),
    };
    include_str!("prelude.h").split("\n\n").filter_map(keep).join("\n\n")
}
