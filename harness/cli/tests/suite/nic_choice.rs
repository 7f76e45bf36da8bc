//! Which soft NIC `auto` takes, and the adapter's `--link` and `--mtu`.

use serde_json::{Value, json};

use crate::job::Job;
use crate::pretend_gpu::with_libraries;

fn on_nccl(args: &str) -> Job {
    with_libraries(&format!("--lib nccl {args}"), &[("nccl", 30)], "")
}

fn network_of(job: &Job) -> Value {
    let run = &job.report()["run"];
    json!([run["nic"], run["link"], run["mtu"]])
}

#[test]
fn auto_takes_the_adapter_unless_it_cannot_do_what_is_asked() {
    let plain = on_nccl("--dry-run --json results/latest.json put::offsets").exits(0);
    assert_eq!(network_of(&plain), json!(["soft-ib", "ib", 4096]));
    let planted = plain.then("--lib nccl put::offsets --fault strong-as-weak").exits(0);
    assert_eq!(network_of(&planted), json!(["soft", null, null]));
    assert!(!planted.read("stdout").contains("--nic auto takes"), "the user has chosen that");
}

#[test]
fn where_the_adapter_cannot_run_auto_takes_the_plugin_and_says_why() {
    let without_library = on_nccl("put::offsets");
    std::fs::remove_file(without_library.path("bin/gin-tests-verbs")).unwrap();
    let old_toolkit =
        on_nccl("put::offsets").script("bin/nvcc", "echo 'tools, release 12.0, V12.0.140'");
    let without_doca = on_nccl("put::offsets").file(
        "nccl/include/nccl_device/gin/gdaki/gin_gdaki.h",
        "#include \"doca_gpunetio/doca_gpunetio_device.h\"",
    );
    for (job, why) in [
        (without_library, "gin-tests-verbs is missing"),
        (old_toolkit, "GDAKI needs CUDA 12.2"),
        (without_doca, "lacks the DOCA headers"),
    ] {
        let job = job.exits(0);
        assert_eq!(network_of(&job)[0], "soft");
        let said = job.read("stdout");
        assert!(said.contains("auto takes soft and not soft-ib: ") && said.contains(why), "{said}");
    }
}

#[test]
fn a_port_means_the_adapter_and_is_in_the_report_the_rerun_and_the_comparison() {
    // The variable would otherwise show that the machine's own network was meant.
    let job = on_nccl("put::offsets --link RoCE --mtu 1K --fault flip-bit");
    let job = job.env("NCCL_IB_HCA", "mlx5_0").exits(1);
    assert_eq!(network_of(&job), json!(["soft-ib", "roce", 1024]));
    let said = job.read("stdout");
    assert!(said.contains("soft-ib NIC (roce, MTU 1024); 2 ranks"), "{said}");
    let rerun = said.lines().find(|line| line.contains("rerun:")).unwrap();
    assert!(rerun.contains(" --link roce --mtu 1024"), "{rerun}");

    // As an earlier release wrote it.
    let mut earlier = job.report();
    earlier["run"].as_object_mut().unwrap().retain(|key, _| key != "link" && key != "mtu");
    let job = job.file("earlier.json", earlier.to_string());
    let (_, compared, _) = job.alone(r#""$0" compare earlier.json results/latest.json"#);
    let caveat = "the ports differ: ib with an MTU of 4096, then roce with an MTU of 1024";
    assert!(compared.contains(caveat), "{compared}");
}

#[test]
fn a_port_is_refused_where_it_cannot_apply() {
    let job = Job::new(1, "");
    for (args, complaint) in [
        ("--nic soft --link roce", "--link describes the port of --nic soft-ib, and cannot apply"),
        ("exec --nic system --mtu 1024 true", "--mtu describes the port of --nic soft-ib"),
        ("exec --mtu 1500 true", "expected 256, 512, 1024, 2048 or 4096"),
        ("exec --link ethernet true", "ib, ib-grh, roce"),
        ("--link roce", "soft-ib, on which the reference does not run"),
    ] {
        let (status, _, stderr) = job.alone(&format!(r#""$0" {args}"#));
        assert!(status == 2 && stderr.contains(complaint), "{args}: {status}: {stderr}");
    }
}

#[test]
fn the_doctor_objects_to_a_port_that_the_release_cannot_use_and_so_does_a_failed_start() {
    const BLOCKER: &str = "mlx5_soft:1 requires a global routing header";
    let job = Job::new(2, "doctor --link ib-grh").with_nccl(23007);
    let header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n#define NCCL_PATCH 7\n";
    let job = job.file("nccl/include/nccl.h", header).with_gpus(&json!([{"model": "Pretend"}]));
    let library = format!("{}-verbs", crate::job::EXECUTABLE);
    std::fs::copy(library, job.path("bin/gin-tests-verbs")).unwrap();
    let job = job.exits(1);
    assert!(job.read("stdout").contains(BLOCKER), "{}", job.read("stdout"));
    job.then("--link ib-grh put::offsets").exits(2).complains(&["does not start", BLOCKER]);
}

#[test]
fn repro_puts_the_network_into_its_command() {
    let script = r#""$0" repro put::offsets --output - --link roce --backend gdaki"#;
    let (_, program, _) = Job::new(1, "").alone(script);
    assert!(program.contains("gin-tests exec --link roce --backend gdaki -- ./repro"), "{program}");
}
