//! What a failure follows, from where its case passed and where it failed.
//!
//! A failure **follows** some axes if the case never passed where each of them had a value that it
//! also had in a failure. The answer is the fewest axes that do.

use std::fmt;

use gin_report::words::count;
use itertools::Itertools;

use crate::matrix::column::Configuration;

/// A way in which two runs can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Release,
    Backend,
    Nic,
    /// All else, such as the number of ranks. Only stored reports differ in it.
    Job,
}

const AXES: [Axis; 4] = [Axis::Release, Axis::Backend, Axis::Nic, Axis::Job];

/// A pass or a failure of one case. A skip is neither, and so makes none.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub configuration: &'a Configuration,
    pub job: &'a str,
    pub failed: bool,
}

/// An axis, and the values that it had in the failures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Factor<'a> {
    pub axis: Axis,
    pub values: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribution<'a> {
    /// The case ran in one configuration only.
    Alone,
    /// It never passed. `unvaried` are the axes on which only one value was tried.
    Everywhere {
        runs: usize,
        unvaried: Vec<Axis>,
    },
    /// Each of `explanations` fits all the data. Where they hold, each of `unvaried` had only one
    /// of its values, so the failure may need that too.
    Follows {
        explanations: Vec<Vec<Factor<'a>>>,
        unvaried: Vec<Factor<'a>>,
    },
    /// It passed and failed in runs that differ on no axis.
    Unsteady,
    NoPattern,
}

impl<'a> Observation<'a> {
    fn on(&self, axis: Axis) -> &'a str {
        match axis {
            Axis::Release => &self.configuration.release,
            Axis::Backend => &self.configuration.backend,
            Axis::Nic => &self.configuration.nic,
            Axis::Job => self.job,
        }
    }
}

/// `None` if the case never failed.
pub fn attribute<'a>(observations: &[Observation<'a>]) -> Option<Attribution<'a>> {
    let (failures, passes): (Vec<&Observation>, Vec<_>) =
        observations.iter().partition(|it| it.failed);
    if failures.is_empty() {
        return None;
    }
    let varies = |axis: Axis| !observations.iter().map(|it| it.on(axis)).all_equal();
    if passes.is_empty() {
        if !AXES.into_iter().any(varies) {
            return Some(Attribution::Alone);
        }
        let unvaried = AXES.into_iter().filter(|&axis| axis != Axis::Job && !varies(axis));
        return Some(Attribution::Everywhere {
            runs: failures.len(),
            unvaried: unvaried.collect(),
        });
    }
    let mut pairs = failures.iter().cartesian_product(&passes);
    if pairs.any(|(failure, pass)| AXES.iter().all(|&axis| failure.on(axis) == pass.on(axis))) {
        return Some(Attribution::Unsteady);
    }

    let factor =
        |axis| Factor { axis, values: failures.iter().map(|it| it.on(axis)).unique().collect() };
    let factors = AXES.into_iter().filter(|&axis| varies(axis)).map(factor).collect_vec();
    let explains = |together: &Vec<Factor>| {
        let is_ruled_out = |pass: &&Observation| {
            together.iter().any(|factor| !factor.values.contains(&pass.on(factor.axis)))
        };
        passes.iter().all(is_ruled_out)
    };
    let of_size = |size| factors.iter().cloned().combinations(size).filter(explains).collect_vec();
    let Some(explanations) = (1..=factors.len()).map(of_size).find(|it| !it.is_empty()) else {
        return Some(Attribution::NoPattern);
    };
    let is_unvaried = |factor: &Factor| {
        factor.values.len() == 1 && !explanations.iter().flatten().contains(factor)
    };
    let unvaried = factors.into_iter().filter(is_unvaried).collect();
    Some(Attribution::Follows { explanations, unvaried })
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Release => "release",
            Self::Backend => "backend",
            Self::Nic => "NIC",
            Self::Job => "job",
        })
    }
}

impl fmt::Display for Factor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A job's description has commas of its own.
        let separator = if self.axis == Axis::Job { "; " } else { ", " };
        write!(f, "{} ({})", self.axis, self.values.join(separator))
    }
}

fn only_one_each(things: &[impl fmt::Display]) -> String {
    things.iter().map(|thing| format!("one {thing}")).join(" and ")
}

impl fmt::Display for Attribution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alone => f.write_str(
                "It ran in one configuration only, so the data cannot tell what it follows.",
            ),
            Self::Everywhere { runs, unvaried } => {
                write!(f, "It fails everywhere that it ran, in {}", count(*runs, "run"))?;
                if !unvaried.is_empty() {
                    write!(f, ", but those cover only {}", only_one_each(unvaried))?;
                }
                f.write_str(".")
            }
            Self::Follows { explanations, unvaried } => {
                let describe = |factors: &Vec<Factor>| {
                    let together = if factors.len() > 1 { " together" } else { "" };
                    factors.iter().map(|factor| format!("the {factor}")).join(" and ") + together
                };
                write!(f, "It follows {}", explanations.iter().map(describe).join(", or "))?;
                let is_open = explanations.len() > 1;
                f.write_str(if is_open { "; the data cannot tell which." } else { "." })?;
                if !unvaried.is_empty() {
                    let unvaried = only_one_each(unvaried);
                    write!(f, " There it ran with only {unvaried}, which may matter too.")?;
                }
                Ok(())
            }
            Self::Unsteady => f.write_str(
                "There is no pattern: it passed and failed with the same release, backend and NIC.",
            ),
            Self::NoPattern => f.write_str(
                "There is no pattern: no release, backend, NIC or combination fits every result.",
            ),
        }
    }
}
