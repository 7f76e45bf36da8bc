//! The built-in list excuses what the libraries were seen to do, and nothing else.

use gin_api::{Finding, Kind};
use gin_provider::{NicKind, Provider};
use gin_report::events::{CaseResult, Run, Status};
use gin_report::known::{Defect, KnownDefects, Severity, Vocabulary};
use gin_report::report::Report;
use gin_targets::nccl::NCCL;
use gin_targets::nvshmem::NVSHMEM;
use itertools::Itertools;
use serde_json::{Value, json};
use strum::VariantNames;

use crate::job::Job;
use crate::ledger::{Recorded, recorded_runs};

/// Faults strike when data moves. On the reference, none does in these cases, or they skip.
const MOVE_NO_DATA: [&str; 5] = [
    "setup::disabled_is_rejected",
    "error::absent_backend",
    "settings::collapsed_queue",
    "settings::collapsed_queue_get",
    "settings::forced_mcst_timed_flush",
];
const NEED_FOUR_RANKS: &str = "comm::shrink_shared setup::rail_queue_pairs";

pub fn built_in() -> KnownDefects {
    list_of(NCCL)
}

pub fn list_of(target: &dyn Provider) -> KnownDefects {
    let mut known = KnownDefects::default();
    let cases = &gin_cases::all();
    let vocabulary = Vocabulary { cases, targets: vec![target.name()], nics: NicKind::VARIANTS };
    known.parse("the built-in list", target.known_defects(), &vocabulary).unwrap();
    known
}

/// The lists of the libraries that the ledger has.
fn of_the_ledger() -> KnownDefects {
    KnownDefects(built_in().0.into_iter().chain(list_of(NVSHMEM).0).collect())
}

pub fn cases_of(defect: &Defect) -> impl Iterator<Item = &str> {
    defect.cases.get_ref().iter().map(|id| id.get_ref().as_str())
}

/// Runs `cases` on the reference, with every entry of `target`'s made to apply there.
fn on_the_reference(
    target: &dyn Provider,
    ranks: usize,
    cases: &str,
    fault: &str,
    exit: i32,
) -> Report {
    let is_condition = |line: &str| {
        let keys = ["target", "from", "to", "backend", "nic", "link", "max_mtu"];
        line.split_once(" = ").is_some_and(|(key, _)| keys.contains(&key))
    };
    let lines = target.known_defects().split_inclusive('\n');
    let list: String = lines.filter(|line| !is_condition(line)).collect();
    let args = format!("--include-ignored --exact {cases} --fault {fault} --expect all.toml");
    let job = Job::new(ranks, &args).file("all.toml", list).exits(exit);
    let report: Report = serde_json::from_value(job.report()).unwrap();
    for found in report.cases.iter().flat_map(|case| &case.findings) {
        let declared = found.kind.fields();
        assert!(found.fields.keys().all(|key| declared.iter().any(|it| it.0 == key)), "{found:?}");
    }
    report
}

fn judged(known: &KnownDefects, run: &Run, case: &CaseResult) -> CaseResult {
    let mut case = case.clone();
    known.judge(run, &mut case);
    case
}

/// A run of two ranks on `nic`.
pub fn run_of(target: &str, release: &str, nic: &str, backend: &str) -> Run {
    Run {
        target: target.into(),
        target_version: release.into(),
        nic: nic.into(),
        backend: Some(backend.into()),
        ranks: 2,
        ..Run::default()
    }
}

/// Whether `known` excuses a failure of `id` with this one finding. `finding` has its kind and its
/// fields, and its message where that matters.
pub fn excuses(known: &KnownDefects, run: &Run, id: &str, finding: &Value) -> bool {
    let mut fields = finding.as_object().unwrap().clone();
    let (kind, message) = (fields.remove("kind").unwrap(), fields.remove("message"));
    let message = message.as_ref().and_then(Value::as_str).unwrap_or_default();
    let mut found = Finding::new(0, serde_json::from_value(kind).unwrap(), message);
    found.fields = fields.into_iter().collect();
    let (id, findings) = (id.into(), vec![found]);
    let case = CaseResult { id, status: Status::Fail, findings, ..CaseResult::default() };
    !judged(known, run, &case).fails_the_run(false)
}

#[test]
fn each_recorded_failure_is_excused_by_its_entry_and_no_other_is_predicted() {
    let (known, mut failures) = (of_the_ledger(), 0);
    assert!(known.0.iter().all(|it| it.severity().is_some() && it.workaround().is_some()));
    for (name, Recorded { run, cases }) in recorded_runs() {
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
        let mut report = on_the_reference(NCCL, 2, &ids.join(" "), fault, 1);
        report.cases.extend(on_the_reference(NCCL, 4, NEED_FOUR_RANKS, fault, 1).cases);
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
        for Recorded { run, cases } in recorded.values().filter(|it| it.run.target != "nvshmem") {
            for case in cases.iter().filter(|case| case.status == Status::Fail) {
                let planted = struck(&case.id).or(struck("put::all_arguments")).unwrap();
                let mut both = case.clone();
                both.findings.extend(planted.findings.clone());
                assert!(judged(&known, run, &both).fails_the_run(false), "{fault}: {both:?}");
            }
        }
    }
}

