//! The fuzzer finds planted faults, shrinks them, and replays what it saved.

use gin_tools::fuzz::FuzzProgram;
use serde_json::Value;

use crate::job::Job;

const PROGRAM: &str = r#"{"format": 1, "seed": 5, "ranks": 2, "contexts": 1, "ops": [
  {"op":"put","rank":0,"peer":1,"context":0,"bytes":8,"signal":"none","counter":false},
  {"op":"signal","rank":0,"peer":1,"context":0,"signal":"strong"},
  {"op":"wait_signal","rank":1}
]}"#;

fn replay(flags: &str, program: &str) -> Job {
    Job::new(2, &format!("fuzz --replay program.json {flags}")).file("program.json", program)
}

#[test]
fn programs_pass_on_the_reference_under_chaos() {
    let job = Job::new(3, "fuzz --chaos --seconds 5").exits(0);
    let campaign: Value = serde_json::from_str(&job.read("results/latest-fuzz.json")).unwrap();
    assert!(campaign["checks"].as_u64().unwrap() > 0);
    assert_eq!(campaign["failure"], Value::Null);
}

#[test]
fn faults_are_found_shrunk_and_replayed() {
    for fault in ["strong-as-weak", "early-flush", "context-alias"] {
        let saved = Job::new(2, &format!("fuzz --fault {fault} --save found.json"))
            .exits(1)
            .read("found.json");
        assert!(FuzzProgram::parse(&saved).unwrap().ops.len() <= 10, "{saved}");
        replay(&format!("--fault {fault}"), &saved).exits(1);
        replay("", &saved).exits(0);
    }
}

#[test]
fn a_stored_program_of_format_1_still_runs() {
    replay("", &format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n"))).exits(0);
    replay("--fault strong-as-weak", PROGRAM).exits(1);
}

#[test]
fn a_bad_program_is_refused_with_its_cause() {
    for (from, to, cause) in [
        (r#""format": 1"#, r#""format": 2"#, "format 2"),
        (r#""format": 1,"#, "", "not a fuzz program"),
        (r#""rank":1"#, r#""rank":2"#, "operation 3 names rank 2"),
        (r#""bytes":8"#, r#""bytes":99999999"#, "operation 1 moves more"),
        ("wait_signal", "wait", "line 4"),
        (r#""ranks": 2"#, r#""ranks": 3"#, "needs 3 ranks"),
    ] {
        replay("", &PROGRAM.replace(from, to)).exits(2).complains(&[cause]);
    }
}
