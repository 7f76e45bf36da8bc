//! Which of the run's flags each subcommand uses.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

const LIB: &str = "lib";
const SYSTEM: &[&str] = &["target", "device", "nic", "backend", LIB, "emulate", "virtual_nodes"];
const WORKERS: &[&str] = &["timeout", "seed", "fault", "chaos"];
const TOOL: &[&str] = &["json", "trace", "isolate", "format"];
const SELECTION: &[&str] = &[
    "filter",
    "more_filters",
    "skip",
    "exact",
    "include_ignored",
    "ignored",
    "shard",
    "gtest_filter",
    "gtest_also_run_disabled_tests",
];
const CASES: &[&str] = &["repeat", "gtest_repeat", "expect", "isolate"];
const VERDICTS: &[&str] = &["require", "strict", "fail_fast", "gtest_fail_fast"];
/// These list the cases, whatever the subcommand.
const LISTING: &[&str] = &["list", "gtest_list_tests"];

/// Whether `subcommand` uses the flag with this id.
fn uses(subcommand: &str, id: &str) -> bool {
    let groups: &[&[&str]] = match subcommand {
        "doctor" => &[SYSTEM, WORKERS, &["json"]],
        "bench" | "fuzz" => &[SYSTEM, WORKERS, TOOL],
        "mutants" => &[SYSTEM, WORKERS, TOOL, SELECTION, CASES, LISTING],
        "matrix" => &[SYSTEM, WORKERS, SELECTION, CASES, VERDICTS, LISTING],
        "compare" => &[&["strict"]],
        "defects" => &[&["expect", "target"]],
        "exec" => &[&["target", "nic", "backend", LIB, "trace"], WORKERS],
        "repro" => &[&["seed"]],
        "compile" => &[&["target", "device", "nic", "backend", LIB], SELECTION],
        _ => &[],
    };
    groups.iter().any(|group| group.contains(&id))
}

/// Gives each subcommand the flags that may follow it. Its help shows only those that it uses.
pub fn hand_down(command: Command) -> Command {
    // `--lib` is not global, or its values after the subcommand would replace those before it.
    let is_shared = |arg: &&Arg| arg.is_global_set() || arg.get_id() == LIB;
    let shared: Vec<_> = command.get_arguments().filter(is_shared).cloned().collect();
    command.mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        subcommand
            .args(shared.iter().map(|arg| arg.clone().hide(!uses(&name, arg.get_id().as_str()))))
    })
}

/// The values of `--lib` that follow the subcommand.
pub fn later_libraries(matches: &ArgMatches) -> impl Iterator<Item = std::path::PathBuf> {
    let later = matches.subcommand().and_then(|(_, later)| later.get_many(LIB));
    later.into_iter().flatten().cloned()
}

pub fn is_given(matches: &ArgMatches, id: &str) -> bool {
    matches.ids().any(|it| it == id) && matches.value_source(id) == Some(ValueSource::CommandLine)
}

pub fn name_of(arg: &Arg) -> String {
    arg.get_long().map_or("a filter".into(), |long| format!("--{long}"))
}

/// A warning for each flag on the command line that its subcommand ignores.
pub fn warnings(definition: &Command, matches: &ArgMatches) -> Vec<String> {
    let Some((name, later)) = matches.subcommand() else { return Vec::new() };
    let is_idle = |arg: &&Arg| {
        let id = arg.get_id().as_str();
        (is_given(matches, id) || id == LIB && is_given(later, id)) && !uses(name, id)
    };
    let idle = definition.get_arguments().filter(is_idle);
    idle.map(|arg| format!("{name} ignores {}", name_of(arg))).collect()
}
