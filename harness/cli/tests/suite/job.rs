//! Starting jobs, and reading what they leave.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_gin-tests");

/// That of the MPI that gin-tests was built for.
pub fn launcher() -> &'static str {
    if gin_runner::process::mpi_library::mpi_name().contains("MPICH") {
        "mpirun.mpich"
    } else {
        "mpirun.openmpi"
    }
}

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn wait_until(what: &str, seconds: u64, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Parses a report and checks it against the schema.
pub fn valid_report(text: &str) -> Value {
    let schema = fs::read_to_string(project_file("results/report.schema.json")).unwrap();
    let report = serde_json::from_str(text).unwrap();
    jsonschema::validate(&serde_json::from_str(&schema).unwrap(), &report).unwrap();
    report
}

pub fn cases(report: &Value) -> &[Value] {
    report["cases"].as_array().unwrap()
}

pub fn case<'a>(report: &'a Value, id: &str) -> &'a Value {
    cases(report).iter().find(|case| case["id"] == id).unwrap_or_else(|| panic!("no {id}"))
}

pub fn ids_with<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let matching = cases(report).iter().filter(|case| case["status"] == status);
    matching.map(|case| case["id"].as_str().unwrap()).collect()
}

/// Checks that no case failed, and that those which skipped are exactly the ones in `tests/skips/NAME`.
/// `UPDATE_DOCS=1` rewrites that file.
#[track_caller]
pub fn assert_skips_are(name: &str, report: &Value) {
    let ids = Vec::from_iter(cases(report).iter().map(|case| case["id"].as_str().unwrap()));
    // A run may leave out the cases of NVSHMEM's API, and no others.
    let is_of_gin = |case: &gin_api::Case| case.needs.api == gin_api::Api::Gin;
    assert!(gin_cases::all().iter().filter(|it| is_of_gin(it)).all(|it| ids.contains(&it.id)));
    assert_eq!(ids_with(report, "fail"), [""; 0]);
    let path = project_file("harness/cli/tests/skips").join(name);
    let skipped = ids_with(report, "skip");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        let listed = fs::read_to_string(&path).unwrap_or_default();
        let stays = |id: &str| !ids.contains(&id) && listed.lines().any(|it| it == id);
        let all = gin_cases::all().into_iter().map(|it| it.id);
        let list = Vec::from_iter(all.filter(|id| skipped.contains(id) || stays(id)));
        fs::write(&path, list.join("\n") + "\n").unwrap();
    }
    assert_eq!(
        skipped,
        Vec::from_iter(fs::read_to_string(path).unwrap().lines().filter(|id| ids.contains(id))),
        "{name}"
    );
}

/// A job in a scratch directory, on a machine that seems to have no GPU and no RDMA device.
pub struct Job {
    pub folder: TempDir,
    ranks: usize,
    launcher: String,
    args: Vec<String>,
    environment: Vec<(String, String)>,
    prologue: String,
}

impl Job {
    pub fn new(ranks: usize, args: &str) -> Self {
        let args = args.split_whitespace().map(str::to_owned).collect();
        let (folder, launcher) = (TempDir::new().unwrap(), launcher().into());
        Self { folder, ranks, launcher, args, environment: Vec::new(), prologue: String::new() }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn launcher(self, launcher: &str) -> Self {
        Self { launcher: launcher.into(), ..self }
    }

    /// Shell text that each rank runs first, with its rank in `$RANK` and the command in `$@`.
    pub fn prologue(self, text: &str) -> Self {
        Self { prologue: text.into(), ..self }
    }

    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
        self
    }

    pub fn script(self, path: &str, body: &str) -> Self {
        let job = self.file(path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(job.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        job
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).expect(name)
    }

    pub fn report(&self) -> Value {
        valid_report(&self.read("results/latest.json"))
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let is_setting = |name: &str| {
            ["NCCL_", "RCCL_", "GTEST_", "SLURM_"].iter().any(|start| name.starts_with(start))
                || name.ends_with("_VISIBLE_DEVICES")
        };
        for (name, _) in std::env::vars().filter(|(name, _)| is_setting(name)) {
            command.env_remove(name);
        }
        fs::create_dir_all(self.path("tmp")).unwrap();
        command.env_remove("GITHUB_ACTIONS").current_dir(self.folder.path());
        command.env("GIN_TESTS_SYSROOT", self.folder.path()).env("TMPDIR", self.path("tmp"));
        command.env("XDG_CACHE_HOME", self.path("cache"));
        for name in
            ["ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"]
        {
            command.env(format!("OMPI_{name}"), "1");
        }
        // Open MPI otherwise looks for fabrics, which takes as long as most of these jobs.
        command.env("OMPI_MCA_pml", "ob1");
        command.envs(self.environment.clone());
        command
    }

    /// Runs `script` with no launcher, where `$0` is gin-tests. Gives its status, output and errors.
    pub fn alone(&self, script: &str) -> (i32, String, String) {
        let run = self.command("bash").args(["-o", "pipefail", "-c", script, EXECUTABLE]).output();
        let (run, text) =
            (run.unwrap(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        (run.status.code().unwrap(), text(&run.stdout), text(&run.stderr))
    }

    /// Starts the ranks through `script`, in which `$@` is the command.
    pub fn spawn(&self, script: &str) -> Child {
        let opening = "unset HWLOC_COMPONENTS; RANK=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}";
        let script = format!("{opening}\n{}\n{script}", self.prologue);
        let mut command = self.command(&self.launcher);
        // The launcher otherwise spends half of its time on reading the PCI devices.
        command.env("HWLOC_COMPONENTS", "-pci,-linuxio");
        command.args(["-np", &self.ranks.to_string(), "sh", "-c", &script, "sh", EXECUTABLE]);
        command.args(&self.args).stdin(std::process::Stdio::null());
        command.stdout(File::create(self.path("stdout")).unwrap());
        command.stderr(File::create(self.path("stderr")).unwrap());
        command.spawn().unwrap()
    }

    /// Runs the job, and checks that every rank exits with `code`.
    pub fn exits(self, code: i32) -> Self {
        let mut launcher = self.spawn(r#""$@"; echo $? > exit.$RANK"#);
        wait_until("the job to end", 400, || launcher.try_wait().unwrap().is_some());
        for rank in 0..self.ranks {
            let output = self.read("stdout") + &self.read("stderr");
            assert_eq!(
                self.read(&format!("exit.{rank}")).trim(),
                code.to_string(),
                "rank {rank}:\n{output}"
            );
        }
        self
    }

    /// Its living processes, known by its scratch directory in their environment.
    pub fn processes(&self) -> Vec<i32> {
        let mark = format!("GIN_TESTS_SYSROOT={}\0", self.folder.path().display());
        let ids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let marked = |id: &i32| {
            fs::read(format!("/proc/{id}/environ"))
                .is_ok_and(|text| String::from_utf8_lossy(&text).contains(&mark))
        };
        ids.filter(marked).collect()
    }

    /// The same folder with another command line.
    pub fn then(self, args: &str) -> Self {
        Self { args: args.split_whitespace().map(str::to_owned).collect(), ..self }
    }

    /// Checks that there is exactly one error message, and that it has each of `parts`.
    pub fn complains(self, parts: &[&str]) -> Self {
        let stderr = self.read("stderr");
        assert_eq!(stderr.matches("error:").count(), 1, "{stderr}");
        for part in parts {
            assert!(stderr.contains(part), "{part:?} is not in {stderr}");
        }
        self
    }
}
