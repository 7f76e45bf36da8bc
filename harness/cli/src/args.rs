//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches, Parser, value_parser};
use gin_api::Fault;
use gin_provider::NicKind;
use gin_report::store::events_path;
use gin_runner::plan::budget;
use gin_runner::plan::select::Selection;
use gin_runner::pool::RunOptions;
use gin_runner::process::launcher::mpi_name;
use gin_setup::{Choices, DeviceKind};
use gin_tests::targets::{self, TARGETS};
use strum::VariantNames;

use crate::matrix_args;
use crate::subcommands::Subcommand;
use crate::values::{MAX_REPEATS, gtest_output, gtest_repeats, seconds};

const AUTO: &str = "auto";
const LIB: &str = "lib";

#[derive(Clone, Debug, Parser)]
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
    mut_arg("filter", |arg| arg.index(1).help("Run the cases whose id or RCCL name contains any filter; @core and @smoke name sets")),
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
    pub subcommand: Option<Subcommand>,

    /// The GIN implementation under test
    #[arg(long, global = true, default_value = AUTO, value_parser = auto_or(TARGETS.iter().map(|it| it.name())))]
    target: String,
    /// Where kernels run
    #[arg(long, global = true, default_value = AUTO, value_parser = auto_or(DeviceKind::VARIANTS.iter().copied()))]
    device: String,
    /// The machine's own network, the suite's software NIC, or its software InfiniBand adapter
    #[arg(long, global = true, default_value = AUTO, value_parser = auto_or(NicKind::VARIANTS.iter().copied()))]
    nic: String,
    /// The library's way to the network, such as proxy or gdaki
    #[arg(long, global = true, value_name = "NAME", default_value = AUTO)]
    backend: String,
    /// The NCCL or RCCL to test; matrix takes several [default: NCCL_HOME or RCCL_HOME, the active Python's wheel, the system's]
    #[arg(long, value_name = "DIR")]
    pub lib: Vec<PathBuf>,
    /// Give the reference the limits or the layout of a real system
    #[arg(long, global = true, value_name = "SYSTEM", value_parser = PossibleValuesParser::new(TARGETS.iter().flat_map(|it| it.emulations())))]
    emulate: Option<String>,
    /// Split hosts into the nodes that each case asks for, on the system NIC too
    #[arg(long, global = true)]
    pub virtual_nodes: bool,

    /// The report, with the events beside it as .jsonl; - is standard output
    /// [default: results/latest.json, or latest-SUBCOMMAND.json there; for doctor, none]
    #[arg(long, global = true, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    pub json: Option<PathBuf>,
    /// Also write JUnit XML
    #[arg(long, value_name = "PATH")]
    pub junit: Option<PathBuf>,
    /// Also write a web page
    #[arg(long, value_name = "PATH")]
    pub html: Option<PathBuf>,
    /// Write a timeline of the soft NIC's events on all ranks, for Perfetto
    #[arg(long, global = true, value_name = "PATH")]
    pub trace: Option<PathBuf>,
    /// Deadline per case [default: 60, and more above 64 ranks]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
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

    /// Select cases as googletest does, by names such as GinMPIDeviceTests.Put_BasicAndOffsets
    #[arg(long = "gtest_filter", value_name = "PATTERNS", allow_hyphen_values = true)]
    gtest_filter: Option<String>,
    /// List the selected cases as googletest does
    #[arg(long = "gtest_list_tests")]
    pub gtest_list_tests: bool,
    /// The same as --repeat
    #[arg(long = "gtest_repeat", value_name = "N", allow_hyphen_values = true, value_parser = gtest_repeats)]
    gtest_repeat: Option<u64>,
    /// Write JUnit XML under googletest's names
    #[arg(long = "gtest_output", value_name = "xml:PATH", value_parser = gtest_output)]
    pub gtest_output: Option<PathBuf>,
    #[arg(long = "gtest_color", hide = true)]
    _gtest_color: Option<String>,

    #[command(flatten)]
    pub libtest: libtest_mimic::Arguments,
    #[arg(hide = true, index = 2)]
    more_filters: Vec<String>,
}

fn auto_or(names: impl Iterator<Item = &'static str>) -> PossibleValuesParser {
    PossibleValuesParser::new([AUTO].into_iter().chain(names))
}

fn fault_name() -> impl TypedValueParser<Value = Fault> {
    PossibleValuesParser::new(Fault::VARIANTS).try_map(|name| name.parse::<Fault>())
}

impl Args {
    pub fn definition() -> clap::Command {
        let own = std::env::current_exe().unwrap_or_default();
        let is_there = |device: &&str| own.with_file_name(format!("gin-tests-{device}")).is_file();
        let workers: Vec<_> =
            ["host"].into_iter().chain(["cuda", "hip"].into_iter().filter(is_there)).collect();
        let version = format!(
            "{}\nworkers: {}\nMPI: {}",
            env!("CARGO_PKG_VERSION"),
            workers.join(", "),
            mpi_name()
        );
        let command = Self::command().version(&*version.leak());
        // As a global flag, its values after the subcommand would replace those before it.
        let lib = command.get_arguments().find(|arg| arg.get_id() == LIB).cloned();
        command.mut_subcommands(|subcommand| subcommand.args(&lib))
    }

    pub fn read() -> Result<Self, clap::Error> {
        let mut definition = Self::definition();
        let matches = definition.try_get_matches_from_mut(std::env::args_os())?;
        let mut args = Self::from_arg_matches(&matches)?;
        if let Some((_, later)) = matches.subcommand() {
            args.lib.extend(later.get_many(LIB).into_iter().flatten().cloned());
        }
        if let Some(Subcommand::Matrix(matrix)) = &args.subcommand {
            matrix_args::refuse_idle_flags(matrix, &definition, &matches)?;
        }
        Ok(args)
    }

