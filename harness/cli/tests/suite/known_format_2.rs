//! Expectation files of format 2, and those of format 1 that are migrated to it.

use std::fmt::Write;

use gin_api::{FieldType, Kind};
use gin_report::events::{CaseResult, Run};
use gin_report::known::{KnownDefects, Vocabulary, excusable_kinds};
use serde_json::{Value, json};
use strum::EnumMessage;

use crate::docs::{assert_current, joined};
use crate::job::{Job, cases, project_file};

fn entry(case: &str, keys: &str) -> String {
    format!("[[defect]]\ncases = ['{case}']\nreason = 'our fabric does this'\n{keys}\n")
}

fn exact(case: &str, findings: &str) -> String {
    format!("format = 2\n{}", entry(case, &format!("severity = 'major'\nfindings = [{findings}]")))
}

fn run(case: &str, flags: &str, file: &str, exit: i32) -> Value {
    let job = Job::new(2, &format!("--exact {case} --expect k.toml {flags}")).file("k.toml", file);
    cases(&job.exits(exit).report())[0].clone()
}

fn parse(file: &str) -> anyhow::Result<KnownDefects> {
    let vocabulary =
        Vocabulary { cases: &gin_cases::all(), targets: vec!["nccl"], nics: &["soft"] };
    let mut known = KnownDefects::default();
    known.parse("k.toml", file, &vocabulary).map(|()| known)
}

/// The verdict of `file` on a failure of `put::offsets` with these findings.
fn judge(file: &str, findings: &[(Kind, &str, Value)]) -> CaseResult {
    let finding = |(kind, message, fields): &(Kind, &str, Value)| json!({"rank": 0, "cause": "mismatch", "kind": kind, "message": message, "fields": fields});
    let findings: Vec<_> = findings.iter().map(finding).collect();
    let case =
        json!({"id": "put::offsets", "status": "fail", "cause": "mismatch", "findings": findings});
    let mut case = serde_json::from_value(case).unwrap();
    parse(file).unwrap().judge(&Run { target_version: "1".into(), ..Run::default() }, &mut case);
    case
}

#[test]
fn a_limitation_is_excused_and_not_called_a_defect() {
    let defect = exact("put::offsets", "{ kind = 'wrong_bytes' }");
    let limitation = format!("{defect}limitation = 'No text promises it.'\n");
    let job = Job::new(2, "--exact put::offsets --fault flip-bit --expect k.toml");
    let job = job.file("k.toml", &limitation).exits(0);
    assert_eq!(cases(&job.report())[0]["limitation"], true);
    assert!(job.read("stdout").contains("fails by a known limitation: our fabric does this"));

    let listing = parse(&limitation).unwrap().listing(None, None).unwrap();
    assert!(listing.starts_with("limitation: ") && listing.contains("No text promises it."));
    assert!(listing.ends_with("0 known defects and 1 limitation\n"), "{listing}");

    // A failure that a defect helps to explain is a defect's.
    let both = limitation.clone()
        + &entry("put::offsets", "severity = 'major'\nfindings = [{ kind = 'crash' }]");
    let case = judge(&both, &[Kind::WrongBytes, Kind::Crash].map(|kind| (kind, "", json!({}))));
    assert!(case.known.is_some() && !case.limitation);

    let error = parse(&format!("{limitation}promise = 'The guide says so.'\n")).err().unwrap();
    assert!(error.to_string().contains("and has both"), "{error}");
}

#[test]
fn every_finding_must_fit_an_entry_of_format_1() {
    let id = "ordering::own_put_va";
    let file = entry(id, "cause = 'mismatch'\nfinding = 'in the kernel'\nintermittent = true");
    let case = run(id, "--fault flip-bit", &file, 1);
    assert!(case["warning"].as_str().unwrap().contains("from the host"), "{case}");
    assert_eq!(case["outcomes"]["signal first"], 0, "{case}");
    assert!(case["outcomes"]["corrupt data"].as_u64() > Some(0), "{case}");
}

