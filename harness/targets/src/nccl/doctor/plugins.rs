//! The plugins that the library would load.

use std::path::PathBuf;

use gin_api::Backend;
use gin_provider::doctor::Check;
use gin_provider::doctor::loader::{SharedLibrary, names_in_file};

use super::host::NcclHost;
use crate::nccl::release::Release;
use crate::nccl::variables::named_plugins;

const NAME: &str = "plugins";
const NET: &str = "NCCL_NET_PLUGIN";
/// Those for the plugins that carry no data.
const HELPERS: [&str; 3] = ["NCCL_ENV_PLUGIN", "NCCL_PROFILER_PLUGIN", "NCCL_TUNER_PLUGIN"];
/// This name makes the library look for a plugin in the program itself.
const IN_PROGRAM: &str = "STATIC_PLUGIN";
const GPI: Backend = Backend(4);
/// Before this, GIN comes only from whatever carries the library's other traffic.
const FIRST_WITH_SEPARATE_GIN: Release = Release(2, 29, 7);

pub struct Plugin {
    /// The variable that names it, or that would.
    variable: &'static str,
    pub name: String,
    pub path: Option<PathBuf>,
}

impl Plugin {
    pub fn load(&self, host: &NcclHost) -> Result<SharedLibrary, String> {
        host.loader.load(self.path.clone().ok_or_else(|| self.not_found())?)
    }

    fn not_found(&self) -> String {
        format!("{} names {}, which was not found", self.variable, self.name)
    }
}

/// What the files of a kind of plugin start with, such as `libnccl-net`.
fn stem(host: &NcclHost, variable: &str) -> String {
    let library = if host.is_nvidia() { "libnccl" } else { "librccl" };
    format!("{library}-{}", variable.split('_').nth(1).unwrap_or_default().to_lowercase())
}

/// `None` if `name` stands for no file.
fn named(host: &NcclHost, variable: &'static str, name: &str) -> Option<Plugin> {
    let is_file = !["none", IN_PROGRAM].iter().any(|word| name.eq_ignore_ascii_case(word));
    let short = || host.loader.find(&format!("{}-{name}.so", stem(host, variable)));
    is_file.then(|| Plugin {
        variable,
        name: name.into(),
        path: host.loader.find(name).or_else(short),
    })
}

fn installed(host: &NcclHost, variable: &'static str) -> Option<Plugin> {
    let name = format!("{}.so", stem(host, variable));
    Some(Plugin { variable, path: Some(host.loader.find(&name)?), name })
}

/// Those that carry data: the named ones, and those that are installed under a default name.
pub fn all(host: &NcclHost) -> Vec<Plugin> {
    let asked = named_plugins(host.variables).filter_map(|(it, name)| named(host, it, name));
    let unset = [NET, "NCCL_GIN_PLUGIN", "NCCL_RMA_PLUGIN"]
        .into_iter()
        .filter(|it| host.setting(it).is_none());
    asked.chain(unset.filter_map(|variable| installed(host, variable))).collect()
}

/// The same for those that carry none.
pub fn helpers(host: &NcclHost) -> impl Iterator<Item = Plugin> {
    HELPERS.into_iter().filter_map(|variable| match host.setting(variable) {
        Some(name) => named(host, variable, name),
        None => installed(host, variable),
    })
}

/// Those that were found.
pub fn network_plugins(host: &NcclHost) -> impl Iterator<Item = Plugin> + use<> {
    all(host).into_iter().filter(|plugin| plugin.variable == NET && plugin.path.is_some())
}

pub fn network_plugin(host: &NcclHost) -> Option<Plugin> {
    network_plugins(host).next()
}

pub fn is_built_into_program(host: &NcclHost) -> bool {
    named_plugins(host.variables)
        .any(|(it, name)| it == NET && name.eq_ignore_ascii_case(IN_PROGRAM))
}

