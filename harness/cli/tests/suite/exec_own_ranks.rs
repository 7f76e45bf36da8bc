//! `gin-tests exec -np N`, which needs no launcher.

use crate::job::{Job, launcher};

impl Job {
    /// Makes `mpirun` the launcher of the MPI that gin-tests was built for.
    pub fn with_mpirun(self) -> Self {
        let job = self.script("bin/mpirun", &format!(r#"exec {} "$@""#, launcher()));
        let path = format!("{}:{}", job.path("bin").display(), std::env::var("PATH").unwrap());
        job.env("PATH", &path)
    }
}

#[test]
fn an_mpi_program_becomes_one_job() {
    let job = Job::new(1, "").with_mpirun().file("user.c", include_str!("place_user.c"));
    let mut compiler = job.command(&launcher().replace("mpirun", "mpicc"));
    assert!(compiler.args(["user.c", "-o", "user"]).status().unwrap().success());
    let (status, stdout, stderr) = job.alone("$0 exec -np 4 --node-size 2 ./user");
    assert_eq!(status, 0, "{stderr}");
    assert!(stdout.contains("node-1, 1 of 2, whose ranks sum to 5\n"), "{stdout}");
    assert_eq!(std::fs::read_dir(job.path("tmp")).unwrap().count(), 0);
}

#[test]
fn any_program_is_told_its_place_and_keeps_its_arguments() {
    let script = r#"echo "$RANK/$WORLD_SIZE $LOCAL_RANK $NCCL_HOSTID $*" >place.$RANK
        echo $MASTER_ADDR:$MASTER_PORT >master.$RANK
        [ $RANK = 1 ] || exit 0
        while [ ! -s master.0 ]; do /bin/sleep 0.01; done
        exit 7"#;
    for path in ["$PATH", "/nowhere"] {
        let job = Job::new(1, "").with_mpirun().script("user", script).env("RANK", "5");
        let (status, _, stderr) = job.alone(&format!("PATH={path} $0 -np 2 exec ./user -np : '*'"));
        assert_eq!(status, 7, "{stderr}");
        assert_eq!(job.read("place.0"), "0/2 0 gin-tests-node-0 -np : *\n");
        assert_eq!(job.read("place.1"), "1/2 0 gin-tests-node-1 -np : *\n");
        assert_eq!(job.read("master.0"), job.read("master.1"));
    }
}

#[test]
fn a_timeout_leaves_no_process_and_no_file() {
    let job = Job::new(1, "").with_mpirun();
    assert_eq!(job.alone("$0 exec -np 2 --timeout 0.5 sleep 60").0, 124);
    assert_eq!(job.processes(), [0; 0]);
    assert_eq!(std::fs::read_dir(job.path("tmp")).unwrap().count(), 0);
}

#[test]
fn mistakes_are_named() {
    for (arguments, complaint) in [
        ("-np 0 true", "0 is not in 1..=256"),
        ("-np 3 --node-size 2 true", "3 ranks do not divide into nodes of 2"),
        ("-np=2 ./absent", "cannot start ./absent"),
    ] {
        let (status, _, stderr) =
            Job::new(1, "").with_mpirun().alone(&format!("$0 exec {arguments}"));
        assert!(status == 2 && stderr.contains(complaint), "{stderr}");
    }
    let twice = Job::new(2, "exec -np 2 true").exits(2).read("stderr");
    assert!(twice.contains("has started the ranks already"), "{twice}");
}
