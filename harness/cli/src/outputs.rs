//! Opening a run's outputs before anything can fail, and closing them however it ends.

use std::io::Write;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use gin_report::ending::Ending;
use gin_report::events::Run;
use gin_report::exit::Exit;
use gin_report::files::{ExtraFile, Format, GtestNames};
use gin_report::hosts::legend;
use gin_report::lock::first_free;
use gin_report::reporter::Reporter;
use gin_report::store::{Store, remove_earlier};
use gin_report::words::printable;
use gin_runner::process::halt::ending_after;

use crate::alone::console;
use crate::args::Args;
use crate::gtest_args::flags_from_variables;
use crate::subcommands::Subcommand;

const OUTPUT_FLAGS: [&str; 4] = ["--json", "--junit", "--html", "--gtest_output"];

/// `None` if the command line asks for no run, such as `--list`.
pub fn open(args: &Result<Args, clap::Error>, words: &[String], ranks: usize) -> Option<Reporter> {
    match args {
        Ok(args) => args.needs_ranks().then(|| open_for(args, ranks)),
        Err(mistake) if mistake.use_stderr() => Some(open_for(&outputs_alone(words)?, ranks)),
        Err(_) => None,
    }
}

/// The flags that name outputs, from a run's command line that has a mistake elsewhere.
fn outputs_alone(words: &[String]) -> Option<Args> {
    let (definition, mut kept) = (Args::command(), vec!["gin-tests"]);
    let from_variables = flags_from_variables();
    let from_variables = from_variables.iter().filter_map(|flag| flag.to_str());
    kept.extend(from_variables.filter(|flag| flag.starts_with("--gtest_output=")));
    for (index, word) in words.iter().enumerate() {
        // What such a command line would have written cannot be told, or may be its own input.
        if definition.find_subcommand(word).is_some()
            || word.contains("list") && word.starts_with("--")
            || word.starts_with("--rerun-failed")
        {
            return None;
        }
        let is_value =
            index > 0 && OUTPUT_FLAGS.contains(&&*words[index - 1]) && !word.starts_with("--");
        if is_value || OUTPUT_FLAGS.contains(&word.split('=').next()?) {
            kept.push(word);
        }
    }
    Args::try_parse_from(kept).ok()
}

fn open_for(args: &Args, ranks: usize) -> Reporter {
    let tool = args.subcommand.as_ref().map(|subcommand| match subcommand {
        Subcommand::Bench(_) => "bench",
        Subcommand::Fuzz(_) => "fuzz",
        Subcommand::Mutants { .. } => "mutants",
        _ => "",
    });
    let json = match (&args.subcommand, &args.json) {
        (Some(Subcommand::Doctor(_)), path) => {
            path.iter().for_each(|path| remove_earlier(path));
            Ok(Store::NOWHERE)
        }
        (Some(Subcommand::Matrix(matrix)), _) => {
            gin_matrix::clear(&matrix.output).map(|()| Store::NOWHERE)
        }
        (_, Some(path)) => Store::claim(path),
        (_, None) => first_free(&args.report_path(), Store::claim),
    };
    if let Ok(store) = &json {
        args.plot_path(store.path()).iter().for_each(|path| remove_earlier(path));
    }
    let extras = [
        args.junit.as_ref().map(|path| ExtraFile::claim(Format::Junit, path)),
        args.gtest.gtest_output.as_ref().map(|output| {
            let format = if output.is_json { Format::GtestJson } else { Format::GtestXml };
            ExtraFile::claim(format(GtestNames::of(&gin_cases::all())), &output.path)
        }),
        args.html.as_ref().map(|path| ExtraFile::claim(Format::Html, path)),
    ];
    let (seed, suite_version) = (args.seed, env!("CARGO_PKG_VERSION").into());
    let run = Run { ranks, seed, suite_version, ..Run::default() };
    Reporter::open(console(args), json, extras.into_iter().flatten().collect(), tool, run)
}

/// Closes the outputs with `result`, prints its error, and gives the exit status. `hosts` are by rank.
pub fn close(reporter: Option<Reporter>, result: Result<Ending>, hosts: &[String]) -> Exit {
    let mut ending = result.unwrap_or_else(|error| ending_after(&error));
    if let Some(error) = &mut ending.error {
        error.extend(legend(error, hosts).map(|legend| format!("\n  ({legend})")));
    }
    if let Some(reporter) = reporter {
        ending = reporter.finish(ending);
    }
    if let Some(error) = &ending.error {
        // The job must still end when the launcher has taken the terminal away.
        let _ = writeln!(std::io::stderr(), "error: {}", printable(error));
    }
    ending.exit
}
