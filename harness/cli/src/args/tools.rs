//! The arguments of the subcommands that do not run the selected cases.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::value_parser;
use gin_report::known::Version;
use gin_tools::bench::{BenchOptions, Measure};
use gin_tools::exec::ExecOptions;
use gin_tools::mutants::headers::{Choice, Place};
use gin_tools::repro::ReproOptions;
use strum::VariantNames;

use super::groups::{
    DEFAULT_SEED, DeviceFlag, Flags, LibraryFlags, NetworkFlags, PoolFlags, ReportFlags,
    SelectionFlags, SystemFlags, TargetFlag, WorkerFlags, one_of,
};
use super::values::{MAX_REPEATS, architecture, bytes, one, seconds};

const MAX_ROUNDS: u64 = 100_000;
const MAX_OWN_RANKS: i64 = 256;
const USUAL_MOST_BYTES: u64 = 2 << 20;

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
    /// Time verified copies between each reachable pair, at these sizes [default: 64K,1M,64M]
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
pub struct BenchArgs {
    /// What to measure [default: all]
    #[arg(value_name = "MEASURE", ignore_case = true, value_parser = measure(), conflicts_with = "pairs")]
    pub measures: Vec<Measure>,
    /// The smallest size; K, M and G are powers of 1024
    #[arg(short = 'b', long, value_name = "SIZE", default_value = "8", value_parser = bytes)]
    pub minbytes: u64,
    /// The largest size [default: 2M, or the smallest if that is larger]
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = bytes)]
    pub maxbytes: Option<u64>,
    /// The factor from one size to the next
    #[arg(short = 'f', long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u64).range(2..=1 << 32))]
    pub stepfactor: u64,
    /// Add this to each size, in place of a factor
    #[arg(short = 'i', long, value_name = "SIZE", value_parser = bytes, conflicts_with = "stepfactor")]
    pub stepbytes: Option<u64>,
    /// GPUs for each rank, as nccl-tests takes it; only 1
    #[arg(short = 'g', long, value_name = "1", value_parser = one)]
    ngpus: Option<u8>,
    /// Threads for each rank, as nccl-tests takes it; only 1
    #[arg(short = 't', long, value_name = "1", value_parser = one)]
    nthreads: Option<u8>,
    /// As nccl-tests takes it; the data is checked whatever it says, outside the timed rounds
    #[arg(short = 'c', long, value_name = "N")]
    check: Option<u32>,
    /// Timed rounds
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..=MAX_ROUNDS))]
    pub iters: u64,
    /// Rounds before those
    #[arg(short = 'w', long, alias = "warmup_iters", value_name = "N", default_value_t = 5, value_parser = value_parser!(u64).range(0..=MAX_ROUNDS))]
    pub warmup_iters: u64,
    /// The numbers of contexts that a stream uses
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "1,4", value_parser = value_parser!(u8).range(1..=32))]
    pub contexts: Vec<u8>,
    /// The numbers of threads that post a stream, on each context
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "32", value_parser = value_parser!(u32).range(1..=512))]
    pub threads: Vec<u32>,
    /// Measure every pair of ranks, in parallel rounds, and name the hosts or links that fail or are slow
    #[arg(long)]
    pub pairs: bool,
    /// Make the soft NIC do nothing, which leaves the library's own cost
    #[arg(long, conflicts_with = "pairs")]
    pub inert: bool,
    /// The plot [default: beside the report]
    #[arg(long, value_name = "PATH")]
    pub svg: Option<PathBuf>,
    #[command(flatten)]
    pub(super) job: JobFlags,
}

impl BenchArgs {
    pub fn options(&self) -> BenchOptions {
        BenchOptions {
            measures: self.measures.clone(),
            least_bytes: self.minbytes,
            most_bytes: self.maxbytes.unwrap_or(USUAL_MOST_BYTES.max(self.minbytes)),
            factor: self.stepfactor,
            increment: self.stepbytes,
            contexts: self.contexts.iter().map(|&count| count.into()).collect(),
            threads: self.threads.clone(),
            warm_up: self.warmup_iters,
            rounds: self.iters,
            pairs: self.pairs,
            inert: self.inert,
        }
    }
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
    /// How many consecutive ranks form one virtual node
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
    #[arg(long, value_name = "FILE")]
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
    #[command(flatten, next_help_heading = "For the `exec` command in the file's first lines")]
    pub(super) network: NetworkFlags,
}

impl ReproArgs {
    pub fn options(&self) -> ReproOptions {
        let Self { case, output, ranks, at, seed, network } = self.clone();
        let (ranks, exec_flags) = (ranks.map(Into::into), network.repeated());
        ReproOptions { case, output, ranks, seed, at, exec_flags }
    }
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

fn measure() -> impl TypedValueParser<Value = Measure> {
    one_of(Measure::VARIANTS.iter().copied()).try_map(|name| name.parse::<Measure>())
}
