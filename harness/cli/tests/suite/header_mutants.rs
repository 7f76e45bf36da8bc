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
    let args = "mutants --headers --lib nccl cooperative::meet_shadow put::offsets";
    let job = with_libraries(args, &[("nccl", 32)], "").file(HEADER, TEXT).script("bin/nvcc", NVCC);
    let job = job.exits(0);
    let results: Value =
        serde_json::from_str(&job.read("results/latest-header-mutants.json")).unwrap();
    let verdicts =
        results["mutants"].as_array().unwrap().iter().map(|it| it["verdict"].as_str().unwrap());
    assert_eq!(Vec::from_iter(verdicts), ["survived", "same-code", "not-reached"]);
    assert_eq!(results["mutants"][0]["cases"], serde_json::json!(["cooperative::meet_shadow"]));
    let said = job.read("stdout");
    assert!(
        said.contains("survivor: nccl_device/impl/gin__funcs.h:1: drop-sync: coop.sync()"),
        "{said}"
    );
    assert!(said.contains("3 mutants: 0 caught, 1 survived, 1 with the same"), "{said}");
    assert_eq!(job.read(HEADER), TEXT);
}

#[test]
fn the_reference_has_no_headers_to_break() {
    Job::new(2, "mutants --headers")
        .exits(2)
        .complains(&["--headers needs a GPU and a vendor's library"]);
}
