//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum, value_parser};
use gin_api::Fault;
use gin_runner::select::Selection;
use gin_runner::suite::Options;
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
    args_conflicts_with_subcommands = true,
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
    #[arg(long, default_value_t = TargetName::Auto)]
    pub target: TargetName,
    /// Where kernels run
    #[arg(long, default_value_t = DeviceName::Auto)]
    pub device: DeviceName,
    /// The machine's own network, or the suite's software NIC
    #[arg(long, default_value_t = NicName::Auto)]
    pub nic: NicName,
    /// The NCCL to test [default: NCCL_HOME, the active Python's wheel, the system's]
    #[arg(long, value_name = "DIR")]
    pub lib: Option<PathBuf>,
    /// Split hosts into the nodes that each case asks for, on the system NIC too
    #[arg(long)]
    pub virtual_nodes: bool,

    /// The report, with the events beside it as .jsonl; - is standard output
    #[arg(long, value_name = "PATH", default_value = "results/latest.json")]
    pub json: PathBuf,
    /// Deadline per case
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub timeout: Duration,
    /// Seed of the data patterns
    #[arg(long, value_name = "N", default_value_t = 24301)]
    pub seed: u64,
    /// Run each case up to N times, with consecutive seeds, until it fails
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=MAX_REPEATS))]
    pub repeat: u64,
    /// Stop after the first failure
    #[arg(long)]
    pub fail_fast: bool,
    /// Start a fresh worker for every case
    #[arg(long)]
    pub isolate: bool,
    /// Fail the run, with status 3, if a case that matches this filter skips
    #[arg(long, value_name = "FILTER")]
    pub require: Vec<String>,
    /// A TOML file of more known defects
    #[arg(long, value_name = "FILE")]
    pub expect: Vec<PathBuf>,
    /// Count known defects and unexpected passes as failures
    #[arg(long)]
    pub strict: bool,
    /// Plant one defect, to see how the suite reports it
    #[arg(long, value_name = "NAME", value_parser = fault_name())]
    pub fault: Option<Fault>,

    #[command(flatten)]
    pub libtest: libtest_mimic::Arguments,
    #[arg(hide = true)]
    more_filters: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum Task {
    /// Compile the kernels against an NCCL into the cache; needs no GPU and no launcher
    Compile {
        /// The NCCL [default: NCCL_HOME, the active Python's wheel, the system's]
        #[arg(long, value_name = "DIR")]
        lib: Option<PathBuf>,
        /// The GPU's compute capability, such as 90
        #[arg(long, value_name = "N")]
        arch: u32,
        /// The NIC to compile for; soft needs only the proxy backend
        #[arg(long, default_value_t = NicName::System)]
        nic: NicName,
    },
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
        self.task.is_none() && !self.libtest.list
    }

    pub fn selection(&self) -> Selection {
        Selection {
            filters: self.libtest.filter.iter().chain(&self.more_filters).cloned().collect(),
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
            self.fault.map(|fault| format!(" --fault {fault}")),
        ];
        flags.into_iter().flatten().collect()
    }
}
