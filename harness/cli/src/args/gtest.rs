//! googletest's flags, and the variables that stand for them.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction};
use gin_provider::Variables;
use gin_runner::plan::select::Shard;

use super::values::MAX_REPEATS;

pub const HEADING: &str = "googletest's flags";
const PREFIX: &str = "gtest_";
const TOTAL_SHARDS: &str = "GTEST_TOTAL_SHARDS";
const SHARD_INDEX: &str = "GTEST_SHARD_INDEX";
const SHARD_STATUS_FILE: &str = "GTEST_SHARD_STATUS_FILE";
const MAX_SEED: u64 = 99_999;
/// The flags that are on if given alone.
const SWITCHES: [&str; 5] =
    ["shuffle", "brief", "fail_fast", "also_run_disabled_tests", "print_time"];
const WITH_VALUES: [&str; 4] = ["filter", "repeat", "output", "random_seed"];

#[derive(Clone, Debug, clap::Args)]
#[command(rename_all = "snake_case", next_help_heading = HEADING)]
pub struct GtestArgs {
    /// Write JUnit XML, or googletest's JSON, under those names
    #[arg(long, value_name = "xml|json:PATH", value_parser = output)]
    pub gtest_output: Option<GtestOutput>,
    /// Run the cases in a random order
    #[arg(long)]
    pub gtest_shuffle: bool,
    /// The seed of that order; 0 takes a new one
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=MAX_SEED))]
    gtest_random_seed: u64,
    /// The same as --quiet
    #[arg(long)]
    pub gtest_brief: bool,
    // Each case's time is in the report, and never on the terminal.
    #[arg(long, hide = true)]
    gtest_print_time: bool,
    #[arg(long, hide = true)]
    gtest_color: Option<String>,
}

#[derive(Clone, Debug)]
pub struct GtestOutput {
    pub is_json: bool,
    pub path: PathBuf,
}

impl GtestArgs {
    /// The seed of the order, if it is to be random. It is a new one where the user has left it open.
    pub fn shuffle(&self) -> Option<u64> {
        self.gtest_shuffle.then(|| match self.gtest_random_seed {
            0 => fastrand::u64(1..=MAX_SEED),
            seed => seed,
        })
    }
}

/// Moves its flags to the end of `command`'s help.
pub fn list_last(command: clap::Command) -> clap::Command {
    let own = command.get_arguments().filter(|arg| arg.get_help_heading() == Some(HEADING));
    let ids = Vec::from_iter(own.map(|arg| arg.get_id().clone()));
    ids.iter().fold(command, |command, id| command.mut_arg(id, |arg| arg))
}

/// Lets a switch take a value as googletest's do, for which `0` and `false` mean off.
pub fn allow_switch_value(arg: Arg) -> Arg {
    if !arg.get_id().as_str().strip_prefix(PREFIX).is_some_and(|it| SWITCHES.contains(&it)) {
        return arg;
    }
    let is_on = |text: &str| Ok::<_, String>(!text.starts_with(['0', 'f', 'F']));
    arg.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_name("0|1")
        .value_parser(is_on)
        .default_missing_value("1")
        .default_value("0")
        .hide_default_value(true)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Those of googletest's variables in `environment` that none of `words` overrides.
pub fn inherited(environment: &Variables, words: &[OsString]) -> Variables {
    let is_given = |flag: &str| {
        words.iter().any(|word| word.to_string_lossy().split('=').next() == Some(flag))
    };
    let flags = SWITCHES.iter().chain(&WITH_VALUES).map(|name| format!("{PREFIX}{name}"));
    let open = flags.filter(|flag| !is_given(&format!("--{flag}"))).map(|it| it.to_uppercase());
    let shards = [TOTAL_SHARDS, SHARD_INDEX].into_iter().filter(|_| !is_given("--shard"));
    let set = |name: String| environment.get(&name).map(|value| (name, value.clone()));
    let all = open.chain(shards.map(Into::into)).filter_map(set);
    all.filter(|(_, value)| !value.is_empty()).collect()
}

/// The flags that those variables stand for.
pub fn as_flags(inherited: &Variables) -> impl Iterator<Item = OsString> {
    let flags =
        inherited.iter().filter(|(name, _)| ![TOTAL_SHARDS, SHARD_INDEX].contains(&&***name));
    flags.map(|(name, value)| format!("--{}={value}", name.to_lowercase()).into())
}

/// The shard that a test runner asks for. It learns from the status file that shards are understood.
pub fn shard_from_variables() -> Result<Option<Shard>> {
    if let Some(path) = variable(SHARD_STATUS_FILE) {
        std::fs::write(&path, "")
            .with_context(|| format!("cannot write {SHARD_STATUS_FILE}, {}", path.display()))?;
    }
    let [index, count] = [SHARD_INDEX, TOTAL_SHARDS].map(variable);
    if index.is_none() && count.is_none() {
        return Ok(None);
    }
    let number = |text: &Option<OsString>| text.as_ref()?.to_str()?.trim().parse().ok();
    let shard = number(&index).zip(number(&count)).map(|(index, count)| Shard { index, count });
    let shown = |text: Option<OsString>| text.map_or("unset".into(), |it| format!("{it:?}"));
    shard.filter(|it| it.index < it.count).map(Some).with_context(|| {
        format!(
            "{SHARD_INDEX} must be from 0 to one less than {TOTAL_SHARDS}, but they are {} and {}",
            shown(index),
            shown(count)
        )
    })
}

/// A negative count means for ever.
pub fn repeats(text: &str) -> Result<u64, String> {
    match text.parse::<i64>() {
        Ok(..0) => Ok(MAX_REPEATS),
        Ok(count) if (1..=MAX_REPEATS).contains(&(count as u64)) => Ok(count as u64),
        _ => Err(format!("expected 1 to {MAX_REPEATS}, or -1 for that many")),
    }
}

/// `FORMAT`, `FORMAT:FILE` or `FORMAT:DIRECTORY/`.
fn output(text: &str) -> Result<GtestOutput, String> {
    let (format, place) = text.split_once(':').unwrap_or((text, ""));
    if !["xml", "json"].contains(&format) {
        return Err("expected xml, json, xml:PATH or json:PATH".into());
    }
    let path = match place {
        "" => format!("test_detail.{format}"),
        folder if folder.ends_with('/') => format!("{folder}gin-tests.{format}"),
        file => file.into(),
    };
    Ok(GtestOutput { is_json: format == "json", path: path.into() })
}
