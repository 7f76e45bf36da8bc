//! The arguments of the subcommands that do not run the selected cases.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use gin_report::known::Version;
use gin_tools::exec::ExecOptions;
use gin_tools::mutants::headers::{Choice, Place};
use gin_tools::repro::ReproOptions;

use super::flags::Flags;
use super::groups::{
    DEFAULT_SEED, DeviceFlag, LibraryFlags, NetworkFlags, PoolFlags, ReportFlags, SelectionFlags,
    SystemFlags, TargetFlag, WorkerFlags,
};
use super::values::{MAX_REPEATS, architecture, bytes, seconds};

const MAX_OWN_RANKS: i64 = 256;
const PROGRAMS_LIBRARY: &str = "The folder or file of the library that the program gets \
    [default: NCCL_HOME or its like, then the active Python's wheel, then the system's]";

/// The groups of a subcommand that makes up cases of its own.
#[derive(Clone, Debug, clap::Args)]
pub(super) struct JobFlags {
    #[command(flatten)]
    pub system: SystemFlags,
    #[command(flatten)]
    pub workers: WorkerFlags,
    #[command(flatten)]
    pub pool: PoolFlags,
    #[command(flatten)]
    pub report: ReportFlags,
}

#[derive(Clone, Debug, clap::Args)]
pub struct DoctorArgs {
    /// Also time copies between NUMA nodes and GPUs, at these sizes [default: 64K,1M,64M]
    #[arg(long, value_name = "SIZES", num_args = 0..=1, value_delimiter = ',', default_missing_value = "64K,1M,64M", value_parser = bytes)]
    pub copy: Vec<u64>,
    /// Also write the findings as JSON; - is standard output
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    pub(super) json: Option<PathBuf>,
    #[command(flatten)]
    pub(super) system: SystemFlags,
    #[command(flatten)]
    pub(super) workers: WorkerFlags,
}

#[derive(Clone, Debug, clap::Args)]
pub struct FuzzArgs {
    /// How long to search
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub seconds: Duration,
    /// Where a failing program goes [default: fuzz-SEED.json beside the report]
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Run a saved program instead
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seconds", "save"])]
    pub replay: Option<PathBuf>,
    #[command(flatten)]
    pub(super) job: JobFlags,
}

