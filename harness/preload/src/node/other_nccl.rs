//! Noticing that a program runs another NCCL than the one that its network was set up for.

use std::path::Path;
use std::sync::Once;

use crate::journal::{Entry, Note, OtherNccl};
use crate::place::Place;
use crate::settings::Settings;

/// Holds the real path of the NCCL that the program's variables were chosen for.
pub const VARIABLE: &str = "GIN_TESTS_NCCL";

/// Tells exec if `running` is another. PyTorch also loads a copy of its own, which does no harm
/// while nothing calls it.
pub(super) fn check(running: &Path) {
    static TOLD: Once = Once::new();
    if let Some(expected) = std::env::var_os(VARIABLE)
        && let Ok(loaded) = running.canonicalize()
        && loaded != expected
        && let Ok(settings) = Settings::inherited()
    {
        let (loaded, expected) = (loaded.display().to_string(), expected.display().to_string());
        let rank = Place::inherited().map_or(0, |place| place.rank);
        let note = Note::OtherNccl(OtherNccl { loaded, expected });
        TOLD.call_once(|| Entry { rank, note }.send(&settings.journal));
    }
}
