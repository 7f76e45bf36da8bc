//! The flags that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use gin_api::Fault;
use gin_nic::verbs::{Link, Mtu, Port};
use gin_provider::NicKind;
use gin_runner::plan::budget;
use gin_runner::plan::select::{Selection, Shard};
use gin_runner::pool::RunOptions;
use gin_setup::{Choices, DeviceKind};
use strum::VariantNames;

use super::gtest;
use super::values::{AUTO, MAX_REPEATS, mtu, name, seconds, shard};
use crate::suite::Targets;

pub const DEFAULT_SEED: u64 = 24301;

/// Every group. One that the command does not take is as if none of its flags were given.
#[derive(Clone, Default)]
pub struct Flags {
    /// What `--target` chooses from.
    pub targets: Targets,
    pub system: SystemFlags,
    pub workers: WorkerFlags,
    pub pool: PoolFlags,
    pub report: ReportFlags,
    pub selection: SelectionFlags,
    pub cases: CaseFlags,
    pub verdicts: VerdictFlags,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TargetFlag {
    /// The library under test [default: auto]
    #[arg(long, ignore_case = true)]
    target: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct NetworkFlags {
    /// The machine's own network, the suite's software NIC, or its software InfiniBand adapter [default: auto]
    #[arg(long, ignore_case = true, value_parser = auto_or(NicKind::VARIANTS.iter().copied()))]
    nic: Option<String>,
    /// The software adapter's port: InfiniBand, InfiniBand that needs a global routing header, or RoCE; it implies --nic soft-ib [default: ib]
    #[arg(long, ignore_case = true, value_parser = one_of(Link::VARIANTS.iter().copied()).try_map(|name| name.parse::<Link>()))]
    link: Option<Link>,
    /// That port's MTU: 256, 512, 1024, 2048 or 4096; it implies --nic soft-ib [default: 4096]
    #[arg(long, value_name = "BYTES", value_parser = mtu)]
    mtu: Option<Mtu>,
    /// The library's way to the network, such as proxy or gdaki [default: auto]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| Ok::<_, String>(name(text)))]
    backend: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LibraryFlags {
    #[command(flatten)]
    pub target: TargetFlag,
    #[command(flatten)]
    pub network: NetworkFlags,
    /// The copy of that library to test; matrix takes several [default: NCCL_HOME or its like, the active Python's wheel, the system's]
    #[arg(long, value_name = "DIR")]
    pub lib: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct DeviceFlag {
    /// Where kernels run [default: auto]
    #[arg(long, ignore_case = true, value_parser = auto_or(DeviceKind::VARIANTS.iter().copied()))]
    device: Option<String>,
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
    /// Split hosts into the nodes that each case asks for, on the system NIC too
    #[arg(long)]
    pub virtual_nodes: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct WorkerFlags {
    /// Deadline per case, such as 90 or 5m [default: 60, and more above 64 ranks]; for exec, of the program [default: none]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Seed of the data patterns [default: 24301]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Plant one defect, such as flip-bit or drop-signal, to see how the suite reports it
    #[arg(long, value_name = "NAME", ignore_case = true, hide_possible_values = true, value_parser = one_of(Fault::VARIANTS.iter().copied()).try_map(|name| name.parse::<Fault>()))]
    fault: Option<Fault>,
    /// Make the soft NIC use all the freedom that the contract allows
    #[arg(long)]
    chaos: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct PoolFlags {
    /// Start a fresh worker for every case
    #[arg(long)]
    isolate: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReportFlags {
    /// The report; - is standard output [default: results/latest.json, or latest-SUBCOMMAND.json there]
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    pub json: Option<PathBuf>,
    /// Write a timeline of the soft NIC's events on all ranks, for Perfetto
    #[arg(long, value_name = "PATH")]
    pub trace: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SelectionFlags {
    /// Only the cases whose id or RCCL name contains any filter; @core and @smoke name sets
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Leave out the cases that match this filter; it may be repeated
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Match whole ids and names, not parts of them
    #[arg(long)]
    exact: bool,
    /// Also run the opt-in cases
    #[arg(long)]
    include_ignored: bool,
    /// Run only the opt-in cases
    #[arg(long)]
    ignored: bool,
    /// Run only part I of N of the selected cases
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<Shard>,
    /// List the selected cases
    #[arg(long)]
    pub list: bool,
    /// Select cases by names such as GinMPIDeviceTests.Put_BasicAndOffsets
    #[arg(long = "gtest_filter", value_name = "PATTERNS", allow_hyphen_values = true, help_heading = gtest::HEADING)]
    gtest_filter: Option<String>,
    /// List the selected cases under those names
    #[arg(long = "gtest_list_tests", help_heading = gtest::HEADING)]
    pub gtest_list_tests: bool,
    /// The same as --include-ignored
    #[arg(long = "gtest_also_run_disabled_tests", help_heading = gtest::HEADING)]
    gtest_also_run_disabled_tests: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CaseFlags {
    /// Run each case up to N times, with consecutive seeds, until it fails [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_REPEATS))]
    pub repeat: Option<u64>,
    /// A TOML file of more known defects
    #[arg(long, value_name = "FILE")]
    pub expect: Vec<PathBuf>,
    /// The same as --repeat
    #[arg(long = "gtest_repeat", value_name = "N", allow_hyphen_values = true, value_parser = gtest::repeats, help_heading = gtest::HEADING)]
    pub gtest_repeat: Option<u64>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct VerdictFlags {
    /// Exit with status 3 if a case that matches this filter skips. What the release or the backend lacks counts only for a case that is named in full
    #[arg(long, value_name = "FILTER")]
    require: Vec<String>,
    /// Count known defects and unexpected passes as failures
    #[arg(long)]
    pub strict: bool,
    /// Stop after the first failure
    #[arg(long)]
    fail_fast: bool,
    /// The same as --fail-fast
    #[arg(long = "gtest_fail_fast", help_heading = gtest::HEADING)]
    gtest_fail_fast: bool,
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

fn unless_auto(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|name| *name != AUTO)
}

/// A flag with its value, after a space, if it has one.
fn valued(flag: &str, value: Option<&str>) -> Option<String> {
    value.map(|value| format!(" --{flag} {}", shell_words::quote(value)))
}

impl NetworkFlags {
    /// `None` unless a flag describes it.
    fn port(&self) -> Option<Port> {
        let port = Port { link: self.link.unwrap_or_default(), mtu: self.mtu.unwrap_or_default() };
        (self.link.is_some() || self.mtu.is_some()).then_some(port)
    }

    /// Only the software adapter has a port to describe.
    fn nic(&self) -> Option<NicKind> {
        let named = unless_auto(&self.nic).and_then(|name| name.parse().ok());
        named.or(self.port().map(|_| NicKind::SoftIb))
    }

    /// Why they contradict each other, if they do.
    pub fn objection(&self) -> Option<String> {
        let nic = self.port().and(self.nic()).filter(|nic| *nic != NicKind::SoftIb)?;
        let flag = if self.link.is_some() { "--link" } else { "--mtu" };
        Some(format!("{flag} describes the port of --nic soft-ib, and cannot apply to --nic {nic}"))
    }

    /// As they were given, each after a space.
    pub fn repeated(&self) -> String {
        let flags = [
            valued("nic", unless_auto(&self.nic)),
            valued("link", self.link.map(|link| link.to_string()).as_deref()),
            valued("mtu", self.mtu.map(|mtu| mtu.to_string()).as_deref()),
            valued("backend", unless_auto(&self.backend)),
        ];
        flags.into_iter().flatten().collect()
    }
}

impl Flags {
    pub fn choices(&self) -> Choices {
        let SystemFlags { library, device, emulate, virtual_nodes } = &self.system;
        Choices {
            targets: self.targets,
            target: self
                .targets
                .iter()
                .copied()
                .find(|it| Some(it.name()) == library.target.target.as_deref()),
            device: unless_auto(&device.device).and_then(|name| name.parse().ok()),
            nic: library.network.nic(),
            port: library.network.port(),
            backend: unless_auto(&library.network.backend).map(Into::into),
            emulate: emulate.clone(),
            lib: library.lib.last().cloned(),
            virtual_nodes: *virtual_nodes,
            seed: self.workers.seed.unwrap_or(DEFAULT_SEED),
            fault: self.workers.fault,
            chaos: self.workers.chaos,
            inert: false,
            traced: self.report.trace.is_some(),
            examines: false,
        }
    }

    pub fn selection(&self) -> Selection {
        let flags = &self.selection;
        Selection {
            filters: flags.filters.clone(),
            skips: flags.skip.clone(),
            required: self.verdicts.require.clone(),
            gtest_filter: flags.gtest_filter.clone(),
            exact: flags.exact,
            include_opt_in: flags.include_ignored || flags.gtest_also_run_disabled_tests,
            only_opt_in: flags.ignored,
            shard: flags.shard,
            ..Selection::default()
        }
    }

    pub fn options(&self, ranks: usize) -> RunOptions {
        RunOptions {
            timeout: self.workers.timeout.unwrap_or(budget::default_deadline(ranks)),
            seed: self.workers.seed.unwrap_or(DEFAULT_SEED),
            repeat: self.cases.repeat.or(self.cases.gtest_repeat).unwrap_or(1),
            duration: Duration::ZERO,
            dry_run: false,
            fail_fast: self.verdicts.fail_fast || self.verdicts.gtest_fail_fast,
            isolate: self.pool.isolate,
            strict: self.verdicts.strict,
        }
    }

    /// Those that a rerun of one case has to repeat, each after a space.
    pub fn for_rerun(&self) -> String {
        let SystemFlags { library, device, emulate, virtual_nodes } = &self.system;
        let (lib, selection) =
            (library.lib.last().map(|it| it.to_string_lossy()), self.selection());
        let fault = self.workers.fault.map(|fault| fault.to_string());
        let timeout = self.workers.timeout.map(|limit| limit.as_secs_f64().to_string());
        let switch = |flag: &str, is_on: bool| is_on.then(|| format!(" --{flag}"));
        let flags = [
            valued("target", unless_auto(&library.target.target)),
            valued("device", unless_auto(&device.device)),
            Some(library.network.repeated()),
            valued("emulate", emulate.as_deref()),
            valued("lib", lib.as_deref()),
            switch("virtual-nodes", *virtual_nodes),
            switch("include-ignored", selection.include_opt_in || selection.only_opt_in),
            switch("chaos", self.workers.chaos),
            valued("fault", fault.as_deref()),
            valued("timeout", timeout.as_deref()),
        ];
        flags.into_iter().flatten().collect()
    }
}
