//! What sets runs apart besides their configuration. Reports of several launches can differ in
//! size or in settings, and a failure must not be put down to the NIC for that.

use gin_provider::Provider;
use gin_report::events::Run;
use gin_report::words::count;
use itertools::Itertools;

use crate::matrix::column::Column;

type Aspect<'a> = &'a dyn Fn(&Run) -> String;

/// The gates that were set, less any that chooses the backend, which is part of the configuration.
fn gates(run: &Run, targets: &[&dyn Provider]) -> String {
    let chooses_backend =
        |name: &str| targets.iter().any(|target| target.variables().backend_gate() == Some(name));
    let gates = run.gates.iter().filter(|(name, _)| !chooses_backend(name));
    gates.map(|(name, value)| format!("{name}={value}")).join(", ")
}

/// For each column, the aspects of its job in which the reports differ. All are empty if none does.
pub(super) fn tell_apart(columns: &[Column], targets: &[&dyn Provider]) -> Vec<String> {
    let aspects: [Aspect; 8] = [
        &|run| count(run.ranks, "rank"),
        &|run| count(run.hosts, "host"),
        &|run| run.gpu.clone().unwrap_or(run.device.clone()),
        &|run| run.unusual_port().unwrap_or_default(),
        &|run| format!("seed {}", run.seed),
        &|run| if run.chaos { "chaos" } else { "" }.into(),
        &|run| run.fault.map(|fault| format!("fault {fault}")).unwrap_or_default(),
        &|run| gates(run, targets),
    ];
    let runs = || columns.iter().filter_map(Column::report).map(|report| &report.run);
    let differing =
        aspects.into_iter().filter(|aspect| !runs().map(aspect).all_equal()).collect_vec();
    let describe = |run: &Run| {
        let said =
            differing.iter().map(|aspect| aspect(run)).filter(|it| !it.is_empty()).join(", ");
        if said.is_empty() && !differing.is_empty() { "plain".into() } else { said }
    };
    columns.iter().map(|it| it.report().map(|it| describe(&it.run)).unwrap_or_default()).collect()
}
