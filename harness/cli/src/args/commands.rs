//! The commands, and those of their arguments that are about the cases.

use std::path::PathBuf;
use std::time::Duration;

use libtest_mimic::{ColorSetting, FormatSetting};

use super::bench::BenchArgs;
use super::flags::Flags;
use super::groups::{
    CASES, CaseFlags, OUTPUT, PoolFlags, RUNNING, ReportFlags, SelectionFlags, SystemFlags,
    VerdictFlags, WorkerFlags,
};
use super::gtest::GtestArgs;
use super::tools::{
    CheckArgs, CompareArgs, CompileArgs, DefectsArgs, DoctorArgs, ExecArgs, FuzzArgs,
    HeaderMutantFlags, ReproArgs,
};
use super::values::seconds;

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Command {
    /// With no subcommand, it runs the cases.
    #[command(skip)]
    Run(RunArgs),
    /// Find the races and deadlocks of your own GIN program, by source line, on one GPU
    #[command(
        after_help = "Exit status: 0 no finding, 1 a finding, 2 bad usage or set-up, 3 the program made no GIN call, 124 timed out; or that of a program that fails."
    )]
    Check(CheckArgs),
    /// Run your own NCCL, NVSHMEM or verbs program, with a NIC made of software
    #[command(
        after_help = "Exit status: the program's own, or 1 if the NIC refused a request or was bypassed, 2 bad usage or set-up, 124 timed out."
    )]
    Exec(ExecArgs),
    /// Say whether GIN works on each host, and if not, what to change
    #[command(
        after_help = "Exit status: 0 GIN works, 1 it is off or does not work, 2 bad usage, 3 no put could be tried."
    )]
    Doctor(DoctorArgs),
    /// Measure latency, bandwidth and message rate; with --pairs, find a slow host or link
    Bench(BenchArgs),
    /// Run the cases on each release, NIC and backend, and say which causes a failure
    Matrix(MatrixArgs),
    /// Say what has changed from each report to the next
    Compare(CompareArgs),
    /// List the libraries' known defects, worst first, with their workarounds
    Defects(DefectsArgs),
    /// Write a case or a fuzz program as one CUDA file that needs only the library and MPI
    Repro(ReproArgs),
    /// Plant faults, and check that the cases catch them
    Mutants(MutantsArgs),
    /// Run random GIN programs, and shrink one that fails
    Fuzz(FuzzArgs),
    /// Compile the suite's kernels into the cache ahead of a run; needs no GPU
    Compile(CompileArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// The groups of every command that runs the selected cases.
#[derive(Clone, Debug, clap::Args)]
struct SuiteFlags {
    #[command(flatten)]
    system: SystemFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    workers: WorkerFlags,
    #[command(flatten)]
    pool: PoolFlags,
    #[command(flatten)]
    cases: CaseFlags,
}

#[derive(Clone, Debug, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    verdicts: VerdictFlags,
    #[command(flatten)]
    report: ReportFlags,
    /// Also write JUnit XML
    #[arg(long, value_name = "PATH", help_heading = OUTPUT)]
    pub junit: Option<PathBuf>,
    /// Also write a web page
    #[arg(long, value_name = "PATH")]
    pub html: Option<PathBuf>,
    /// Report which cases would run and why the others would not, and run none; the report is results/latest-plan.json
    #[arg(long, conflicts_with = "duration", help_heading = RUNNING)]
    pub dry_run: bool,
    /// Run only the cases that failed in this report, have no verdict there, or were required and skipped
    #[arg(long, value_name = "REPORT", help_heading = CASES)]
    pub rerun_failed: Option<PathBuf>,
    /// Go on running the cases, with new seeds, for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = RUNNING)]
    pub duration: Option<Duration>,
    /// With --list, also say what each case checks and needs
    #[arg(long, requires = "list", help_heading = CASES)]
    pub describe: bool,
    /// Print a line (pretty), a character (terse) or JSON (json) for each case
    #[arg(long, value_enum, ignore_case = true, hide_possible_values = true)]
    pub format: Option<FormatSetting>,
    /// Print a character for each case, not a line
    #[arg(short, long, conflicts_with = "format")]
    quiet: bool,
    /// When to use colour: auto, always or never
    #[arg(long, value_enum, value_name = "WHEN", ignore_case = true, hide_possible_values = true)]
    color: Option<ColorSetting>,
    /// Print the cases' verdicts to this file
    #[arg(long, value_name = "PATH")]
    pub logfile: Option<String>,
    #[command(flatten)]
    pub gtest: GtestArgs,
}

