//! Whether there is a job, and which rank this is, from the variables that each launcher sets.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use gin_provider::launcher::{JobSize, Launcher, LauncherKind};

/// Of two settings of one variable, the later counts.
fn launcher(variables: &str) -> Option<Launcher> {
    let all: BTreeMap<_, _> = variables.split(' ').filter_map(|it| it.split_once('=')).collect();
    Launcher::in_environment(&|name| all.get(name).map(|it| it.to_string()))
}

const STEP: &str = "SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_PROCID=1 SLURM_LOCALID=0";

#[test]
fn the_innermost_launcher_gives_the_rank() {
    use LauncherKind::*;
    for (variables, kind, size) in [
        (
            "OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_RANK=3",
            OpenMpi,
            Some((8, 4)),
        ),
        ("PMI_SIZE=8 PMI_RANK=3 MPI_LOCALRANKID=3 MPI_LOCALNRANKS=8", Hydra, Some((8, 8))),
        ("PMIX_RANK=3 PMIX_NAMESPACE=prterun-n1-7@1", Pmix, None),
        ("PALS_RANKID=3 PALS_LOCAL_RANKID=3 PALS_LOCAL_SIZE=4", Pals, Some((4, 4))),
        ("PALS_RANKID=3 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2", Pals, Some((4, 2))),
        ("PALS_RANKID=3 PALS_LOCAL_SIZE=4 PMI_RANK=3 PMI_SIZE=8", Pals, Some((8, 4))),
        ("TORCHELASTIC_RUN_ID=none RANK=3 WORLD_SIZE=4 LOCAL_WORLD_SIZE=4", Torchrun, Some((4, 4))),
        (
            "SLURM_STEP_NUM_TASKS=8 SLURM_STEP_NUM_NODES=2 SLURM_PROCID=3 PMIX_RANK=3 PMIX_NAMESPACE=slurm.pmix.5.0",
            Slurm,
            Some((8, 4)),
        ),
    ] {
        for outer in ["", STEP] {
            let found = launcher(&format!("{outer} {variables}")).expect(variables);
            assert_eq!((found.kind, found.rank), (kind, 3), "{outer} {variables}");
            if let Some((ranks, on_this_host)) = size {
                assert_eq!(found.job_size().unwrap(), JobSize { ranks, on_this_host });
            }
        }
    }
    assert_eq!(launcher("PMI_SIZE=4 PMI_RANK=3").unwrap().kind, Pmi);
}

#[test]
fn a_shell_or_a_batch_script_is_no_job() {
    for variables in [
        "",
        "RANK=3 WORLD_SIZE=4",
        "SLURM_JOB_ID=5 SLURM_NTASKS=8 SLURM_PROCID=0",
        "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_TASK_PID=1",
        "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=4000 PMI_SIZE=4 PMI_RANK=0",
        "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.5.0",
    ] {
        assert!(launcher(variables).is_none(), "{variables}");
    }
}

#[test]
fn a_step_that_is_started_from_such_a_shell_is_one() {
    let mut wrapper = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    for task in [std::process::id(), wrapper.id()] {
        let found = launcher(&format!("{STEP} SLURM_PTY_PORT=4000 SLURM_TASK_PID={task}"));
        assert_eq!(found.unwrap().rank, 1);
    }
    wrapper.wait().unwrap();
}