    /// Refuses what would otherwise be ignored, or overwrite one output with another.
    pub fn check(&self) -> Result<()> {
        let for_cases = [&self.junit, &self.html, &self.gtest_output];
        ensure!(
            self.subcommand.is_none() || for_cases.iter().all(|path| path.is_none()),
            "--junit, --html and --gtest_output report the cases, and do not apply to a subcommand"
        );
        if let Some(Subcommand::Bench(bench)) = &self.subcommand {
            bench.options().check()?;
        }
        let report = self.report_path();
        let plot = self.plot_path(Some(&report));
        let others = [Some(events_path(&report)), Some(report), self.trace.clone(), plot];
        let named = for_cases.into_iter().cloned().chain(others).flatten();
        let paths: Vec<_> = named.map(|path| std::path::absolute(&path).unwrap_or(path)).collect();
        let twice = (1..)
            .zip(&paths)
            .find(|(next, path)| paths[*next..].contains(path) && !path.ends_with("dev/null"));
        twice.map_or(Ok(()), |(_, path)| bail!("two outputs would go to {}", path.display()))
    }

    pub fn choices(&self) -> Choices {
        Choices {
            targets: TARGETS,
            target: targets::named(&self.target),
            device: self.device.parse().ok(),
            nic: self.nic.parse().ok(),
            backend: Some(self.backend.clone()).filter(|name| name != AUTO),
            emulate: self.emulate.clone(),
            lib: self.lib.last().cloned(),
            virtual_nodes: self.virtual_nodes,
            seed: self.seed,
            fault: self.fault,
            chaos: self.chaos,
            inert: matches!(&self.subcommand, Some(Subcommand::Bench(bench)) if bench.inert),
            traced: self.trace.is_some(),
            examines: matches!(self.subcommand, Some(Subcommand::Doctor(_))),
        }
    }

    /// Where `bench` draws its results, if its report goes to `report`.
    pub fn plot_path(&self, report: Option<&Path>) -> Option<PathBuf> {
        let Some(Subcommand::Bench(bench)) = &self.subcommand else { return None };
        let report = report.filter(|path| path.extension().is_some_and(|it| it == "json"));
        bench.svg.clone().or(report.map(|path| path.with_extension("svg")))
    }

    pub fn needs_ranks(&self) -> bool {
        let alone = matches!(
            self.subcommand,
            Some(
                Subcommand::Compile { .. }
                    | Subcommand::Compare { .. }
                    | Subcommand::Completions { .. }
            )
        ) || matches!(&self.subcommand, Some(Subcommand::Matrix(it)) if !it.from.is_empty());
        !alone && !self.libtest.list && !self.gtest_list_tests
    }

    pub fn report_path(&self) -> PathBuf {
        let default = match self.subcommand {
            Some(Subcommand::Mutants { .. }) => "results/latest-mutants.json",
            Some(Subcommand::Fuzz(_)) => "results/latest-fuzz.json",
            Some(Subcommand::Bench(_)) => "results/latest-bench.json",
            _ => "results/latest.json",
        };
        self.json.clone().unwrap_or(default.into())
    }

    pub fn selection(&self) -> Selection {
        let of_subcommand = if let Some(Subcommand::Mutants { filters }) = &self.subcommand {
            &filters[..]
        } else {
            &[]
        };
        let selection = Selection {
            filters: self
                .libtest
                .filter
                .iter()
                .chain(&self.more_filters)
                .chain(of_subcommand)
                .cloned()
                .collect(),
            skips: self.libtest.skip.clone(),
            required: self.require.clone(),
            gtest_filter: self.gtest_filter.clone(),
            exact: self.libtest.exact,
            include_opt_in: self.libtest.include_ignored,
            only_opt_in: self.libtest.ignored,
        };
        match &self.subcommand {
            Some(Subcommand::Matrix(matrix)) => matrix.add_to(selection),
            _ => selection,
        }
    }

    pub fn options(&self, ranks: usize) -> RunOptions {
        let Self { timeout, seed, repeat, fail_fast, isolate, strict, .. } = *self;
        RunOptions {
            timeout: timeout.unwrap_or(budget::default_deadline(ranks)),
            seed,
            repeat: self.gtest_repeat.unwrap_or(repeat),
            fail_fast,
            isolate,
            strict,
        }
    }

    /// The flags that a rerun of one case has to repeat, each after a space.
    pub fn rerun_flags(&self) -> String {
        let flags = [
            (self.target != AUTO).then(|| format!(" --target {}", self.target)),
            (self.device != AUTO).then(|| format!(" --device {}", self.device)),
            (self.nic != AUTO).then(|| format!(" --nic {}", self.nic)),
            (self.backend != AUTO).then(|| format!(" --backend {}", self.backend)),
            self.emulate.as_ref().map(|system| format!(" --emulate {system}")),
            self.lib
                .last()
                .map(|lib| format!(" --lib {}", shell_words::quote(&lib.to_string_lossy()))),
            self.virtual_nodes.then(|| " --virtual-nodes".into()),
            (self.libtest.include_ignored || self.libtest.ignored)
                .then(|| " --include-ignored".into()),
            self.chaos.then(|| " --chaos".into()),
            self.fault.map(|fault| format!(" --fault {fault}")),
            self.timeout.map(|limit| format!(" --timeout {}", limit.as_secs_f64())),
        ];
        flags.into_iter().flatten().collect()
    }
}
