//! The commands that need no other rank, and those that end before they would.

use std::path::PathBuf;

use anyhow::Result;
use gin_report::compare::{Changes, Named, conclude};
use gin_report::ending::Ending;
use gin_report::exit::Exit;
use gin_report::load::load_verdicts;
use libtest_mimic::FormatSetting;

use crate::args::tools::CompareArgs;
use crate::args::{Args, Command};
use crate::compile::compile;
use crate::listing;
use crate::outputs::console;
use crate::request::Request;
use crate::work::Work;

pub fn run(request: &Request, prepared: Result<Work, Box<Ending>>) -> Exit {
    let mut outputs = request.claim_outputs(prepared.as_ref().ok(), 1);
    let result = match prepared {
        Ok(work) => outputs.check().and_then(|()| answer(&work)),
        Err(ending) => Ok(*ending),
    };
    outputs.close(result, &[])
}

pub fn answer(work: &Work) -> Result<Ending> {
    match &work.args.command {
        _ if work.args.lists() => print(&list(work)?),
        Command::Compile(options) => print(
            &compile(work, options)?.map_or(String::new(), |it| format!("{}\n", it.display())),
        ),
        Command::Repro(repro) => print(&gin_tools::repro::export(work.cases, &repro.options())?),
        Command::Compare(options) => compare(options),
        Command::Matrix(matrix) => {
            let strict = work.args.flags.verdicts.strict;
            gin_tools::matrix::combine(
                &matrix.from,
                work.args.flags.targets,
                strict,
                &matrix.output,
            )
        }
        Command::Defects(defects) => {
            let target = work.choices().target.map(|target| target.name());
            print(&work.known.listing(target, defects.release.as_ref())?)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                *shell,
                &mut Args::definition(work.args.flags.targets),
                "gin-tests",
                &mut script,
            );
            print(&String::from_utf8(script)?)
        }
        _ => {
            print("nothing to rerun: no selected case failed in that report, or lacks a verdict\n")
        }
    }
}

fn print(text: &str) -> Result<Ending> {
    gin_report::print::print(text).map(|()| Exit::Passed.into())
}

fn compare(
    &CompareArgs { ref reports, markdown, tolerance, strict }: &CompareArgs,
) -> Result<Ending> {
    if tolerance.is_some() || gin_tools::bench::holds_benchmarks(&reports[0]) {
        let (text, ending) = gin_tools::bench::compare(reports, tolerance, markdown, strict)?;
        return print(&text).map(|_| ending);
    }
    let load = |path: &PathBuf| {
        Ok(Named { name: path.display().to_string(), report: load_verdicts(path)? })
    };
    let reports = reports.iter().map(load).collect::<Result<Vec<_>>>()?;
    let steps: Vec<_> =
        reports.windows(2).map(|pair| Changes::between(&pair[0], &pair[1])).collect();
    print(&steps.iter().map(|step| step.render(markdown)).collect::<Vec<_>>().join("\n"))?;
    Ok(conclude(&steps, strict))
}

fn list(Work { args, cases, selection, .. }: &Work) -> Result<String> {
    let selected = selection.select(cases);
    Ok(match &args.command {
        _ if args.flags.selection.gtest_list_tests => listing::as_gtest(&selected, selection),
        Command::Run(run) if run.format == Some(FormatSetting::Json) => listing::as_json(&selected),
        Command::Run(run) if run.describe => listing::described(&selected),
        _ => console(args).list(selected.iter().map(|case| case.id))?,
    })
}
