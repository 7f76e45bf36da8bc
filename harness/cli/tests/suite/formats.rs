//! JUnit XML, the web page, annotations, and googletest's flags.

use roxmltree::Document;

use crate::job::{Job, case, cases, ids_with};

const MIXED: &str =
    "--exact put::offsets put::cross_node signal::no_payload counter::local --fault drop-tail";
const KNOWN: &str = "[[defect]]\ncases = [\"counter::local\"]\ncause = 'mismatch'\nreason = \"a <b>known</b> defect of ours\"\n";

/// Each case as `suite.name`, with the names of its children.
fn outline(xml: &str) -> Vec<String> {
    let document = Document::parse(xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let line = |case: roxmltree::Node| {
        let children: String = case.children().map(|child| child.tag_name().name()).collect();
        format!(
            "{}.{} {children}",
            case.attribute("classname").unwrap(),
            case.attribute("name").unwrap()
        )
    };
    cases.map(line).collect()
}

#[test]
fn each_format_has_every_verdict() {
    let job = Job::new(2, &format!("{MIXED} --expect k.toml --junit out/j.xml --html p.html"))
        .file("k.toml", KNOWN);
    let job = job.env("GITHUB_ACTIONS", "true").exits(1);
    let xml = job.read("out/j.xml");
    assert_eq!(
        outline(&xml),
        [
            "put.offsets failure",
            "put.cross_node skipped",
            "signal.no_payload ",
            "counter.local skipped"
        ]
    );
    assert!(
        xml.contains(r#"tests="4""#)
            && xml.contains(r#"failures="1""#)
            && xml.contains("rerun: mpirun"),
        "{xml}"
    );
    let page = job.read("p.html");
    for part in [
        "<th>from 0</th><td></td><td class=\"hit\"",
        "rerun: mpirun -np 2",
        "needs 2 hosts",
        "&lt;b&gt;known",
    ] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    let stdout = job.read("stdout");
    let commands: Vec<_> = stdout.lines().filter(|line| line.starts_with("::")).collect();
    assert_eq!(commands.len(), 2, "{stdout}");
    assert!(
        commands[0].starts_with("::error title=put%3A%3Aoffsets::FAIL")
            && commands[0].contains("%0A  rerun")
    );
    assert!(commands[1].starts_with("::warning title=counter%3A%3Alocal::"));
}

#[test]
fn a_run_that_was_cut_short_is_not_green() {
    let job = Job::new(2, &format!("{MIXED} --fail-fast --junit j.xml")).exits(1);
    assert_eq!(outline(&job.read("j.xml")), ["put.offsets failure", "run.complete error"]);
}

#[test]
fn output_host_names_and_values_stay_text_and_secrets_stay_out() {
    // The library's part is played by one that is preloaded, and prints as each worker dies.
    let library = r#"
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <signal.h>
#include <unistd.h>
int raise(int number) {
  dprintf(2, "\x1b[2J\x01\xff</pre><script>]]>&\n::add-mask::x %s\n", getenv("DEPLOY_TOKEN"));
  return kill(getpid(), number);
}
"#;
    let job = Job::new(2, "put::offsets --fault crash --junit j.xml --html p.html").compiled(
        "noisy.so",
        library,
        &["-shared", "-fPIC"],
    );
    let job = job
        .env("DEPLOY_TOKEN", "s3cr3t-value")
        .env("NCCL_SECRET", "s3cr3t-too")
        .env("GITHUB_ACTIONS", "true");
    let job = job
        .prologue(r#"export LD_PRELOAD=$PWD/noisy.so NCCL_ODD="$(printf '<i>\033\377')""#)
        .exits(1);
    let report = job.report();
    assert_eq!(report["run"]["variables"]["NCCL_ODD"], "<i>\u{1b}\u{fffd}");
    assert!(
        case(&report, "put::offsets")["output"][0]["text"].as_str().unwrap().contains("<script>")
    );
    assert_eq!(outline(&job.read("j.xml")), ["put.offsets errorsystem-out"]);
    for file in ["stdout", "j.xml", "p.html", "results/latest.json", "results/latest.jsonl"] {
        let text = String::from_utf8(std::fs::read(job.path(file)).unwrap()).unwrap();
        assert!(
            text.contains("(hidden)")
                && !text.contains("s3cr3t")
                && !text.contains(['\x1b', '\x01']),
            "{file}: {text}"
        );
        assert!(
            !text.lines().any(|line| line.trim().starts_with("::add-mask")) || file == "j.xml",
            "{file}"
        );
    }
    assert!(!job.read("p.html").contains("<script>") && !job.read("p.html").contains("<i>"));

    let mut report: gin_report::report::Report = serde_json::from_value(report).unwrap();
    report.run.rank_hosts.fill("<img>\x1b\"".into());
    let rerun = &Default::default();
    let view = gin_report::view::View { report: &report, rerun, strict: false, caveat: None };
    let page = gin_report::formats::html::render(view);
    assert!(page.contains("&lt;img&gt;") && !page.contains("<img>") && !page.contains('\x1b'));
    assert_eq!(
        outline(
            &gin_report::formats::junit::render(view, &gin_report::formats::junit::by_group)
                .unwrap()
        )
        .len(),
        1
    );
}

#[test]
fn googletests_flags() {
    let filter =
        "--gtest_filter=GinMPIDeviceTests.Put_*:*.Signal_NoPayloa?-*CrossNode:*Coop*:*MultiContext";
    let listed = Job::new(2, &format!("{filter} --gtest_list_tests")).exits(0).read("stdout");
    assert_eq!(listed, "GinMPIDeviceTests.\n  Put_BasicAndOffsets\n  Signal_NoPayload\n");
    let [once, thrice] = [1, 3].map(|n| {
        Job::new(2, &format!("{filter} --gtest_repeat={n} --gtest_output=xml:out/")).exits(0)
    });
    assert_eq!(ids_with(&once.report(), "pass"), ["put::offsets", "signal::no_payload"]);
    let checks = |job: &Job| cases(&job.report())[0]["checks"].as_u64().unwrap();
    assert_eq!(checks(&thrice), 3 * checks(&once));
    assert_eq!(
        outline(&once.read("out/gin-tests.xml"))[0],
        "GinMPIDeviceTests.Put_BasicAndOffsets "
    );
    let count = |filter| {
        Job::new(1, &format!("--gtest_list_tests --gtest_filter={filter}"))
            .exits(0)
            .read("stdout")
            .matches("\n  ")
            .count()
    };
    assert_eq!(count("GinMPIDeviceTests.*"), 99);
    assert_eq!(count("-GinMPIDeviceTests.*"), gin_cases::all().len() - 29);
    Job::new(2, "--gtest_filter=Put_BasicAndOffsets").exits(3).complains(&["--gtest_list_tests"]);
}

#[test]
fn the_page_opens_with_what_failed_and_where_and_folds_the_events() {
    let job = Job::new(2, "signal::no_payload --fault drop-signal --timeout 1 --html p.html");
    let page = job.exits(1).read("p.html");
    let parts = [
        "Not passed",
        "signal::no_payload</a>: rank ",
        "Pairs of ranks",
        "Set-up",
        "<details><summary>In full",
        "its last events",
    ];
    assert!(parts.map(|part| page.find(part).expect(part)).is_sorted(), "{page}");
}

#[test]
fn the_page_shows_no_dry_run_as_a_pass_and_no_known_defect_as_a_failure() {
    let page = Job::new(2, "put::offsets --dry-run --html p.html").exits(0).read("p.html");
    assert!(page.contains("1 would run") && !page.contains("Passed"), "{page}");
    let job = Job::new(2, "--exact counter::local --fault drop-tail --expect k.toml --html p.html");
    let page = job.file("k.toml", KNOWN).exits(0).read("p.html");
    assert!(page.contains(">Passed<") && page.contains("href=\"#counter::local\""), "{page}");
    assert!(!page.contains("class=\"fail\"") && !page.contains("class=\"hit\""), "{page}");
}
