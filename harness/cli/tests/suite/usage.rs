//! Mistakes in the command line or the set-up get one message and the same status on every rank.

use crate::job::{EXECUTABLE, Job, launcher};

#[test]
fn unknown_flags_and_values() {
    for (args, named) in [
        ("--frobnicate", "--frobnicate"),
        ("--target ncll", "ncll"),
        ("--fault gremlins", "gremlins"),
        ("--timeout 0", "--timeout"),
        ("--timeout nan", "--timeout"),
        ("--repeat 0", "--repeat"),
        ("--target nccl --device host", "--device host"),
        ("--target reference --nic system", "soft NIC"),
        ("--target rccl", "AMD"),
        ("--logfile /proc/log", "/proc/log"),
        ("--target reference --device cuda", "no NVIDIA GPU"),
        ("--target reference --device hip", "no AMD GPU"),
        ("--junit /proc/j.xml", "/proc/j.xml"),
        ("--html same --junit same", "two outputs"),
        ("--gtest_output=yaml:out", "xml:PATH"),
        ("--shard 0/2", "I/N"),
        ("--shard 3/2", "I/N"),
        ("--rerun-failed nowhere.json", "nowhere.json"),
        ("--dry-run bench", "bench does not take --dry-run"),
        ("bench -g 2", "start more ranks"),
        ("--repeat 1000001", "--repeat"),
        ("bench -e 5G", "4G"),
        ("bench -n 100001", "--iters"),
        ("--junit j.xml bench", "subcommand"),
    ] {
        let (status, _, errors) = Job::new(1, "").alone(&format!("$0 {args}"));
        assert!(status == 2 && errors.contains(named), "{args}: {errors}");
    }
}

#[test]
fn under_a_launcher_a_mistake_is_told_once_and_ends_every_rank() {
    for (args, named) in [
        ("--frobnicate", "--frobnicate"),
        ("--rerun-failed nowhere.json", "nowhere.json"),
        ("--target rccl", "AMD"),
        ("bench -b 1M -e 1K", "-e"),
        ("bench -i 8", "the limit is 1024"),
        ("bench --inert get", "--inert"),
        ("defects latest", "latest"),
    ] {
        Job::new(2, args).exits(2).complains(&[named]);
    }
}

#[test]
fn an_unwritable_report_is_found_before_any_case_runs() {
    for path in ["/proc/nowhere/report.json", "plain/report.json", "."] {
        let job = Job::new(2, &format!("--json {path}")).file("plain", "").exits(2);
        assert_eq!(job.complains(&["cannot write", path]).read("stdout"), "");
    }
}

#[test]
fn nccl_names_everything_that_it_lacks() {
    let job = Job::new(2, "--target nccl --lib nowhere").env("CUDA_HOME", "nowhere").exits(2);
    job.complains(&[
        "ranks 0-1: no NVIDIA GPU",
        "libnccl.so.2",
        "pip install",
        "nvcc was not found",
    ]);
}

#[test]
fn a_gpu_without_its_software_does_not_fall_back_to_the_reference() {
    let bare = || Job::new(2, "").env("NCCL_HOME", "nowhere");
    bare().file("dev/nvidia0", "").exits(2).complains(&["NCCL_HOME names nowhere"]);
    let without_driver = bare().file("sys/bus/pci/devices/0/vendor", "0x10de\n");
    without_driver
        .file("sys/bus/pci/devices/0/class", "0x030200\n")
        .exits(2)
        .complains(&["NCCL cannot be tested"]);
}

#[test]
fn the_other_mpis_launcher() {
    let job = Job::new(2, "")
        .launcher(if launcher() == "mpirun.mpich" { "mpirun.openmpi" } else { "mpirun.mpich" })
        .exits(2)
        .complains(&["started 2 ranks", "built for"]);
    assert!(job.report()["run"]["error"].as_str().unwrap().contains("built for"));
}

#[test]
fn ranks_that_disagree() {
    let odd_last = |text: &str| {
        Job::new(3, "").prologue(&format!("if [ $RANK = 2 ]; then {text}; fi")).exits(2)
    };
    odd_last("export NCCL_GIN_ENABLE=0").complains(&[
        "NCCL_GIN_ENABLE",
        "unset on ranks 0-1",
        r#""0" on rank 2"#,
    ]);
    odd_last(r#"set -- "$@" --bogus"#).complains(&["command line", "--bogus", "rank 2"]);
    odd_last(r#"cp "$1" other; echo >> other; set -- ./other"#)
        .complains(&["executable", "rank 2"]);
}

#[test]
fn a_gate_that_is_not_a_number() {
    Job::new(2, "").env("NCCL_GIN_ENABLE", "off").exits(2).complains(&["NCCL_GIN_ENABLE", "off"]);
}

#[test]
fn a_filter_that_matches_nothing_suggests_near_ids() {
    Job::new(2, "signal put::ofsets").exits(3).complains(&["put::ofsets", "put::offsets"]);
}

#[test]
fn help_and_list_need_no_launcher_and_print_once_under_one() {
    for (flag, line) in [
        ("--help", "--timeout <SECONDS>"),
        ("--version", "workers: host"),
        ("--list", "put::offsets: test"),
    ] {
        let alone = Job::new(1, "").command(EXECUTABLE).arg(flag).output().unwrap();
        assert!(alone.status.success());
        for text in
            [String::from_utf8(alone.stdout).unwrap(), Job::new(2, flag).exits(0).read("stdout")]
        {
            assert_eq!(text.matches(line).count(), 1, "{text}");
        }
    }
}
