//! No secret is in any output.

use crate::job::{Job, case};

const SECRET: &str = "glcbt-64-abcdefghijklmnopqrstuvwxyz";
/// It prints the token as each worker dies, so that all but its start is in the last 8 KiB.
const LIBRARY: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int raise(int number) {
  dprintf(2, "%9000s%s%8162s", "", getenv("CI_JOB_TOKEN"), "the end");
  return kill(getpid(), number);
}
"#;

#[test]
fn a_token_reaches_no_output_from_a_url_or_across_the_cut() {
    let outputs = "--junit j.xml --html p.html --gtest_output=json:g.json --logfile log";
    let mut job = Job::new(2, "")
        .compiled("noisy.so", LIBRARY, &["-shared", "-fPIC"])
        .env("CI_JOB_TOKEN", SECRET)
        .env("NCCL_PROFILER_URL", &format!("https://ci:{SECRET}@host/"))
        .env("NCCL_OTHER_URL", "https://me:hunter2@host/?api_key=hunter3")
        .env("NCCL_DEBUG_FILE", &format!("/logs/{SECRET}.txt"))
        .env("GITHUB_ACTIONS", "true")
        .prologue("export LD_PRELOAD=$PWD/noisy.so");
    for command in [
        &format!("put::offsets {outputs}"),
        "matrix put::offsets",
        "fuzz --seconds 5",
        "doctor --json d.json",
    ] {
        job = job.then(&format!("{command} --fault crash")).exits(1);
        let search = format!("grep -rlE '{}|hunter[23]' .", &SECRET[SECRET.len() - 8..]);
        assert_eq!(job.alone(&search).1, "", "{command}");
    }
    let report = job.report();
    assert_eq!(report["run"]["variables"]["NCCL_PROFILER_URL"], "https://(hidden)@host/");
    let output = case(&report, "put::offsets")["output"][0]["text"].as_str().unwrap();
    assert!(output.contains("(hidden)") && output.ends_with("the end") && output.len() <= 8 << 10);
}
