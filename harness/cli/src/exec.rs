//! `gin-tests exec`: someone else's program, with the soft NIC as its network plugin.
//!
//! MPI is left to the program, so the ranks do not talk to each other here.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gin_api::Site;
use gin_device::Vendor;
use gin_nccl::Install;
use gin_runner::keeper::{CPUS_WANTED, widen_affinity};
use gin_runner::launcher::Launcher;
use gin_runner::timeline::Timeline;
use gin_softnic::Behaviour;
use gin_tests::plugin::{self, Settings};
use gin_worker::BlackBox;
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::args::{Args, NicName, TargetName};
use crate::environment::{self, HOST_ID, Situation};
use crate::probe::{host_name, user_variables};
use crate::subcommands::ExecArgs;

const TRACE_PERIOD: Duration = Duration::from_millis(20);

pub fn exec(args: &Args, options: &ExecArgs) -> Result<ExitCode> {
    let launcher = Launcher::detect();
    let (rank, ranks) = launcher.as_ref().map_or((0, 1), |it| (it.rank, it.ranks));
    let here = launcher.and_then(|it| it.place_on_host().1).unwrap_or(ranks);
    ensure!(
        here == ranks,
        "exec runs on one host, and only {here} of {ranks} ranks are on this one"
    );
    let node_size = options.node_size as usize;
    ensure!(
        ranks.is_multiple_of(node_size),
        "{ranks} ranks do not divide into nodes of {node_size}"
    );
    ensure!(
        matches!(args.target, TargetName::Auto | TargetName::Nccl) && args.nic != NicName::System,
        "exec runs programs that use NCCL, on the soft NIC"
    );
    if let Some(fault) = args.fault {
        ensure!(
            fault.site() == Site::SoftNic,
            "--fault {fault} is planted in {}, which exec does not use",
            fault.site()
        );
    }
    let library = env::current_exe()?.with_file_name(plugin::FILE_NAME);
    ensure!(
        library.is_file(),
        "the plugin library {} is missing; it is built and installed with gin-tests",
        library.display()
    );
    let (install, set) =
        (Install::find(Vendor::Nvidia, args.lib.as_deref())?, user_variables(true));
    environment::ensure_plugin_is_free(&install, |name| set.contains_key(name))?;

    let black_box = args.trace.as_ref().map(|_| BlackBox::new()).transpose()?;
    let behaviour = Behaviour {
        fault: args.fault,
        chaos: args.chaos,
        inert: false,
        sockets_only: environment::forbids_shared_memory(&set),
        spin: widen_affinity() >= CPUS_WANTED * ranks,
    };
    let settings = Settings {
        behaviour,
        seed: args.seed ^ (rank as u64) << 32,
        black_box: black_box.as_ref().map(BlackBox::path),
    };
    let situation =
        Situation { soft_nic: true, virtual_nodes: true, shares_gpus: true, one_host: true };
    let mut variables: BTreeMap<_, OsString> = environment::defaults(&install, situation)
        .map(|(name, value)| (name, value.into()))
        .collect();
    variables.insert(HOST_ID, environment::node_name(rank / node_size).into());
    variables.retain(|name, _| !set.contains_key(*name));
    variables.insert(install.release.plugin_variable(), library.into());
    variables.insert(plugin::VARIABLE, serde_json::to_string(&settings)?.into());
    // The variables fit this release, so the program should load it too.
    let folder = install.library.parent().filter(|folder| !folder.starts_with("/usr/lib"));
    let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = env::split_paths(&searched).filter(|path| !path.as_os_str().is_empty());
    variables.insert(
        "LD_LIBRARY_PATH",
        env::join_paths(folder.map(Path::to_owned).into_iter().chain(searched))?,
    );

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]).envs(variables);
    let cannot_start = || format!("cannot start {}", options.command[0].display());
    let Some((path, black_box)) = args.trace.as_ref().zip(black_box) else {
        return Err(command.exec()).with_context(cannot_start);
    };
    let mut timeline = Timeline::open(path, [(rank, &host_name())].into_iter())?;
    // SAFETY: it is one system call, which may follow a fork.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let (mut program, mut traced) = (command.spawn().with_context(cannot_start)?, 0);
    loop {
        std::thread::sleep(TRACE_PERIOD);
        let status = program.try_wait()?;
        let (events, lost) = black_box.recorder().since(&mut traced);
        timeline.events(rank, &events, lost)?;
        if let Some(status) = status {
            return Ok(ExitCode::from(
                status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8
            ));
        }
    }
}
