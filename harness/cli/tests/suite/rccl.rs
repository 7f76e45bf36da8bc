//! RCCL, as far as it goes without its hardware: made-up headers, a hipcc that logs its runs, and a
//! GPU worker that runs the reference on the CPU.

use std::fs;

use gin_api::{Backend, Feature};
use gin_device::Vendor;
use gin_provider::{NicKind, Offer, Situation};
use gin_targets::nccl::{Install, RCCL};
use serde_json::json;

use crate::built_in_defects::{excuses, list_of, run_of};
use crate::job::{EXECUTABLE, Job, case};

const HIPCC: &str = r#"
[ "$1" = --version ] && exec echo "${HIP_SAYS-HIP version: 7.2.53211-9999}"
echo "$@" >> "$GIN_TESTS_SYSROOT/runs"
while [ "$1" != -o ]; do shift; done
echo code > "$2"
"#;
const WORKER: &str = r#"
[ "$1" = --gpus ] && exec echo '[{"model": "Pretend", "architecture": "gfx942"}]'
env > "$GIN_TESTS_SYSROOT/environment-$$"
mv "$GIN_TESTS_SYSROOT/environment-$$" "$GIN_TESTS_SYSROOT/environment"
exec "$(dirname "$0")/gin-tests" "$1" "$2" reference
"#;
const NUMBERS: &str = "
  NCCL_NET_DEVICE_GIN_PROXY=2,
  NCCL_NET_DEVICE_GIN_GDAKI=3,
  NCCL_NET_DEVICE_GIN_ROCSHMEM_GDA=5,
  NCCL_NET_DEVICE_GIN_ANVIL_SDMA = 6, // new
";
const GDA: Backend = Backend(5);
const SDMA: Backend = Backend(6);
const TRAP: &str = "__builtin_trap();";

/// ROCm with RCCL 2.30.`patch`, whose hardware backends have no header yet.
fn rocm(args: &str, patch: u32) -> Job {
    let header =
        format!("#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n#define NCCL_PATCH {patch}\n");
    let job = Job::new(2, args)
        .script("bin/hipcc", HIPCC)
        .file("lib/librccl.so.1", "")
        .file("include/rccl/rccl.h", header)
        .file("include/nccl_device.h", "")
        .file("include/nccl_device/net_device.h", NUMBERS);
    let root = job.path("").to_str().unwrap().to_owned();
    job.env("ROCM_PATH", &root).env("HOME", &root)
}

/// Gives the backend a header with these calls, each with its body.
fn with_calls(job: Job, backend: &str, calls: &[(&str, &str)]) -> Job {
    let define = |(call, body): &(&str, &str)| {
        let name = format!("ncclGinApi_{call}<NCCL_NET_DEVICE_GIN_{}>", backend.to_uppercase());
        format!("struct {name} {{\n  static void call() {{ {body} }}\n}};\n")
    };
    let text: String = calls.iter().map(define).collect();
    job.file(&format!("include/nccl_device/gin/{backend}/gin_{backend}.h"), text)
}

fn with_gpu(job: Job) -> Job {
    let job = job.file("dev/kfd", "").script("bin/gin-tests-hip", WORKER);
    fs::copy(EXECUTABLE, job.path("bin/gin-tests")).unwrap();
    job.prologue("shift; set -- \"$PWD/bin/gin-tests\" \"$@\"")
}

fn install(job: &Job) -> Install {
    Install::find(Vendor::Amd, Some(&job.path(""))).unwrap()
}

fn offer(job: &Job, one_host: bool, virtual_nodes: bool) -> Offer {
    let situation = Situation {
        nic: NicKind::System,
        nic_library: None,
        virtual_nodes,
        shares_gpus: false,
        one_host,
        is_set: &|_| false,
    };
    RCCL.offer(&RCCL.find(Some(&job.path(""))).unwrap(), &situation).unwrap()
}

