//! The mutants check itself. CI also runs it over the whole suite.

use gin_api::Fault;
use serde_json::Value;
use strum::VariantArray;

use crate::job::{EXECUTABLE, Job};

fn matrix(job: &Job) -> Value {
    serde_json::from_str(&job.read("results/latest-mutants.json")).unwrap()
}

#[test]
fn every_case_claims_a_fault_and_every_fault_is_claimed() {
    let cases = gin_cases::all();
    assert!(cases.iter().all(|case| !case.catches.is_empty()));
    assert!(
        Fault::VARIANTS.iter().all(|fault| cases.iter().any(|case| case.catches.contains(fault)))
    );
}

#[test]
fn it_starts_its_own_job_and_writes_the_matrix() {
    let job = Job::new(1, "");
    let output = job
        .command(EXECUTABLE)
        .args(["mutants", "reduce_scatter_sum", "--repeat", "2"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8(output.stdout).unwrap().contains("flip-bit (mismatch, 2 of 2)"));
    assert_eq!(matrix(&job)["cases"][0]["faults"]["flip-bit"]["caught"], 2);
}

#[test]
fn a_fault_that_escapes_fails_it() {
    // One context has no other to share its cells with.
    let job = Job::new(2, "mutants context::same_id --fault context-alias --emulate one-context");
    let escape = "context-alias escaped context::same_id in 1 of 1 runs";
    assert_eq!(matrix(&job.exits(1))["problems"][0], escape);
}

#[test]
fn a_fault_that_no_case_catches_fails_it() {
    // The cases that claim it need two ranks.
    let job = Job::new(1, "mutants --fault noop-barrier").exits(1);
    assert_eq!(matrix(&job)["problems"][0], "no case that ran caught noop-barrier");
}