#[test]
fn a_planted_fault_in_the_case_of_an_entry_of_nvshmems_fails_the_run() {
    let known = list_of(NVSHMEM);
    let ids = known.0.iter().flat_map(cases_of).unique().collect_vec();
    for fault in ["flip-bit", "crash"] {
        let report = on_the_reference(NVSHMEM, 2, &(ids.join(" ") + " --timeout 5"), fault, 1);
        let failed = report.cases.iter().filter(|it| it.status == Status::Fail).collect_vec();
        // Atomics have no byte to damage.
        assert!(failed.len() > ids.len() / 2, "{fault} struck {}", failed.len());
        for case in failed {
            assert!(case.fails_the_run(false), "{fault} is excused: {case:?}");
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
        for case in on_the_reference(NCCL, 2, cases, fault, 0).cases {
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
        ("ordering::own_put_va", "2.30.4", "system", &[]),
        ("ordering::own_put_va", "2.30.7", "system", &["proxy"]),
        ("ordering::own_put_va", "2.30.7", "soft-ib", &[]),
    ] {
        let applies = |backend: &&str| {
            let run = run_of("nccl", release, nic, backend);
            known.0.iter().any(|defect| defect.applies(&run, case))
        };
        let listed: Vec<_> = ["proxy", "gdaki", "gpi"].into_iter().filter(applies).collect();
        assert_eq!(listed, backends, "{case} on {release}");
    }
}

#[test]
fn what_a_port_brings_out_is_excused_only_on_such_a_port() {
    let known = built_in();
    let refusal = |rule| json!({ "kind": "nic_refusal", "rule": rule });
    let findings = ["path_mtu", "routing_header"].map(refusal);
    for (release, link, mtu, excused) in [
        ("2.30.7", Some("roce"), Some(1024), [true, false]),
        ("2.30.7", Some("roce"), Some(4096), [false, false]),
        ("2.30.7", Some("ib-grh"), Some(4096), [false, true]),
        ("2.30.7", None, None, [false, false]),
        ("2.31.2", Some("ib-grh"), Some(1024), [false, false]),
    ] {
        let run =
            Run { link: link.map(Into::into), mtu, ..run_of("nccl", release, "soft-ib", "gdaki") };
        let found = findings.each_ref().map(|it| excuses(&known, &run, "put::offsets", it));
        assert_eq!(found, excused, "{release} on {link:?} with {mtu:?}");
    }
}

/// A real NIC runs the same code of NCCL's, but tells nothing of its requests or registrations.
#[test]
fn what_the_library_did_on_a_soft_nic_is_excused_on_a_real_one() {
    let (known, mut failures) = (of_the_ledger(), 0);
    let is_the_soft_nics = |found: &Finding| {
        matches!(found.kind, Kind::NicRefusal | Kind::NicState)
            || found.fields.get("resource") == Some(&json!("NIC registrations"))
    };
    for (name, Recorded { run, cases }) in recorded_runs() {
        let run = Run { nic: "system".into(), ..run };
        for mut case in cases.into_iter().filter(|case| case.status == Status::Fail) {
            case.findings.retain(|found| !is_the_soft_nics(found));
            case.findings.iter_mut().for_each(|found| drop(found.fields.remove("unfinished")));
            if case.findings.iter().any(|found| !found.is_incidental()) {
                assert!(!judged(&known, &run, &case).fails_the_run(false), "{name}: {case:?}");
                failures += 1;
            }
        }
    }
    assert!(failures > 300, "{failures}");
}

/// A cluster's network may be like any of the soft ones, so what passed on one of those may pass there.
#[test]
fn what_passed_on_a_soft_nic_may_pass_on_a_real_one() {
    let known = of_the_ledger();
    for (name, Recorded { run, cases }) in recorded_runs() {
        let run = Run { nic: "system".into(), ..run };
        for case in cases.iter().filter(|case| case.status == Status::Pass) {
            assert_eq!(judged(&known, &run, case).unexpected_pass, None, "{name}: {}", case.id);
        }
    }
}

#[test]
fn where_the_gpu_rings_only_a_get_that_the_kernel_saw_late_is_excused() {
    const GETS: &str = "settings::collapsed_queue_get";
    let (known, run) = (built_in(), run_of("nccl", "2.32.7", "system", "gdaki"));
    let stale = |checker| json!({ "kind": "stale_bytes", "checker": checker, "window": "dst", "holds": "nothing" });
    assert!(excuses(&known, &run, GETS, &stale("kernel")));
    let entry = known.0.iter().find(|it| it.applies(&run, GETS) && !it.is_hang()).unwrap();
    assert_eq!(entry.severity(), Some(Severity::Critical));

    assert!(!excuses(&known, &run, GETS, &stale("host")), "this get never landed");
    for other in ["settings::collapsed_queue", "settings::small_qp_depth_get"] {
        assert!(!excuses(&known, &run, other, &stale("kernel")), "{other}");
    }
    for id in [GETS, "settings::collapsed_queue", "gdaki::collapsed_flush"] {
        let pass = CaseResult { id: id.into(), status: Status::Pass, ..CaseResult::default() };
        assert_eq!(judged(&known, &run, &pass).unexpected_pass, None, "{id}");
    }
}
