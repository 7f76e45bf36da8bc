//! The command lines that need no other rank: help, a mistake, a list, and some subcommands.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gin_device::{Compiler, Vendor};
use gin_provider::NicKind;
use gin_report::case_names::gtest_name;
use gin_report::compare::{Changes, conclude};
use gin_report::exit::Exit;
use gin_report::formats::console::Console;
use gin_report::rerun::Rerun;
use gin_runner::process::launcher::Launcher;
use gin_setup::DeviceKind;
use gin_tests::targets::TARGETS;
use libtest_mimic::ColorSetting;

use crate::args::Args;
use crate::subcommands::Subcommand;

pub fn answer(args: Result<Args, clap::Error>) -> Result<Exit> {
    let args = match args {
        Ok(args) => args,
        Err(message) => {
            let _ = message.print();
            return Ok(if message.use_stderr() { Exit::SetUp } else { Exit::Passed });
        }
    };
    match &args.subcommand {
        Some(Subcommand::Compile { arch }) => {
            print(&format!("{}\n", compile(&args, arch)?.display()))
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
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::definition(), "gin-tests", &mut script);
            print(&String::from_utf8(script)?)
        }
        _ => list(&args),
    }
}

/// A reader that has seen enough is no error.
fn print(text: &str) -> Result<Exit> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Passed),
    }
}

fn compile(args: &Args, architecture: &str) -> Result<PathBuf> {
    let vendor = if architecture.starts_with("gfx") { Vendor::Amd } else { Vendor::Nvidia };
    let choices = args.choices();
    let target = choices.target.or(choices.target_for(Some(vendor)));
    let target = target.with_context(|| format!("no target runs on {vendor} GPUs"))?;
    let named = target.vendor().or(choices.device.and_then(DeviceKind::vendor)).unwrap_or(vendor);
    ensure!(named == vendor, "{architecture} is not an architecture of {named} GPUs");
    let library = target.find(choices.lib.as_deref().filter(|_| target.vendor().is_some()))?;
    let nic = choices.nic.unwrap_or(NicKind::System);
    target.compile(&library, &Compiler::find(vendor)?, architecture, nic)
}

fn compare(paths: &[PathBuf], markdown: bool, strict: bool) -> Result<Exit> {
    let load =
        |path: &PathBuf| Ok((path.display().to_string(), gin_report::load::load(Path::new(path))?));
    let reports = paths.iter().map(load).collect::<Result<Vec<_>>>()?;
    let steps: Vec<_> =
        reports.windows(2).map(|pair| Changes::between(&pair[0], &pair[1])).collect();
    print(&steps.iter().map(|step| step.render(markdown)).collect::<Vec<_>>().join("\n"))?;
    Ok(conclude(&steps, strict))
}

fn list(args: &Args) -> Result<Exit> {
    let (cases, selection) = (gin_cases::all(), args.selection());
    if let Some(objection) = selection.objection(&cases) {
        eprintln!("error: {objection}");
        return Ok(Exit::NothingRan);
    }
    let selected = cases.iter().filter(|case| selection.includes(case));
    if !args.gtest_list_tests {
        check_console(args)?;
        console(args).list(selected.map(|case| case.id));
        return Ok(Exit::Passed);
    }
    let mut names: Vec<_> = selected.map(gtest_name).collect();
    names.sort_by_key(|(suite, _)| *suite);
    let suite = |names: &[(&str, &str)]| {
        format!(
            "{}.\n{}",
            names[0].0,
            names.iter().map(|(_, name)| format!("  {name}\n")).collect::<String>()
        )
    };
    print(&names.chunk_by(|a, b| a.0 == b.0).map(suite).collect::<String>())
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
