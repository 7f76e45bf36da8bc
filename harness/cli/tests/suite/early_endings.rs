//! Every subcommand, through each way of ending early and each collision of paths. No earlier pass
//! is left, every report has the exit status, and no input is touched.

use std::fs;

use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::job::{Job, project_file, wait_until};

/// What each output holds beforehand.
const EARLIER: &str = "an earlier pass";

/// A flag that names a file. `{}` in `words` stands for the path.
#[derive(Clone, Copy)]
struct File {
    words: &'static str,
    path: &'static str,
    /// The files that go with it.
    companions: &'static [&'static str],
}

const fn file(words: &'static str, path: &'static str) -> File {
    File { words, path, companions: &[] }
}

impl File {
    fn at(&self, path: &str) -> String {
        self.words.replace("{}", path)
    }
}

struct Subcommand {
    words: &'static str,
    needs_ranks: bool,
    inputs: &'static [File],
    /// Those that hold a verdict.
    outputs: &'static [File],
    /// Those that hold a program, which stays until there is a new one.
    programs: &'static [File],
    /// Words with a value that it refuses.
    bad_value: &'static str,
}

const EXPECT: File = file("--expect {}", "known.toml");
const PROGRAM: File = file("-- ./{}", "program.sh");
const JSON: File = file("--json {}", "out.json");
const TRACE: File = file("--trace {}", "trace.out");
const GRID: File =
    File { words: "--output {}", path: "grid", companions: &["grid/grid.txt", "grid/grid.html"] };
const JOB: Subcommand = Subcommand {
    words: "",
    needs_ranks: true,
    inputs: &[],
    outputs: &[JSON, TRACE],
    programs: &[],
    bad_value: "--timeout x",
};
const ALONE: Subcommand = Subcommand { needs_ranks: false, outputs: &[], ..JOB };

const SUBCOMMANDS: [Subcommand; 15] = [
    Subcommand {
        words: "put::offsets",
        inputs: &[EXPECT, file("--rerun-failed {}", "failed.json")],
        outputs: &[
            File { companions: &["out.jsonl"], ..JSON },
            TRACE,
            file("--junit {}", "junit.xml"),
            file("--html {}", "page.html"),
            file("--gtest_output=json:{}", "gtest.out"),
            file("--logfile {}", "log.txt"),
        ],
        ..JOB
    },
    Subcommand { words: "doctor", outputs: &[JSON], bad_value: "--target x", ..JOB },
    Subcommand {
        words: "bench",
        outputs: &[JSON, TRACE, file("--svg {}", "plot.svg")],
        bad_value: "-b 8Q",
        ..JOB
    },
    Subcommand { words: "mutants put::offsets", inputs: &[EXPECT], ..JOB },
    Subcommand { words: "fuzz", programs: &[file("--save {}", "saved.json")], ..JOB },
    Subcommand { words: "fuzz", inputs: &[file("--replay {}", "program.json")], ..JOB },
    Subcommand { words: "matrix put::offsets", inputs: &[EXPECT], outputs: &[GRID], ..JOB },
    Subcommand {
        words: "matrix",
        inputs: &[file("--from {}", "failed.json")],
        outputs: &[GRID],
        ..ALONE
    },
    Subcommand {
        words: "compare failed.json",
        inputs: &[file("{}", "failed.json")],
        bad_value: "--tolerance x",
        ..ALONE
    },
    Subcommand { words: "defects", inputs: &[EXPECT], bad_value: "latest", ..ALONE },
    Subcommand {
        words: "repro",
        inputs: &[file("{}", "program.json")],
        programs: &[file("--output {}", "repro.cu")],
        bad_value: "--ranks 0",
        ..ALONE
    },
    Subcommand { words: "exec", inputs: &[PROGRAM], programs: &[TRACE], ..ALONE },
    Subcommand {
        words: "check",
        inputs: &[EXPECT, PROGRAM],
        outputs: &[File { companions: &["out.jsonl"], ..JSON }, file("--junit {}", "junit.xml")],
        ..ALONE
    },
    Subcommand { words: "compile --arch 90", bad_value: "--arch x", ..ALONE },
    Subcommand { words: "completions bash", bad_value: "zsh", ..ALONE },
];

/// A folder with every input, and an earlier pass in each of the command's outputs.
struct Scene {
    job: Job,
    inputs: Vec<(&'static str, String)>,
}

impl Scene {
    fn new(command: &Subcommand) -> Self {
        let stored = |name: &str| {
            fs::read_to_string(project_file("harness/cli/tests/stored/acf72f6").join(name)).unwrap()
        };
        let inputs = vec![
            ("known.toml", "format = 2\n".into()),
            ("failed.json", stored("report.json")),
            ("program.json", stored("fuzz-program.json")),
            ("program.sh", "#!/bin/sh\n".into()),
        ];
        let job = inputs.iter().fold(Job::new(2, ""), |job, (path, text)| job.file(path, text));
        Self { job: command.verdict_files().fold(job, |job, path| job.file(path, EARLIER)), inputs }
    }

