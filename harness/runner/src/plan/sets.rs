//! Named sets of cases, which go wherever a filter does.

use gin_api::Case;

/// Quick cases that span the API, and run on one host with two ranks.
const SMOKE: [&str; 12] = [
    "put::offsets",
    "put::value_u64",
    "get::sizes",
    "signal::no_payload",
    "signal::va",
    "signal::add_and_shadow",
    "counter::local",
    "ordering::flush_source",
    "barrier::gin",
    "alltoall::gin",
    "context::four",
    "window::after_dev_comm",
];

type Includes = fn(&Case) -> bool;

/// The core cases are those that have a name of the first 29 in RCCL's suite.
const SETS: [(&str, Includes); 2] =
    [("@core", |case| case.alias.is_some()), ("@smoke", |case| SMOKE.contains(&case.id))];

/// The test for a case of the set, if `filter` names one.
pub fn named(filter: &str) -> Option<Includes> {
    SETS.iter().find(|(name, _)| *name == filter).map(|(_, includes)| *includes)
}

/// The complaint if `filter` looks like the name of a set, and is not.
pub fn objection(filter: &str) -> Option<String> {
    (filter.starts_with('@') && named(filter).is_none()).then(|| {
        format!("there is no set {filter:?}; the sets are {}", SETS.map(|it| it.0).join(" and "))
    })
}

/// The names of the sets that `case` is in.
pub fn of(case: &Case) -> Vec<&'static str> {
    SETS.iter().filter(|(_, includes)| includes(case)).map(|(name, _)| *name).collect()
}
