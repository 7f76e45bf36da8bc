//! The flags that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use gin_api::Fault;
use gin_nic::verbs::{Link, Mtu};
use gin_provider::NicKind;
use gin_runner::plan::select::Shard;
use gin_setup::DeviceKind;
use strum::VariantNames;

use super::gtest;
use super::values::{AUTO, MAX_REPEATS, mtu, name, report_path, seconds, shard};
use crate::suite::Targets;

pub const DEFAULT_SEED: u64 = 24301;

// The headings of the help. Each holds for the flags that are declared after it, until the next.
const TESTED: &str = "What is tested";
pub(super) const CASES: &str = "Which cases";
pub(super) const RUNNING: &str = "How it runs";
const VERDICT: &str = "What counts as a pass";
pub(super) const OUTPUT: &str = "Output";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = TESTED)]
pub struct TargetFlag {
    /// The library; reference is the suite's own, which needs no GPU [default: auto]
    #[arg(long, ignore_case = true)]
    pub(super) target: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = TESTED)]
pub struct NetworkFlags {
    /// system is the host's own NIC; soft-ib an InfiniBand adapter made of software; soft a network plugin that needs no NIC [default: auto]
    #[arg(long, ignore_case = true, value_parser = auto_or(NicKind::VARIANTS.iter().copied()))]
    pub(super) nic: Option<String>,
    /// The port of --nic soft-ib, which it implies; ib-grh needs a global routing header [default: ib]
    #[arg(long, ignore_case = true, value_parser = one_of(Link::VARIANTS.iter().copied()).try_map(|name| name.parse::<Link>()))]
    pub(super) link: Option<Link>,
    /// That port's MTU: 256, 512, 1024, 2048 or 4096 [default: 4096]
    #[arg(long, value_name = "BYTES", value_parser = mtu)]
    pub(super) mtu: Option<Mtu>,
    /// The library's way to the network, such as proxy or gdaki [default: auto]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| Ok::<_, String>(name(text)))]
    pub(super) backend: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LibraryFlags {
    #[command(flatten)]
    pub target: TargetFlag,
    #[command(flatten)]
    pub network: NetworkFlags,
    /// The library's folder or file; matrix takes several [default: NCCL_HOME or its like, then the active Python's wheel, then the system's]
    #[arg(long, value_name = "DIR")]
    pub lib: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = TESTED)]
pub struct DeviceFlag {
    /// Where kernels run; host is the CPU [default: auto]
    #[arg(long, ignore_case = true, value_parser = auto_or(DeviceKind::VARIANTS.iter().copied()))]
    pub(super) device: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SystemFlags {
    #[command(flatten)]
    pub library: LibraryFlags,
    #[command(flatten)]
    pub device: DeviceFlag,
    /// Test the reference, with the limits or the layout of a real system
    #[arg(long, value_name = "SYSTEM", ignore_case = true)]
    pub emulate: Option<String>,
    /// Split hosts into several nodes, so that their ranks use the system NIC between them
    #[arg(long)]
    pub virtual_nodes: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = RUNNING)]
pub struct WorkerFlags {
    /// Deadline per case, such as 90 or 5m [default: 60, and more above 64 ranks]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Seed of the data patterns and of --chaos [default: 24301]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Plant one defect, such as flip-bit or drop-signal, to see how the suite reports it
    #[arg(long, value_name = "NAME", ignore_case = true, hide_possible_values = true, value_parser = one_of(Fault::VARIANTS.iter().copied()).try_map(|name| name.parse::<Fault>()))]
    pub(super) fault: Option<Fault>,
    /// Have a soft NIC delay and reorder requests as far as GIN allows
    #[arg(long)]
    pub(super) chaos: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = RUNNING)]
pub struct PoolFlags {
    /// Start a fresh worker for every case
    #[arg(long)]
    pub(super) isolate: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = OUTPUT)]
pub struct ReportFlags {
    /// The report; - is standard output [default: results/latest.json, or latest-SUBCOMMAND.json there]
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-", value_parser = PathBufValueParser::new().try_map(report_path))]
    pub json: Option<PathBuf>,
    /// Write a timeline of the soft NIC's events on all ranks, for Perfetto
    #[arg(long, value_name = "PATH")]
    pub trace: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = CASES)]
pub struct SelectionFlags {
    /// Only the cases whose id or RCCL name contains any filter, such as put::; @core is the basic cases, and @smoke a dozen quick ones
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Leave out the cases that match this filter; it may be repeated
    #[arg(long, value_name = "FILTER")]
    pub(super) skip: Vec<String>,
    /// Match whole ids and names, not parts of them
    #[arg(long)]
    pub(super) exact: bool,
    /// Also run the opt-in cases, which need much memory or change a setting
    #[arg(long)]
    pub(super) include_ignored: bool,
    /// Run only the opt-in cases
    #[arg(long)]
    pub(super) ignored: bool,
    /// Run only part I of N of the selected cases
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub(super) shard: Option<Shard>,
    /// List the selected cases
    #[arg(long)]
    pub list: bool,
    /// Select cases by names such as GinMPIDeviceTests.Put_BasicAndOffsets
    #[arg(long = "gtest_filter", value_name = "PATTERNS", allow_hyphen_values = true, help_heading = gtest::HEADING)]
    pub(super) gtest_filter: Option<String>,
    /// List the selected cases under those names
    #[arg(long = "gtest_list_tests", help_heading = gtest::HEADING)]
    pub gtest_list_tests: bool,
    /// The same as --include-ignored
    #[arg(long = "gtest_also_run_disabled_tests", help_heading = gtest::HEADING)]
    pub(super) gtest_also_run_disabled_tests: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = RUNNING)]
pub struct CaseFlags {
    /// Run each case up to N times, with consecutive seeds, until it fails [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_REPEATS))]
    pub repeat: Option<u64>,
    /// A TOML file of more known defects, whose failures are excused
    #[arg(long, value_name = "FILE", help_heading = VERDICT)]
    pub expect: Vec<PathBuf>,
    /// The same as --repeat
    #[arg(long = "gtest_repeat", value_name = "N", allow_hyphen_values = true, value_parser = gtest::repeats, help_heading = gtest::HEADING)]
    pub gtest_repeat: Option<u64>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = VERDICT)]
pub struct VerdictFlags {
    /// Exit with status 3 if a setting or the job's size makes one of these cases skip; a case that is named in full may not skip at all
    #[arg(long, value_name = "FILTER")]
    pub(super) require: Vec<String>,
    /// Count known defects and unexpected passes as failures
    #[arg(long)]
    pub strict: bool,
    /// Stop after the first failure
    #[arg(long, help_heading = RUNNING)]
    pub(super) fail_fast: bool,
    /// The same as --fail-fast
    #[arg(long = "gtest_fail_fast", help_heading = gtest::HEADING)]
    pub(super) gtest_fail_fast: bool,
}

/// With `ignore_case`, it gives the name as it is listed.
pub(super) fn one_of(
    names: impl Iterator<Item = &'static str>,
) -> impl TypedValueParser<Value = String> {
    PossibleValuesParser::new(names).map(|text| name(&text))
}

fn auto_or(names: impl Iterator<Item = &'static str>) -> impl TypedValueParser<Value = String> {
    one_of([AUTO].into_iter().chain(names))
}

/// Gives `arg` its values, if those depend on the targets.
pub(super) fn with_values_of(targets: Targets, arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        "target" => arg.value_parser(auto_or(targets.iter().map(|it| it.name()))),
        "emulate" => {
            arg.value_parser(one_of(targets.iter().flat_map(|it| it.emulations()).copied()))
        }
        _ => arg,
    }
}