    /// Runs it with no launcher, and gives its status and errors.
    fn run(&self, line: &str) -> (i32, String) {
        let (status, _, errors) = self.job.alone(&format!("$0 {line}"));
        (status, errors)
    }

    fn assert_inputs_are_whole(&self, line: &str) {
        for (path, text) in &self.inputs {
            assert_eq!(self.job.read(path), *text, "{line}: {path}");
        }
    }

    /// `spared` are the outputs that the line has put elsewhere.
    fn assert_ended_with(&self, command: &Subcommand, status: i32, spared: &[&File], line: &str) {
        self.assert_inputs_are_whole(line);
        let is_spared =
            |path: &&str| spared.iter().any(|it| it.path == *path || it.companions.contains(path));
        for path in command.verdict_files().filter(|path| !is_spared(path)) {
            let text = self.job.read(path);
            let is_green =
                [EARLIER, ">Passed", "\nPassed.", "result: ok"].map(|it| text.contains(it));
            assert_eq!(is_green, [false; 4], "{line}: {path} has {text}");
            match path {
                "out.json" => {
                    let report: Value = serde_json::from_str(&text).expect(line);
                    assert_eq!(report["run"]["exit_status"], status, "{line}");
                }
                "junit.xml" => assert!(text.contains("<error"), "{line}: {text}"),
                _ => {}
            }
        }
    }
}

impl Subcommand {
    fn verdict_files(&self) -> impl Iterator<Item = &'static str> {
        let all = self.outputs.iter().flat_map(|it| it.companions.iter().copied().chain([it.path]));
        all.filter(|path| *path != GRID.path)
    }

    fn written(&self) -> impl Iterator<Item = &File> + Clone {
        self.outputs.iter().chain(self.programs)
    }

    /// Its command line with `more` words, and with each of the `moved` files at another path.
    fn line(&self, more: &str, moved: &[(&File, &str)]) -> String {
        let files = self.written().chain(self.inputs).map(|file| {
            let other = moved.iter().find(|(it, _)| it.words == file.words);
            file.at(other.map_or(file.path, |(_, path)| path))
        });
        format!("{} {more} {}", self.words, files.format(" "))
    }
}

#[test]
fn every_subcommand_is_in_the_table() {
    let (_, help, _) = Job::new(1, "").alone("$0 --help");
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|it| !it.is_empty());
    // A description that wraps goes on further to the right.
    let listed = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let listed = listed.filter(|it| !["", "help"].contains(it));
    let tabled = SUBCOMMANDS[1..].iter().filter_map(|it| it.words.split(' ').next());
    assert_eq!(listed.sorted().collect_vec(), tabled.sorted().dedup().collect_vec());
}

#[test]
fn a_refused_command_leaves_no_pass() {
    for command in &SUBCOMMANDS {
        let check = |line: String, status, named: &str, spared: &[&File]| {
            let scene = Scene::new(command);
            let (seen, errors) = scene.run(&line);
            assert!(seen == status && errors.contains(named), "{line}: {seen}, {errors}");
            scene.assert_ended_with(command, status, spared, &line);
        };
        check(command.line("--frobnicate", &[]), 2, "--frobnicate", &[]);
        check(command.line("--describe", &[]), 2, "--", &[]);
        // With `--from` it is the flag that is refused, and then `--from` is what follows it.
        if command.words != "matrix" {
            check(command.line(command.bad_value, &[]), 2, "error: ", &[]);
        }
        for input in command.inputs.iter().filter(|input| input.words != PROGRAM.words) {
            check(command.line("", &[(input, "absent")]), 2, "absent", &[]);
        }
        for output in command.written().filter(|_| command.words != "exec") {
            check(command.line("", &[(output, "/proc/no/x")]), 2, "/proc/no/x", &[output]);
        }
        if command.words.contains("put::offsets") {
            check(command.line("put::ofsets", &[]), 3, "no case matches", &[]);
        }
    }
}