#[test]
fn format_1_excuses_a_crash_or_wrong_data_only_if_it_names_them() {
    let excused = |keys: &str| -> Vec<_> {
        let kinds = [
            Kind::Hang,
            Kind::Refusal,
            Kind::Leak,
            Kind::Crash,
            Kind::WrongBytes,
            Kind::StaleBytes,
        ];
        let file = entry("put::offsets", keys);
        kinds
            .into_iter()
            .filter(|&kind| judge(&file, &[(kind, "it broke", json!({}))]).known.is_some())
            .collect()
    };
    assert_eq!(excused(""), [Kind::Hang, Kind::Refusal, Kind::Leak]);
    assert_eq!(excused("cause = 'crash'"), [Kind::Crash]);
    assert_eq!(
        excused("cause = 'mismatch'\nfinding = 'broke'"),
        [Kind::WrongBytes, Kind::StaleBytes]
    );
    assert_eq!(excused("finding = 'broke'").len(), 6);
    assert_eq!(excused("finding = 'hung'"), []);
}

#[test]
fn late_data_and_corrupt_data_are_different_kinds() {
    for (fault, kind) in [("signal-before-data", "stale_bytes"), ("drop-tail", "wrong_bytes")] {
        let case = run("ordering::own_put_va", &format!("--fault {fault}"), "", 1);
        let findings = case["findings"].as_array().unwrap().iter();
        let mut in_kernel = findings.filter(|it| it["fields"]["checker"] == "kernel").peekable();
        assert!(in_kernel.peek().is_some() && in_kernel.all(|it| it["kind"] == kind), "{case}");
    }
}

#[test]
fn a_known_failure_has_its_severity_and_workaround() {
    let (id, pattern) = ("signal::no_payload", "{ kind = 'crash', signal = 'SIGSEGV' }");
    let case = run(id, "--fault crash", &(exact(id, pattern) + "workaround = 'Reboot.'"), 0);
    assert_eq!([&case["severity"], &case["workaround"]], ["major", "Reboot."]);
    assert!(case["warning"].is_null());
}

#[test]
fn a_rank_that_was_only_left_waiting_needs_no_explanation() {
    let file = exact("put::offsets", "{ kind = 'stuck', stopped = true }");
    let case = run("put::offsets", "--fault hang --timeout 1", &file, 0);
    assert!(case["findings"].as_array().unwrap().iter().any(|it| it["kind"] == "left_waiting"));
    // Ranks that wait for each other are the fault.
    run("put::offsets", "--fault drop-signal --timeout 1", &file, 1);
}

#[test]
fn a_part_of_a_number_describes_nothing() {
    let bytes = [(Kind::WrongBytes, "dst[0] is 0x1b, expected 0xe4", json!({}))];
    let cell = [(Kind::WrongCell, "signal 1 is 4, expected 0", json!({}))];
    let loose = entry("put::offsets", "finding = 'expected 0'");
    assert_eq!(judge(&loose, &bytes).known, None);
    assert!(judge(&loose, &cell).known.is_some() && judge(&loose, &cell).warning.is_none());
    let file = exact("put::offsets", "{ kind = 'wrong_bytes', message = 'expected 0' }");
    assert_eq!(judge(&file, &bytes).known, None);
}

#[test]
fn every_condition_must_hold() {
    let found =
        [(Kind::WrongCell, "it is 7", json!({"cell": "signal", "index": 3, "seen": u64::MAX}))];
    for (conditions, excuses) in [
        ("cell = 'signal', index = 3", true),
        ("cell = 'counter', index = 3", false),
        ("index = [1, 3]", true),
        ("index = [1, { min = 4 }]", false),
        ("index = { min = 3, max = 3 }", true),
        ("index = { max = 2 }", false),
        ("seen = { min = 1 }", true),
        ("context = { min = 0 }", false),
        ("message = 'is 7'", true),
        ("message = 'is 8'", false),
    ] {
        let file = exact("put::offsets", &format!("{{ kind = 'wrong_cell', {conditions} }}"));
        assert_eq!(judge(&file, &found).known.is_some(), excuses, "{conditions}");
    }
}

