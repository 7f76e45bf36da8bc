//! What is said of hosts: which is lost, how it is shown, and how to run on the same ones again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gin_api::{Finding, Kind};
use gin_report::describe::describe_findings;
use gin_report::events::{RankDevices, Run, Suspect};
use gin_report::formats::{annotations, html, junit};
use gin_report::hosts::legend;
use gin_report::report::Report;
use gin_report::view::View;
use gin_runner::pool::deadline::Deadline;
use gin_runner::pool::group::WorkerGroup;
use gin_runner::process::halt::{Halt, ending_after};
use gin_runner::process::orders::Notice;
use gin_runner::process::relaunch;
use gin_worker::protocol::Message;

/// `n1` and so on, with two ranks each.
fn hosts(count: usize) -> Vec<String> {
    (0..2 * count).map(|rank| format!("n{}", rank / 2 + 1)).collect()
}

#[test]
fn the_silent_host_is_suspected_unless_all_are_silent() {
    let suspected = |count, ranks: &[usize]| {
        let halt = Halt::SilentSupervisors { ranks: ranks.into(), seconds: 9 };
        let suspects = ending_after(&halt.error(&hosts(count))).suspects;
        suspects.into_iter().map(|it| (it.host, it.ranks)).collect::<Vec<_>>()
    };
    assert_eq!(suspected(4, &[4, 5]), [("n3".into(), vec![4, 5])]);
    assert_eq!(suspected(4, &[5]), [("n3".into(), vec![5])]);
    assert_eq!(suspected(4, &[2, 3, 4, 5, 6, 7]), [("n1".into(), vec![0, 1])]);
    assert_eq!(suspected(2, &[2, 3]), [("n2".into(), vec![2, 3]), ("n1".into(), vec![0, 1])]);
}

#[test]
fn hosts_and_devices_go_with_ranks_and_suspects_come_first() {
    let used = |rank| RankDevices {
        gpu: Some(format!("0000:{rank}7:00.0")),
        nics: vec![format!("mlx5_{rank}")],
    };
    let suspect = Suspect { host: "n2".into(), ranks: vec![3], why: "it <loses>\n::data".into() };
    let (rank_devices, suspects) = ((0..4).map(used).collect(), vec![suspect]);
    let run = Run { ranks: 4, rank_hosts: hosts(2), rank_devices, suspects, ..Run::default() };
    let found = |rank, text| Finding::new(rank, Kind::Hang, text);
    let findings = [found(0, "a").involving(Some(3)), found(1, "b"), found(2, "b")];
    assert_eq!(
        describe_findings(&findings, &run),
        "  rank 0 (n1, GPU 0000:07:00.0, NIC mlx5_0), from rank 3 (n2, GPU 0000:37:00.0, NIC mlx5_3): a\n  ranks 1-2 (n1, n2): b\n"
    );
    assert_eq!(legend(&[2, 99, 1], &hosts(3)).unwrap(), "n1 has rank 1; n2 has rank 2");
    assert_eq!(legend(&[], &hosts(3)), None);

    let (report, rerun) = (&Report { run, ..Report::default() }, &Default::default());
    let view = View { report, rerun, strict: false, caveat: None };
    let xml = junit::render(view, &junit::by_group).unwrap();
    for text in [xml, html::render(view), annotations::lines(view).concat()] {
        let at = text.find("suspect: n2 (rank 3: GPU 0000:37:00.0, NIC mlx5_3): it ").expect(&text);
        assert!(at < text.find("did not finish").unwrap() && !text.contains("\n::data"), "{text}");
    }
}

#[test]
fn the_rerun_line_has_the_launcher_the_hosts_and_the_settings() {
    let settings = BTreeMap::from([("NCCL_IB_HCA".into(), "a b;c".into())]);
    let command = |environment: &str| {
        let all: BTreeMap<_, _> =
            environment.split(' ').filter_map(|it| it.split_once('=')).collect();
        relaunch::command(
            &|name| all.get(name).map(|it| it.to_string()),
            &hosts(2),
            &settings,
            relaunch::Executable { as_launched: "./gin-tests", absolute: "/my bin/gin-tests" },
        )
    };
    let slurm = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=n[1-2] SLURM_GPUS_ON_NODE=2";
    for (launcher, expected) in [
        (
            "",
            "srun --mpi=pmix --ntasks=4 --ntasks-per-node=2 --nodes=2 --nodelist='n[1-2]' --gpus-per-node=2",
        ),
        ("PMIX_RANK=0 PRTE_LAUNCHED=1", "prterun -np 4 --host n1:2,n2:2 -x NCCL_IB_HCA"),
        ("PALS_RANKID=0", "mpiexec -np 4 --hosts n1,n2 --ppn 2"),
        (
            "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=0",
            "mpirun -np 4 --host n1:2,n2:2 -x NCCL_IB_HCA",
        ),
        ("MPI_LOCALRANKID=0 PMI_RANK=0", "mpirun -np 4 -hosts n1:2,n2:2"),
    ] {
        let expected = format!("NCCL_IB_HCA='a b;c' {expected} '/my bin/gin-tests'");
        assert_eq!(command(&format!("{slurm} {launcher}")), expected);
    }
}

#[test]
fn a_known_hangs_limit_counts_only_while_a_kernel_runs() {
    let (whole, kernel) = (Duration::from_secs(60), Duration::from_secs(5));
    let (start, mut group) = (Instant::now(), WorkerGroup::new(2));
    let next = |group: &WorkerGroup| {
        Deadline { whole, kernel: Some(kernel) }.next(start, group.running_since())
    };
    assert_eq!(next(&group), (start + whole, whole));
    group.note(1, Notice::Said(Message::KernelStarted));
    assert_eq!(next(&group), (group.running_since().unwrap() + kernel, kernel));
    group.note(1, Notice::Said(Message::KernelEnded));
    assert_eq!(next(&group), (start + whole, whole));
}
