//! `gin-tests exec`, with a program that loads the plugin as NCCL does.

use serde_json::Value;

use crate::job::{Job, wait_until};

fn job(flags: &str, status: &str) -> Job {
    let job = Job::new(2, &format!("exec --nic soft {flags} -- ./user")).with_nccl(23207);
    let job = job.compiled("user", include_str!("plugin_user.c"), &["-ldl"]);
    job.prologue(&format!(r#"set -- "$@" $RANK {status}"#))
}

#[test]
fn the_program_gets_the_plugin_and_virtual_nodes_and_gives_the_status() {
    let stdout = job("--chaos", "7").exits(7).read("stdout");
    assert!(
        stdout.contains("gin-tests-node-0 got 101") && stdout.contains("gin-tests-node-1 got 100"),
        "{stdout}"
    );
    let stdout = job("--fault flip-bit --node-size 2", "").exits(0).read("stdout");
    assert!(stdout.matches("node-0").count() == 2 && !stdout.contains("got 100\n"), "{stdout}");
}

#[test]
fn all_ranks_share_one_trace() {
    let job = job("--trace t.json", "3").file("t.json", "an older trace").exits(3);
    let records: Vec<Value> = serde_json::from_str(&job.read("t.json")).unwrap();
    let ends = |phase| records.iter().filter(move |record| record["ph"] == phase);
    assert_eq!(ends("s").count(), 2);
    for start in ends("s") {
        assert!(ends("f").any(|end| end["id"] == start["id"] && end["pid"] != start["pid"]));
    }
}

#[test]
fn another_job_is_refused_a_trace_that_is_being_written() {
    let first = Job::new(2, "exec --nic soft-ib --trace t.json ./user")
        .script("user", "echo >ready.$RANK; while [ -e hold ]; do sleep 0.02; done")
        .file("hold", "");
    let mut launcher = first.spawn(r#""$@""#);
    let is_ready = |name: &&str| first.path(name).exists();
    wait_until("the first job to start", 60, || ["ready.0", "ready.1"].iter().all(is_ready));

    let args = format!("exec --nic soft-ib --trace {} touch ran", first.path("t.json").display());
    for ranks in [1, 2] {
        let other = Job::new(ranks, &args).exits(2);
        let stderr = other.read("stderr");
        assert!(stderr.contains("another job is writing it"), "{stderr}");
        assert!(!other.path("ran").exists());
    }

    std::fs::remove_file(first.path("hold")).unwrap();
    assert!(launcher.wait().unwrap().success());
    let records: Vec<Value> = serde_json::from_str(&first.read("t.json")).unwrap();
    let titles = records.iter().filter(|record| record["name"] == "process_name");
    let mut processes: Vec<_> = titles.map(|record| record["pid"].as_u64().unwrap()).collect();
    processes.sort();
    assert_eq!(processes, [1, 2]);
}

#[test]
fn a_refusal_fails_a_program_that_does_not_mind_it() {
    for (status, expected) in [("0", 1), ("7", 7)] {
        let stderr = job("", status).env("MISTAKE", "yes").exits(expected).read("stderr");
        for summary in [
            "error: rank 1: the soft NIC had 1 finding\n  the soft NIC refused a put from rank 0: 8 bytes",
            "error: rank 0: the soft NIC had 1 failed request\n  put_with_signal #0 of 8 bytes, peer 1, \
             has failed with remote_access\n",
        ] {
            assert!(stderr.contains(summary), "{stderr}");
        }
    }
}

#[test]
fn a_timeout_after_a_refused_put_tells_of_the_refusal() {
    let stderr = job("--timeout 3", "").env("MISTAKE", "hang").exits(124).read("stderr");
    for state in [
        "rank 0: timed out after 3 s; the soft NIC had 1 failed request\n  put_with_signal #0",
        "rank 1: timed out after 3 s; the soft NIC had 1 finding\n  the soft NIC refused a put",
    ] {
        assert!(stderr.contains(state), "{stderr}");
    }
    assert!(!stderr.contains("unfinished"), "{stderr}");
}

#[test]
fn auto_takes_the_adapter_unless_only_the_plugin_has_the_fault() {
    let variables =
        |flags| Job::new(1, &format!("exec {flags} env")).with_nccl(23207).exits(0).read("stdout");
    let [plain, gdaki, proxy] = ["", "--backend gdaki", "--fault wrong-peer"].map(variables);
    assert!(plain.contains("gin-tests-verbs") && !plain.contains("NCCL_GIN_TYPE"), "{plain}");
    assert!(gdaki.contains("NCCL_GIN_TYPE=3") && gdaki.contains("gin-tests-verbs"), "{gdaki}");
    assert!(proxy.contains("NCCL_RMA_PLUGIN=") && !proxy.contains("gin-tests-verbs"), "{proxy}");
    let named = Job::new(1, "exec --nic soft --backend gdaki true").with_nccl(23207);
    named.exits(2).complains(&["gdaki", "soft"]);
}

#[test]
fn mistakes_are_named() {
    for (args, part) in
        [("-- ./absent", "cannot start ./absent"), ("--fault noop-wait true", "the reference")]
    {
        Job::new(1, &format!("exec {args}")).with_nccl(23207).exits(2).complains(&[part]);
    }
    let uneven = Job::new(3, "exec --node-size 2 true").with_nccl(23207).exits(2);
    assert!(uneven.read("stderr").contains("3 ranks do not divide into nodes of 2"));
}
