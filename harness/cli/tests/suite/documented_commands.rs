//! The commands that the README gives for a cluster, and those of the templates. `ci/cross-node` and
//! `ci/slurm` run those that need two hosts.

use std::fs;

use crate::job::{Job, project_file};
use crate::pretend_gpu::with_libraries;

fn text_of(path: &str) -> String {
    fs::read_to_string(project_file(path)).unwrap()
}

/// The arguments of the two CI templates' runs, which must be the same.
fn arguments_of_ci_templates() -> String {
    let [github, gitlab] = ["github-actions.yml", "gitlab-ci.yml"].map(|name| {
        let text = text_of(&format!("ci/templates/{name}")).replace('\'', "");
        let (_, rest) = text.split_once("mpirun -np 2 gin-tests").unwrap();
        let (arguments, _) = rest.split_once("report.html").unwrap();
        arguments.split_whitespace().collect::<Vec<_>>().join(" ") + "report.html"
    });
    assert_eq!(github, gitlab);
    github
}

#[test]
fn the_ci_templates_pass_on_every_emulated_system() {
    for system in ["", "--emulate efa-gda", "--emulate nvl72", "--emulate one-context"] {
        let stand_in = format!("--target reference --nic soft {system}");
        Job::new(2, &format!("{} {stand_in} @core", arguments_of_ci_templates())).exits(0);
    }
}

#[test]
fn none_passes_without_a_gpu() {
    let readme = text_of("README.md");
    let lines = readme.lines().filter_map(|line| line.strip_prefix("mpirun -np 16 ./gin-tests "));
    let mut commands: Vec<_> = lines.map(|line| line.split('#').next().unwrap().into()).collect();
    assert_eq!(commands.len(), 4);
    commands.push(arguments_of_ci_templates());
    for command in commands {
        Job::new(2, &command).exits(if command.starts_with("doctor") { 1 } else { 2 });
    }
    let job = Job::new(1, "").script("bin/srun", r#"shift; exec "$@""#);
    let template = project_file("ci/templates/cross-node.sbatch");
    let line =
        format!("PATH=$PWD/bin:$PATH SLURM_JOB_ID=1 GIN_TESTS=$0 bash {}", template.display());
    assert_eq!(job.alone(&line).0, 2);
}

#[test]
fn the_ci_templates_take_no_soft_nic_where_the_nic_is_missing() {
    let arguments = format!("{} --lib nccl", arguments_of_ci_templates());
    let job = with_libraries(&arguments, &[("nccl", 32)], "").exits(2);
    assert_eq!(job.json("gin/report.json")["run"]["nic"], "system");
}