impl RunArgs {
    /// How the verdicts are printed.
    pub fn libtest(&self) -> libtest_mimic::Arguments {
        libtest_mimic::Arguments {
            quiet: self.quiet || self.gtest.gtest_brief,
            format: self.format,
            color: self.color,
            logfile: self.logfile.clone(),
            ..Default::default()
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct MutantsArgs {
    /// Break the library's own headers instead, one place at a time
    #[arg(long)]
    pub headers: bool,
    #[command(flatten)]
    pub of_headers: HeaderMutantFlags,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Debug, clap::Args)]
pub struct MatrixArgs {
    /// The folder for the reports and the grid
    #[arg(short, long, value_name = "DIR", default_value = "results/latest-matrix")]
    pub output: PathBuf,
    /// Run nothing, and make the grid from these reports; it takes only --output and --strict
    #[arg(long, value_name = "REPORT", num_args = 1..)]
    pub from: Vec<PathBuf>,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    verdicts: VerdictFlags,
}

/// Makes `matrix --from` refuse the flags that are about running.
pub(super) fn restrict_from(matrix: clap::Command) -> clap::Command {
    let ids = matrix.get_arguments().map(|arg| arg.get_id().clone());
    let others: Vec<_> =
        ids.filter(|id| !["from", "output", "strict"].contains(&id.as_str())).collect();
    matrix
        .mut_args(|arg| if arg.get_id() == "from" { arg.conflicts_with_all(&others) } else { arg })
}

impl From<SuiteFlags> for Flags {
    fn from(SuiteFlags { system, selection, workers, pool, cases }: SuiteFlags) -> Self {
        Self { system, selection, workers, pool, cases, ..Self::default() }
    }
}

impl Command {
    pub(super) fn flags(&self) -> Flags {
        let none = Flags::default();
        match self.clone() {
            Self::Run(it) => Flags { verdicts: it.verdicts, report: it.report, ..it.suite.into() },
            Self::Mutants(it) => Flags { report: it.report, ..it.suite.into() },
            Self::Matrix(it) => Flags { verdicts: it.verdicts, ..it.suite.into() },
            Self::Bench(BenchArgs { job, .. }) | Self::Fuzz(FuzzArgs { job, .. }) => Flags {
                system: job.system,
                workers: job.workers,
                pool: job.pool,
                report: job.report,
                ..none
            },
            Self::Doctor(DoctorArgs { system, workers, json, .. }) => {
                Flags { system, workers, report: ReportFlags { json, trace: None }, ..none }
            }
            Self::Exec(ExecArgs { library, workers, trace, .. }) => Flags {
                system: SystemFlags { library, ..SystemFlags::default() },
                workers,
                report: ReportFlags { json: None, trace },
                ..none
            },
            Self::Check(CheckArgs { library, seed, repeat, timeout, expect, json, .. }) => {
                let mut flags = none;
                (flags.system.library, flags.report.json) = (library, json);
                (flags.workers.seed, flags.workers.timeout) = (seed, timeout);
                (flags.cases.repeat, flags.cases.expect) = (repeat, expect);
                flags
            }
            Self::Compile(CompileArgs { library, device, selection, .. }) => Flags {
                system: SystemFlags { library, device, ..SystemFlags::default() },
                selection,
                ..none
            },
            Self::Defects(DefectsArgs { target, expect, .. }) => {
                let mut flags = none;
                (flags.system.library.target, flags.cases.expect) = (target, expect);
                flags
            }
            Self::Repro(ReproArgs { network, .. }) => {
                let mut flags = none;
                flags.system.library.network = network;
                flags
            }
            Self::Compare(_) | Self::Completions { .. } => none,
        }
    }
}
