//! `gin-tests exec`, with programs that start their own ranks, or whose ranks bypass the NIC.

use serde_json::Value;

use crate::job::Job;

/// `user` puts through the plugin. It, or any other program, first joins a communicator if `JOIN` says so.
fn job(ranks: usize, args: &str, script: &str) -> Job {
    let as_nccl = ["-shared", "-fPIC", "-ldl", "-Wl,-soname,libnccl.so.2"];
    Job::new(ranks, args)
        .with_nccl(23207)
        .compiled("nccl/lib/libnccl.so.2", include_str!("communicator_user.c"), &as_nccl)
        .compiled("user", include_str!("plugin_user.c"), &["-ldl"])
        .script("start", script)
}

/// Runs `command` for each rank, with the variables that torchrun gives it.
fn as_torchrun(ranks: usize, command: &str) -> String {
    format!(
        "for rank in $(seq 0 {}); do TORCHELASTIC_RUN_ID=none RANK=$rank WORLD_SIZE={ranks} \
         LOCAL_RANK=$rank LOCAL_WORLD_SIZE={ranks} GROUP_RANK=0 {command} & done; wait",
        ranks - 1
    )
}

/// `mp.spawn` tells a rank only through an argument, and its user may set the size for all of them.
const AS_SPAWN: &str =
    r#"export WORLD_SIZE=2; for rank in 1 0; do JOIN="$rank 2" ./user $rank & done; wait"#;

#[test]
fn each_rank_of_torchrun_sees_its_own_node() {
    let place = "echo $(uname -n) $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $RANK/$WORLD_SIZE";
    for (flags, shell, last) in [
        ("", "sh", "gin-tests-node-3 0/1 3 3/4\n"),
        ("--node-size 2", "bash", "gin-tests-node-1 1/2 1 3/4\n"),
    ] {
        let script = as_torchrun(4, &format!("{shell} -c '{place}' >place.$rank"));
        let job = job(1, &format!("exec {flags} ./start"), &script).exits(0);
        assert_eq!(job.read("place.3"), last);
        assert!(job.read("place.0").starts_with("gin-tests-node-0 0/"));
    }
}

#[test]
fn a_launcher_may_also_start_exec_itself() {
    let script = as_torchrun(2, r#""$0" exec sh -c 'echo $LOCAL_RANK $NCCL_HOSTID' >place.$rank"#);
    let job = Job::new(1, "").with_nccl(23207);
    assert_eq!(job.alone(&script), (0, String::new(), String::new()));
    assert_eq!(job.read("place.1"), "0 gin-tests-node-1\n");
}

#[test]
fn ranks_that_the_program_starts_are_nodes_and_keep_their_numbers() {
    for script in [&as_torchrun(2, r#"JOIN="$rank 2" ./user $rank"#), AS_SPAWN] {
        let job =
            job(1, "exec --nic soft --trace t.json ./start", script).env("MISTAKE", "yes").exits(1);
        let (stdout, stderr) = (job.read("stdout"), job.read("stderr"));
        assert_eq!(stdout.matches("sees 2 nodes").count(), 2, "{stdout}");
        assert!(stderr.contains("error: rank 1: the soft NIC had 1 finding\n"), "{stderr}");
        assert!(stderr.contains("error: rank 0: the soft NIC had 1 failed request\n"), "{stderr}");
        assert!(!stderr.contains("bypassed"), "{stderr}");

        let records: Vec<Value> = serde_json::from_str(&job.read("t.json")).unwrap();
        for pid in 1..=2 {
            let count = |key: &str, value: &str| {
                records.iter().filter(|it| it["pid"] == pid && it[key] == value).count()
            };
            assert_eq!([count("name", "process_name"), count("ph", "s")], [1, 1], "{script}");
        }
    }
}

#[test]
fn ranks_that_cross_the_nic_pass() {
    assert_eq!(job(1, "exec --nic soft ./start", AS_SPAWN).exits(0).read("stderr"), "");
    let launched = job(2, "exec --nic soft ./start", r#"JOIN="$RANK 2" ./user $RANK"#);
    assert_eq!(launched.exits(0).read("stderr"), "");
}

#[test]
fn ranks_that_bypass_the_nic_fail() {
    let one_node = job(1, "exec --nic soft ./start", AS_SPAWN).env("NCCL_HOSTID", "same");
    one_node.exits(1).complains(&["2 ranks", "bypassed the soft NIC", "one node"]);
    let silent = as_torchrun(2, r#"JOIN="$rank 2" /bin/true"#);
    job(1, "exec --nic soft ./start", &silent)
        .exits(1)
        .complains(&["nothing crossed", "--nic soft-ib"]);
    let launched = job(2, "exec --nic soft-ib ./start", r#"JOIN="$RANK 2" /bin/true"#).exits(1);
    assert_eq!(launched.read("stderr").matches("another network").count(), 2);
}

#[test]
fn a_program_that_needs_no_network_passes() {
    let one_node = as_torchrun(2, r#"JOIN="$rank 2" /bin/true"#);
    for (args, script) in [
        ("exec ./start", r#"JOIN="0 1" /bin/true; JOIN="0 1" /bin/true"#),
        ("exec --node-size 2 ./start", &one_node),
    ] {
        let job = job(1, args, script).exits(0);
        assert_eq!(job.read("stdout").matches("sees 1 nodes").count(), 2);
        assert_eq!(job.read("stderr"), "");
    }
}
