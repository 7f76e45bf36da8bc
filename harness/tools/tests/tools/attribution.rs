//! What a failure follows and what it points at, for results made up for the purpose.

use gin_tools::matrix::attribution::{Attribution, Observation, attribute};
use gin_tools::matrix::blame::blame;
use gin_tools::matrix::column::Configuration;
use itertools::{Itertools, iproduct};

struct Run {
    configuration: Configuration,
    job: String,
    failed: bool,
}

fn run(release: &str, backend: &str, nic: &str, failed: bool) -> Run {
    let configuration =
        Configuration { release: release.into(), nic: nic.into(), backend: backend.into() };
    Run { configuration, job: String::new(), failed }
}

/// Each run is `RELEASE BACKEND NIC ok|FAIL [JOB]`, and commas separate them.
fn runs(text: &str) -> Vec<Run> {
    let parse = |text: &str| {
        let words = text.split_whitespace().collect_vec();
        assert!(["ok", "FAIL"].contains(&words[3]), "{text}");
        Run { job: words[4..].join(" "), ..run(words[0], words[1], words[2], words[3] == "FAIL") }
    };
    text.split(',').map(parse).collect()
}

/// Three releases, two backends and two NICs, in every combination.
fn full(fails: impl Fn(&str, &str, &str) -> bool) -> Vec<Run> {
    iproduct!(["a", "b", "c"], ["proxy", "gdaki"], ["system", "soft-ib"])
        .map(|(release, backend, nic)| run(release, backend, nic, fails(release, backend, nic)))
        .collect()
}

fn observe(runs: &[Run]) -> Vec<Observation<'_>> {
    runs.iter()
        .map(|it| Observation { configuration: &it.configuration, job: &it.job, failed: it.failed })
        .collect()
}

fn follows(runs: &[Run]) -> String {
    attribute(&observe(runs)).unwrap().to_string()
}

fn points_at(runs: &[Run]) -> Vec<String> {
    blame(&observe(runs)).iter().map(ToString::to_string).collect()
}

#[test]
fn no_failure_needs_no_explanation() {
    assert_eq!(attribute(&[]), None);
    assert_eq!(attribute(&observe(&full(|_, _, _| false))), None);
}

#[test]
fn one_axis() {
    assert_eq!(follows(&full(|release, _, _| release != "c")), "It follows the release (a, b).");
    assert_eq!(follows(&full(|_, it, _| it == "gdaki")), "It follows the backend (gdaki).");
    assert_eq!(follows(&full(|_, _, nic| nic == "system")), "It follows the NIC (system).");
}

#[test]
fn a_combination_names_no_more_axes_than_it_needs() {
    assert_eq!(
        follows(&full(|release, backend, _| release != "a" && backend == "gdaki")),
        "It follows the release (b, c) and the backend (gdaki) together."
    );
    assert_eq!(
        follows(&full(|release, backend, nic| (release, backend, nic) == ("b", "proxy", "system"))),
        "It follows the release (b) and the backend (proxy) and the NIC (system) together."
    );
}

#[test]
fn everywhere_says_what_was_never_varied() {
    assert_eq!(follows(&full(|_, _, _| true)), "It fails everywhere that it ran, in 12 runs.");
    assert_eq!(
        follows(&runs("a proxy soft FAIL, b proxy soft FAIL")),
        "It fails everywhere that it ran, in 2 runs, but those cover only one backend and one NIC."
    );
}

#[test]
fn one_configuration_tells_nothing() {
    for text in ["a proxy soft FAIL", "a proxy soft FAIL, a proxy soft FAIL"] {
        assert_eq!(attribute(&observe(&runs(text))), Some(Attribution::Alone));
    }
}

#[test]
fn axes_that_change_together_cannot_be_told_apart() {
    assert_eq!(
        follows(&runs("a proxy soft ok, a gdaki soft-ib FAIL")),
        "It follows the backend (gdaki), or the NIC (soft-ib); the data cannot tell which."
    );
}

