//! The words of a command line, before they are parsed and after they have failed to parse.

use std::ffi::{OsStr, OsString};

use clap::error::{ContextKind, ContextValue, ErrorKind};

#[derive(Clone)]
pub struct Words {
    pub subcommand: Option<OsString>,
    /// All the others, whether they stood before it or after.
    pub rest: Vec<OsString>,
}

fn is_flag(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-") && word != "-"
}

/// Launchers spell `--np` with one dash, which clap cannot. A program's own arguments stay as they are.
fn respell_np(command: &clap::Command, words: &mut [OsString]) {
    let named = |word: &OsStr| {
        command.get_arguments().find(|arg| {
            arg.get_long().is_some_and(|long| *word == *format!("--{long}"))
                || arg.get_short().is_some_and(|short| *word == *format!("-{short}"))
        })
    };
    if named("--np".as_ref()).is_none() {
        return;
    }
    let mut expects_value = false;
    for word in words {
        if word == "--" || !is_flag(word) && !expects_value {
            return;
        }
        if word == "-np" || word.as_encoded_bytes().starts_with(b"-np=") {
            *word = OsString::from_iter([OsStr::new("-"), word]);
        }
        expects_value = named(word).is_some_and(|arg| arg.get_action().takes_values());
    }
}

impl Words {
    /// A subcommand's flags may precede it, so that a script can put its own before its arguments.
    /// `definition` must have been built.
    pub fn split(definition: &clap::Command, mut words: Vec<OsString>) -> Self {
        let takes_next_word = |word: &OsString| {
            let long = word.to_str().and_then(|word| word.strip_prefix("--"));
            let arg = definition.get_arguments().find(|it| long.is_some() && it.get_long() == long);
            arg.is_some_and(|it| it.get_action().takes_values() && !it.is_require_equals_set())
        };
        let is_subcommand = |&at: &usize| {
            definition.find_subcommand(&words[at]).is_some()
                && !words[..at].last().is_some_and(takes_next_word)
        };
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let subcommand = (0..end).find(is_subcommand).map(|at| words.remove(at));
        if let Some(command) = subcommand.as_ref().and_then(|it| definition.find_subcommand(it)) {
            respell_np(command, &mut words);
        }
        Self { subcommand, rest: words }
    }

    pub fn to_line(&self) -> Vec<OsString> {
        let words = self.subcommand.iter().chain(&self.rest).cloned();
        ["gin-tests".into()].into_iter().chain(words).collect()
    }

    /// The message for `mistake`. A flag of another command is no misspelling, and gets its own.
    pub fn explain(&self, definition: &clap::Command, mut mistake: clap::Error) -> String {
        if !self.takes_program() {
            if self.rest.iter().any(|word| word == "-np" || word == "--np") {
                let command = self.subcommand.iter().map(|name| format!(" {}", name.display()));
                return format!(
                    "-np is the launcher's flag here: mpirun -np 2 gin-tests{}",
                    String::from_iter(command)
                );
            }
            // Its tip is to put the flag after `--`, where only a program's own flags make sense.
            mistake.remove(ContextKind::Suggested);
        }
        if let (Some(subcommand), ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) =
            (&self.subcommand, mistake.kind(), mistake.get(ContextKind::InvalidArg))
            && let Some(long) = flag.strip_prefix("--")
            && definition.get_arguments().any(|arg| arg.get_long() == Some(long))
        {
            let name = subcommand.display();
            return format!(
                "the subcommand {name} does not take {flag}; see `gin-tests {name} --help`"
            );
        }
        mistake.to_string().trim_start_matches("error: ").trim_end().into()
    }

    fn takes_program(&self) -> bool {
        self.subcommand.as_ref().is_some_and(|name| name == "check" || name == "exec")
    }

    /// Keeps each flag in turn, with as many of the words after it as leave the line `is_valid`.
    /// Gives also the words that were dropped.
    pub fn salvage(self, is_valid: impl Fn(&Self) -> bool) -> (Self, Vec<OsString>) {
        // A command that runs a program is valid only with it.
        let end = self.rest.iter().position(|word| word == "--");
        let is_enough = |tail: &[OsString]| is_valid(&Self { rest: tail.into(), ..self.clone() });
        let end = end.filter(|&end| is_enough(&self.rest[end..]));
        let (flags, tail) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let stand_in = ["--", "program"].map(OsString::from);
        let hides_program = !is_enough(tail) && self.takes_program();
        let tail = if hides_program { &stand_in } else { tail };
        let mut is_the_programs = false;
        let (mut kept, mut dropped) = (Self { rest: tail.into(), ..self.clone() }, Vec::new());
        for group in flags.chunk_by(|_, next| !is_flag(next)) {
            let earlier = &kept.rest[..kept.rest.len() - tail.len()];
            let with = |count: usize| Self {
                rest: [earlier, &group[..count], tail].concat(),
                ..self.clone()
            };
            let counts = [group.len(), 2.min(group.len()), 1];
            let fits = |&count: &usize| !is_the_programs && is_valid(&with(count));
            let count = counts.into_iter().find(fits).unwrap_or(0);
            // A word that is dropped may be the program, whose own flags name none of our outputs.
            is_the_programs |= hides_program && group.len() > count.max(1);
            kept = with(count);
            for word in &group[count..] {
                let value = word.to_str().and_then(|word| Some(word.split_once('=')?.1.into()));
                dropped.push(value.filter(|_| is_flag(word)).unwrap_or(word.clone()));
            }
        }
        (kept, dropped)
    }
}
