//! `gin-tests bench`. Nothing here depends on how fast anything is.

use serde_json::Value;

use crate::job::Job;

fn rows(job: &Job) -> Vec<Value> {
    let results: Value = serde_json::from_str(&job.read("results/latest-bench.json")).unwrap();
    results["rows"].as_array().unwrap().clone()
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
            stdout.contains(&format!("FAIL {measure}")) && stdout.contains("bytes wrong"),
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
fn an_inert_nic_gives_rates_of_posting_and_no_bandwidth() {
    let rows = rows(&Job::new(2, "bench --inert -e 8 -n 3 --contexts 1").exits(0));
    assert_eq!(rows.len(), 2);
    assert!(rows[1]["gb_per_s"].is_null() && rows[1]["million_puts_per_s"].as_f64().unwrap() > 0.0);
}
