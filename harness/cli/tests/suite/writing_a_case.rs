//! The examples of `docs/writing-a-case.md` are whole files of `examples/site`, which CI builds and runs.

use std::fs;

use crate::job::project_file;

#[test]
fn each_example_is_a_whole_file_of_the_example_crate() {
    let page = fs::read_to_string(project_file("docs/writing-a-case.md")).unwrap();
    let code = |block: &'_ str| {
        Some(block.strip_prefix("rust\n").or(block.strip_prefix("cuda\n"))?.to_owned())
    };
    let shown: Vec<_> = page.split("```").filter_map(code).collect();
    let files =
        ["script.rs", "visibility.cu", "own_kernel.rs", "host_side.rs", "lib.rs", "main.rs"];
    let read = |name| fs::read_to_string(project_file("examples/site/src").join(name)).unwrap();
    assert_eq!(shown, files.map(read));
}
