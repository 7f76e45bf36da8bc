//! The variables that put the soft NIC, and the chosen NCCL, into a program.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gin_api::Api;
use gin_device::Vendor;
use gin_nic::core::say;
use gin_nic::verbs::preload;
use gin_provider::{KnownVariables, NicKind, Provider, Situation, Switch, Variables};
use gin_setup::{Choices, StandIn, user_variables};

use gin_preload::shared_file::SharedFile;
use gin_preload::{node, plugin, profiler};

pub(crate) struct Environment {
    pub nic: NicKind,
    pub target: &'static str,
    /// That of the target's library, if one was found.
    pub version: Option<String>,
    pub added: BTreeMap<String, OsString>,
    pub known: &'static KnownVariables,
    /// Those of them that the user has set.
    pub set: Variables,
    /// Whether the user has asked for one NCCL, and not left exec to find one.
    pub names_nccl: bool,
    pub flush_switch: Option<Switch>,
    /// The added variables lead through these, which have to stay open while the program runs.
    folders: Vec<SharedFile>,
}

/// The program is compiled already, and exec can preload from any path. So only this build can be in
/// the adapter's way.
fn stand_in(choices: &Choices, target: &dyn Provider) -> NicKind {
    let obstacle = || preload::library_beside(&env::current_exe().ok()?).err();
    let stand_in = StandIn::choose(choices, target, || obstacle().map(|why| format!("{why:#}")));
    stand_in.note().inspect(|note| say(note));
    stand_in.nic
}

fn own_library(name: &str) -> Result<PathBuf> {
    let library = env::current_exe()?.with_file_name(name);
    ensure!(
        library.is_file(),
        "{} is missing; it is built and installed with gin-tests",
        library.display()
    );
    Ok(library)
}

impl Environment {
    pub fn new(choices: &Choices) -> Result<Self> {
        // The plugin library reaches GPU memory through CUDA.
        let cuda = Some(Vendor::Nvidia);
        let target = choices.target.or(choices.target_for(cuda));
        let is_soft = choices.nic.is_none_or(NicKind::is_soft);
        let target = target.filter(|target| target.vendor() == cuda && is_soft);
        let target = target
            .context("exec runs programs that use NCCL or the verbs, on --nic soft or soft-ib")?;
        let nic = choices.nic.unwrap_or_else(|| stand_in(choices, target));
        let found = target.find(choices.lib.as_deref());
        let configured = target.configuration(found.as_ref().ok());
        configured.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
        let mut environment = Self {
            nic,
            target: target.name(),
            version: found.as_ref().ok().map(|library| library.version.clone()),
            added: BTreeMap::new(),
            known: target.variables(),
            set: user_variables(target.variables(), configured.variables),
            names_nccl: choices.lib.is_some() || env::var_os("NCCL_HOME").is_some(),
            flush_switch: None,
            folders: Vec::new(),
        };
        let plugin = environment.add_own_libraries(nic)?;

        let may_lack_nccl =
            nic == NicKind::SoftIb && !environment.names_nccl && choices.backend.is_none();
        let found = match found {
            Err(_) if may_lack_nccl => return Ok(environment),
            found => found?,
        };
        let situation = Situation {
            nic,
            nic_library: Some(&plugin),
            virtual_nodes: true,
            shares_gpus: true,
            one_host: true,
            is_set: &|name| environment.set.contains_key(name),
        };
        let mut offer = target.offer(&found, &situation)?;
        if let Some(name) = &choices.backend {
            offer.choose_backend(name, nic, &environment.set)?;
        }
        environment.flush_switch = offer.flush_switch;
        let needed = offer.variables.into_iter().map(|(name, value)| (name, value.into()));
        environment.added.extend(needed);
        if let Some(file) = &found.file {
            if target.apis(&found).contains(&Api::Gin) {
                let nccl = file.canonicalize()?.into();
                environment.added.insert(node::other_nccl::VARIABLE.into(), nccl);
            }
            environment.add_library(file)?;
        }
        Ok(environment)
    }

    /// Preloads another of the suite's libraries, before NCCL and after the user's own, and names it
    /// in `variable` too.
    pub fn add_tool(&mut self, name: &str, variable: &str) -> Result<()> {
        let library = self.for_loader(&own_library(name)?)?;
        let list = self.added.entry(preload::VARIABLE.into()).or_default();
        let mut entries: Vec<_> = env::split_paths(list).collect();
        let node = entries.iter().position(|it| it.ends_with(node::FILE_NAME));
        entries.insert(node.unwrap_or(0), library.clone());
        *list = env::join_paths(entries)?;
        self.added.insert(variable.into(), library.into());
        Ok(())
    }

    /// Gives the path of the plugin library.
    fn add_own_libraries(&mut self, nic: NicKind) -> Result<PathBuf> {
        let installed = env::current_exe()?;
        let verbs = (nic == NicKind::SoftIb).then_some(preload::FILE_NAME);
        for name in [plugin::FILE_NAME, node::FILE_NAME].into_iter().chain(verbs) {
            own_library(name)?;
        }
        let executable = self.for_loader(&installed)?;
        if nic == NicKind::SoftIb {
            self.added.insert(preload::VARIABLE.into(), preload::value_for(&executable)?.into());
        }
        self.preload(&executable.with_file_name(node::FILE_NAME));
        let plugin = executable.with_file_name(plugin::FILE_NAME);
        let users_profiler = self.set.get(profiler::VARIABLE);
        if users_profiler.is_none_or(|name| name.eq_ignore_ascii_case("none")) {
            self.added.insert(profiler::VARIABLE.into(), plugin.clone().into());
        }
        Ok(plugin)
    }

    /// The variables fit this release, so the program should load it too.
    fn add_library(&mut self, file: &Path) -> Result<()> {
        let file = self.for_loader(file)?;
        // A program's own search path, such as PyTorch's, may come before `LD_LIBRARY_PATH`.
        if self.names_nccl {
            self.preload(&file);
        }
        let folder = file.parent().filter(|it| !it.starts_with("/usr/lib")).map(Path::to_owned);
        let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let searched = env::split_paths(&searched).filter(|path| !path.as_os_str().is_empty());
        let searched = env::join_paths(folder.into_iter().chain(searched))?;
        self.added.insert("LD_LIBRARY_PATH".into(), searched);
        Ok(())
    }

    /// A path of `file` that the loader's variables can hold. They cannot quote a space or a colon.
    fn for_loader(&mut self, file: &Path) -> Result<PathBuf> {
        let parts = file.parent().zip(file.file_name());
        let Some((folder, name)) = parts.filter(|_| preload::as_entry(file).is_none()) else {
            return Ok(file.to_owned());
        };
        let folder =
            File::open(folder).with_context(|| format!("cannot open {}", folder.display()));
        let folder = SharedFile(folder?);
        let path = folder.path().join(name);
        self.folders.push(folder);
        Ok(path)
    }

    /// Puts `library` after those that are preloaded already.
    fn preload(&mut self, library: &Path) {
        let inherited = || env::var_os(preload::VARIABLE).unwrap_or_default();
        let list = self.added.entry(preload::VARIABLE.into()).or_insert_with(inherited);
        if !list.is_empty() {
            list.push(":");
        }
        list.push(library);
    }
}
