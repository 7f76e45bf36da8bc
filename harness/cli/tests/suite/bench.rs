//! `gin-tests bench`. Nothing here depends on how fast anything is.

use serde_json::{Value, json};

use crate::job::{EXECUTABLE, Job};

fn results(job: &Job) -> Value {
    serde_json::from_str(&job.read("results/latest-bench.json")).unwrap()
}

fn rows(job: &Job) -> Vec<Value> {
    results(job)["rows"].as_array().unwrap().clone()
}

#[test]
fn every_measure_at_every_size_as_a_table_json_and_a_plot() {
    for ranks in [1, 3] {
        let job = Job::new(ranks, "bench -b 16 -e 64K -f 64 -n 4 -w 1 --contexts 1,3").exits(0);
        let rows = rows(&job);
        let sizes = |measure| {
            rows.iter()
                .filter(|row| row["measure"] == measure)
                .map(|row| row["bytes"].as_u64().unwrap())
                .collect::<Vec<_>>()
        };
        assert_eq!(sizes("round-trip"), [0, 16, 1024, 65536]);
        for measure in ["counter", "get", "alltoall"] {
            assert_eq!(sizes(measure), [16, 1024, 65536], "{measure}");
        }
        assert_eq!((sizes("stream").len(), sizes("barrier").len()), (6, 1));
        let number = |row: &Value, field| row[field].as_f64().unwrap();
        assert!(rows.iter().all(|row| 0.0 < number(row, "median_us")
            && number(row, "median_us") <= number(row, "p99_us")));
        let stream = rows.iter().rfind(|row| row["measure"] == "stream").unwrap();
        let share = number(stream, "gb_per_s") / number(&rows[0], "gb_per_s");
        assert!((number(stream, "share_of_ceiling") - share).abs() < 1e-9);
        assert!(job.read("stdout").contains(&format!("{0}/{0}", rows.len())));
        assert!(job.read("results/latest-bench.svg").contains("stream, 3 x 32 threads"));
    }
}

#[test]
fn wrong_data_fails_the_run() {
    for measure in ["round-trip", "counter", "stream", "get", "alltoall"] {
        let stdout = Job::new(2, &format!("bench {measure} -e 8 -n 2 --fault flip-bit"))
            .exits(1)
            .read("stdout");
        assert!(
            stdout.contains(&format!("FAIL {measure}")) && stdout.contains("expected 0x"),
            "{stdout}"
        );
    }
}

#[test]
fn pairs_cover_every_pair_in_both_directions() {
    let rows = rows(&Job::new(3, "bench --pairs -e 4K -n 3").exits(0));
    let streams = rows.iter().filter(|row| row["measure"] == "stream");
    let mut pairs: Vec<_> = streams.map(|row| format!("{}{}", row["rank"], row["peer"])).collect();
    pairs.sort();
    assert_eq!(pairs, ["01", "02", "10", "12", "20", "21"]);
}

#[test]
fn pairs_go_on_past_failures() {
    let job = Job::new(3, "bench --pairs -e 4K -n 3 --fault flip-bit").exits(1);
    let (results, stdout) = (results(&job), job.read("stdout"));
    let failures = results["failures"].as_array().unwrap().iter();
    let mut failures: Vec<_> =
        failures.map(|it| format!("{}{} {}", it["from"], it["to"], it["outcome"])).collect();
    failures.sort();
    assert_eq!(
        failures,
        ["01", "02", "10", "12", "20", "21"].map(|it| format!("{it} \"corrupt\""))
    );
    assert_eq!(results["run"]["complete"], true);
    assert!(
        stdout.contains("6 directions between ranks failed") && stdout.contains("No host or link"),
        "{stdout}"
    );
}

#[test]
fn pairs_do_not_wait_for_a_lost_signal() {
    let job = Job::new(2, "bench --pairs -e 4K -n 3 --fault drop-signal --timeout 1000").exits(1);
    assert_eq!(results(&job)["failures"][1], json!({"from": 1, "to": 0, "outcome": "lost"}));
}

#[test]
fn compare_holds_medians_to_a_tolerance() {
    let job = Job::new(2, "bench round-trip -e 8 -n 2").exits(0);
    let old = results(&job);
    let compare = |change: &dyn Fn(&mut Value), flags: &[&str]| {
        let mut new = old.clone();
        change(&mut new);
        std::fs::write(job.path("new.json"), format!("\u{feff}{new:#}").replace('\n', "\r\n"))
            .unwrap();
        let mut command = job.command(EXECUTABLE);
        command.args(["compare", "results/latest-bench.json", "new.json"]).args(flags);
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        move |code: i32, part: &str| {
            assert!(output.status.code() == Some(code) && text.contains(part), "{text}");
        }
    };
    let times = |factor: f64| {
        move |new: &mut Value| {
            let median = &mut new["rows"][2]["median_us"];
            *median = json!(median.as_f64().unwrap() * factor);
        }
    };
    compare(&times(1.05), &[])(0, "Within 10%: 3 of 3 medians");
    compare(&times(1.2), &[])(1, "Slower (1):\n  round-trip of 8 bytes, ranks 0 to 1: ");
    compare(&times(1.2), &["--markdown"])(1, "### Slower (1)");
    compare(&times(1.2), &["--tolerance", "25%"])(0, "Within 25%: 3 of 3");
    compare(&times(0.5), &[])(0, "(-50.0%)");
    compare(&times(1.0), &["--tolerance", "nan"])(2, "a percentage");
    let fewer = |new: &mut Value| drop(new["rows"].as_array_mut().unwrap().pop());
    compare(&fewer, &[])(0, "No longer measured (1)");
    compare(&fewer, &["--strict"])(1, "No longer measured (1)");
    compare(&|new| new["rows"] = json!([]), &[])(3, "no measurement in common");
    compare(&|new| new["run"]["complete"] = json!(false), &[])(3, "cut short");
    compare(&|new| new["failures"] = json!([{}]), &[])(1, "with failures");
    compare(&|new| new["kind"] = json!("fuzz"), &[])(2, "new.json as benchmarks");
    compare(&|new| new["run"]["target"] = json!("a\u{1b}[2J"), &[])(3, "a\\u{1b}[2J");
}

#[test]
fn what_the_library_cannot_grant_is_left_out_with_the_reason() {
    let job = Job::new(2, "bench stream -e 8 -n 2 --emulate one-context --contexts 1,3").exits(0);
    assert!(rows(&job).iter().all(|row| row["contexts"] == 1));
    assert!(job.read("stdout").contains("stream was skipped: needs 3 contexts"));
}

#[test]
fn an_inert_nic_gives_rates_of_posting_and_no_bandwidth() {
    let rows = rows(&Job::new(2, "bench --inert -e 8 -n 3 --contexts 1").exits(0));
    assert_eq!(rows.len(), 2);
    assert!(rows[1]["gb_per_s"].is_null() && rows[1]["million_puts_per_s"].as_f64().unwrap() > 0.0);
}
