//! `gin-tests exec`, with a program that loads the plugin as NCCL does.

use serde_json::Value;

use crate::job::Job;

fn job(flags: &str, status: &str) -> Job {
    let job = Job::new(2, &format!("exec {flags} -- ./user")).with_nccl(23207);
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
fn mistakes_are_named() {
    for (args, part) in [
        ("-- ./absent", "cannot start ./absent"),
        ("--node-size 2 true", "nodes of 2"),
        ("--fault noop-wait true", "the reference"),
    ] {
        Job::new(1, &format!("exec {args}")).with_nccl(23207).exits(2).complains(&[part]);
    }
    Job::new(1, "exec true")
        .with_nccl(23207)
        .env("NCCL_RMA_PLUGIN", "mine")
        .exits(2)
        .complains(&["NCCL_RMA_PLUGIN"]);
}