#[test]
fn a_backend_that_ran_on_one_nic_may_need_that_nic() {
    assert_eq!(
        follows(&runs("a proxy soft ok, a proxy soft-ib ok, a gdaki soft-ib FAIL")),
        "It follows the backend (gdaki). There it ran with only one NIC (soft-ib), which may matter too."
    );
}

#[test]
fn a_larger_job_is_not_taken_for_the_nic() {
    let runs = runs("a proxy soft-ib ok 2 ranks, a proxy system FAIL 16 ranks");
    assert_eq!(
        follows(&runs),
        "It follows the NIC (system), or the job (16 ranks); the data cannot tell which."
    );
    assert_eq!(points_at(&runs), [""; 0]);
}

#[test]
fn scattered_and_contradictory_results_have_no_pattern() {
    let crossed = full(|release, backend, _| (release == "a") == (backend == "proxy"));
    assert_eq!(attribute(&observe(&crossed)), Some(Attribution::NoPattern));
    let twice = runs("a proxy soft FAIL, a proxy soft ok, b proxy soft ok");
    assert_eq!(attribute(&observe(&twice)), Some(Attribution::Unsteady));
}

/// Every way in which eight configurations can pass, fail or not run.
#[test]
fn an_explanation_always_predicts_the_results_that_it_came_from() {
    let places = iproduct!(["a", "b"], ["proxy", "gdaki"], ["system", "soft"]).collect_vec();
    let mut explained = 0;
    for results in places.iter().map(|_| [None, Some(false), Some(true)]).multi_cartesian_product()
    {
        let made = places.iter().zip(results);
        let runs =
            made.filter_map(|(it, failed)| Some(run(it.0, it.1, it.2, failed?))).collect_vec();
        let Some(Attribution::Follows { explanations, .. }) = attribute(&observe(&runs)) else {
            continue;
        };
        for (factors, run) in iproduct!(&explanations, &runs) {
            let Configuration { release, nic, backend } = &run.configuration;
            let has = |value: &&str| [release, nic, backend].iter().any(|own| own == value);
            assert_eq!(factors.iter().all(|factor| factor.values.iter().any(has)), run.failed);
        }
        explained += 1;
    }
    assert!(explained > 1000, "{explained}");
}

#[test]
fn the_fabric_and_the_library_are_told_apart_for_each_release_and_backend() {
    let runs =
        full(|release, backend, nic| backend == "gdaki" && (nic == "system" || release == "c"));
    assert_eq!(
        points_at(&runs),
        [
            "With a gdaki, b gdaki it fails on the system NIC and passes on soft-ib, which points at the fabric and not the library.",
            "With c gdaki it fails on the system NIC and on a software NIC too, which points at the library.",
        ]
    );
}

#[test]
fn the_soft_nic_alone_does_not_clear_the_library() {
    let said = points_at(&runs("a proxy system FAIL, a proxy soft ok"));
    assert!(said[0].contains("the fabric or the library's network code"), "{said:?}");
    let said = points_at(&runs("a proxy system FAIL, a proxy soft FAIL"));
    assert!(said[0].ends_with("points at the library."), "{said:?}");
    let said = points_at(&runs("a proxy system FAIL, a proxy soft ok, a proxy soft-ib FAIL"));
    assert!(said[0].ends_with("points at the library."), "{said:?}");
}

#[test]
fn nothing_is_pointed_at_without_a_like_run_on_a_software_nic() {
    for text in [
        "a gdaki system FAIL",
        "a gdaki system FAIL, a proxy soft-ib ok",
        "a gdaki system FAIL, b gdaki soft-ib ok",
        "a gdaki system ok, a gdaki soft-ib FAIL",
    ] {
        assert_eq!(points_at(&runs(text)), [""; 0], "{text}");
    }
}
