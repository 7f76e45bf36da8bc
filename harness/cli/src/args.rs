//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum, value_parser};
use gin_api::Fault;
use gin_runner::rig::Options;
use gin_runner::select::Selection;
use strum::{Display, VariantNames};

const MAX_TIMEOUT_SECONDS: f64 = 1e6;
const MAX_REPEATS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Display)]
#[strum(serialize_all = "lowercase")]
pub enum TargetName {
    Auto,
    Nccl,
    Rccl,
    Reference,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Display)]
#[strum(serialize_all = "lowercase")]
pub enum DeviceName {
    Auto,
    Cuda,
    Hip,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Display)]
#[strum(serialize_all = "lowercase")]
pub enum NicName {
    Auto,
    System,
    Soft,
}

#[derive(Debug, Parser)]
#[command(
    name = "gin-tests",
    version,
    about = "Tests GPU-Initiated Networking. Start it under MPI: mpirun -np 2 gin-tests [FILTER]...",
    long_about = None,
    color = clap::ColorChoice::Never,
    args_override_self = true,
    disable_version_flag = false,
    disable_help_subcommand = true,
    help_template = "{about}\n\n{all-args}{after-help}",
    after_help = "Exit status: 0 passed, 1 a case failed, 2 bad usage or set-up, 3 nothing ran.",
    mut_arg("filter", |arg| arg.help("Run the cases whose id or RCCL name contains any filter")),
    mut_arg("include_ignored", |arg| arg.help("Also run the opt-in cases")),
    mut_arg("ignored", |arg| arg.help("Run only the opt-in cases")),
    mut_arg("list", |arg| arg.help("List the selected cases")),
    mut_arg("bench", |arg| arg.hide(true)),
    mut_arg("test", |arg| arg.hide(true)),
    mut_arg("nocapture", |arg| arg.hide(true)),
    mut_arg("show_output", |arg| arg.hide(true)),
    mut_arg("test_threads", |arg| arg.hide(true)),
    mut_arg("unstable_flags", |arg| arg.hide(true)),
)]
pub struct Args {
    #[command(subcommand)]
    pub task: Option<Task>,

    /// The GIN implementation under test
    #[arg(long, global = true, default_value_t = TargetName::Auto)]
    pub target: TargetName,
    /// Where kernels run
    #[arg(long, global = true, default_value_t = DeviceName::Auto)]
    pub device: DeviceName,
    /// The machine's own network, or the suite's software NIC
    #[arg(long, global = true, default_value_t = NicName::Auto)]
    pub nic: NicName,
    /// The NCCL to test [default: NCCL_HOME, the active Python's wheel, the system's]
    #[arg(long, global = true, value_name = "DIR")]
    pub lib: Option<PathBuf>,
    /// Split hosts into the nodes that each case asks for, on the system NIC too
    #[arg(long, global = true)]
    pub virtual_nodes: bool,

    /// The report, with the events beside it as .jsonl; - is standard output
    /// [default: results/latest.json, or latest-mutants.json or latest-fuzz.json there]
    #[arg(long, global = true, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write a timeline of the soft NIC's events on all ranks, for Perfetto
    #[arg(long, global = true, value_name = "PATH")]
    pub trace: Option<PathBuf>,
    /// Deadline per case
    #[arg(long, global = true, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub timeout: Duration,
    /// Seed of the data patterns
    #[arg(long, global = true, value_name = "N", default_value_t = 24301)]
    pub seed: u64,
    /// Run each case up to N times, with consecutive seeds, until it fails
    #[arg(long, global = true, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=MAX_REPEATS))]
    pub repeat: u64,
    /// Stop after the first failure
    #[arg(long, global = true)]
    pub fail_fast: bool,
    /// Start a fresh worker for every case
    #[arg(long, global = true)]
    pub isolate: bool,
    /// Fail the run, with status 3, if a case that matches this filter skips
    #[arg(long, value_name = "FILTER")]
    pub require: Vec<String>,
    /// A TOML file of more known defects
    #[arg(long, global = true, value_name = "FILE")]
    pub expect: Vec<PathBuf>,
    /// Count known defects and unexpected passes as failures
    #[arg(long, global = true)]
    pub strict: bool,
    /// Plant one defect, to see how the suite reports it
    #[arg(long, global = true, value_name = "NAME", value_parser = fault_name())]
    pub fault: Option<Fault>,
    /// Make the soft NIC use all the freedom that the contract allows
    #[arg(long, global = true)]
    pub chaos: bool,

    #[command(flatten)]
    pub libtest: libtest_mimic::Arguments,
    #[arg(hide = true)]
    more_filters: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum Task {
    /// Check that each case fails under the faults that it claims to catch
    Mutants {
        /// Only the cases whose id contains any filter
        #[arg(value_name = "FILTER")]
        filters: Vec<String>,
    },
    /// Run random programs that are valid under the contract, and shrink one that fails
    Fuzz(FuzzArgs),
    /// Compile the kernels for --lib and --nic into the cache; needs no GPU and no launcher
    Compile {
        /// The GPU's compute capability, such as 90
        #[arg(long, value_name = "N")]
        arch: u32,
    },
}

#[derive(Debug, clap::Args)]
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
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds =
        text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or(format!("expected seconds above 0 and up to {MAX_TIMEOUT_SECONDS}"))
}

fn fault_name() -> impl TypedValueParser<Value = Fault> {
    PossibleValuesParser::new(Fault::VARIANTS).try_map(|name| name.parse::<Fault>())
}

impl Args {
    pub fn read() -> Result<Self, clap::Error> {
        Self::try_parse()
    }

    pub fn needs_ranks(&self) -> bool {
        !matches!(self.task, Some(Task::Compile { .. })) && !self.libtest.list
    }

    pub fn report_path(&self) -> PathBuf {
        let default = match self.task {
            Some(Task::Mutants { .. }) => "results/latest-mutants.json",
            Some(Task::Fuzz(_)) => "results/latest-fuzz.json",
            _ => "results/latest.json",
        };
        self.json.clone().unwrap_or(default.into())
    }

    pub fn selection(&self) -> Selection {
        let of_task =
            if let Some(Task::Mutants { filters }) = &self.task { &filters[..] } else { &[] };
        Selection {
            filters: self
                .libtest
                .filter
                .iter()
                .chain(&self.more_filters)
                .chain(of_task)
                .cloned()
                .collect(),
            skips: self.libtest.skip.clone(),
            required: self.require.clone(),
            exact: self.libtest.exact,
            include_opt_in: self.libtest.include_ignored,
            only_opt_in: self.libtest.ignored,
        }
    }

    pub fn options(&self) -> Options {
        let Self { timeout, seed, repeat, fail_fast, isolate, strict, .. } = *self;
        Options { timeout, seed, repeat, fail_fast, isolate, strict }
    }

    /// The flags that a rerun of one case has to repeat, each after a space.
    pub fn rerun_flags(&self) -> String {
        let flags = [
            (self.target != TargetName::Auto).then(|| format!(" --target {}", self.target)),
            (self.device != DeviceName::Auto).then(|| format!(" --device {}", self.device)),
            (self.nic != NicName::Auto).then(|| format!(" --nic {}", self.nic)),
            self.lib.as_ref().map(|lib| format!(" --lib {}", lib.display())),
            self.virtual_nodes.then(|| " --virtual-nodes".into()),
            (self.libtest.include_ignored || self.libtest.ignored)
                .then(|| " --include-ignored".into()),
            self.chaos.then(|| " --chaos".into()),
            self.fault.map(|fault| format!(" --fault {fault}")),
        ];
        flags.into_iter().flatten().collect()
    }
}