#[test]
fn a_job_that_cannot_start_or_go_on_leaves_no_pass() {
    for command in SUBCOMMANDS.iter().filter(|command| command.needs_ranks) {
        // The doctor's finding is that GIN does not work.
        let status = if command.words == "doctor" { 1 } else { 2 };
        let in_job = |more: &str, prepare: &dyn Fn(Job) -> Job| {
            let (scene, line) = (Scene::new(command), command.line(more, &[]));
            (Scene { job: prepare(scene.job.then(&line)), ..scene }, line)
        };
        let (scene, line) = in_job("--target nccl", &|job| job.exits(status));
        scene.assert_ended_with(command, status, &[], &line);
        let (scene, line) =
            in_job("--target reference", &|job| job.with_bad_start(1, "crash").exits(status));
        scene.assert_ended_with(command, status, &[], &line);

        let (scene, line) = in_job("--target reference", &|job| job.with_bad_start(1, "pause"));
        let mut launcher = scene.job.spawn(r#"echo $$ > pid.$RANK; exec "$@""#);
        wait_until("a worker", 60, || scene.job.path("starts").exists());
        let first = Pid::from_raw(scene.job.read("pid.0").trim().parse().unwrap()).unwrap();
        kill_process(first, Signal::TERM).unwrap();
        launcher.wait().unwrap();
        scene.assert_ended_with(command, 143, &[], &line);

        if !command.words.starts_with("put::") {
            let scene = Scene::new(command);
            let (status, _, errors) = scene.job.alone(&format!("PATH= $0 {line}"));
            assert!(status == 2 && errors.contains("cannot start mpirun"), "{line}: {errors}");
            scene.assert_ended_with(command, 2, &[], &line);
        }
    }
}

#[test]
fn paths_that_collide_are_refused_and_left_alone() {
    for command in &SUBCOMMANDS {
        let is_file = |output: &&File| output.path != GRID.path;
        for (input, output) in
            command.inputs.iter().cartesian_product(command.written().filter(is_file))
        {
            // A rerun's report may replace the one that it follows.
            if input.words.starts_with("--rerun") && output.words == JSON.words {
                continue;
            }
            let scene = Scene::new(command);
            std::os::unix::fs::symlink(input.path, scene.job.path("soft")).unwrap();
            fs::hard_link(scene.job.path(input.path), scene.job.path("hard")).unwrap();
            for spelling in [input.path, &format!("new/../{}", input.path), "soft", "hard"] {
                let line = command.line("", &[(output, spelling)]);
                let (status, errors) = scene.run(&line);
                assert!(status == 2 && errors.contains("would replace"), "{line}: {errors}");
                scene.assert_ended_with(command, 2, &[output], &line);
            }
        }
        for (one, other) in command.written().filter(is_file).tuple_combinations() {
            let beside = one.companions.iter().map(|companion| (one.path, *companion));
            for (first, second) in beside.chain([("same", "./same"), ("-", "/dev/stdout")]) {
                let (scene, line) =
                    (Scene::new(command), command.line("", &[(one, first), (other, second)]));
                let before = scene.job.read(second.trim_start_matches('/'));
                let (status, errors) = scene.run(&line);
                assert!(
                    status == 2 && errors.contains("two outputs would go to"),
                    "{line}: {errors}"
                );
                assert_eq!(scene.job.read(second.trim_start_matches('/')), before, "{line}");
                scene.assert_ended_with(command, 2, &[one, other], &line);
            }
        }
        for input in
            command.inputs.iter().filter(|_| command.outputs.iter().any(|it| !is_file(&it)))
        {
            let (scene, line) =
                (Scene::new(command), command.line("", &[(input, "grid/grid.txt")]));
            assert_eq!(
                (scene.run(&line).0, &*scene.job.read("grid/grid.txt")),
                (2, EARLIER),
                "{line}"
            );
        }
    }
}

#[test]
fn a_file_that_a_mistaken_line_may_have_meant_to_read_is_left_alone() {
    for line in [
        "--rerun-failed failed.json --json failed.json --timeout x",
        "--rerun-faild failed.json --json failed.json",
        "--expct=known.toml --junit known.toml",
    ] {
        let scene = Scene::new(&SUBCOMMANDS[0]);
        assert_eq!(scene.run(line).0, 2);
        scene.assert_inputs_are_whole(line);
    }
    let job =
        Job::new(1, "").file("site.conf", "NCCL_DEBUG=WARN\n").env("NCCL_CONF_FILE", "site.conf");
    assert_eq!(
        (job.alone("$0 --html site.conf").0, &*job.read("site.conf")),
        (2, "NCCL_DEBUG=WARN\n")
    );
}

#[test]
fn a_program_replaces_only_its_own_kind() {
    let job = Job::new(1, "").file("mine.cu", "int main() {}\n");
    for line in ["repro put::offsets --output mine.cu", "fuzz --save mine.cu"] {
        let (status, _, errors) = job.alone(&format!("$0 {line}"));
        assert!(status == 2 && errors.contains("mine.cu, which it did not write"), "{errors}");
        assert_eq!(job.read("mine.cu"), "int main() {}\n");
    }
    for id in ["put::offsets", "signal::no_payload"] {
        assert_eq!(job.alone(&format!("$0 repro {id} --output new/case.cu")).0, 0);
        assert!(job.read("new/case.cu").starts_with(&format!("// {id}:")));
    }
}
