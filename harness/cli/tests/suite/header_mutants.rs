//! `mutants --headers`, with a stand-in for nvcc and the reference in place of the library.

use serde_json::Value;

use crate::job::Job;
use crate::pretend_gpu::with_libraries;

const HEADER: &str = "nccl/include/nccl_device/impl/gin__funcs.h";
const TEXT: &str = "coop.sync();\ncell.load(ord);\ncoop.sync();\n";
/// Kernels reach the first two lines, and only the first shows in their machine code.
const NVCC: &str = r#"
case "$*" in
  *-ptx*) printf '.loc 1 1 0\n.loc 1 2 0\n.file 1 "edited/nccl_device/impl/gin__funcs.h"\n' > kernels.ptx ;;
  *kernels.bin) head -n 1 edited/nccl_device/impl/gin__funcs.h > kernels.bin ;;
esac
"#;

#[test]
fn survivors_are_listed_by_file_and_line_and_the_library_stays_as_it_was() {
    let args = "mutants --headers --logic 0 --lib nccl cooperative::meet_shadow put::offsets";
    let job = with_libraries(args, &[("nccl", 32)], "").file(HEADER, TEXT).script("bin/nvcc", NVCC);
    let job = job.exits(0);
    let results: Value =
        serde_json::from_str(&job.read("results/latest-header-mutants.json")).unwrap();
    let verdicts =
        results["mutants"].as_array().unwrap().iter().map(|it| it["verdict"].as_str().unwrap());
    assert_eq!(Vec::from_iter(verdicts), ["survived", "same-code", "not-reached"]);
    assert_eq!(results["mutants"][0]["cases"], serde_json::json!(["cooperative::meet_shadow"]));
    let said = job.read("stdout");
    assert!(said.contains("survivor: gin__funcs.h:1:1: drop-sync: coop.sync()"), "{said}");
    assert!(said.contains("3 mutants: 0 caught, 1 survived, 1 with the same"), "{said}");
    assert_eq!(job.read(HEADER), TEXT);
}

/// Only the interpreter's part for a put reaches these, and not the last line. The first does not
/// compile when it is broken.
const LOGIC: &str = "if (unusual) {}\nif (a) {}\nif (b) {}\nif (c) {}\nif (unreached) {}\n";
const NVCC_OF_LOGIC: &str = r#"
file=nccl_device/gin/proxy/queue.h
for last; do :; done
: > "$last"
grep -qs interpreter/put.cu generated.cu && [ -d edited ] || exit 0
case "$last" in
  kernels.ptx) { printf '.loc 1 %s 0\n' 1 2 3 4; echo ".file 1 \"edited/$file\""; } > "$last" ;;
  *) ! grep -qF '!(unusual)' "edited/$file" && cp "edited/$file" "$last" ;;
esac
"#;

#[test]
fn a_seeded_sample_of_logic_is_broken_for_the_scripts_that_reach_it() {
    let lines_broken = |flags: &str| {
        let job =
            with_logic(&format!("--logic-only {flags} --exact put::offsets signal::no_payload"));
        let job = job.exits(0);
        let results = job.json("results/latest-header-mutants.json");
        let of_logic = results["mutants"].as_array().unwrap().iter().map(|mutant| {
            assert_eq!(mutant["mutation"], "negate-condition");
            assert_eq!(mutant["cases"], serde_json::json!(["put::offsets"]));
            mutant["line"].as_u64().unwrap()
        });
        Vec::from_iter(of_logic)
    };
    let mut all = lines_broken("--nic soft");
    assert_eq!(lines_broken("--nic soft --logic 2"), all[..2]);
    assert_ne!(lines_broken("--nic soft --seed 2"), all);
    all.sort_unstable();
    assert_eq!(all, [2, 3, 4]);
}

fn with_logic(args: &str) -> Job {
    let job = with_libraries(&format!("mutants --headers --lib nccl {args}"), &[("nccl", 32)], "");
    let job = job.script("bin/nvcc", NVCC_OF_LOGIC).file(HEADER, "coop.sync();\n");
    job.file("nccl/include/nccl_device/gin/proxy/queue.h", LOGIC)
}

#[test]
fn a_mutant_can_be_named_and_tried_on_its_likeliest_cases_alone() {
    let cases = "--nic soft --exact put::zero_bytes put::offsets put::to_self";
    let job = with_logic(&format!("--mutant queue.h:3:5 --max-cases 1 {cases}")).exits(0);
    let results = job.json("results/latest-header-mutants.json");
    let [mutant] = &results["mutants"].as_array().unwrap()[..] else { panic!("{results}") };
    assert_eq!((&mutant["original"], &mutant["untried"]), (&"b".into(), &2.into()));
    assert_eq!(mutant["cases"].as_array().unwrap().len(), 1);
    job.then(&format!("mutants --headers --lib nccl --mutant queue.h:3:6 {cases}"))
        .exits(2)
        .complains(&["nccl-2.32.7 has no mutant at queue.h:3:6 for proxy"]);
}

#[test]
fn the_reference_has_no_headers_to_break() {
    Job::new(2, "mutants --headers")
        .exits(2)
        .complains(&["--headers needs a GPU and a vendor's library"]);
}
