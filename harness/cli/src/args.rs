//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, value_parser};
use gin_api::{Case, Fault};
use gin_provider::NicKind;
use gin_report::load::load_verdicts;
use gin_report::store::events_path;
use gin_runner::plan::budget;
use gin_runner::plan::rerun::RerunList;
use gin_runner::plan::select::{Selection, Shard};
use gin_runner::pool::RunOptions;
use gin_runner::process::launcher::mpi_name;
use gin_setup::{Choices, DeviceKind};
use gin_tests::targets::{self, TARGETS};
use strum::VariantNames;

use crate::gtest_args::{self, GtestArgs};
use crate::subcommands::Subcommand;
use crate::values::{MAX_REPEATS, seconds, shard};
use crate::{matrix_args, shared_flags};

const AUTO: &str = "auto";

#[derive(Clone, Debug, Parser)]
#[command(
    name = "gin-tests",
    version,
    about = "Tests GPU-Initiated Networking (GIN) in NCCL and RCCL.",
    override_usage = "mpirun -np 2 gin-tests [OPTIONS] [FILTER]...\n       gin-tests <COMMAND> [OPTIONS]",
    long_about = None,
    color = clap::ColorChoice::Never,
    args_override_self = true,
    disable_version_flag = false,
    disable_help_subcommand = true,
    help_template = "{about}\n\n{usage-heading} {usage}\n\n{all-args}{after-help}",
    after_help = "Exit status: 0 passed, 1 a case failed, 2 bad usage or set-up, 3 nothing ran.",
    mut_arg("filter", |arg| arg.index(1).help("Run the cases whose id or RCCL name contains any filter; @core and @smoke name sets")),
    mut_arg("include_ignored", |arg| arg.help("Also run the opt-in cases")),
    mut_arg("ignored", |arg| arg.help("Run only the opt-in cases")),
    mut_arg("list", |arg| arg.help("List the selected cases")),
    mut_arg("exact", |arg| arg.help("Match whole ids and names, not parts of them")),
    mut_arg("skip", |arg| arg.help("Leave out the cases that match this filter; it may be repeated")),
    mut_arg("quiet", |arg| arg.help("Print a character for each case, not a line").long_help(None)),
    mut_arg("logfile", |arg| arg.help("Print the cases' verdicts to this file")),
    mut_arg("color", |arg| arg.help("When to use colour").hide_possible_values(true)),
    mut_arg("format", |arg| arg.help("Print a line, a character or JSON for each case").hide_possible_values(true)),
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
    /// Deadline per case [default: 60, and more above 64 ranks]; for exec, of the program [default: none]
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
    /// Plant one defect, such as flip-bit or drop-signal, to see how the suite reports it
    #[arg(long, global = true, value_name = "NAME", hide_possible_values = true, value_parser = fault_name())]
    pub fault: Option<Fault>,
    /// Make the soft NIC use all the freedom that the contract allows
    #[arg(long, global = true)]
    pub chaos: bool,

    /// Report which cases would run and why the others would not, and run none
    #[arg(long, conflicts_with = "duration")]
    pub dry_run: bool,
    /// Run only part I of N of the selected cases
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<Shard>,
    /// Run only the cases that failed in this report, or have no verdict there
    #[arg(long, value_name = "REPORT")]
    rerun_failed: Option<PathBuf>,
    /// Go on running the cases, with new seeds, for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// With --list, also say what each case checks and needs
    #[arg(long, requires = "list")]
    pub describe: bool,

    #[command(flatten)]
    pub libtest: libtest_mimic::Arguments,
    #[arg(hide = true, index = 2)]
    more_filters: Vec<String>,
    #[command(flatten)]
    pub gtest: GtestArgs,

    /// About flags that the subcommand ignores.
    #[arg(skip)]
    pub warnings: Vec<String>,
    #[arg(skip)]
    rerun: Option<RerunList>,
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
        shared_flags::hand_down(command.mut_args(gtest_args::allow_switch_value))
    }

    pub fn read() -> Result<Self, clap::Error> {
        let (mut definition, mut words) = (Self::definition(), Vec::from_iter(std::env::args_os()));
        let mut matches = definition.try_get_matches_from_mut(&words)?;
        if matches.subcommand().is_none() {
            // They go first, so that flags override them.
            words.splice(1..1, gtest_args::flags_from_variables());
            matches = definition.try_get_matches_from_mut(words)?;
        }
        let mut args = Self::from_arg_matches(&matches)?;
        args.lib.extend(shared_flags::later_libraries(&matches));
        if let Some(Subcommand::Matrix(matrix)) = &args.subcommand {
            matrix_args::refuse_idle_flags(matrix, &definition, &matches)?;
        }
        let is_for_cases = args.dry_run || args.rerun_failed.is_some() || args.duration.is_some();
        if is_for_cases && args.subcommand.is_some() {
            let message = "--dry-run, --rerun-failed and --duration do not apply to a subcommand\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
        args.warnings = shared_flags::warnings(&definition, &matches);
        args.libtest.quiet |= args.gtest.gtest_brief;
        args.libtest.include_ignored |= args.gtest.gtest_also_run_disabled_tests;
        args.fail_fast |= args.gtest.gtest_fail_fast;
        args.gtest.settle_seed();
        Ok(args)
    }

    /// Completes the selection from files and variables. Only rank 0 does, and before it opens its
    /// outputs, since the report to rerun is often the one that this run replaces.
    pub fn read_selection(mut self) -> Result<Self, clap::Error> {
        let refuse = |error| clap::Error::raw(ErrorKind::InvalidValue, format!("{error:#}\n"));
        if self.subcommand.is_none() {
            self.shard = self.shard.or(gtest_args::shard_from_variables().map_err(refuse)?);
        }
        let report = self.rerun_failed.as_deref().map(load_verdicts).transpose().map_err(refuse)?;
        self.rerun = report.map(|report| RerunList::of(&report, &gin_cases::all()));
        Ok(self)
    }

    /// Whether the report to rerun leaves none of the selected cases to run.
    pub fn has_nothing_to_rerun(&self) -> bool {
        self.rerun.is_some() && self.selection().select(&gin_cases::all()).is_empty()
    }

    /// Why the selection is surely a mistake, if it is.
    pub fn objection(&self, cases: &[Case]) -> Option<String> {
        let selection = self.selection();
        let objection = selection.objection(cases)?;
        let is_idle = |filter: &&String| !cases.iter().any(|case| selection.matches(filter, case));
        let Some(typed) = selection.filters.iter().find(is_idle) else { return Some(objection) };
        let is_alike = |name: &&str| strsim::damerau_levenshtein(name, typed) <= name.len() / 3;
        let definition = Self::command();
        let meant = definition.get_subcommands().map(clap::Command::get_name).find(is_alike);
        Some(meant.map_or(objection, |name| {
            format!("no case matches {typed:?}; did you mean the subcommand {name}?")
        }))
    }

    /// Refuses what would otherwise be ignored, or overwrite one output with another.
    pub fn check(&self) -> Result<()> {
        let gtest_output = self.gtest.gtest_output.as_ref().map(|output| output.path.clone());
        let for_cases = [&self.junit, &self.html, &gtest_output];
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
                Subcommand::Compile(_)
                    | Subcommand::Repro(_)
                    | Subcommand::Compare { .. }
                    | Subcommand::Completions { .. }
                    | Subcommand::Defects { .. }
            )
        ) || matches!(&self.subcommand, Some(Subcommand::Matrix(it)) if !it.from.is_empty());
        !alone && !self.libtest.list && !self.gtest.gtest_list_tests && !self.has_nothing_to_rerun()
    }

    pub fn report_path(&self) -> PathBuf {
        let default = match self.subcommand {
            Some(Subcommand::Mutants { headers: true, .. }) => "results/latest-header-mutants.json",
            Some(Subcommand::Mutants { .. }) => "results/latest-mutants.json",
            Some(Subcommand::Fuzz(_)) => "results/latest-fuzz.json",
            Some(Subcommand::Bench(_)) => "results/latest-bench.json",
            _ => "results/latest.json",
        };
        self.json.clone().unwrap_or(default.into())
    }

    pub fn selection(&self) -> Selection {
        let of_subcommand = match &self.subcommand {
            Some(Subcommand::Mutants { filters, .. }) => &filters[..],
            Some(Subcommand::Compile(compile)) => &compile.filters[..],
            _ => &[],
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
            gtest_filter: self.gtest.gtest_filter.clone(),
            exact: self.libtest.exact,
            include_opt_in: self.libtest.include_ignored,
            only_opt_in: self.libtest.ignored,
            rerun: self.rerun.clone(),
            shard: self.shard,
            shuffle: self.gtest.shuffle(),
        };
        match &self.subcommand {
            Some(Subcommand::Matrix(matrix)) => matrix.add_to(selection),
            _ => selection,
        }
    }

    pub fn options(&self, ranks: usize) -> RunOptions {
        let Self { timeout, seed, repeat, fail_fast, isolate, strict, dry_run, .. } = *self;
        RunOptions {
            timeout: timeout.unwrap_or(budget::default_deadline(ranks)),
            seed,
            repeat: self.gtest.gtest_repeat.unwrap_or(repeat),
            duration: self.duration.unwrap_or_default(),
            dry_run,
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
