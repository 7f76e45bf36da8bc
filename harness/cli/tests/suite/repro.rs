//! `gin-tests repro`. `ci/cuda` compiles what it writes, and `ci/gpu-repro` runs it.

use crate::job::Job;

/// The part of the program that is the case's own.
fn written(job: &Job, arguments: &str) -> String {
    let (status, text, errors) = job.alone(&format!("$0 repro {arguments} --output -"));
    assert_eq!((status, &*errors), (0, ""), "{arguments}");
    text.split_once("// The case itself.").unwrap().1.to_owned()
}

#[test]
fn a_case_becomes_its_calls_and_expectations_once_for_all_ranks() {
    let text = written(&Job::new(1, ""), "counter::high_id --ranks 3");
    for part in [
        "gin0.put(world, next, dstWindow, 0, srcWindow, 0, 64, ncclGin_None{}, ncclGin_CounterInc{65536});",
        "expectBytes(ncclCoopCta(), dstWindow, 0, 64, pattern(prev, 1, 0, 4096));",
        "expectEqual(\"counter 65536 of context 0\", gin0.readCounter(65536), 1u);",
        "needs.ginCounterCount = 65537;",
        "start(3);",
    ] {
        assert_eq!(text.matches(part).count(), 1, "{part} in {text}");
    }
    assert!(!text.contains("rank =="), "{text}");
}

#[test]
fn a_cases_own_kernel_comes_without_its_neighbours_at_the_chosen_point() {
    let text = written(&Job::new(1, ""), "cooperative::put --at try=2");
    assert!(text.contains("CASE_KERNEL(block_put,") && !text.contains("block_get"), "{text}");
    assert!(text.contains("// try=2\n") && !text.contains("try=1") && !text.contains("#include"));
}

#[test]
fn a_fuzz_program_gives_each_rank_its_part() {
    let program = r#"{"format": 1, "seed": 5, "ranks": 2, "contexts": 1, "ops": [
        {"op":"put","rank":0,"peer":1,"context":0,"bytes":8,"signal":"weak","counter":false},
        {"op":"wait_signal","rank":1}]}"#;
    let job = Job::new(1, "").file("my program.json", program);
    let text = written(&job, "'my program.json'");
    let (first, second) = text.split_once("if (rank == 1)").unwrap();
    assert!(first.contains("ncclGin_WeakSignalInc{1}") && second.contains("waitSignal("), "{text}");
    let (status, _, errors) = job.alone("$0 repro my*.json --output ./my*.json");
    assert!(status == 2 && errors.contains("would replace ./my program.json"), "{errors}");
}

#[test]
fn what_cannot_be_written_is_refused_with_the_reason_and_leaves_no_file() {
    for (arguments, reason) in [
        ("put::ofsets", "the nearest are put::offsets"),
        ("setup::teams", "makes checks of its own on the host"),
        ("heap::churn", "writes a table of its own from the host"),
        ("barrier::slow_link --ranks 2", "it needs 3 ranks"),
        ("ordering::own_put --at bytes=5", "whose values are distance=0, bytes=4096"),
    ] {
        let job = Job::new(1, "");
        let (status, _, errors) = job.alone(&format!("$0 repro {arguments} --output it.cu"));
        assert!(status == 2 && errors.contains(reason) && !job.path("it.cu").exists(), "{errors}");
    }
}

#[test]
fn most_cases_can_be_written() {
    let cases = gin_cases::all();
    let written = cases
        .iter()
        .filter(|case| gin_tools::repro::source(case, None, 1, &[], "").is_ok())
        .count();
    assert!(written > 160, "{written} of {}", cases.len());
}
