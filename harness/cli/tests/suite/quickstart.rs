//! `ci/quickstart` on a GPU host, in a copy whose build and downloads are pretended.

use std::fs;

use crate::job::{Job, launcher, project_file};
use crate::pretend_gpu::with_libraries;

const CARGO: &str = r#"mkdir -p target/release
for each in gin-tests gin-tests-{node,plugin,probe,verbs,cuda,hip}; do cp bin/$each target/release || touch target/release/$each; done"#;
const PYTHON: &str = r#"[ "$2" = "import pip" ] && exit
[ "$2" = pip ] || exit 1
echo "$9" >>downloads
mkdir -p "$8/nvidia" && cp -r wheel "$8/nvidia/nccl""#;

fn host() -> Job {
    let mut job = with_libraries("", &[("wheel", 32)], "");
    for script in ["ci/lib.sh", "ci/quickstart"] {
        job = job.file(script, fs::read(project_file(script)).unwrap());
    }
    job.script("bin/cargo", &format!("exec bash -c '{CARGO}' 2>/dev/null"))
        .script("bin/python3", PYTHON)
        .script("bin/mpirun", &format!(r#"exec {} "$@""#, launcher()))
        .script("bin/nvcc", r#"[ "$3" != --version ] || echo "release 12.8, V12.8.93""#)
        .env("CUDA_LIBRARY_PATH", "unused")
}

fn quickstart(job: &Job, args: &str) -> String {
    let script = format!("PATH=$PWD/bin:$PATH CARGO_TARGET_DIR= bash ci/quickstart {args}");
    let (status, stdout, stderr) = job.alone(&script);
    assert_eq!(status, 0, "{stdout}{stderr}");
    stdout
}

#[test]
fn a_host_whose_gpu_or_nic_is_missing_gets_a_stand_in_and_the_reason() {
    let vanished = host().file("dev/nvidiactl", "");
    fs::remove_file(vanished.path("dev/nvidia0")).unwrap();
    let said = quickstart(&vanished, "put::offsets");
    for part in ["though its driver is loaded", "./gin-tests --target reference put::offsets"] {
        assert!(said.contains(part), "{said}");
    }
    assert_eq!(vanished.read("downloads"), "");
    let said = quickstart(&host().with_card("0x15b3", "0x020700"), "put::offsets");
    for part in ["has no RDMA device", "./gin-tests --nic soft-ib put::offsets", "target nccl"] {
        assert!(said.contains(part), "{said}");
    }
}

#[test]
fn a_host_with_no_nccl_gets_one_that_fits_its_cuda_and_keeps_it() {
    let job = host();
    quickstart(&job, "--target reference --device host put::offsets");
    assert_eq!(job.read("downloads"), "");
    for is_first in [true, false] {
        let said = quickstart(&job, "put::offsets");
        assert_eq!(said.contains("no NCCL, so 2.32.7 was put in"), is_first, "{said}");
        assert!(said.contains("target nccl") && said.contains("1 passed"), "{said}");
        assert_eq!(job.read("downloads"), "nvidia-nccl-cu12==2.32.7\n");
    }
}
