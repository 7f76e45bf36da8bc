//! `gin-tests check` with no GPU: its set-up, its launchers, its endings and its reports.

use serde_json::Value;

use crate::job::{Job, project_file, valid_report};

/// It writes whatever file it is asked for.
const NVCC: &str = r#"echo 'Cuda compilation tools, release 13.0, V13.0.88'
    while [ $# -gt 1 ]; do [ "$1" != -o ] || echo code >"$2"; shift; done"#;

/// With stand-ins for the toolkit, which only a program that starts CUDA would load.
fn job(ranks: usize, args: &str) -> Job {
    let job = Job::new(ranks, args).with_nccl(23207).with_mpirun().script("cuda/bin/nvcc", NVCC);
    let toolkit = job.path("cuda");
    job.file("cuda/compute-sanitizer/libsanitizer-public.so", "")
        .env("CUDA_HOME", toolkit.to_str().unwrap())
}

/// Its rank 0 puts past the end of a region, which the NIC refuses.
fn refused_put() -> Job {
    let job = job(1, "").compiled("user", include_str!("plugin_user.c"), &["-ldl"]);
    job.script("start", "exec ./user $RANK").env("MISTAKE", "yes")
}

fn report(job: &Job) -> Value {
    valid_report(&job.read("results/latest-check.json"))
}

/// The probe, the NIC and `check` are real, and the GPU is pretended. They are one test so that the
/// program is compiled once.
#[test]
fn a_race_and_a_deadlock_are_reported_with_their_lines_and_the_mended_program_passes() {
    let job = Job::new(1, "").with_mpirun();
    let stage = project_file("harness/cli/tests/suite/probe/stage");
    let plugin = env!("CARGO_BIN_EXE_gin-tests-plugin");
    assert!(job.command(stage.to_str().unwrap()).arg(plugin).status().unwrap().success());
    let check = |arguments: &str| {
        let places = "CUDA_HOME=$PWD/cuda NCCL_HOME=$PWD/nccl";
        job.alone(&format!("{places} $0 check -np 2 -- ./message kernel.cubin {arguments}"))
    };

    let (status, _, stderr) = check("weak 1");
    let expected = "where: 4 bytes at offset 0 of window 0 on rank 1
  rank 1 reads
    at /program/ring.cu:3, in pass<2>
    called from /program/ring.cu:7
  rank 0 puts to rank 1 on context 0
    at /program/ring.cu:7, in pass<2>
  why: The reader has seen only a weak signal";
    assert!(status == 1 && stderr.contains(expected), "{stderr}");
    let findings = &report(&job)["cases"][0]["findings"];
    assert_eq!((&findings[0]["kind"], &findings[1]), (&"read_too_early".into(), &Value::Null));

    let (status, stdout, stderr) = check("strong 1");
    assert!(status == 0 && stderr.contains("0 findings in 3 runs with 6 requests"), "{stderr}");
    assert_eq!(stdout, "received\n".repeat(3));

    let (status, stdout, stderr) = check("strong 4");
    let expected = "rank 1 waits for signal 1 of context 0 on rank 1, which is 1 (1 from rank 0) and must reach 4
    at /program/ring.cu:2, in pass<2>
    called from /program/ring.cu:7
  rank 0 has ended";
    assert!(status == 1 && stderr.contains(expected), "{stderr}");
    assert_eq!((stdout.as_str(), job.processes()), ("", vec![]));
}

#[test]
fn a_program_that_makes_no_gin_call_does_not_pass() {
    let job = job(1, "");
    let (status, _, stderr) = job.alone("$0 check -np 2 --junit j.xml -- true");
    assert_eq!(status, 3, "{stderr}");
    assert!(stderr.contains("error: nothing was checked: the program's kernels made no put"));
    let report = report(&job);
    assert_eq!((&report["run"]["ranks"], &report["summary"]["skip"]), (&2.into(), &1.into()));
    assert!(job.read("j.xml").contains("<error message=\"nothing was checked"));
}

#[test]
fn a_program_that_fails_or_hangs_gives_its_status() {
    for (arguments, expected, kind) in [
        ("sh -c 'exit 7'", 7, "error"),
        ("sh -c 'kill -SEGV $$'", 139, "crash"),
        ("--timeout 0.2 sleep 60", 124, "out_of_time"),
    ] {
        let job = job(1, "");
        let (status, _, stderr) = job.alone(&format!("$0 check {arguments}"));
        assert_eq!(status, expected, "{stderr}");
        let report = report(&job);
        assert_eq!(report["run"]["exit_status"], expected);
        assert_eq!(report["cases"][0]["findings"][0]["kind"], kind);
        assert!(report["run"]["seconds"].as_f64() >= report["cases"][0]["seconds"].as_f64());
        assert_eq!(job.processes(), [0; 0]);
    }
}

#[test]
fn a_finding_ends_the_runs_and_is_in_every_output() {
    let job = refused_put();
    let (status, stdout, stderr) =
        job.alone("$0 check -np 2 --seed 5 --json - --junit j ./start 'a b'");
    assert_eq!(status, 1, "{stderr}");
    let case = &valid_report(&stdout)["cases"][0];
    assert_eq!((&case["iterations"], &case["seed"]), (&1.into(), &5.into()));
    assert_eq!(case["findings"][0]["kind"], "nic_refusal");
    for text in [stderr, job.read("j").replace("&apos;", "'")] {
        assert!(text.contains("refused a put from rank 0"), "{text}");
        assert!(text.contains("check -np 2 --seed 5 --repeat 1 -- ./start 'a b'"), "{text}");
    }
}

#[test]
fn an_excused_finding_lets_the_runs_go_on() {
    let file = "format = 2\n[[defect]]\ncases = ['check::program']\nseverity = 'minor'\n\
        reason = 'it always ends like this'\nfindings = [{ kind = 'error', message = 'status 7' }]";
    let job = job(1, "").file("k.toml", file);
    let (status, _, stderr) = job.alone("$0 check --expect k.toml sh -c 'exit 7'");
    assert!(status == 3 && stderr.contains("excused: the program exited"), "{stderr}");
    assert_eq!(job.alone("$0 check --expect k.toml sh -c 'exit 8'").0, 8);
}

#[test]
fn the_manuals_expectation_file_is_valid() {
    let page = std::fs::read_to_string(project_file("docs/check.md")).unwrap();
    let example = page.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    let (status, listed, _) =
        Job::new(1, "").file("k.toml", example).alone("$0 defects --expect k.toml");
    assert!(status == 0 && listed.contains("cases: check::program"), "{listed}");
}

#[test]
fn under_mpirun_each_rank_keeps_its_own_command_in_a_new_job() {
    let job = job(2, "check -- ./start").file("user.c", include_str!("place_user.c"));
    let mut compiler = job.command(&crate::job::launcher().replace("mpirun", "mpicc"));
    assert!(compiler.args(["user.c", "-o", "user"]).status().unwrap().success());
    let job = job.script("start", r#"echo "$1 $OWN" >own.$RANK; ./user && exit 7"#);
    let job = job.prologue(r#"set -- "$@" a$RANK; export OWN=v$RANK"#).exits(7);
    assert_eq!([job.read("own.0"), job.read("own.1")], ["a0 v0\n", "a1 v1\n"]);
    assert!(job.read("stdout").contains("rank 1: gin-tests-node-1"), "{}", job.read("stdout"));
    assert_eq!(report(&job)["run"]["ranks"], 2);
}

#[test]
fn under_torchrun_the_ranks_meet_at_a_port_of_their_own() {
    let job =
        job(1, "").script("user", "echo $WORLD_SIZE$TORCHELASTIC_RUN_ID $MASTER_PORT >at.$RANK");
    let (_, stdout, _) = job.alone(
        "for rank in 1 0; do (TORCHELASTIC_RUN_ID=$$ RANK=$rank WORLD_SIZE=2 LOCAL_RANK=$rank \
         LOCAL_WORLD_SIZE=2 MASTER_PORT=1 $0 check ./user; echo $?) & done; wait",
    );
    assert_eq!(stdout, "3\n3\n");
    let place = job.read("at.0");
    assert!(place.starts_with("2 ") && place != "2 1\n" && place == job.read("at.1"), "{place}");
}

#[test]
fn a_set_up_error_says_what_to_do_and_replaces_an_earlier_report() {
    let job = job(1, "").script("bin/python3", "");
    std::fs::remove_file(job.path("cuda/compute-sanitizer/libsanitizer-public.so")).unwrap();
    let mut job = job;
    for (flags, complaint) in [
        ("", "pip install nvidia-cuda-sanitizer-api"),
        ("--nic soft-ib", "check runs on --nic soft"),
        ("--expect absent.toml", "cannot read absent.toml"),
        ("--chaos", "check does not take --chaos"),
    ] {
        job = job.file("r.json", "an earlier pass");
        let (status, _, stderr) =
            job.alone(&format!("$0 check --json r.json {flags} -- touch ran"));
        assert!(status == 2 && stderr.contains(complaint), "{stderr}");
        assert_eq!(valid_report(&job.read("r.json"))["run"]["exit_status"], 2);
        assert!(!job.path("ran").exists());
    }
}

#[test]
fn a_report_never_replaces_the_program() {
    let job = job(1, "").script("program", "true");
    let before = job.read("program");
    let (status, _, stderr) = job.alone("$0 check --json ./program argument");
    assert!(status == 2 && stderr.contains("--json would replace ./program"), "{stderr}");
    assert_eq!(job.read("program"), before);
}

#[test]
fn a_mistyped_flag_leaves_no_earlier_report_and_spares_the_programs_files() {
    let job = job(1, "").file("results/latest-check.json", "passed").file("theirs.json", "kept");
    let (status, _, stderr) = job.alone("$0 check --sede 3 ./program --json theirs.json");
    assert_eq!(status, 2, "{stderr}");
    assert_eq!(report(&job)["run"]["exit_status"], 2);
    assert_eq!(job.read("theirs.json"), "kept");
}
