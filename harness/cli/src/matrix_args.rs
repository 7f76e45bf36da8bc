//! The arguments of `gin-tests matrix`.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgMatches, Command};
use gin_runner::plan::select::Selection;

use crate::shared_flags::{is_given, name_of};

/// The ids of the flags that describe the output of a single run.
const FOR_ONE_RUN: [&str; 7] =
    ["json", "junit", "html", "gtest_output", "trace", "logfile", "format"];
/// The ids of the flags that mean something when nothing is run.
const FOR_STORED_REPORTS: [&str; 3] = ["from", "output", "strict"];

#[derive(Clone, Debug, clap::Args)]
pub struct MatrixArgs {
    /// Only the cases whose id or RCCL name contains any filter
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// The folder for the reports and the grid
    #[arg(long, value_name = "DIR", default_value = "results/latest-matrix")]
    pub output: PathBuf,
    /// Run nothing, and make the grid from these reports
    #[arg(long, value_name = "REPORT", num_args = 1..)]
    pub from: Vec<PathBuf>,
    /// Leave out the cases that match this filter
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Fail, with status 3, if a case that matches this filter skips in any configuration
    #[arg(long, value_name = "FILTER")]
    require: Vec<String>,
    /// Filters match whole names
    #[arg(long)]
    exact: bool,
    /// Also run the opt-in cases
    #[arg(long)]
    include_ignored: bool,
    /// Run only the opt-in cases
    #[arg(long)]
    ignored: bool,
}

impl MatrixArgs {
    /// `selection` is what the flags before the subcommand select.
    pub fn add_to(&self, mut selection: Selection) -> Selection {
        selection.filters.extend_from_slice(&self.filters);
        selection.skips.extend_from_slice(&self.skip);
        selection.required.extend_from_slice(&self.require);
        selection.exact |= self.exact;
        selection.include_opt_in |= self.include_ignored;
        selection.only_opt_in |= self.ignored;
        selection
    }
}

/// Fails if the command line has a flag that `matrix` would ignore.
pub fn refuse_idle_flags(
    matrix: &MatrixArgs,
    definition: &Command,
    matches: &ArgMatches,
) -> Result<(), clap::Error> {
    let own =
        matches.subcommand().and_then(|(name, it)| Some((definition.find_subcommand(name)?, it)));
    for (command, matches) in [(definition, matches)].into_iter().chain(own) {
        for arg in command.get_arguments() {
            let id = arg.get_id().as_str();
            let objection = if matrix.from.is_empty() {
                FOR_ONE_RUN.contains(&id).then_some(
                    "is for one run, and matrix makes many; their reports go to --output DIR",
                )
            } else {
                (!FOR_STORED_REPORTS.contains(&id))
                    .then_some("does not apply to --from, which takes only --output and --strict")
            };
            if let Some(objection) = objection.filter(|_| is_given(matches, id)) {
                let message = format!("{} {objection}\n", name_of(arg));
                return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
            }
        }
    }
    Ok(())
}
