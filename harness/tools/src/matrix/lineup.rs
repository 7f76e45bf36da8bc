//! Which configurations are at hand. Nothing here starts a library.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Result, bail};
use gin_api::Site;
use gin_nic::verbs::Port;
use gin_provider::{Library, NicKind, Provider};
use gin_setup::{Choices, Deployment, RankFacts, has_network};
use itertools::Itertools;

use crate::matrix::column::Configuration;

/// What one rank found on its host for each `--lib`, or why it found nothing.
pub type FoundLibraries = Vec<Result<Library, String>>;

/// The libraries that the command line names. With none, the default one is tested.
#[derive(Clone, Copy)]
pub struct Releases<'a> {
    pub folders: &'a [PathBuf],
    /// By rank.
    pub found: &'a [FoundLibraries],
}

/// A configuration that is to be tried.
pub(crate) struct Entry {
    pub configuration: Configuration,
    /// The error is why it cannot start.
    pub attempt: Result<Attempt, String>,
}

pub(crate) struct Attempt {
    /// Its place among the [`Releases`].
    pub library: usize,
    pub choices: Choices,
    pub report_name: String,
}

pub(crate) struct Lineup {
    pub entries: Vec<Entry>,
    /// What a reader needs to know about the entries, and about what is not among them.
    pub notes: Vec<String>,
}

impl Releases<'_> {
    /// The ranks' facts, as if only this library had been named.
    pub(crate) fn facts_for<'a>(
        &self,
        library: usize,
        facts: &'a [RankFacts],
    ) -> Cow<'a, [RankFacts]> {
        if self.folders.is_empty() {
            return facts.into();
        }
        let replace = |(rank, found): (&RankFacts, &FoundLibraries)| RankFacts {
            library: found[library].clone(),
            ..rank.clone()
        };
        facts.iter().zip(self.found).map(replace).collect()
    }
}

pub(crate) fn line_up(
    choices: &Choices,
    facts: &[RankFacts],
    releases: Releases,
) -> Result<Lineup> {
    let target = choices.resolve(facts.iter().find_map(|rank| rank.gpu))?.target;
    let NicsAtHand { nics, left_out } = nics_at_hand(choices, target, facts)?;
    let mut lineup = Lineup {
        entries: Vec::new(),
        notes: target.caveat().map(str::to_owned).into_iter().chain(left_out).collect(),
    };
    for library in 0..releases.folders.len().max(1) {
        let (folder, facts) = (releases.folders.get(library), releases.facts_for(library, facts));
        let version = facts[0].library.as_ref().ok().map(|it| &it.version);
        let is_namesake =
            |other: &&Result<Library, String>| other.as_ref().ok().map(|it| &it.version) == version;
        let is_ambiguous = releases.found[0].iter().filter(is_namesake).count() > 1;
        let mark = (folder.is_some() && (is_ambiguous || version.is_none()))
            .then(|| format!("lib{}", library + 1));
        let parts = [Some(target.name()), version.map(String::as_str), mark.as_deref()];
        let release = parts.into_iter().flatten().join(" ");
        lineup.notes.extend(folder.map(|it| format!("{release} is --lib {}", it.display())));

        let choices = Choices { lib: folder.cloned(), ..choices.clone() };
        let entry = |nic: Option<NicKind>, backend: String, attempt| {
            let nic = nic.map(|nic| nic.to_string()).unwrap_or_default();
            Entry {
                configuration: Configuration { release: release.clone(), nic, backend },
                attempt,
            }
        };
        let offers = match backends_at_hand(&choices, target, &facts, &nics) {
            Ok(offers) => offers,
            Err(error) => {
                lineup.entries.push(entry(None, String::new(), Err(format!("{error:#}"))));
                continue;
            }
        };
        for NicOffer { nic, backends } in offers {
            let attempt = |backend: &String| {
                let backend = Some(backend.clone());
                let choices = Choices { nic: Some(nic), backend, ..choices.clone() };
                let stem = format!("{}-{}", target.name(), version.map_or("", String::as_str));
                let report_name = report_name(&stem, facts.len(), &choices, mark.as_deref());
                Attempt { library, choices, report_name }
            };
            match backends {
                Ok(backends) => lineup.entries.extend(
                    backends.iter().map(|name| entry(Some(nic), name.clone(), Ok(attempt(name)))),
                ),
                Err(reason) => lineup.entries.push(entry(Some(nic), String::new(), Err(reason))),
            }
        }
    }
    Ok(lineup)
}

