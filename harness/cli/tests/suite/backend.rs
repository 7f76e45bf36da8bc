//! `--backend`.

use crate::job::Job;
use crate::pretend_gpu::with_libraries;

#[test]
fn it_sets_the_librarys_variable() {
    let report = Job::new(2, "--backend proxy put::offsets").exits(0).report();
    assert_eq!(report["run"]["backend"], "proxy");
    assert_eq!(report["run"]["environment"]["NCCL_GIN_TYPE"], "2");
}

#[test]
fn one_that_is_unknown_or_does_not_run_on_the_nic() {
    Job::new(2, "--backend warp").exits(2).complains(&["\"warp\"", "proxy, gdaki, gpi, efa"]);
    Job::new(2, "--backend gdaki")
        .exits(2)
        .complains(&["gdaki does not run on --nic soft", "no GPU was found"]);
}

#[test]
fn it_must_agree_with_the_users_variable() {
    let set = |value| Job::new(2, "--backend proxy put::offsets").env("NCCL_GIN_TYPE", value);
    set("3").exits(2).complains(&["means NCCL_GIN_TYPE=2", "set to \"3\""]);
    assert_eq!(set("2").exits(0).report()["summary"]["pass"], 1);
}

#[test]
fn the_library_must_take_it() {
    let job = with_libraries("--lib new --nic soft-ib --backend gdaki", &[("new", 32)], "");
    job.exits(2).complains(&["--backend gdaki was asked for, but the library took proxy"]);
}
