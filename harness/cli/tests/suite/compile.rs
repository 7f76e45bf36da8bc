//! The kernel cache, with a stand-in for nvcc that logs its runs, and each interpreter that it makes.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use gin_api::Backend;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::job::{EXECUTABLE, Job, wait_until};

const NVCC: &str = r#"
[ "$1" = --version ] && exec echo "Cuda compilation tools, release ${CUDA:-13.0}, V${CUDA:-13.0}.1"
[ "$1" = --list-gpu-code ] && exec printf 'sm_90\nsm_100\n'
[ $# = 1 ] && exit
echo "$@" >> "$GIN_TESTS_SYSROOT/runs"
[ -e "$GIN_TESTS_SYSROOT/broken" ] && { echo "gin.h(7): error: no such member" >&2; exit 1; }
while [ "$1" != -o ]; do shift; done
printf half > "$2"
if [ "$2" = script.bin ]; then
  echo built >> "$GIN_TESTS_SYSROOT/log"
  sleep "${PAUSE:-0.3}"
fi
printf whole > "$2"
"#;

fn machine(minor: u32) -> Job {
    Job::new(1, "")
        .script("bin/nvcc", NVCC)
        .file("nccl/lib/libnccl.so.2", "")
        .file(
            "nccl/include/nccl.h",
            format!("#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n#define NCCL_PATCH 7\n"),
        )
        .file("nccl/include/nccl_device.h", "")
        .file("nccl/include/nccl_device/gin.h", "")
}

fn compiler(job: &Job) -> Command {
    let mut command = job.command(EXECUTABLE);
    command
        .args(["compile", "--arch", "90", "--lib", "nccl", "--backend", "proxy", "put::offsets"])
        .env("CUDA_HOME", job.folder.path());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The path of the kernel, which must be whole.
fn kernel_of(output: std::process::Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let path = String::from_utf8(output.stdout).unwrap().trim().to_owned();
    assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
    path
}

fn builds(job: &Job) -> usize {
    job.read("log").lines().count()
}

#[test]
fn concurrent_ranks_build_once() {
    let job = machine(32);
    let ranks: Vec<_> = (0..6).map(|_| compiler(&job).spawn().unwrap()).collect();
    ranks.into_iter().for_each(|rank| drop(kernel_of(rank.wait_with_output().unwrap())));
    assert_eq!(builds(&job), 1);
}

#[test]
fn a_killed_build_leaves_nothing_that_is_used() {
    let job = machine(32);
    let mut first = compiler(&job).env("PAUSE", "60").process_group(0).spawn().unwrap();
    wait_until("the build to start", 30, || builds(&job) == 1);
    kill_process_group(Pid::from_child(&first), Signal::KILL).unwrap();
    first.wait().unwrap();
    kernel_of(compiler(&job).output().unwrap());
    let mut entries = fs::read_dir(job.path("cache/gin-tests")).unwrap();
    assert!(!entries.any(|entry| entry.unwrap().file_name().to_str().unwrap().contains("partial")));
}

#[test]
fn a_damaged_entry_or_a_changed_header_or_flag_is_rebuilt() {
    let job = machine(32);
    let first = kernel_of(compiler(&job).output().unwrap());
    fs::write(&first, "wh").unwrap();
    assert_eq!(kernel_of(compiler(&job).output().unwrap()), first);
    let job = job.file("nccl/include/nccl_device/gin.h", "// changed");
    assert_ne!(kernel_of(compiler(&job).output().unwrap()), first);
    kernel_of(compiler(&job).env("NVCC_APPEND_FLAGS", "-G").output().unwrap());
    assert_eq!(builds(&job), 4);
}

#[test]
fn a_toolkit_that_would_leave_out_a_backend_or_lacks_the_architecture_is_refused() {
    let job = machine(32);
    let compile = |cuda, flags: &str, backend| {
        let mut command = job.command(EXECUTABLE);
        command.args(["compile", "put::offsets", "--lib", "nccl"]).args(flags.split(' '));
        command.env("CUDA_HOME", job.folder.path()).env("PAUSE", "0");
        command.env("CUDA", cuda).env("NCCL_GIN_TYPE", backend).output().unwrap()
    };
    for (cuda, flags, part) in [
        (
            "12.1",
            "--arch 90",
            "CUDA 12.1, and NCCL's hardware backends, such as GDAKI, need CUDA 12.2",
        ),
        ("11.8", "--arch 90 --nic soft-ib", "CUDA 11.8, and"),
        (
            "12.8",
            "--arch 103",
            "CUDA 12.8 cannot build for the architecture sm_103, only for sm_90, sm_100",
        ),
    ] {
        let output = compile(cuda, flags, "");
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && stderr.contains(part), "{stderr}");
    }
    assert_eq!(builds(&job), 0);
    kernel_of(compile("12.1", "--arch 90 --nic soft", ""));
    kernel_of(compile("12.1", "--arch 90", "2"));
    kernel_of(compile("12.2", "--arch 90a", ""));
}

#[test]
fn only_the_selected_cases_code_is_compiled_and_only_case_kernels_have_other_backends() {
    let job = machine(32);
    let compile = |filters: &str| {
        let _ = fs::remove_file(job.path("runs"));
        let mut command = job.command(EXECUTABLE);
        command.args(["compile", "--arch", "90", "--lib", "nccl", "--backend", "gdaki"]);
        command.args(filters.split(' ')).env("CUDA_HOME", job.folder.path()).env("PAUSE", "0");
        let output = command.output().unwrap();
        let progress = String::from_utf8(output.stderr.clone()).unwrap();
        kernel_of(output);
        (job.read("runs"), progress)
    };
    let (runs, progress) = compile("put::offsets");
    let made =
        |runs: &str, name: &str| runs.lines().find(|it| it.ends_with(name)).map(str::to_owned);
    let put = made(&runs, "-o put.cubin").unwrap();
    assert!(put.contains("PROXY_ENABLE=0") && !put.contains("GDAKI_ENABLE=0"), "{put}");
    assert!(
        !runs.contains("barrier") && !runs.contains("kernels.bin") && !runs.contains("-O"),
        "{runs}"
    );
    assert!(progress.starts_with("compiling kernels: 0 of "), "{progress}");
    assert_eq!(compile("put::offsets"), Default::default());

    let (runs, _) = compile("cooperative::put barrier::gin");
    let own = made(&runs, "-o kernels.bin").unwrap();
    assert!(!own.contains("PROXY_ENABLE=0") && !own.contains("GDAKI_ENABLE=0"), "{own}");
    assert!(made(&runs, "-o put.cubin").is_none() && runs.contains("gin_barrier.cubin"), "{runs}");
    assert!(made(&runs, "-o script.bin").unwrap().contains("put.cubin"), "cached parts are linked");
}

#[test]
fn headers_without_doca_compile_for_the_proxy_and_refuse_gdaki() {
    let folder = "nccl/include/nccl_device/gin/gdaki";
    let doca = "doca_gpunetio/doca_gpunetio_device.h";
    let leaves_out_gdaki = |job: &Job| {
        let _ = fs::remove_file(job.path("runs"));
        kernel_of(compiler(job).arg("cooperative::put").output().unwrap());
        let own_kernel =
            job.read("runs").lines().find(|it| it.ends_with("kernels.bin")).unwrap().to_owned();
        let install =
            gin_targets::nccl::Install::find(gin_device::Vendor::Nvidia, Some(&job.path("nccl")));
        let [proxy, gdaki] =
            [Backend::PROXY, Backend::GDAKI].map(|it| install.as_ref().unwrap().check_taken(it));
        assert!(proxy.is_ok());
        let is_refused = gdaki.is_err_and(|why| why.to_string().contains("lacks the DOCA headers"));
        (own_kernel.contains("-DNCCL_GIN_GDAKI_ENABLE=0"), is_refused)
    };
    let job = machine(28).file(&format!("{folder}/gin_gdaki.h"), format!("#include \"{doca}\"\n"));
    assert_eq!(leaves_out_gdaki(&job), (true, true));
    assert_eq!(leaves_out_gdaki(&job.file(&format!("{folder}/{doca}"), "")), (false, false));
}

#[test]
fn releases_outside_the_known_range() {
    kernel_of(compiler(&machine(40)).output().unwrap());
    for (job, parts) in [
        (
            machine(40).file("broken", ""),
            ["2.40.7, which is newer", "gin.h(7): error: no such member"],
        ),
        (machine(27), ["2.27.7", "GIN came in 2.28.7"]),
    ] {
        let output = compiler(&job).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(parts.iter().all(|part| stderr.contains(part)), "{stderr}");
    }
}
