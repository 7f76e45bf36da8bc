//! The command that starts this job again, on the same hosts and with the same settings.

use std::collections::BTreeMap;

use gin_report::words::group_ranks;
use shell_words::quote;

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

/// `environment` is rank 0's, `hosts` are by rank, and `settings` are the variables to repeat.
pub fn command(
    environment: &dyn Fn(&str) -> Option<String>,
    hosts: &[String],
    settings: &BTreeMap<String, String>,
    executable: &str,
) -> String {
    let is_set = |name| environment(name).is_some();
    let (is_open_mpi, is_mpich) = (is_set("OMPI_COMM_WORLD_SIZE"), is_set("MPI_LOCALRANKID"));
    let by_host = group_ranks(hosts.iter().enumerate());
    let blocks: Vec<_> =
        hosts.chunk_by(|a, b| a == b).map(|it| format!("{}:{}", it[0], it.len())).collect();
    let mut words = vec!["mpirun".into(), "-np".into(), hosts.len().to_string()];
    // Inside an allocation `mpirun` starts its daemons with `srun`, so Slurm's variables prove nothing.
    if is_set("SLURM_STEP_NUM_TASKS") && !is_open_mpi && !is_mpich {
        let guess = if is_set("PMI_FD") { "pmi2" } else { "pmix" };
        let mpi = environment("SLURM_MPI_TYPE").unwrap_or(guess.into());
        words = vec!["srun".into(), format!("--mpi={mpi}"), format!("--ntasks={}", hosts.len())];
        if by_host.iter().all(|(_, ranks)| ranks.len() * by_host.len() == hosts.len()) {
            words.push(format!("--ntasks-per-node={}", by_host[0].1.len()));
        }
        let option = |(name, variable): &(&str, &str)| {
            let value = environment(variable).filter(|it| !it.is_empty() && it != "0")?;
            Some(format!("--{name}={value}"))
        };
        words.extend(SRUN_OPTIONS.iter().filter_map(option));
    } else if by_host.len() == 1 {
        return with_settings(settings, &words, "gin-tests");
    } else if is_mpich {
        words.extend(["-hosts".into(), blocks.join(",")]);
    } else {
        let slots = by_host.iter().map(|(host, ranks)| format!("{host}:{}", ranks.len()));
        words.extend(["--host".into(), slots.collect::<Vec<_>>().join(",")]);
        if blocks.len() > by_host.len() {
            words.extend(["--map-by".into(), "node".into()]);
        }
        // Open MPI passes other hosts only the variables that it is told to.
        words.extend(settings.keys().flat_map(|name| ["-x".into(), name.clone()]));
    }
    with_settings(settings, &words, executable)
}

fn with_settings(
    settings: &BTreeMap<String, String>,
    words: &[String],
    executable: &str,
) -> String {
    let pair = |name: &str, value: &str| format!("{}={}", quote(name), quote(value));
    let word =
        |word: &String| word.split_once('=').map_or(quote(word).into(), |it| pair(it.0, it.1));
    let settings = settings.iter().map(|(name, value)| pair(name, value));
    let all = settings.chain(words.iter().map(word)).chain([quote(executable).into()]);
    all.collect::<Vec<_>>().join(" ")
}
