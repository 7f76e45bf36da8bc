//! Runs that were recorded on a GPU, with NCCL 2.32.7 on 2 ranks.

use std::path::Path;

use crate::check::finding::{Assurance, Mistake};
use crate::check::session::replay;

fn mistakes(name: &str) -> Vec<Mistake> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/check/tests/recorded");
    let outcome = replay(&folder.join(name).with_extension("events")).unwrap();
    assert!(outcome.requests > 0 && outcome.unchecked_requests == 0, "{outcome:?}");
    outcome.findings.iter().map(|finding| finding.mistake).collect()
}

#[test]
fn real_programs_give_their_mistakes_and_no_others() {
    let early = |after| Mistake::ReadBeforeArrival { after };
    assert_eq!(mistakes("ring"), []);
    assert_eq!(mistakes("weak_signal"), [early(Assurance::WeakSignal)]);
    assert_eq!(mistakes("reset_races"), [Mistake::ResetRaces]);
    assert_eq!(mistakes("host_reads_early"), [early(Assurance::Nothing)]);
}

#[test]
fn another_file_is_refused() {
    let error = replay(&Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml")).unwrap_err();
    assert!(format!("{error:#}").ends_with("it is not a recording of check"), "{error:#}");
}