struct NicsAtHand {
    nics: Vec<NicKind>,
    /// The note to make if the system NIC is left out.
    left_out: Option<String>,
}

fn nics_at_hand(
    choices: &Choices,
    target: &dyn Provider,
    facts: &[RankFacts],
) -> Result<NicsAtHand> {
    if let Some(nic) = choices.nic {
        return Ok(NicsAtHand { nics: vec![nic], left_out: None });
    }
    let needs_soft = choices.chaos || choices.fault.is_some_and(|it| it.site() == Site::SoftNic);
    let objection = if has_network(choices, target, facts)? {
        needs_soft.then_some("--chaos and a fault in the NIC need a software NIC")
    } else {
        Some("the job has one host, no RDMA device and no plugin")
    };
    let all = target.nics();
    let soft = all.iter().copied().filter(|nic| nic.is_soft()).collect_vec();
    Ok(match objection.filter(|_| !soft.is_empty() && soft.len() < all.len()) {
        Some(objection) => NicsAtHand {
            nics: soft,
            left_out: Some(format!("The system NIC is left out: {objection}.")),
        },
        None => NicsAtHand { nics: all.to_vec(), left_out: None },
    })
}

struct NicOffer {
    nic: NicKind,
    /// The names of those to try on it, or why it cannot be set up.
    backends: Result<Vec<String>, String>,
}

/// Fails if the library has nothing to try, for one reason on all NICs.
fn backends_at_hand(
    choices: &Choices,
    target: &dyn Provider,
    facts: &[RankFacts],
    nics: &[NicKind],
) -> Result<Vec<NicOffer>> {
    let ask = |&nic: &NicKind| {
        let open = Choices { nic: Some(nic), backend: None, ..choices.clone() };
        let is_wanted = |name: &String| choices.backend.as_ref().is_none_or(|it| it == name);
        let backends = Deployment::new(&open, facts)
            .map(|deployment| deployment.backends().into_iter().filter(is_wanted).collect_vec());
        NicOffer { nic, backends: backends.map_err(|error| format!("{error:#}")) }
    };
    let offers = nics.iter().map(ask).collect_vec();
    let Ok(shared) = offers.iter().map(|offer| &offer.backends).all_equal_value() else {
        return Ok(offers);
    };
    if shared.clone().map_err(anyhow::Error::msg)?.is_empty() {
        // A plain run has the words for what is wrong with `--backend`.
        Deployment::new(&Choices { nic: nics.first().copied(), ..choices.clone() }, facts)?;
        let nics = nics.iter().join(" or ");
        let Some(gate) = target.variables().backend_gate() else {
            bail!("{} has no backend that runs on --nic {nics}", target.title())
        };
        let set = facts[0].variables.get(gate).map_or("", String::as_str);
        bail!("{gate}={set} names no backend that runs on --nic {nics}");
    }
    Ok(offers)
}

/// Such as `nccl-2.32.7-np2-soft-proxy.json`. `mark` tells libraries of one version apart.
fn report_name(release: &str, ranks: usize, choices: &Choices, mark: Option<&str>) -> String {
    let (port, usual) = (choices.port.unwrap_or_default(), Port::default());
    let parts = [
        choices.nic.map(|nic| nic.to_string()),
        (port.link != usual.link).then(|| port.link.to_string()),
        (port.mtu != usual.mtu).then(|| format!("mtu{}", port.mtu)),
        choices.backend.clone(),
        choices.chaos.then(|| "chaos".into()),
        choices.fault.map(|fault| fault.to_string()),
        mark.map(str::to_owned),
    ];
    let stem = format!("{release}-np{ranks}-{}", parts.iter().flatten().join("-"));
    // RCCL's backends are named by its headers, which could hold anything.
    stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-") + ".json"
}
