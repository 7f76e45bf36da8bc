//! The supervisor's handling of GPU workers. The reference on the CPU stands in for them.

use serde_json::Value;

use crate::hardware::gpus;
use crate::job::{Job, case, ids_with};

const LONE_CASES: &str =
    "put::offsets lifecycle::two lifecycle::repeat window::null_handle signal::no_payload";

/// `before` is shell text that each worker runs first.
fn job(args: &str, before: &str) -> Job {
    let worker = format!(
        "[ \"$1\" = --gpus ] && exec echo '{}'\n{before}\nexec bin/gin-tests $1 $2 reference",
        gpus()
    );
    Job::new(2, args).with_gpus(&gpus()).with_nccl(23207).script("bin/gin-tests-cuda", &worker)
}

#[test]
fn a_group_is_kept_across_cases_that_need_their_own() {
    let starts = |flag| {
        let job =
            job(&format!("{LONE_CASES} proxy::fetch_add {flag}"), "echo $NCCL_HOSTID >> starts")
                .exits(0);
        let report = job.report();
        assert_eq!(
            (&report["run"]["target"], ids_with(&report, "pass").len()),
            (&"nccl".into(), 5)
        );
        assert_eq!(
            case(&report, "proxy::fetch_add")["reason"],
            "needs NVSHMEM's API, which the target lacks"
        );
        job.read("starts").matches("gin-tests-node-1").count()
    };
    // The group that surveys the library goes on to the shared cases.
    assert_eq!([starts(""), starts("--isolate")], [1 + 2, 1 + 5]);
}

#[test]
fn a_group_outlives_the_communicators_that_it_closes() {
    let job = job("lifecycle::fresh --repeat 20", "echo $NCCL_HOSTID >> starts").exits(0);
    assert_eq!(job.read("starts").matches("gin-tests-node-1").count(), 1);
}

#[test]
fn the_next_case_begins_while_one_closes_and_each_answers_for_its_own_close() {
    let ids = ["lifecycle::two_dev_comms", "lifecycle::fresh_state", "settings::connections"];
    let job = Job::new(2, &format!("{} --fault hang-at-close --timeout 3", ids.join(" "))).exits(1);
    let report = job.report();
    assert_eq!(ids_with(&report, "fail"), ids[..2]);
    for id in &ids[..2] {
        assert_eq!(
            case(&report, id)["findings"][0]["fields"]["activity"],
            "destroying the communicator"
        );
    }
    let events = job.read("results/latest.jsonl");
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let verdicts = events.filter(|it| it["event"] == "case_finished");
    let ends = Vec::from_iter(verdicts.map(|it| it["elapsed"].as_f64().unwrap()));
    let second_began = ends[1] - case(&report, ids[1])["seconds"].as_f64().unwrap();
    assert!(second_began < ends[0], "it began at {second_began}; the cases ended at {ends:?}");
}

#[test]
fn a_gpu_that_admits_one_process_gets_one_group_at_a_time() {
    let report =
        job(LONE_CASES, "exec 9> lock.$NCCL_HOSTID; flock -n 9 || exit 1").exits(0).report();
    assert_eq!(ids_with(&report, "pass").len(), 5);
}

#[test]
fn a_known_hang_is_excused_long_before_the_deadline() {
    let known = "[[defect]]\ncases = [\"put::offsets\"]\ncause = \"timeout\"\nreason = \"交换机丢弃了全部信号\"\n";
    let job = Job::new(2, "put::offsets --fault drop-signal --expect k.toml")
        .file("k.toml", known)
        .exits(0);
    assert_eq!(case(&job.report(), "put::offsets")["findings"][0]["fields"]["standstill"], true);
}

#[test]
fn workers_that_no_longer_start_end_the_run() {
    let once = "grep -qs case_started results/latest.jsonl && [ $NCCL_HOSTID = gin-tests-node-1 ] && exit 1";
    let job = job(&format!("{LONE_CASES} --isolate"), once).exits(2);
    let report = job.report();
    let host = report["run"]["rank_hosts"][1].as_str().unwrap();
    assert_eq!((ids_with(&report, "fail").len(), &report["summary"]["no_verdict"]), (2, &3.into()));
    job.complains(&["failed to start 3 times in a row", &format!("rank 1 ({host})")]);
}

#[test]
fn the_doctor_says_what_to_run_when_only_the_soft_nic_gives_gin() {
    let stdout = job("doctor", "[ -n \"$NCCL_RMA_PLUGIN\" ] || exit 1").exits(1).read("stdout");
    for part in
        ["GIN is off with the system NIC", "GIN is on with the soft NIC", "gin-tests --nic soft"]
    {
        assert!(stdout.contains(part), "{stdout}");
    }
}

#[test]
fn bench_adds_rows_to_itself_where_ranks_share_a_gpu() {
    let one_gpu = format!(
        "[ \"$1\" = --gpus ] && exec echo '[{}]'\nexec bin/gin-tests $1 $2 reference",
        gpus()[2]
    );
    let stdout = job("bench round-trip -e 8 -n 2", "")
        .script("bin/gin-tests-cuda", &one_gpu)
        .exits(0)
        .read("stdout");
    assert!(
        ["0 to 1", "0 to 0", "taking turns"].iter().all(|part| stdout.contains(part)),
        "{stdout}"
    );
}
