//! `gin-tests exec --nic soft-ib`, with programs of the verbs.

use std::collections::BTreeSet;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::job::{EXECUTABLE, Job, launcher, wait_until};

const USER: &str = include_str!("verbs_user.c");
const INTACT: &str = "device mlx5_soft\nstatus 0, 0 wrong bytes, 8 bits in the last, signal 5\n";
const SHARED: [&str; 2] = ["-shared", "-fPIC"];

/// A folder with the program in both forms. It has no NCCL, and names none.
fn folder() -> Job {
    let job = Job::new(1, "").compiled("linked", USER, &["-libverbs"]);
    job.compiled("opened", USER, &["-DOPENED", "-ldl"])
}

/// With no launcher. The programs limit their own time.
fn start(job: &Job, args: &str) -> Child {
    let mut command = job.command(EXECUTABLE);
    command.args(["exec", "--nic", "soft-ib"]).args(args.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Its standard output and error.
fn finish(program: Child) -> [String; 2] {
    exits(program, 0)
}

fn exits(program: Child, code: i32) -> [String; 2] {
    let output = program.wait_with_output().unwrap();
    let text = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(code), "{text:?}");
    text
}

fn run(job: &Job, args: &str) -> [String; 2] {
    finish(start(job, args))
}

#[test]
fn a_program_may_link_the_verbs_or_open_them_and_needs_no_nccl() {
    let job = folder();
    for program in ["linked", "opened"] {
        assert_eq!(run(&job, &format!("-- ./{program} transfer a a")), [INTACT, ""]);
    }
}

#[test]
fn two_commands_meet_through_shared_memory_or_sockets() {
    let mut job = folder();
    for round in ["0", "1"] {
        job = job.env("NCCL_SHM_DISABLE", round);
        let first = start(&job, &format!("-- ./linked transfer a{round} b{round}"));
        let second = start(&job, &format!("--chaos -- ./opened transfer b{round} a{round}"));
        assert_eq!([first, second].map(finish), [[INTACT, ""]; 2]);
    }
}

#[test]
fn the_user_is_told_of_findings_and_of_what_is_not_implemented() {
    let job = folder();
    let responder = start(&job, "-- ./linked idle a b");
    let requester = start(&job, "-- ./linked wrong-key b a");
    let [[stdout, summary], [_, stderr]] = [requester, responder].map(|program| exits(program, 1));
    assert!(summary.contains("has failed with remote_access"), "{summary}");
    // IBV_WC_REM_ACCESS_ERR.
    assert!(stdout.contains("status 10,"), "{stdout}");
    assert!(stderr.contains("refused a put") && stderr.contains("is not registered"), "{stderr}");
    let missing = ["ibv_create_ah_from_wc", "ibv_attach_mcast", "ibv_alloc_mw"];
    let told = missing.map(|name| format!("the soft NIC does not implement {name}\n")).concat();
    for program in ["linked", "opened"] {
        assert_eq!(
            run(&job, &format!("-- ./{program} missing {program}-end {program}-end"))[1],
            told
        );
    }
}

#[test]
fn a_refusal_in_any_process_fails_the_run_whatever_becomes_of_its_message() {
    let job = folder();
    for script in [
        "./linked wrong-key a a >/dev/null 2>&1; exit 0",
        "./linked wrong-key b b 2>/dev/full; exit 0",
        "./linked wrong-key c c 2>&-; exit 0",
    ] {
        let (status, _, stderr) =
            job.alone(&format!(r#""$0" exec --nic soft-ib sh -c '{script}'"#));
        assert_eq!(status, 1, "{script}");
        assert!(stderr.starts_with("error: rank 0: the soft NIC had 1 finding"), "{stderr}");
    }
    let (status, stdout, _) =
        job.alone(r#""$0" exec --nic soft-ib ./linked wrong-key d d 2>/dev/full"#);
    assert!(status == 1 && stdout.contains("4096 wrong bytes"), "{status}: {stdout}");
}

#[test]
fn a_job_beside_another_names_its_own_ranks() {
    let other = folder();
    let waiting = ["a b", "c d"].map(|names| start(&other, &format!("-- ./linked idle {names}")));
    let has_address = |name: &&str| other.path(&format!("{name}.opened")).exists();
    wait_until("the first addresses to be taken", 60, || ["a", "c"].iter().all(has_address));

    let job = Job::new(2, "exec --nic soft-ib --trace t.json -- ./user");
    let roles = r#"case $RANK in 0) set -- "$@" idle 0 1 ;; 1) set -- "$@" wrong-key 1 0 ;; esac"#;
    let job = job.compiled("user", USER, &["-libverbs"]).prologue(roles).exits(1);
    let peers = ["b a", "d c"].map(|names| start(&other, &format!("-- ./linked idle {names}")));
    waiting.into_iter().chain(peers).for_each(|program| _ = finish(program));

    let stderr = job.read("stderr");
    for part in ["refused a put from rank 1 on", "put #0 of 4096 bytes, peer 0"] {
        assert!(stderr.contains(part), "{stderr}");
    }
    let records: Vec<Value> = serde_json::from_str(&job.read("t.json")).unwrap();
    let named = |it: &Value| Some((it["pid"].as_u64()? - 1, it["args"]["peer"].as_u64()?));
    let events = records.iter().filter(|record| record["ph"] == "X");
    assert_eq!(events.filter_map(named).collect::<BTreeSet<_>>(), [(0, 1), (1, 0)].into());
}

#[test]
fn a_hung_program_ends_with_its_unfinished_requests_and_failed_queue_pairs() {
    let job = folder();
    let programs =
        ["stop-then-hang a b", "send-then-hang b a", "wrong-key-then-hang d c", "idle c d"];
    let programs = programs.map(|it| start(&job, &format!("--timeout 4 -- ./linked {it}")));
    let [_, unanswered, refused, refusing] = programs.map(|program| {
        let output = program.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(124));
        String::from_utf8(output.stderr).unwrap()
    });
    for part in ["2 unfinished requests", "put #0 of 4096 bytes", "the oldest of queue pair 0x"] {
        assert!(unanswered.contains(part) && !unanswered.contains("failed"), "{unanswered}");
    }
    for said in [refused, refusing] {
        assert_eq!(said.matches("has failed with remote_access, at put #0").count(), 1, "{said}");
    }
}

#[test]
fn faults_damage_the_data_or_the_signal() {
    let job = folder();
    for (fault, result) in [
        ("flip-bit", "1 wrong bytes, 7 bits in the last, signal 5"),
        ("drop-tail", "1 wrong bytes, 0 bits in the last, signal 5"),
        ("drop-signal", "0 wrong bytes, 8 bits in the last, signal 0"),
        ("double-signal", "0 wrong bytes, 8 bits in the last, signal 10"),
    ] {
        let [stdout, _] =
            run(&job, &format!("--fault {fault} -- ./linked transfer {fault} {fault}"));
        assert!(stdout.ends_with(&format!("status 0, {result}\n")), "{fault}: {stdout}");
    }
}

#[test]
fn faults_break_the_order_that_chaos_keeps() {
    let job = folder();
    for (flags, trusted, result) in [
        ("--chaos", "signal", "always there"),
        ("--chaos", "completion", "always there"),
        ("--fault signal-before-data", "signal", "late"),
        ("--fault signal-before-data", "completion", "always there"),
        ("--fault early-flush", "completion", "late"),
        ("--fault early-flush", "signal", "always there"),
    ] {
        let [stdout, _] = run(&job, &format!("{flags} -- ./linked trust-{trusted} a a"));
        assert!(stdout.ends_with(&format!("the data was {result}\n")), "{flags}: {stdout}");
    }
}

#[test]
fn a_fault_that_infiniband_cannot_have_is_refused() {
    let job = Job::new(1, "exec --nic soft-ib --fault wrong-peer true");
    job.exits(2).complains(&["wrong-peer cannot be planted", "soft-ib"]);
}

#[test]
fn a_trace_joins_the_ranks_and_names_queue_pairs() {
    let job = Job::new(2, "exec --nic soft-ib --trace t.json -- ./user transfer");
    let job = job.compiled("user", USER, &["-libverbs"]);
    let job = job.prologue(r#"set -- "$@" $RANK $((1 - RANK))"#).exits(0);
    let records: Vec<Value> = serde_json::from_str(&job.read("t.json")).unwrap();
    let ends = |phase| records.iter().filter(move |record| record["ph"] == phase);
    // Each rank is a process of the trace.
    for pid in 1..=2 {
        let mut starts = ends("s").filter(|start| start["pid"] == pid).peekable();
        assert!(starts.peek().is_some(), "{records:?}");
        for start in starts {
            assert!(ends("f").any(|end| end["id"] == start["id"] && end["pid"] != pid));
        }
        let of_rank = records.iter().filter(|it| it["pid"] == pid).map(|it| &it["args"]);
        let mut writes = of_rank.filter(|it| it["size"] == 4096).peekable();
        assert!(writes.peek().is_some() && writes.all(|it| it["queue_pair"].as_u64() > Some(0)));
    }
}

#[test]
fn mpi_keeps_the_real_library_and_each_call_goes_where_its_handle_came_from() {
    let source = include_str!("verbs_beside_mpi.c");
    let real = [&SHARED[..], &["-DREAL", "-Wl,-soname,libibverbs.so.1"]].concat();
    let linking = ["./libibverbs.so.1", "-ldl", "-Wl,-rpath,$ORIGIN"];
    let job = Job::new(1, "")
        .compiled("libibverbs.so.1", source, &real)
        .compiled("libmpi.so", source, &[&SHARED[..], &["-DMPI"], &linking].concat())
        .compiled("user", source, &[&["./libmpi.so"][..], &linking].concat());
    let linked_or_opened = "MPI's in MPI: real_0, answered by real\n\
        MPI's outside: real_0, answered by real\n\
        own in MPI: mlx5_soft, answered by soft\n\
        own outside: mlx5_soft, answered by soft\n";
    assert_eq!(run(&job, "-- ./user"), [&linked_or_opened.repeat(2), ""]);
}

#[test]
fn a_real_mpi_runs_beside_it() {
    let job = Job::new(2, "exec --nic soft-ib -- ./user");
    let job = job.file("user.c", include_str!("verbs_with_mpi.c"));
    let mut compiler = job.command(&launcher().replace("mpirun", "mpicc"));
    assert!(compiler.args(["user.c", "-o", "user", "-libverbs"]).status().unwrap().success());
    let stdout = job.exits(0).read("stdout");
    assert_eq!(stdout.matches("mlx5_soft has its own LID").count(), 2, "{stdout}");
}

#[test]
fn dlopen_still_searches_the_runpath_of_its_caller() {
    let opener =
        "#include <dlfcn.h>\nint opens(void) { return !!dlopen(\"libown.so\", RTLD_NOW); }";
    let runpath = ["-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/private"];
    let program = "#include <dlfcn.h>\n#include <stdio.h>\nint opens(void);\n\
        int main(void) { printf(\"%d \", !!dlopen(\"libown.so\", RTLD_NOW)); printf(\"%d\", opens()); }";
    let job = Job::new(1, "")
        .compiled("private/libown.so", "int own;", &SHARED)
        .compiled("libopener.so", opener, &[SHARED, runpath].concat())
        .compiled("user", program, &["./libopener.so", "-ldl"]);
    assert_eq!(run(&job, "-- ./user"), ["0 1", ""]);
}

/// Runs a copy of gin-tests in `folder`, beside these of its libraries.
fn copy_in(folder: &str, libraries: &str, args: &str) -> Job {
    let copy = format!(
        r#"mkdir "{folder}"; cp "$1" "{folder}"; for it in {libraries}; do ln -s "$1-$it" "{folder}"; done
        shift; set -- "{folder}/gin-tests" "$@""#
    );
    Job::new(1, &format!("exec --nic soft-ib {args}")).prologue(&copy)
}

#[test]
fn a_copy_that_lacks_a_library_says_so() {
    for (libraries, missing) in [("plugin node", "verbs"), ("plugin verbs", "node")] {
        let message = format!("bin/gin-tests-{missing} is missing");
        copy_in("bin", libraries, "true").exits(2).complains(&[&message]);
    }
}

#[test]
fn a_copy_whose_path_has_a_space_and_a_colon_works() {
    let job = copy_in("my bin:1", "plugin node verbs", "./both");
    let job =
        job.compiled("user", USER, &["-libverbs"]).script("both", "uname -n; ./user transfer a a");
    assert_eq!(job.exits(0).read("stdout"), format!("gin-tests-node-0\n{INTACT}"));
}

#[test]
fn the_cuda_driver_maps_doorbell_pages_and_its_dma_bufs_are_followed_however_it_is_found() {
    let job = Job::new(1, "")
        .compiled("driver", include_str!("pretend_driver.c"), &SHARED)
        .compiled("user", include_str!("driver_user.c"), &["-libverbs", "-lmlx5", "-ldl"]);
    let used = ["dlsym", "first", "second", "asked for"]
        .map(|way| format!("{way}: doorbell 0, other memory 1, region 1\n"));
    assert_eq!(
        run(&job, "-- ./user"),
        [used.concat() + "outcome 7, missing 1\nnext 1\n", "".into()]
    );
}

/// `gin-tests-verbs` stands before `free`, to see registered memory go.
#[test]
fn a_program_may_bring_its_own_allocator() {
    let allocator = include_str!("own_allocator.c");
    let job = Job::new(1, "")
        .file("allocator.c", allocator)
        .compiled("within", USER, &["allocator.c", "-libverbs"])
        .compiled("liballocator.so", allocator, &SHARED)
        .compiled("beside", USER, &["./liballocator.so", "-libverbs"]);
    for program in ["within", "beside"] {
        let args = format!("-- ./{program} transfer {program} {program}");
        assert_eq!(run(&job, &args), [INTACT, ""]);
    }
}