/// The defines of the interpreter, of a case's own kernel and of the host calls.
fn defines_for(job: &Job, backend: &str) -> [String; 3] {
    let command = format!("$0 compile --arch gfx942 --backend {backend} window::far_put");
    let (status, _, errors) = job.alone(&format!("rm -rf runs cache; {command}"));
    assert_eq!(status, 0, "{errors}");
    let runs = job.read("runs");
    ["script.bin", "kernels.bin", "host_calls.so"].map(|product| {
        let run = runs.lines().find(|run| run.ends_with(product)).unwrap();
        assert!(run.contains("--offload-arch=gfx942"), "{run}");
        let defines: Vec<_> = run.split(' ').filter_map(|it| it.strip_prefix("-D")).collect();
        defines.join(" ").replace("NCCL_GIN_", "").replace("_ENABLE=", "=")
    })
}

#[test]
fn kernels_get_rocms_version_and_only_their_own_hardware_backend() {
    let job = with_calls(rocm("", 4), "anvil_sdma", &[]);
    let proxy = "ROCM_VERSION=70200 PROXY=1 ROCSHMEM_GDA=0 ANVIL_SDMA=0";
    assert_eq!(defines_for(&job, "proxy"), [proxy; 3]);
    let sdma = |proxy| {
        format!(
            "ROCM_VERSION=70200 ENABLE_ROCSHMEM ENABLE_ROCSHMEM_GIN PROXY={proxy} ROCSHMEM_GDA=0 ANVIL_SDMA=1"
        )
    };
    assert_eq!(defines_for(&job, "anvil-sdma"), [sdma(0), sdma(1), proxy.into()]);

    let (status, _, errors) = job.alone("HIP_SAYS=clang $0 compile --arch gfx942 put::offsets");
    assert!(status == 2 && errors.contains("does not tell HIP's version"), "{errors}");
}

#[test]
fn backends_are_those_of_the_headers_less_nvidias() {
    let names = [(2, "proxy"), (5, "rocshmem-gda"), (6, "anvil-sdma")];
    let job = rocm("", 7);
    assert_eq!(install(&job).backends(), names.map(|(number, it)| (number, it.into())).into());
    assert!(!offer(&job, true, false).is_backend(GDA, Backend::EFA_GDA));
}

#[test]
fn a_backend_that_no_kernel_can_be_built_for_is_refused() {
    let header = "include/nccl_device/gin/rocshmem_gda/gin_rocshmem_gda.h";
    let job = rocm("", 4).file(header, "#include \"queue_pair_device.h\"\n");
    assert_eq!(offer(&job, true, false).backends, [2]);
    assert!(install(&job).check_taken(Backend::PROXY).is_ok());
    for (backend, name, why) in
        [(GDA, "rocshmem-gda", "needs rocSHMEM"), (SDMA, "anvil-sdma", "header is missing")]
    {
        let taken = install(&job).check_taken(backend).unwrap_err().to_string();
        assert!(taken.contains(name) && taken.contains(why), "{taken}");
        let (status, _, errors) = job.alone(&format!("$0 compile --arch gfx942 --backend {name}"));
        assert!(status == 2 && errors.contains(why), "{errors}");
    }
}

#[test]
fn sdma_is_offered_only_to_one_node() {
    let job = with_calls(with_calls(rocm("", 4), "anvil_sdma", &[]), "rocshmem_gda", &[]);
    assert_eq!(offer(&job, true, false).backends, [2, 5, 6]);
    for mut offer in [offer(&job, false, false), offer(&job, true, true)] {
        assert_eq!(offer.backends, [2, 5]);
        let chosen = offer.choose_backend("anvil-sdma", NicKind::System, &Default::default());
        assert!(chosen.unwrap_err().to_string().contains("within one node"));
    }
}

