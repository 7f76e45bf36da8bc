//! The built-in list excuses what NCCL was seen to do, and nothing else.

use gin_provider::NicKind;
use gin_report::events::{CaseResult, Run, Status};
use gin_report::known::{Defect, KnownDefects, Vocabulary};
use gin_report::report::Report;
use strum::VariantNames;

use crate::job::Job;
use crate::recorded_findings::{read_message, recorded_runs};

/// Faults strike when data moves. On the reference, none does in these cases, or they skip.
const MOVE_NO_DATA: [&str; 4] = [
    "setup::disabled_is_rejected",
    "error::absent_backend",
    "settings::collapsed_queue",
    "settings::collapsed_queue_get",
];

pub fn built_in() -> KnownDefects {
    let mut known = KnownDefects::default();
    let cases = &gin_cases::all();
    let vocabulary = Vocabulary { cases, targets: vec!["nccl"], nics: NicKind::VARIANTS };
    known.parse("the built-in list", gin_nccl::NCCL.known_defects(), &vocabulary).unwrap();
    known
}

pub fn cases_of(defect: &Defect) -> impl Iterator<Item = &str> {
    defect.cases.get_ref().iter().map(|id| id.get_ref().as_str())
}

/// Runs `cases` on the reference, with every built-in entry made to apply there.
fn on_the_reference(cases: &str, fault: &str, exit: i32) -> Report {
    let is_condition = |line: &str| {
        ["target =", "from =", "to =", "backend =", "nic ="].iter().any(|it| line.starts_with(it))
    };
    let lines = gin_nccl::NCCL.known_defects().split_inclusive('\n');
    let list: String = lines.filter(|line| !is_condition(line)).collect();
    let args = format!("--include-ignored --exact {cases} --fault {fault} --expect all.toml");
    let job = Job::new(2, &args).file("all.toml", list).exits(exit);
    let report: Report = serde_json::from_value(job.report()).unwrap();
    for found in report.cases.iter().flat_map(|case| &case.findings) {
        let declared = found.kind.unwrap().fields();
        assert!(found.fields.keys().all(|key| declared.iter().any(|it| it.0 == key)), "{found:?}");
        if let Some((kind, fields)) = read_message(&found.message) {
            let agrees = fields.iter().all(|(key, value)| found.fields.get(key) == Some(value));
            assert!(found.kind == Some(kind) && agrees, "{found:?} is read as {kind} {fields:?}");
        }
    }
    report
}

fn judged(known: &KnownDefects, run: &Run, case: &CaseResult) -> CaseResult {
    let mut case = case.clone();
    known.judge(run, &mut case);
    case
}

#[test]
fn each_recorded_failure_is_excused_by_its_entry_and_no_other_is_predicted() {
    let (known, mut failures) = (built_in(), 0);
    assert!(known.0.iter().all(|it| it.severity().is_some() && it.workaround().is_some()));
    for (name, Report { run, cases, .. }) in recorded_runs() {
        for recorded in cases {
            let (now, id) = (judged(&known, &run, &recorded), &recorded.id);
            assert_eq!(now.known.is_some(), now.status == Status::Fail, "{name}: {now:?}");
            assert!(recorded.known.is_none() || now.known == recorded.known, "{name}: {id}");
            assert_eq!((now.unexpected_pass, now.warning), (None, None), "{name}: {id}");
            failures += usize::from(now.known.is_some());
        }
    }
    assert!(failures > 300, "{failures}");
}

#[test]
fn a_planted_fault_in_an_entrys_case_fails_the_run() {
    let (known, recorded) = (built_in(), recorded_runs());
    let mut ids: Vec<_> = known.0.iter().flat_map(cases_of).collect();
    ids.sort_unstable();
    ids.dedup();
    for fault in ["flip-bit", "drop-tail", "crash"] {
        let report = on_the_reference(&ids.join(" "), fault, 1);
        let failed: Vec<_> = report.cases.iter().filter(|it| it.status == Status::Fail).collect();
        for case in &failed {
            assert!(case.fails_the_run(false), "{fault} is excused: {case:?}");
        }
        // A case that sends only signals has no byte to damage.
        let struck = |id: &str| failed.iter().find(|case| case.id == id);
        for id in &ids {
            let has_bytes = !["signal::", "barrier::", "cooperative::follow"]
                .iter()
                .any(|it| id.starts_with(it));
            let is_immune = MOVE_NO_DATA.contains(id)
                || fault != "crash" && (!has_bytes || *id == "error::nic_failure");
            assert!(is_immune || struck(id).is_some(), "{fault} did not strike {id}");
        }
        // On NCCL the fault would come on top of the defect. This covers the immune cases too.
        for Report { run, cases, .. } in recorded.values() {
            for case in cases.iter().filter(|case| case.status == Status::Fail) {
                let planted = struck(&case.id).or(struck("put::all_arguments")).unwrap();
                let mut both = case.clone();
                both.findings.extend(planted.findings.clone());
                assert!(judged(&known, run, &both).fails_the_run(false), "{fault}: {both:?}");
            }
        }
    }
}

/// These faults of the reference do what NCCL's defects do, and so try the entries on live findings.
#[test]
fn an_entry_excuses_a_fault_that_is_its_defect() {
    let lend_a_descriptor = "put::all_arguments put::aggregated put::value_arguments \
        signal::all_arguments get::all_arguments";
    for (fault, cases, reason) in [
        ("short-counter-id", "counter::high_id", "16 bits of a counter id"),
        ("short-signal-id", "signal::high_id", "16 bits of a signal id"),
        ("stale-cells", "lifecycle::fresh_state", "inherits"),
        ("swallow-error", "error::nic_failure", "drops an error"),
        ("spill-descriptor", lend_a_descriptor, "past the descriptor"),
        ("host-reversed", "host::in_order host::group_in_order", "out of order"),
    ] {
        for case in on_the_reference(cases, fault, 0).cases {
            assert!(case.known.as_ref().is_some_and(|it| it.contains(reason)), "{case:?}");
        }
    }
}

#[test]
fn an_entry_applies_on_the_backends_and_releases_that_have_its_code() {
    let known = built_in();
    for (case, release, nic, backends) in [
        ("signal::va_reset_inner_window", "2.32.7", "system", &["proxy", "gdaki", "gpi"][..]),
        ("signal::follow_by_thread", "2.32.7", "system", &["proxy", "gdaki", "gpi"]),
        ("counter::high_id", "2.32.7", "system", &["proxy"]),
        ("error::nic_failure", "2.32.7", "soft-ib", &["gdaki"]),
        ("context::deep_ep", "2.30.4", "system", &["proxy"]),
        ("context::deep_ep", "2.30.7", "system", &[]),
        ("put::all_arguments", "2.29.7", "soft", &[]),
        ("put::all_arguments", "2.30.7", "system", &["proxy"]),
        ("put::all_arguments", "2.31.2", "soft", &["proxy"]),
        ("put::all_arguments", "2.32.3", "soft", &[]),
        ("gdaki::collapsed_flush", "2.32.6", "soft-ib", &["gdaki"]),
    ] {
        let applies = |backend: &&str| {
            let (target_version, nic) = (release.into(), nic.into());
            let (target, backend) = ("nccl".into(), Some((*backend).into()));
            let run = Run { target, target_version, nic, backend, ranks: 2, ..Run::default() };
            known.0.iter().any(|defect| defect.applies(&run, case))
        };
        let listed: Vec<_> = ["proxy", "gdaki", "gpi"].into_iter().filter(applies).collect();
        assert_eq!(listed, backends, "{case} on {release}");
    }
}