#[derive(Clone, Debug, clap::Args)]
pub struct ProgramArgs {
    /// Start N ranks, with no launcher; also spelt -np
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_OWN_RANKS))]
    np: Option<u32>,
    /// How many consecutive ranks the program takes to be on one host
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    node_size: u32,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl ProgramArgs {
    pub fn options(&self, flags: &Flags) -> ExecOptions {
        ExecOptions {
            ranks: self.np.map(|ranks| ranks as usize),
            node_size: self.node_size as usize,
            command: self.command.clone(),
            trace: flags.report.trace.clone(),
            timeout: flags.workers.timeout,
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ExecArgs {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// Write a timeline of the soft NIC's events on all ranks, for Perfetto
    #[arg(long, value_name = "PATH")]
    pub(super) trace: Option<PathBuf>,
    #[command(flatten)]
    pub(super) library: LibraryFlags,
    #[command(flatten)]
    pub(super) workers: WorkerFlags,
}

/// What the shared flags mean for a program.
pub(super) fn describe_for_exec(exec: clap::Command) -> clap::Command {
    exec.mut_args(|arg| match arg.get_id().as_str() {
        "timeout" => arg.help("End the program after this long, such as 90 or 5m [default: none]"),
        "seed" => arg.help("Seed of --chaos [default: 24301]"),
        "fault" => arg.help("Plant one defect in the NIC, such as flip-bit or drop-signal"),
        "nic" => arg
            .help("soft-ib, an InfiniBand adapter made of software, or soft, a network plugin [default: soft-ib]")
            .hide_possible_values(true),
        "target" => arg.help("The program's library: nccl or nvshmem [default: nccl]").hide_possible_values(true),
        "lib" => arg.help(PROGRAMS_LIBRARY),
        _ => arg,
    })
}

/// It runs on one library, NIC and backend, so their flags offer no choice.
pub(super) fn describe_for_check(check: clap::Command) -> clap::Command {
    check.mut_args(|arg| match arg.get_id().as_str() {
        "target" | "nic" | "link" | "mtu" | "backend" => arg.hide(true),
        "lib" => arg.help(PROGRAMS_LIBRARY).help_heading(None),
        _ => arg,
    })
}

#[derive(Clone, Debug, clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// The seed of the first run, which chooses its schedule [default: 24301]
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    /// Run the program up to N times, with consecutive seeds, until one has a finding [default: once for each kind of schedule]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_REPEATS))]
    pub(super) repeat: Option<u64>,
    /// Deadline of each run, such as 90 or 5m [default: none]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(super) timeout: Option<Duration>,
    /// A TOML file of findings to excuse
    #[arg(long, value_name = "FILE")]
    pub(super) expect: Vec<PathBuf>,
    /// The report; - is standard output [default: results/latest-check.json]
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    pub(super) json: Option<PathBuf>,
    /// Also write JUnit XML
    #[arg(long, value_name = "PATH")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub(super) library: LibraryFlags,
}

#[derive(Clone, Debug, clap::Args)]
pub struct ReproArgs {
    /// A case's id or RCCL name, or the file of a fuzz program
    #[arg(value_name = "CASE")]
    pub case: String,
    /// The .cu file to write, which may replace only an earlier program of repro's; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// How many ranks the program is for [default: the fewest that the case takes, and at least 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=64))]
    ranks: Option<u8>,
    /// Keep only this value of one of the case's sweeps, as a finding shows it in brackets
    #[arg(long, value_name = "NAME=VALUE", value_parser = gin_tools::repro::parse_point)]
    at: Vec<(String, u64)>,
    /// The seed of the run
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
    seed: u64,
    #[command(flatten)]
    pub(super) network: NetworkFlags,
}

impl ReproArgs {
    pub fn options(&self) -> ReproOptions {
        let Self { case, output, ranks, at, seed, network } = self.clone();
        let (ranks, exec_flags) = (ranks.map(Into::into), network.repeated());
        ReproOptions { case, output, ranks, seed, at, exec_flags }
    }
}

/// The flags of the network change nothing in the program itself.
pub(super) fn describe_for_repro(repro: clap::Command) -> clap::Command {
    repro.mut_args(|arg| match arg.get_help_heading() {
        Some(_) => arg.help_heading("For the `exec` command in the file's first lines"),
        None => arg,
    })
}

#[derive(Clone, Debug, clap::Args)]
pub struct CompareArgs {
    /// Reports or their .jsonl streams, oldest first
    #[arg(value_name = "REPORT", num_args = 2.., required = true)]
    pub reports: Vec<PathBuf>,
    /// Print Markdown
    #[arg(long)]
    pub markdown: bool,
    /// For results of bench: by how many percent a median may change [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = gin_tools::bench::parse_tolerance)]
    pub tolerance: Option<f64>,
    /// Also fail if a case no longer runs, or a row is no longer measured
    #[arg(long)]
    pub strict: bool,
}

#[derive(Clone, Debug, clap::Args)]
pub struct DefectsArgs {
    /// Only those of this release, such as 2.30.7
    #[arg(value_name = "RELEASE", value_parser = |text: &str| Version::try_from(text.to_owned()))]
    pub release: Option<Version>,
    #[command(flatten)]
    pub(super) target: TargetFlag,
    /// A TOML file of more known defects
    #[arg(long, value_name = "FILE")]
    pub(super) expect: Vec<PathBuf>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct HeaderMutantFlags {
    /// With --headers, at how many places to break the logic
    #[arg(long, value_name = "N", default_value_t = 30, requires = "headers")]
    logic: usize,
    /// With --headers, break only the logic, and no synchronisation
    #[arg(long, requires = "headers")]
    logic_only: bool,
    /// With --headers, try only the mutants at this place; may be repeated
    #[arg(
        long,
        value_name = "FILE:LINE[:COLUMN]",
        requires = "headers",
        conflicts_with_all = ["logic", "logic_only"]
    )]
    mutant: Vec<Place>,
    /// With --headers, try a mutant on no more than its N likeliest cases
    #[arg(long, value_name = "N", requires = "headers")]
    max_cases: Option<NonZero<usize>>,
}

impl HeaderMutantFlags {
    pub fn choice(&self, seed: u64) -> Choice {
        Choice {
            logic: self.logic,
            seed,
            logic_only: self.logic_only,
            places: self.mutant.clone(),
            most_cases: self.max_cases.map(NonZero::get),
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct CompileArgs {
    /// The GPU's architecture, such as 90, sm_90 or gfx90a
    #[arg(long, value_name = "NAME", value_parser = architecture)]
    pub arch: String,
    /// Only check that the device code is valid with these headers, which takes seconds
    #[arg(long)]
    pub syntax_only: bool,
    /// Compile the mutants of `mutants --headers` in place of the cases' own kernels
    #[arg(long, conflicts_with = "syntax_only")]
    pub headers: bool,
    #[command(flatten)]
    pub mutants: HeaderMutantFlags,
    /// The seed that picks the places of --logic
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED, requires = "headers")]
    pub seed: u64,
    #[command(flatten)]
    pub(super) library: LibraryFlags,
    #[command(flatten)]
    pub(super) device: DeviceFlag,
    #[command(flatten)]
    pub(super) selection: SelectionFlags,
}
