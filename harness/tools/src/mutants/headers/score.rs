//! What became of each mutant, as JSON and as lines for the terminal.

use std::fmt;
use std::path::PathBuf;

use gin_report::events::Run;
use gin_report::words::count;
use serde::Serialize;

use crate::mutants::headers::sites::{Mutation, Site};

#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "kebab-case")]
pub(crate) enum Verdict {
    Caught {
        case: &'static str,
        finding: String,
    },
    /// These cases ran with it, and passed.
    Survived {
        cases: Vec<&'static str>,
        /// How many more reach it.
        untried: usize,
    },
    /// These cases have passed, and the run has not come to the others.
    Unfinished {
        cases: Vec<&'static str>,
    },
    /// Every kernel that reaches it compiles to the same machine code without it.
    SameCode,
    /// No kernel has code from its lines.
    NotReached,
    DoesNotCompile {
        error: String,
    },
}

#[derive(Serialize)]
pub(crate) struct MutantScore {
    file: PathBuf,
    line: usize,
    column: usize,
    mutation: Mutation,
    original: String,
    replacement: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Serialize)]
pub(crate) struct HeaderResults {
    pub run: Run,
    pub mutants: Vec<MutantScore>,
    /// What kept a case or a mutant from being tried.
    pub problems: Vec<String>,
}

impl MutantScore {
    pub fn new(site: &Site) -> Self {
        let Site { mutation, line, column, ref edit, ref original, .. } = *site;
        let (file, replacement) = (edit.file.clone(), edit.replacement.clone());
        let verdict = Verdict::Unfinished { cases: Vec::new() };
        Self { file, line, column, mutation, original: original.clone(), replacement, verdict }
    }

    /// The logic is broken by its text alone, so that may well not compile.
    pub fn problem(&self) -> Option<String> {
        let Verdict::DoesNotCompile { error } = &self.verdict else { return None };
        (!self.mutation.is_of_logic())
            .then(|| format!("the mutant at {} does not compile: {error}", self.place()))
    }

    /// The other mutations' names say what becomes of the text.
    fn change(&self) -> String {
        match self.mutation {
            Mutation::OffByOne => format!("`{}` became `{}`", self.original, self.replacement),
            _ => self.original.clone(),
        }
    }

    /// As `--mutant` takes it.
    fn place(&self) -> String {
        let file = self.file.file_name().unwrap_or_default();
        format!("{}:{}:{}", file.to_string_lossy(), self.line, self.column)
    }
}

impl fmt::Display for MutantScore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:48} {:18}", self.place(), self.mutation)?;
        match &self.verdict {
            Verdict::Caught { case, .. } => write!(f, "caught by {case}"),
            Verdict::Survived { cases, untried } => {
                write!(f, "SURVIVED {}", count(cases.len(), "case"))?;
                if *untried > 0 { write!(f, ", with {untried} not tried") } else { Ok(()) }
            }
            Verdict::Unfinished { .. } => f.write_str("unfinished"),
            Verdict::SameCode => f.write_str("same machine code"),
            Verdict::NotReached => f.write_str("not reached"),
            Verdict::DoesNotCompile { .. } => f.write_str("does not compile"),
        }
    }
}

impl HeaderResults {
    /// The survivors, and a count of each verdict.
    pub fn conclusion(&self) -> String {
        let those =
            |is: fn(&Verdict) -> bool| self.mutants.iter().filter(move |it| is(&it.verdict));
        let survivors = || those(|it| matches!(it, Verdict::Survived { .. }));
        let listed: String = survivors()
            .map(|it| format!("survivor: {}: {}: {}\n", it.place(), it.mutation, it.change()))
            .collect();
        format!(
            "{listed}{} mutants: {} caught, {} survived, {} with the same machine code, {} not reached",
            self.mutants.len(),
            those(|it| matches!(it, Verdict::Caught { .. })).count(),
            survivors().count(),
            those(|it| matches!(it, Verdict::SameCode)).count(),
            those(|it| matches!(it, Verdict::NotReached)).count(),
        )
    }
}
