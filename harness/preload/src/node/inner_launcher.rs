//! Ranks that a launcher starts from within the program, as in `exec -- torchrun`.

use std::env;
use std::ffi::{CString, c_char, c_int};

use gin_provider::launcher::Launcher;
use gin_provider::node_name;

use super::next;
use crate::place::{HOST_ID, Place};

/// If a launcher has made this process another rank than its parent is, gives it that rank's place.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn take_place() {
    // The hook has printed a panic, and exec notices ranks that share a node.
    let Ok(Some(variables)) = std::panic::catch_unwind(changed_variables) else { return };
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    // SAFETY: that is its type. It is the C library's, because a shell's own is not ready yet.
    let Some(setenv) = (unsafe { next::<Setenv>(c"setenv") }) else { return };
    for (name, value) in variables {
        if let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value)) {
            // SAFETY: both are C strings, and the caller has the only thread.
            unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) };
        }
    }
}

fn changed_variables() -> Option<Vec<(&'static str, String)>> {
    let (outer, launcher) = (Place::inherited()?, Launcher::detect()?);
    let ranks = launcher.ranks.unwrap_or(outer.ranks.max(launcher.rank.saturating_add(1)));
    if (launcher.rank, ranks) == (outer.rank, outer.ranks) {
        return None;
    }
    let place = Place { rank: launcher.rank, ranks, ..outer };
    let mut variables = place.variables(Some(launcher.kind), Some(outer));
    if env::var(HOST_ID) == Ok(node_name(outer.node())) {
        variables.insert(HOST_ID, node_name(place.node()));
    }
    Some(variables.into_iter().collect())
}
