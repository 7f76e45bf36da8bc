//! The checks that hold for any target, which follow the target's own.

use gin_provider::doctor::{Check, Host, Level, SETTINGS};

/// Adds them to the target's `checks`, and says in each where its variables were set.
pub(crate) fn complete(host: &Host, checks: &mut Vec<Check>) {
    checks.extend(topology(host));
    checks.extend(all_clear(host, checks));
    checks.iter_mut().for_each(|check| host.note_sources(check));
}

fn topology(host: &Host) -> Option<Check> {
    let error = host.machine.hwloc_error.as_ref()?;
    Some(Check::warning("topology", format!("hwloc fails: {error}"), "try lstopo"))
}

/// The line for a host on which no check objects to a setting.
fn all_clear(host: &Host, checks: &[Check]) -> Option<Check> {
    let objects = |check: &Check| {
        let names_setting = || host.variables.keys().any(|name| check.finding.contains(name));
        check.name == SETTINGS || check.status != Level::Ok && names_setting()
    };
    let finding =
        format!("none of the library's variables is in the way ({} set)", host.variables.len());
    (!checks.iter().any(objects)).then(|| Check::ok(SETTINGS, finding))
}