/// They are not loaded here, because they may need the library's own symbols.
pub fn missing_helpers(host: &NcclHost) -> Vec<Check> {
    // The library looks for a tuner or a profiler in the network plugin next.
    let is_in_network_plugin = |plugin: &Plugin| {
        let interface = match plugin.variable {
            "NCCL_TUNER_PLUGIN" => "ncclTunerPlugin_v",
            "NCCL_PROFILER_PLUGIN" => "ncclProfiler_v",
            _ => return false,
        };
        let mut files = network_plugins(host).filter_map(|it| it.path);
        files.any(|file| !names_in_file(&file, interface).is_empty())
    };
    let missing = helpers(host).filter(|it| it.path.is_none() && !is_in_network_plugin(it));
    let warning = |plugin: Plugin| {
        let undo = host.undo(plugin.variable);
        let remedy = format!("give its path, put its folder on LD_LIBRARY_PATH, or {undo}");
        Check::warning(NAME, plugin.not_found(), remedy)
    };
    missing.map(warning).collect()
}

/// The value of `NCCL_NET`, if that names one of the library's own networks.
pub fn own_network<'a>(host: &NcclHost<'a>) -> Option<&'a str> {
    host.setting("NCCL_NET").filter(|name| ["ib", "socket"].contains(&name.to_lowercase().as_str()))
}

/// Whether `plugin` has one of the GIN interfaces that the library looks for. `None` if that is
/// not known.
pub fn offers_gin(host: &NcclHost, plugin: &SharedLibrary) -> Option<bool> {
    let library = &host.install.as_ref().ok().filter(|_| host.thorough)?.library;
    let mut interfaces = names_in_file(library, "Plugin_v");
    interfaces
        .retain(|name| name.starts_with("ncclGinPlugin") || name.starts_with("ncclRmaPlugin"));
    (!interfaces.is_empty()).then(|| interfaces.iter().any(|name| plugin.has(name) == Some(true)))
}

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let mut plugins = all(host);
    let has_efa_check = host.has_efa() && host.is_nvidia();
    plugins.retain(|it| !(has_efa_check && it.variable == NET && it.path.is_some()));
    let mut checks: Vec<_> = plugins.iter().map(|plugin| check(host, plugin)).collect();
    if checks.is_empty() && !has_efa_check {
        checks.push(Check::ok(NAME, "none for the network is named or installed"));
    }
    if host.asked_backend() == Some(GPI)
        && all(host).is_empty()
        && named_plugins(host.variables).next().is_none()
    {
        let finding = format!("the {GPI} backend comes only from a plugin, and there is none");
        checks.push(Check::blocker(
            NAME,
            finding,
            format!("name one in NCCL_GIN_PLUGIN, or {}", host.undo_backend()),
        ));
    }
    let takes_sockets = own_network(host).is_some_and(|name| name.eq_ignore_ascii_case("socket"));
    if takes_sockets && host.is_nccl(..FIRST_WITH_SEPARATE_GIN) {
        let finding =
            format!("NCCL_NET=Socket turns GIN off before NCCL {FIRST_WITH_SEPARATE_GIN}");
        checks.push(Check::blocker(NAME, finding, host.undo("NCCL_NET")));
    }
    checks
}

fn check(host: &NcclHost, plugin: &Plugin) -> Check {
    let library = match plugin.load(host) {
        Ok(library) => library,
        Err(error) => {
            let remedy = "give its path, or put its folder and those of the libraries that it needs on LD_LIBRARY_PATH";
            return Check::warning(NAME, error, remedy);
        }
    };
    let (path, variable) = (library.path.display(), plugin.variable);
    let lacks_gin = || offers_gin(host, &library) == Some(false);
    let takes_gin_away = host.is_nccl(..FIRST_WITH_SEPARATE_GIN) && own_network(host).is_none();
    if variable == NET && takes_gin_away && lacks_gin() {
        Check::blocker(
            NAME,
            format!(
                "{path} has no GIN, and before NCCL {FIRST_WITH_SEPARATE_GIN} a network plugin replaces the library's own"
            ),
            format!("set {NET}=none, or upgrade NCCL"),
        )
    } else if variable != NET && lacks_gin() {
        let finding = format!("{path} has no GIN interface that this release loads");
        Check::warning(NAME, finding, "install a plugin that was made for this release")
    } else if host.setting(variable).is_some() {
        Check::ok(NAME, format!("{variable} names {path}"))
    } else {
        Check::ok(NAME, format!("{path} is loaded by default"))
    }
}
