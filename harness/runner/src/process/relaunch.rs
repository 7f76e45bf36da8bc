//! The command that starts this job again, on the same hosts and with the same settings.

use std::collections::BTreeMap;

use gin_report::secrets;
use gin_report::words::group_ranks;
use shell_words::quote;

use gin_provider::launcher::{Environment, Launcher, LauncherKind};

/// Each option of `srun`, and the variable in which Slurm tells a task its value.
const SRUN_OPTIONS: [(&str, &str); 8] = [
    ("nodes", "SLURM_STEP_NUM_NODES"),
    ("nodelist", "SLURM_STEP_NODELIST"),
    ("distribution", "SLURM_DISTRIBUTION"),
    ("cpus-per-task", "SLURM_CPUS_PER_TASK"),
    ("gpus-per-node", "SLURM_GPUS_ON_NODE"),
    ("partition", "SLURM_JOB_PARTITION"),
    ("account", "SLURM_JOB_ACCOUNT"),
    ("reservation", "SLURM_JOB_RESERVATION"),
];

/// The executable that is to be started.
pub struct Executable<'a> {
    /// As the user named it.
    pub as_launched: &'a str,
    /// Other hosts may have another search path and working directory.
    pub absolute: &'a str,
}

/// `environment` is rank 0's, `hosts` are by rank, and `settings` are the variables to repeat.
pub fn command(
    environment: Environment,
    hosts: &[String],
    settings: &BTreeMap<String, String>,
    executable: Executable,
) -> String {
    let kind = Launcher::in_environment(environment).map_or(LauncherKind::OpenMpi, |it| it.kind);
    let by_host = group_ranks(hosts.iter().enumerate());
    let is_even = by_host.iter().all(|(_, ranks)| ranks.len() * by_host.len() == hosts.len());
    let ranks_per_host = is_even.then(|| by_host[0].1.len());
    let blocks: Vec<_> =
        hosts.chunk_by(|a, b| a == b).map(|it| format!("{}:{}", it[0], it.len())).collect();
    let program = match kind {
        LauncherKind::Pals => "mpiexec",
        LauncherKind::Pmix if environment("PRTE_LAUNCHED").is_some() => "prterun",
        _ => "mpirun",
    };
    let mut words = vec![program.into(), "-np".into(), hosts.len().to_string()];
    match kind {
        LauncherKind::Slurm => words = srun(environment, hosts.len(), ranks_per_host),
        _ if by_host.len() == 1 => return with_settings(settings, &words, executable.as_launched),
        LauncherKind::Hydra => words.extend(["-hosts".into(), blocks.join(",")]),
        LauncherKind::Pals => {
            let names: Vec<_> = by_host.iter().map(|(host, _)| host.as_str()).collect();
            words.extend(["--hosts".into(), names.join(",")]);
            words.extend(ranks_per_host.iter().flat_map(|it| ["--ppn".into(), it.to_string()]));
        }
        _ => {
            let slots = by_host.iter().map(|(host, ranks)| format!("{host}:{}", ranks.len()));
            words.extend(["--host".into(), slots.collect::<Vec<_>>().join(",")]);
            if blocks.len() > by_host.len() {
                words.extend(["--map-by".into(), "node".into()]);
            }
            // Open MPI passes other hosts only the variables that it is told to.
            words.extend(settings.keys().flat_map(|name| ["-x".into(), name.clone()]));
        }
    }
    with_settings(settings, &words, executable.absolute)
}

fn srun(environment: Environment, ranks: usize, ranks_per_host: Option<usize>) -> Vec<String> {
    let guess = if environment("PMI_FD").is_some() { "pmi2" } else { "pmix" };
    let mpi = environment("SLURM_MPI_TYPE").unwrap_or(guess.into());
    let mut words = vec!["srun".into(), format!("--mpi={mpi}"), format!("--ntasks={ranks}")];
    words.extend(ranks_per_host.map(|count| format!("--ntasks-per-node={count}")));
    let option = |(name, variable): &(&str, &str)| {
        let value = environment(variable).filter(|it| !it.is_empty() && it != "0")?;
        Some(format!("--{name}={value}"))
    };
    words.extend(SRUN_OPTIONS.iter().filter_map(option));
    words
}

/// A setting that holds a secret is left for the user's shell to pass on.
fn with_settings(
    settings: &BTreeMap<String, String>,
    words: &[String],
    executable: &str,
) -> String {
    let pair = |name: &str, value: &str| format!("{}={}", quote(name), quote(value));
    let word =
        |word: &String| word.split_once('=').map_or(quote(word).into(), |it| pair(it.0, it.1));
    let plain = settings.iter().filter(|(_, value)| secrets::hide(value) == **value);
    let settings = plain.map(|(name, value)| pair(name, value));
    let all = settings.chain(words.iter().map(word)).chain([quote(executable).into()]);
    all.collect::<Vec<_>>().join(" ")
}