#[test]
fn a_backend_lacks_what_its_header_leaves_out_or_traps_in() {
    use Feature::{FlushAsync, Get, StrongSignals, VaSignals};
    let whole = [("Get", ""), ("FlushAsync", ""), ("Wait", ""), ("Put", "signal.vaSignal;")];
    for (patch, calls, lacks) in [
        (4, &whole[..], &[][..]),
        (4, &[], &[Get, FlushAsync, VaSignals]),
        (7, &[("Get", TRAP), ("FlushAsync", ""), ("Wait", "")], &[Get]),
        (7, &[("Get", ""), ("FlushAsync", ""), ("Wait", TRAP)], &[FlushAsync]),
        (7, &[whole[0], whole[1], whole[2], ("SupportsStrongSignal", "return true;")], &[]),
        (7, &[("SupportsStrongSignal", "return false;")], &[Get, FlushAsync, StrongSignals]),
    ] {
        let job = with_calls(rocm("", patch), "rocshmem_gda", calls);
        let offer = offer(&with_calls(job, "proxy", &[]), true, false);
        assert_eq!(offer.backend_lacks[&5], lacks, "2.30.{patch} with {calls:?}");
        assert_eq!(offer.backend_lacks[&2], []);
    }
}

#[test]
fn contexts_that_share_their_cells_count_as_one() {
    let job = with_calls(with_calls(rocm("", 4), "proxy", &[]), "anvil_sdma", &[("Put", "")]);
    let job = with_calls(job, "rocshmem_gda", &[("Put", "ctx.contextId;")]);
    let install = install(&job);
    assert_eq!([Backend::PROXY, GDA, SDMA].map(|it| install.distinct_contexts(it, 4)), [4, 4, 1]);
}

/// The reference takes backend 2, so here that is GDA's number.
#[test]
fn a_case_skips_if_the_backend_that_was_taken_lacks_its_feature() {
    let job = rocm("--exact put::offsets get::sizes signal::va", 4)
        .file("include/nccl_device/net_device.h", "NCCL_NET_DEVICE_GIN_ROCSHMEM_GDA=2,\n");
    let report = with_gpu(with_calls(job, "rocshmem_gda", &[("Get", TRAP)])).exits(0).report();
    assert_eq!(case(&report, "put::offsets")["status"], "pass");
    for id in ["get::sizes", "signal::va"] {
        let skipped = case(&report, id).to_string();
        assert!(skipped.contains("which the rocshmem-gda backend lacks here"), "{skipped}");
    }
}

#[test]
fn workers_get_rccls_variables_unless_the_user_has_set_them() {
    let names = ["NCCL_DMABUF_ENABLE", "NCCL_IB_MERGE_NICS", "HSA_NO_SCRATCH_RECLAIM"];
    let in_worker = |job: &Job| {
        let text = job.read("environment");
        let value = |name| text.lines().find_map(|it| it.strip_prefix(&format!("{name}=")));
        json!(names.map(value))
    };
    let job = with_gpu(rocm("--exact put::offsets", 4)).env(names[2], "").exits(0);
    assert_eq!(in_worker(&job), json!(["1", "0", "1"]));

    let job = job.env(names[2], "0").file(".nccl.conf", "NCCL_DMABUF_ENABLE=0\n");
    let job = job.file(".rccl.conf", "NCCL_IB_MERGE_NICS=1\n").exits(0);
    assert_eq!(in_worker(&job), json!(["1", null, "0"]));
}

#[test]
fn a_sites_network_settings_do_not_reach_a_worker_on_the_soft_nic() {
    let site = "NCCL_NET=gIB\nNCCL_NET_PLUGIN=site\nNCCL_GIN_PLUGIN=site\nNCCL_IB_TC=52\n";
    let job = with_gpu(rocm("--nic soft --exact put::offsets", 4)).file(".rccl.conf", site);
    let job = job.env("NCCL_IB_PKEY", "1").env("NCCL_SOCKET_IFNAME", "eth7").exits(0);
    let text = job.read("environment");
    let value = |name| text.lines().find_map(|it| it.strip_prefix(&format!("{name}=")));
    for (name, expected) in [
        ("NCCL_NET", Some("Socket")),
        ("NCCL_NET_PLUGIN", Some("none")),
        ("NCCL_GIN_PLUGIN", Some("STATIC_PLUGIN")),
        ("NCCL_IB_PKEY", Some("")),
        ("NCCL_SOCKET_IFNAME", Some("lo")),
        // The library still reads this one from the file.
        ("NCCL_IB_TC", None),
    ] {
        assert_eq!(value(name), expected, "{name}");
    }
}

