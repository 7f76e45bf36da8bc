//! `--trace`.

use gin_nic::trace::Tracepoint;
use serde_json::Value;
use strum::VariantNames;

use crate::job::Job;

fn records(args: &str, code: i32) -> Vec<Value> {
    serde_json::from_str(&Job::new(2, &format!("{args} --trace t.json")).exits(code).read("t.json"))
        .unwrap()
}

#[test]
fn it_has_every_kind_of_event_and_an_arrow_from_each_put_to_the_other_rank() {
    let records = records("put::size_sweep", 0);
    for kind in Tracepoint::VARIANTS {
        let is_kind =
            |record: &Value| record["name"].as_str().unwrap().split(' ').next() == Some(kind);
        assert!(records.iter().any(is_kind), "{kind}");
    }
    let with_phase = |phase| records.iter().filter(move |record| record["ph"] == phase);
    assert_eq!([with_phase("s").count(), with_phase("f").count()], [16, 16]);
    for start in with_phase("s") {
        let end = with_phase("f").find(|end| end["id"] == start["id"]).unwrap();
        assert!(end["pid"] != start["pid"] && end["ts"].as_f64() >= start["ts"].as_f64());
    }
}

#[test]
fn it_keeps_the_events_of_a_case_that_hung() {
    let records = records("put::offsets --fault hang --timeout 1", 1);
    assert!(records.iter().any(|record| record["name"] == "send put_with_signal"));
}

#[test]
fn an_unwritable_trace_is_found_first() {
    Job::new(2, "--trace /proc/none/t.json").exits(2).complains(&["cannot write the trace"]);
}
