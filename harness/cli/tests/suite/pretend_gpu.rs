//! A job that takes itself to have a GPU and releases of NCCL. Its GPU worker is a script that runs
//! the reference on the CPU, so all above the worker is as it is with the real library.

use std::fs;

use crate::job::{EXECUTABLE, Job};

const WORKER: &str = r#"
[ "$1" = --gpus ] && exec echo '[{"model": "Pretend"}]'
exec "$(dirname "$0")/gin-tests" "$1" "$2" reference
"#;

/// Each of `libraries` is a folder, and the minor version of the release 2.MINOR.7 that it holds.
/// `prologue` is as for [`Job::prologue`].
pub fn with_libraries(args: &str, libraries: &[(&str, u32)], prologue: &str) -> Job {
    let prologue = format!("shift; set -- \"$PWD/bin/gin-tests\" \"$@\"\n{prologue}");
    let mut job = Job::new(2, args).file("dev/nvidia0", "").prologue(&prologue);
    job = job.script("bin/nvcc", "").script("bin/gin-tests-cuda", WORKER);
    fs::copy(EXECUTABLE, job.path("bin/gin-tests")).unwrap();
    fs::copy(format!("{EXECUTABLE}-verbs"), job.path("bin/gin-tests-verbs")).unwrap();
    for (folder, minor) in libraries {
        let header =
            format!("#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH 7\n");
        job = job
            .file(&format!("{folder}/lib/libnccl.so.2"), "")
            .file(&format!("{folder}/include/nccl.h"), header)
            .file(&format!("{folder}/include/nccl_device.h"), "");
    }
    let toolkit = job.path("");
    job.env("CUDA_HOME", toolkit.to_str().unwrap())
}