#[test]
fn its_list_excuses_what_the_emulator_showed_of_nccls_defects_and_nothing_else() {
    let (known, run) = (list_of(RCCL), run_of("rccl", "2.30.4", "soft", "proxy"));
    let check = |message: &str| json!({ "kind": "check", "message": message });
    let hang = |wanted: u64, seen: u64| json!({ "kind": "hang", "wait": "cell", "cell": "signal", "index": 1, "wanted": wanted, "seen": seen });
    let misrouted = json!({ "kind": "wrong_bytes", "window": "dst", "offset": 0, "wrong": 1021 });
    let contexts = json!({ "kind": "check", "what": "ginContextCount without a connection" });
    let leak = json!({ "kind": "leak", "resource": "file descriptors" });
    for (id, finding, is_listed) in [
        ("graph::register_in_capture", check("ncclCommWindowRegister returned 1: unhandled"), true),
        ("graph::dev_comm_in_capture", check("ncclDevCommCreate returned 1: unhandled"), true),
        ("comm::split_shared", hang(3, 2), true),
        ("comm::split_shared_reversed", hang(3, 2), true),
        ("comm::split_shared_reversed", misrouted.clone(), true),
        ("comm::abort", hang(2, 1), true),
        ("setup::none_after_gin", contexts, true),
        ("put::aggregated", json!({ "kind": "descriptor_overrun", "step": "Put" }), true),
        ("graph::dev_comm_in_capture", check("ncclDevCommCreate returned 3: internal"), false),
        ("comm::split_shared", misrouted, false),
        ("comm::abort", hang(1, 0), false),
        // The emulator is slow, and may itself leak.
        ("proxy::many_laps", hang(2, 1), false),
        ("settings::no_gdr_flush_get", hang(2, 1), false),
        ("lifecycle::no_leaks", leak, false),
    ] {
        assert_eq!(excuses(&known, &run, id, &finding), is_listed, "{id}: {finding}");
        let later = run_of("rccl", "2.30.7", "soft", "proxy");
        assert!(!excuses(&known, &later, id, &finding), "{id} on 2.30.7");
    }
    // NCCL 2.30.4 fails these, and RCCL passed them.
    for id in ["signal::follow_by_thread", "comm::non_blocking_result"] {
        assert!(!known.0.iter().any(|defect| defect.applies(&run, id)), "{id}");
    }
}

#[test]
fn its_defects_are_listed_apart_and_as_seen_on_an_emulator_or_only_read() {
    let list = |flags: &str| {
        let (status, text, warnings) = Job::new(1, "").alone(&format!("$0 defects {flags}"));
        assert_eq!((status, warnings.as_str()), (0, ""));
        text
    };
    let text = list("--target rccl 2.30.4");
    let places: Vec<_> = text.lines().filter(|line| line.starts_with("  where: ")).collect();
    assert!(places.len() > 1 && places.iter().all(|it| it.contains("where: rccl ")), "{text}");
    let unseen = places.iter().filter(|it| it.contains("not yet seen")).count();
    let marks = ["(seen on an emulator)\n", "(read in the source)\n"];
    assert_eq!(marks.map(|it| text.matches(it).count()), [places.len() - unseen, unseen], "{text}");
    let total = format!("{} known defects and 4 limitations in rccl 2.30.4\n", places.len() - 4);
    assert!(text.ends_with(&total), "{text}");
    assert!(!list("--target nccl").contains("where: rccl") && list("").contains("where: rccl"));
}
