//! What gin-tests says about itself: help, lists and known defects.

use serde_json::{Value, json};

use crate::job::Job;

fn output(arguments: &str) -> String {
    let (status, text, errors) = Job::new(1, "").alone(&format!("$0 {arguments}"));
    assert_eq!((status, &*errors), (0, ""), "{arguments}");
    text
}

#[test]
fn each_command_shows_its_own_flags() {
    let help = output("--help");
    assert!(
        help.contains("Usage: mpirun -np 2 gin-tests") && !help.contains("heap-overlap"),
        "{help}"
    );
    for (command, shown, hidden) in [
        ("compare", "--strict", "--target"),
        ("compile", "--lib", "--timeout"),
        ("bench", "--chaos", "--fail-fast"),
        ("exec", "--trace", "--isolate"),
        ("defects", "--expect", "--nic"),
    ] {
        let help = output(&format!("{command} --help"));
        let usage = format!("Usage: gin-tests {command}");
        assert!(help.contains(&usage) && help.contains(shown) && !help.contains(hidden), "{help}");
    }
}

#[test]
fn a_misspelt_subcommand_is_suggested() {
    Job::new(2, "docter").exits(3).complains(&["did you mean the subcommand doctor?"]);
}

#[test]
fn a_filter_in_another_tools_style_is_explained() {
    for (filter, hint) in
        [("put::*", "no wildcards"), ("put::,get::", "of its own"), ("core", "the set @core")]
    {
        let (status, _, errors) = Job::new(1, "").alone(&format!("$0 '{filter}'"));
        assert!(status == 3 && errors.contains(hint), "{errors}");
    }
}

#[test]
fn a_run_with_no_launcher_says_why_its_cases_skip() {
    assert!(output("put::offsets put::to_self").contains("This job had 1 rank"));
    assert!(!output("put::to_self").contains("This job had 1 rank"));
}

#[test]
fn a_release_has_only_the_defects_of_its_own_library() {
    let [of_nccl, of_nvshmem] = ["defects 2.32.7", "defects 3.9.1"].map(output);
    assert!(of_nccl.contains("where: nccl") && !of_nccl.contains("where: nvshmem"), "{of_nccl}");
    assert!(
        of_nvshmem.contains("where: nvshmem") && !of_nvshmem.contains("where: nccl"),
        "{of_nvshmem}"
    );
    let (status, _, errors) = Job::new(1, "").alone("$0 defects 13.0");
    assert!(status == 2 && errors.contains("--target"), "{errors}");
}

#[test]
fn lists_describe_the_cases() {
    let record: Value =
        serde_json::from_str(&output("--list --format json context::four")).unwrap();
    assert_eq!(record["name"], "context::four");
    assert!(record["description"].as_str().unwrap().starts_with("Each of four contexts"));
    assert_eq!(record["needs"], json!(["4 contexts"]));
    assert_eq!(
        record["aliases"],
        json!(["MultiContext_AllFourRoute", "Put_BasicAndOffsets_MultiContext"])
    );
    assert_eq!(record["sets"], json!(["@core", "@smoke"]));
    let text = output("--list --describe context::four");
    assert!(text.contains("Each of four contexts") && text.contains("needs: 4 contexts"), "{text}");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_gets_a_message() {
    for arguments in ["--list", "--list --describe", "--gtest_list_tests", "--help", "defects"] {
        // `true` has gone by the time that gin-tests starts.
        let closed = format!("exec 3> >(true); wait $!; $0 {arguments} >&3");
        assert_eq!(Job::new(1, "").alone(&closed), (0, String::new(), String::new()));
        let (status, _, errors) = Job::new(1, "").alone(&format!("$0 {arguments} > /dev/full"));
        assert!(
            status == 2 && errors.starts_with("error: cannot write to standard output: No space"),
            "{errors}"
        );
    }
}

#[test]
fn defects_are_listed_worst_first_for_a_release() {
    let text = output("defects 2.32.7");
    let severities = ["critical", "major", "minor"];
    let ranks =
        text.lines().filter_map(|line| severities.iter().position(|it| line.starts_with(it)));
    let ranks: Vec<_> = ranks.collect();
    assert!(ranks.is_sorted() && ranks.first() == Some(&0) && ranks.last() == Some(&2), "{text}");
    let limitations = text.lines().filter(|line| line.starts_with("limitation: ")).count();
    let total = format!("{} known defects and {limitations} limitations in 2.32.7\n", ranks.len());
    assert!(text.ends_with(&total), "{text}");
    assert!(text.contains("workaround: Keep counter ids below 65536."), "{text}");
    let fixed = "16 bits of a signal id\n  where: nccl up to 2.29.3; proxy backend";
    assert!(!text.contains(fixed) && output("defects").contains(fixed));
    let (status, _, errors) = Job::new(1, "").alone("$0 defects latest");
    assert!(status == 2 && errors.contains("not a version such as"), "{errors}");
}
