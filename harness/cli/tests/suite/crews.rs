//! The supervisor's handling of GPU workers. The host worker stands in for them.

use crate::hardware::gpus;
use crate::job::{Job, case, ids_with};

const LONE_CASES: &str =
    "put::offsets lifecycle::two lifecycle::repeat window::null_handle signal::no_payload";

/// `before` is shell text that each worker runs first.
fn job(args: &str, before: &str) -> Job {
    let worker = format!(
        "[ \"$1\" = --gpus ] && exec echo '{}'\n{before}\nexec bin/gin-tests \"$@\"",
        gpus()
    );
    Job::new(2, args).with_gpus(&gpus()).with_nccl(23207).script("bin/gin-tests-cuda", &worker)
}

#[test]
fn a_crew_is_kept_across_cases_that_need_their_own() {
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
            "needs the reference's proxy channel"
        );
        job.read("starts").matches("gin-tests-node-1").count()
    };
    // The crew that surveys the library goes on to the shared cases.
    assert_eq!([starts(""), starts("--isolate")], [1 + 2, 1 + 5]);
}

#[test]
fn a_crew_is_replaced_before_communicators_pile_up_in_it() {
    let job = job("lifecycle::fresh --repeat 20", "echo $NCCL_HOSTID >> starts").exits(0);
    assert_eq!(job.read("starts").matches("gin-tests-node-1").count(), 2);
}

#[test]
fn a_case_that_starts_early_keeps_its_place_and_its_failure() {
    let second_has_no_gin = "echo >> $NCCL_HOSTID\n\
        [ $(wc -l < $NCCL_HOSTID) = 2 ] && export NCCL_GIN_ENABLE=0";
    let job = job("put::offsets window::null_handle lifecycle::repeat", second_has_no_gin).exits(1);
    let report = job.report();
    assert_eq!(ids_with(&report, "pass"), ["put::offsets", "window::null_handle"]);
    assert_eq!(ids_with(&report, "fail"), ["lifecycle::repeat"]);
    assert_eq!(job.read("gin-tests-node-1").lines().count(), 3);
}

#[test]
fn a_gpu_that_admits_one_process_gets_one_crew_at_a_time() {
    let report =
        job(LONE_CASES, "exec 9> lock.$NCCL_HOSTID; flock -n 9 || exit 1").exits(0).report();
    assert_eq!(ids_with(&report, "pass").len(), 5);
}

#[test]
fn a_known_hang_gets_a_short_deadline() {
    let known = "[[defect]]\ncases = [\"put::offsets\"]\ncause = \"timeout\"\nreason = \"交换机丢弃了全部信号\"\n";
    let job = Job::new(2, "put::offsets --fault drop-signal --expect k.toml")
        .file("k.toml", known)
        .exits(0);
    let finding = case(&job.report(), "put::offsets")["findings"][0]["message"].to_string();
    assert!(finding.contains("timed out after 5 s"), "{finding}");
}

#[test]
fn a_known_hang_ends_sooner_once_its_finding_shows() {
    for (text, status, deadline) in [("signal 1", 0, "0.5 s"), ("signal 77", 1, "2 s")] {
        let known = format!(
            "[[defect]]\ncases = [\"signal::no_payload\"]\ncause = \"timeout\"\n\
             reason = \"The switch drops signals\"\nfinding = \"{text}\"\n"
        );
        let job = Job::new(2, "signal::no_payload --fault drop-signal --timeout 2 --expect k.toml")
            .file("k.toml", &known)
            .exits(status);
        let finding = case(&job.report(), "signal::no_payload")["findings"][0].to_string();
        assert!(finding.contains(&format!("timed out after {deadline}")), "{finding}");
    }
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
    let one_gpu =
        format!("[ \"$1\" = --gpus ] && exec echo '[{}]'\nexec bin/gin-tests \"$@\"", gpus()[2]);
    let stdout = job("bench round-trip -e 8 -n 2", "")
        .script("bin/gin-tests-cuda", &one_gpu)
        .exits(0)
        .read("stdout");
    assert!(
        ["0 to 1", "0 to 0", "taking turns"].iter().all(|part| stdout.contains(part)),
        "{stdout}"
    );
}
