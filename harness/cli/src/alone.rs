//! The command lines that need no other rank: help, a mistake, a list, and some subcommands.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gin_report::compare::{Changes, conclude};
use gin_report::exit::Exit;
use gin_report::formats::console::Console;
use gin_report::rerun::Rerun;
use gin_runner::process::launcher::Launcher;
use gin_tests::targets::TARGETS;
use libtest_mimic::{ColorSetting, FormatSetting};

use crate::args::Args;
use crate::compile::compile;
use crate::lead::known_defects;
use crate::listing;
use crate::subcommands::Subcommand;

pub fn answer(args: Result<Args, clap::Error>) -> Result<Exit> {
    let args = match args {
        Ok(args) => args,
        Err(mistake) if mistake.use_stderr() => {
            let _ = mistake.print();
            return Ok(Exit::SetUp);
        }
        Err(help) => return print(&help.to_string()),
    };
    match &args.subcommand {
        Some(Subcommand::Compile(options)) => print(
            &compile(&args, options)?.map_or(String::new(), |it| format!("{}\n", it.display())),
        ),
        Some(Subcommand::Repro(repro)) => {
            print(&gin_repro::export(&gin_cases::all(), &repro.options(args.seed))?)
        }
        Some(Subcommand::Compare { reports, markdown, tolerance })
            if tolerance.is_some() || gin_bench::holds_benchmarks(&reports[0]) =>
        {
            let (text, exit) = gin_bench::compare(reports, *tolerance, *markdown, args.strict)?;
            print(&text).map(|_| exit)
        }
        Some(Subcommand::Compare { reports, markdown, .. }) => {
            compare(reports, *markdown, args.strict)
        }
        Some(Subcommand::Matrix(matrix)) if !matrix.from.is_empty() => {
            gin_matrix::combine(&matrix.from, TARGETS, args.strict, &matrix.output)
        }
        Some(Subcommand::Defects { release }) => {
            let target = args.choices().target.map(|it| it.name());
            print(&known_defects(&args, &gin_cases::all())?.listing(target, release.as_ref()))
        }
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::definition(), "gin-tests", &mut script);
            print(&String::from_utf8(script)?)
        }
        _ => list(&args),
    }
}

fn print(text: &str) -> Result<Exit> {
    gin_report::print::print(text).map(|()| Exit::Passed)
}

fn compare(paths: &[PathBuf], markdown: bool, strict: bool) -> Result<Exit> {
    let load = |path: &PathBuf| {
        Ok((path.display().to_string(), gin_report::load::load_verdicts(Path::new(path))?))
    };
    let reports = paths.iter().map(load).collect::<Result<Vec<_>>>()?;
    let steps: Vec<_> =
        reports.windows(2).map(|pair| Changes::between(&pair[0], &pair[1])).collect();
    print(&steps.iter().map(|step| step.render(markdown)).collect::<Vec<_>>().join("\n"))?;
    Ok(conclude(&steps, strict))
}

fn list(args: &Args) -> Result<Exit> {
    let cases = gin_cases::all();
    if let Some(objection) = args.objection(&cases) {
        eprintln!("error: {objection}");
        return Ok(Exit::NothingRan);
    }
    check_console(args)?;
    let selected = args.selection().select(&cases);
    print(&if args.gtest.gtest_list_tests {
        listing::as_gtest(&selected, &args.selection())
    } else if !args.libtest.list {
        "nothing to rerun: no selected case failed in that report, or lacks a verdict\n".into()
    } else if args.libtest.format == Some(FormatSetting::Json) {
        listing::as_json(&selected)
    } else if args.describe {
        listing::described(&selected)
    } else {
        console(args).list(selected.iter().map(|case| case.id))?
    })
}

pub fn check_console(args: &Args) -> Result<()> {
    ensure!(
        !args.libtest.bench,
        "--bench does not apply to the cases; see `gin-tests bench --help`"
    );
    if let Some(path) = &args.libtest.logfile {
        let log = File::options().create(true).append(true).open(path);
        log.with_context(|| format!("cannot write the log to {path}"))?;
    }
    Ok(())
}

pub fn console(args: &Args) -> Console {
    let mut libtest = args.libtest.clone();
    // Launchers lend a terminal whatever their own output is, so being on one says nothing.
    libtest.color = libtest.color.or(Launcher::detect().map(|_| ColorSetting::Never));
    Console::new(&libtest, Rerun { flags: args.rerun_flags(), ..Rerun::default() }, args.strict)
}
