//! NVSHMEM's API beside GIN, and what can be tried of NVSHMEM itself without a GPU.

use std::fs;
use std::path::Path;

use gin_api::Feature;
use gin_provider::{NicKind, Offer, Situation, Variables};
use gin_targets::nvshmem::NVSHMEM;

use crate::built_in_defects::{cases_of, list_of};
use crate::job::{Job, case, ids_with};

/// The files of release 3.`minor`.5 that the suite looks for.
fn install(root: &Path, minor: u32, transports: &[&str]) {
    let libraries = ["libnvshmem_host.so.3", "libnvshmem_device.a"].map(String::from);
    let plugins = transports.iter().map(|it| format!("nvshmem_transport_{it}.so.7"));
    fs::create_dir_all(root.join("lib")).unwrap();
    plugins.chain(libraries).for_each(|it| fs::write(root.join("lib").join(it), "").unwrap());
    fs::create_dir_all(root.join("include/non_abi")).unwrap();
    fs::write(root.join("include/nvshmem.h"), "").unwrap();
    let version = [("MAJOR", 3), ("MINOR", minor), ("PATCH", 5)]
        .map(|(part, number)| format!("#define NVSHMEM_VENDOR_{part}_VERSION {number}\n"));
    fs::write(root.join("include/non_abi/nvshmem_version.h"), version.concat()).unwrap();
}

fn offer_of(minor: u32, transports: &[&str]) -> Offer {
    let folder = tempfile::tempdir().unwrap();
    install(folder.path(), minor, transports);
    let library = NVSHMEM.find(Some(folder.path())).unwrap();
    assert_eq!(library.version, format!("3.{minor}.5"));
    let situation = Situation {
        nic: NicKind::SoftIb,
        nic_library: None,
        virtual_nodes: true,
        shares_gpus: true,
        one_host: true,
        is_set: &|_| false,
    };
    NVSHMEM.offer(&library, &situation).unwrap()
}

#[test]
fn a_release_offers_the_backends_and_calls_that_it_has() {
    let choose = |offer: &mut Offer, name, set: &[(&str, &str)]| {
        let set =
            Variables::from_iter(set.iter().map(|(name, it)| (name.to_string(), it.to_string())));
        offer.choose_backend(name, NicKind::SoftIb, &set).map_err(|error| error.to_string())
    };
    let (mut old, mut new) = (offer_of(4, &["ibrc", "ibgda"]), offer_of(9, &["ibrc", "gpunetio"]));
    assert!(!old.features.contains(&Feature::QueuePairs));
    assert!(new.features.contains(&Feature::QueuePairs));
    assert!(choose(&mut old, "gpunetio", &[]).unwrap_err().contains("has no plugin"));
    let clash = choose(&mut old, "ibgda", &[("NVSHMEM_IB_ENABLE_IBGDA", "0")]);
    assert!(clash.unwrap_err().contains("means NVSHMEM_IB_ENABLE_IBGDA=1"));

    let ibrc = choose(&mut old, "ibrc", &[]).unwrap();
    assert_eq!(old.backend_lacks[&ibrc], [Feature::AllAtomics]);
    choose(&mut new, "gpunetio-gdaki", &[]).unwrap();
    assert_eq!(new.variables["NVSHMEM_REMOTE_TRANSPORT"], "gpunetio");
    assert_eq!(new.variables["NVSHMEM_GPUNETIO_ENABLE_GDAKI"], "1");
}

#[test]
fn a_copy_that_is_too_old_or_not_whole_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || format!("{:#}", NVSHMEM.find(Some(folder.path())).unwrap_err());
    install(folder.path(), 3, &[]);
    assert!(refusal().contains("is NVSHMEM 3.3.5, and the suite needs 3.4.5"), "{}", refusal());
    fs::remove_file(folder.path().join("lib/libnvshmem_device.a")).unwrap();
    assert!(refusal().contains("which does not hold libnvshmem_host.so.3"), "{}", refusal());
}

#[test]
fn with_no_gpu_it_is_a_set_up_error_and_the_doctor_says_so() {
    let stderr = Job::new(2, "--target nvshmem").exits(2).read("stderr");
    assert!(stderr.contains("NVSHMEM cannot be tested here"), "{stderr}");
    let stdout = Job::new(1, "doctor --target nvshmem --lib nowhere").exits(1).read("stdout");
    assert!(stdout.contains("--lib names nowhere"), "{stdout}");
}

/// An emulated system has only GIN, as NCCL has.
#[test]
fn cases_of_an_api_that_the_target_lacks_show_only_if_asked_for() {
    let job = |args| Job::new(2, &format!("--emulate one-context {args}"));
    let report = job("many_ --require many_laps").exits(0).report();
    assert!(ids_with(&report, "pass").contains(&"proxy::many_laps"));
    assert!(!report["cases"].to_string().contains("shmem::"));

    let report = job("put::offsets shmem::put_warp --exact").exits(0).report();
    let reason = &case(&report, "shmem::put_warp")["reason"];
    assert_eq!(reason, "needs NVSHMEM's API, which the target lacks");
    job("put::offsets shmem::put_warp --require shmem::").exits(3);
}

#[test]
fn a_hang_names_its_flag_and_its_line() {
    let job = Job::new(2, "--exact shmem::signal_add --fault drop-signal --timeout 1").exits(1);
    let stdout = job.read("stdout");
    assert!(
        stdout.contains("waiting for the flag at offset 0: wanted 6442450956, seen 5, after line"),
        "{stdout}"
    );
}

#[test]
fn each_known_defects_case_can_be_written_as_a_program() {
    let cases = gin_cases::all();
    for id in list_of(NVSHMEM)
        .0
        .iter()
        .filter_map(|defect| cases_of(defect).find(|id| id.starts_with("shmem::")))
    {
        let case = cases.iter().find(|case| case.id == id).unwrap();
        let text = gin_tools::repro::source(case, None, 1, &[], "").unwrap();
        assert!(text.contains("exec --target nvshmem") && text.contains("void rank1()"), "{id}");
        assert_eq!(text.contains("nvshmemx_qp_create"), id.contains("::qp_"), "{id}");
    }
}
