//! The variables that put the soft NIC, and the chosen NCCL, into a program.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gin_device::Vendor;
use gin_provider::{NicKind, Situation, Variables};
use gin_setup::Choices;
use gin_setup::facts::user_variables;
use gin_verbs::preload;

use crate::{node, plugin};

/// Gives the variables to add, and those that the user has set.
pub fn for_program(
    choices: &Choices,
    nic: NicKind,
) -> Result<(BTreeMap<String, OsString>, Variables)> {
    // The plugin library reaches GPU memory through CUDA.
    let cuda = Some(Vendor::Nvidia);
    let target = choices.target.or(choices.target_for(cuda));
    let target = target.filter(|target| target.vendor() == cuda && nic.is_soft());
    let target = target
        .context("exec runs programs that use NCCL or the verbs, on --nic soft or soft-ib")?;
    let executable = env::current_exe()?;
    let library = executable.with_file_name(plugin::FILE_NAME);
    ensure!(
        library.is_file(),
        "the plugin library {} is missing; it is built and installed with gin-tests",
        library.display()
    );
    let found = target.find(choices.lib.as_deref());
    let configured = target.configuration(found.as_ref().ok());
    configured.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let (mut variables, set) = (BTreeMap::new(), user_variables(configured.variables));
    if nic == NicKind::SoftIb {
        variables.insert(preload::VARIABLE.into(), preload::value_for(&executable)?.into());
    }
    let node_library = executable.with_file_name(node::FILE_NAME);
    if !add_preload(&mut variables, &node_library) {
        eprintln!(
            "warning: the program will see the real host, and not its virtual node: {} is missing, \
             or its path has a space or a colon",
            node_library.display()
        );
    }
    let is_named = choices.lib.is_some() || env::var_os("NCCL_HOME").is_some();
    let may_lack_nccl = nic == NicKind::SoftIb && !is_named && choices.backend.is_none();
    let found = match found {
        Err(_) if may_lack_nccl => return Ok((variables, set)),
        found => found?,
    };
    let situation = Situation {
        nic,
        nic_library: Some(&library),
        virtual_nodes: true,
        shares_gpus: true,
        one_host: true,
        is_set: &|name| set.contains_key(name),
    };
    let mut offer = target.offer(&found, &situation)?;
    if let Some(name) = &choices.backend {
        offer.choose_backend(name, nic, &set)?;
    }
    variables.extend(offer.variables.into_iter().map(|(name, value)| (name, value.into())));
    // The variables fit this release, so the program should load it too.
    if let Some(file) = &found.file {
        variables.insert(node::other_nccl::VARIABLE.into(), file.canonicalize()?.into());
        // A program's own search path, such as PyTorch's, may come before `LD_LIBRARY_PATH`.
        if is_named {
            add_preload(&mut variables, file);
        }
    }
    let folder = found.file.as_deref().and_then(Path::parent);
    let folder = folder.filter(|folder| !folder.starts_with("/usr/lib")).map(Path::to_owned);
    let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = env::split_paths(&searched).filter(|path| !path.as_os_str().is_empty());
    variables
        .insert("LD_LIBRARY_PATH".into(), env::join_paths(folder.into_iter().chain(searched))?);
    Ok((variables, set))
}

/// Puts `library` after those that are preloaded already, if the loader can be told of it.
fn add_preload(variables: &mut BTreeMap<String, OsString>, library: &Path) -> bool {
    let Some(entry) = preload::as_entry(library).filter(|_| library.is_file()) else {
        return false;
    };
    let inherited = || env::var_os(preload::VARIABLE).unwrap_or_default();
    let list = variables.entry(preload::VARIABLE.into()).or_insert_with(inherited);
    list.push(if list.is_empty() { entry.into() } else { format!(":{entry}") });
    true
}
