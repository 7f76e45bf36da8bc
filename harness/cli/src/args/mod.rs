//! The command line. Each command declares its own flags, and refuses all others.
//!
//! Flags that several commands take come in [`groups`]. [`Args::flags`] gathers those of whichever
//! command was given, so that the code which sets a job up need not know them apart.

mod bench;
mod commands;
mod flags;
pub mod groups;
mod gtest;
pub mod tools;
mod values;
mod words;

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser};
use gin_provider::Variables;
use gin_provider::facts::worker_of;
use gin_runner::process::mpi_library::mpi_name;

pub use self::commands::{Command, RunArgs};
use self::flags::Flags;
pub use self::gtest::shard_from_variables;
use self::words::Words;
use crate::suite::Targets;

#[derive(Parser)]
#[command(
    name = "gin-tests",
    about = "Tests GPU-Initiated Networking (GIN) in NCCL, RCCL or NVSHMEM, checks your own GIN program, \
             and finds the bad host of a cluster. With no command, it runs the test cases.",
    max_term_width = 120,
    override_usage = "mpirun -np 2 gin-tests [OPTIONS] [FILTER]...\n       gin-tests <COMMAND> [OPTIONS]",
    long_about = None,
    color = clap::ColorChoice::Never,
    args_override_self = true,
    args_conflicts_with_subcommands = true,
    help_template = "{about}\n\n{usage-heading} {usage}\n\n{all-args}{after-help}",
    after_help = "Exit status: 0 passed, 1 a case failed, 2 bad usage or set-up, 3 nothing ran or a required case skipped.",
)]
struct CommandLine {
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Clone)]
pub struct Args {
    pub command: Command,
    pub flags: Flags,
    /// googletest's variables, where they take the place of a flag.
    pub inherited: Variables,
}

/// What came of reading a command line.
pub enum Reading {
    Understood(Args),
    /// The help or the version, which is all that was asked for.
    Help(String),
    Mistaken {
        message: String,
        /// What is left without the words at fault, if that is a command line. It tells which files
        /// must not be left green.
        rest: Option<Args>,
        /// Those words. Any of them may have been meant as an input.
        dropped: Vec<OsString>,
    },
}

impl Args {
    pub fn definition(targets: Targets) -> clap::Command {
        let own = std::env::current_exe().unwrap_or_default();
        let is_there = |device: &&str| worker_of(&own, device).is_file();
        let workers: Vec<_> =
            ["host"].into_iter().chain(["cuda", "hip"].into_iter().filter(is_there)).collect();
        let version = format!(
            "{}\nworkers: {}\nMPI: {}",
            env!("CARGO_PKG_VERSION"),
            workers.join(", "),
            mpi_name()
        );
        let complete = |arg| groups::with_values_of(targets, gtest::allow_switch_value(arg));
        gtest::list_last(CommandLine::command())
            .version(&*version.leak())
            .mut_args(complete)
            .mut_subcommands(|subcommand| gtest::list_last(subcommand).mut_args(complete))
            .mut_subcommand("matrix", commands::restrict_from)
            .mut_subcommand("exec", tools::describe_for_exec)
            .mut_subcommand("check", tools::describe_for_check)
            .mut_subcommand("repro", tools::describe_for_repro)
    }

    /// `words` are those after the executable's name.
    pub fn read(targets: Targets, words: Vec<OsString>, environment: &Variables) -> Reading {
        let mut definition = Self::definition(targets);
        definition.build();
        let mut words = Words::split(&definition, words);
        let mut inherited = BTreeMap::new();
        if words.subcommand.is_none() {
            inherited = gtest::inherited(environment, &words.rest);
            words.rest.splice(0..0, gtest::as_flags(&inherited));
        }
        let parse = |words: &Words| {
            let matches = definition.clone().try_get_matches_from(words.to_line())?;
            let CommandLine { subcommand, run } = CommandLine::from_arg_matches(&matches)?;
            let command = subcommand.unwrap_or(Command::Run(run));
            Ok(Self {
                flags: Flags { targets, ..command.flags() },
                command,
                inherited: inherited.clone(),
            })
        };
        match parse(&words) {
            Ok(args) => Reading::Understood(args),
            Err(help) if !clap::Error::use_stderr(&help) => Reading::Help(help.to_string()),
            Err(mistake) => {
                let message = words.explain(&definition, mistake);
                let (rest, dropped) = words.salvage(|words| parse(words).is_ok());
                Reading::Mistaken { message, rest: parse(&rest).ok(), dropped }
            }
        }
    }

    /// Whether it only lists the cases.
    pub fn lists(&self) -> bool {
        self.flags.selection.list || self.flags.selection.gtest_list_tests
    }

    pub fn needs_ranks(&self) -> bool {
        !self.lists()
            && match &self.command {
                Command::Run(_)
                | Command::Doctor(_)
                | Command::Bench(_)
                | Command::Mutants(_)
                | Command::Fuzz(_) => true,
                Command::Matrix(matrix) => matrix.from.is_empty(),
                Command::Compare(_)
                | Command::Defects(_)
                | Command::Exec(_)
                | Command::Check(_)
                | Command::Repro(_)
                | Command::Compile(_)
                | Command::Completions { .. } => false,
            }
    }

    /// The subcommand that `word` is a likely misspelling of.
    pub fn subcommand_like(word: &str) -> Option<String> {
        let definition = CommandLine::command();
        let mut names = definition.get_subcommands().map(clap::Command::get_name);
        names.find(|name| strsim::damerau_levenshtein(name, word) <= name.len() / 3).map(Into::into)
    }
}

#[cfg(test)]
mod tests;