#[test]
fn every_finding_needs_an_entry_and_two_entries_may_share_a_case() {
    let [cell, leak, waiting, more] =
        [Kind::WrongCell, Kind::Leak, Kind::LeftWaiting, Kind::Unlisted]
            .map(|it| (it, "", json!({})));
    let one = exact("put::offsets", "{ kind = 'wrong_cell' }");
    let partly = judge(&one, &[cell.clone(), leak.clone()]);
    assert!(partly.known.is_none() && partly.warning.unwrap().contains("does not explain"));
    assert_eq!(partly.findings[0].kind, Kind::Leak);
    assert_eq!(judge(&one, &[waiting]).known, None);
    assert_eq!(judge(&one, &[cell.clone(), more]).known, None);

    let keys = "severity = 'critical'\n[[defect.findings]]\nkind = 'leak'";
    let two = one + &entry("put::offsets", keys).replace("this", "that");
    assert_eq!(judge(&two, std::slice::from_ref(&cell)).severity.unwrap(), "major");
    let both = judge(&two, &[cell, leak]);
    assert_eq!(both.known.unwrap(), "our fabric does this; our fabric does that");
    assert_eq!(both.severity.unwrap(), "critical");
}

#[test]
fn a_mistake_gets_its_line() {
    let with = |findings| exact("put::offsets", findings);
    let good = with("{ kind = 'crash' }");
    for (file, line, part) in [
        (with(""), 4, "needs `findings`"),
        (with("\n{ kind = 'crash' },\n{ kind = 'crsh' }"), 8, "expected one of wrong_bytes"),
        (with("{ signal = 'SIGSEGV' }"), 6, "`kind` is missing"),
        (with("{ kind = 'left_waiting' }"), 6, "expected one of"),
        (with("{ kind = 'check' }"), 6, "needs a `message`"),
        (with("{ kind = 'check', message = '' }"), 6, "some text"),
        (with("{ kind = 'crash', seen = 1 }"), 6, "it has signal"),
        (with("{ kind = 'crash', in_kernel = 'yes' }"), 6, "true or false"),
        (with("{ kind = 'hang', wait = 'flush' }"), 6, "one of cell"),
        (with("{ kind = 'hang', seen = '1' }"), 6, "a whole number"),
        (with("{ kind = 'hang', seen = [] }"), 6, "no value"),
        (with("{ kind = 'hang', seen = { min = 2, max = 1 } }"), 6, "a range"),
        (with("{ kind = 'hang', seen = { least = 2 } }"), 6, "a range"),
        (good.replace("major", "bad"), 5, "critical"),
        (good.replace("severity = 'major'", ""), 4, "needs a `severity`"),
        (good.replace("format = 2", ""), 6, "needs `format = 2`"),
        (good.replace("format = 2", "format = 3\nnew = 1"), 1, "format 3 is unknown"),
        (format!("{good}cause = 'crash'"), 7, "unknown field `cause`"),
    ] {
        let error = parse(&file).err().unwrap().to_string();
        assert!(error.contains(&format!("line {line}: ")) && error.contains(part), "{error}");
    }
}

#[test]
fn the_docs_list_every_kind_and_their_examples_are_valid() {
    let mut table = "\n| kind | meaning | fields |\n| --- | --- | --- |\n".to_owned();
    for kind in excusable_kinds() {
        let fields = joined(kind.fields().iter().map(|(name, field)| match field {
            FieldType::OneOf(values) => format!("`{name}` ({})", joined(*values)),
            _ => format!("`{name}`"),
        }));
        let meaning = kind.get_documentation().unwrap().trim().replace('\n', " ");
        writeln!(table, "| `{kind}` | {meaning} | {fields} |").unwrap();
    }
    assert_current("docs/known-defects.md", &table);

    let page = std::fs::read_to_string(project_file("docs/known-defects.md")).unwrap();
    let examples = page.split("```").filter_map(|block| block.strip_prefix("toml"));
    assert_eq!(examples.map(|example| parse(example).unwrap().0.len()).sum::<usize>(), 2);
}
