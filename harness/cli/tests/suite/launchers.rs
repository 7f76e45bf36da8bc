//! Commands in the shell of a Slurm step, and under launchers other than the MPI's own.

use crate::job::{EXECUTABLE, Job, launcher};

/// What Open MPI needs to see in order to abort in `MPI_Init`.
const SHELL_OF_STEP: &str = "SLURM_JOB_ID=5 SLURM_JOBID=5 SLURM_STEP_ID=0 SLURM_STEPID=0 \
    SLURM_NODELIST=n1 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_PTY_PORT=4000";

#[test]
fn commands_work_in_the_shell_of_a_step() {
    let job = Job::new(1, "").script("bin/mpirun", &format!(r#"exec {} "$@""#, launcher()));
    let run = |words: &str| {
        let line = format!("PATH=$PWD/bin:$PATH {SHELL_OF_STEP} $0 {words}");
        let (status, text, errors) = job.alone(&line);
        assert_eq!(status, 0, "{words}: {text}{errors}");
    };
    ["--help", "--list", "defects", "put::to_self"].into_iter().for_each(run);
    run("doctor --target reference --json d.json");
    assert_eq!(job.json("d.json")["run"]["ranks"], 2);
}

#[test]
fn a_command_that_needs_no_job_starts_none_and_answers_once() {
    for (rank, lines) in [(0, 1), (1, 0)] {
        let step = format!("{SHELL_OF_STEP} SLURM_STEP_NUM_TASKS=2 SLURM_PROCID={rank}");
        let line = format!("env {step} env -u SLURM_PTY_PORT $0 --list --exact put::offsets");
        let (status, text, _) = Job::new(1, "").alone(&line);
        assert_eq!((status, text.matches("put::offsets").count()), (0, lines));
    }
}

#[test]
fn exec_knows_its_rank_under_pals_and_torchrun() {
    for variables in [
        "PALS_RANKID=2 PALS_LOCAL_RANKID=2 PALS_LOCAL_SIZE=3",
        "TORCHELASTIC_RUN_ID=none RANK=2 WORLD_SIZE=3 LOCAL_RANK=2 LOCAL_WORLD_SIZE=3",
    ] {
        let program = "sh -c 'echo $RANK of $WORLD_SIZE is $LOCAL_RANK on $(uname -n)'";
        let (_, text, errors) =
            Job::new(1, "").alone(&format!("{variables} $0 exec --nic soft-ib -- {program}"));
        assert_eq!(text, "2 of 3 is 0 on gin-tests-node-2\n", "{variables}: {errors}");
    }
}

#[test]
fn the_rerun_line_names_the_executable_as_it_was_launched() {
    let job = Job::new(2, "--exact put::offsets --fault flip-bit");
    std::os::unix::fs::symlink(EXECUTABLE, job.path("my-tests")).unwrap();
    let stdout = job.prologue(r#"shift; set -- ./my-tests "$@""#).exits(1).read("stdout");
    assert!(stdout.contains("rerun: mpirun -np 2 ./my-tests --exact put::offsets"), "{stdout}");
}
