//! Turning the library's own answers into what cases can count on.

use std::collections::BTreeMap;

use gin_api::{Api, Backend, Feature, GinUse, Skip, Support};
use gin_provider::Offer;
use gin_runner::plan::Capabilities;
use gin_runner::plan::gates::Gates;
use strum::VariantArray;

use crate::deployment::Deployment;

/// What the library said.
pub(crate) struct Answers {
    pub local_team: Option<usize>,
    /// `None` if the user's settings turn GIN off.
    pub backend: Option<Backend>,
    pub support: Support,
    /// By rank, the system's RDMA devices that it uses.
    pub nics: BTreeMap<usize, Vec<String>>,
}

impl Answers {
    /// With the limits that the library has no call for, and that follow from its backend.
    pub fn support_for_cases(&self, offer: &Offer) -> Support {
        let mut support = self.support;
        support.cells = self.backend.and_then(|it| offer.backend_cells.get(&it.0.into()).copied());
        support.strong_signals &= !self.backend_lacks(Feature::StrongSignals, offer);
        support.va_signals &= !self.backend_lacks(Feature::VaSignals, offer);
        support
    }

    fn backend_lacks(&self, feature: Feature, offer: &Offer) -> bool {
        self.backend.is_some_and(|it| offer.backend_lacks(it, feature))
    }

    pub fn capabilities(&self, deployment: &Deployment) -> Capabilities {
        let Deployment { topology, gates, offer, .. } = deployment;
        let lack = |&feature: &Feature| Some((feature, self.why_not(feature, deployment)?));
        // The library's collectives want strong signals, and it sets them up with the first window.
        let must_forgo_collectives = !self.support_for_cases(offer).strong_signals;
        let switch =
            gates.free_switch_for(Feature::GinCollectives).filter(|_| must_forgo_collectives);
        Capabilities {
            topology: self.local_team.map_or(topology.clone(), |size| topology.as_surveyed(size)),
            gates: gates.clone(),
            missing_apis: Api::ALL
                .into_iter()
                .filter(|it| !deployment.apis().contains(it))
                .collect(),
            lacks: Feature::VARIANTS.iter().filter_map(lack).collect(),
            settings: BTreeMap::from_iter(switch.map(|gate| (gate, 0))),
            full_log: deployment.target.variables().full_log,
        }
    }

    /// Why a case that needs `feature` skips, if it does.
    fn why_not(&self, feature: Feature, deployment: &Deployment) -> Option<Skip> {
        let of_library = self.why_library_lacks(feature, deployment).map(Skip::of_library);
        of_library.or_else(|| self.why_ruled_out(feature, &deployment.gates).map(Skip::of_job))
    }

    /// For what the user's settings or the fabric take away.
    fn why_ruled_out(&self, feature: Feature, gates: &Gates) -> Option<String> {
        let why = match feature {
            Feature::FullConnection if !self.support.full_connection => gates
                .objection_to(GinUse::Full)
                .unwrap_or("the library can connect only rails here".into()),
            _ => gates.objection_to_feature(feature)?,
        };
        Some(format!("needs {feature}; {why}"))
    }

    fn why_library_lacks(&self, feature: Feature, deployment: &Deployment) -> Option<String> {
        let Deployment { offer, nic, .. } = deployment;
        let backend = deployment.backend_name(self.backend.unwrap_or(Backend::NONE));
        let unless = |has: bool, why: &str| (!has).then(|| format!("needs {feature}{why}"));
        let backend_has = |has| unless(has, &format!(", which the {backend} backend lacks here"));
        let Support { strong_signals, va_signals, .. } = self.support_for_cases(offer);
        match feature {
            Feature::SoftNic => unless(nic.is_soft(), ", to control the network"),
            Feature::ProxyBackend => unless(
                self.backend.is_none_or(|it| it == Backend::PROXY),
                &format!("; this is {backend}"),
            ),
            Feature::GdakiBackend => unless(
                self.backend.is_some_and(|it| offer.is_backend(it, Backend::GDAKI)),
                &format!("; this is {backend}"),
            ),
            Feature::SeveralBackends => unless(offer.backends.len() > 1, ""),
            Feature::FullConnection => None,
            Feature::StrongSignals | Feature::GinCollectives => backend_has(strong_signals),
            Feature::AtomicAdds | Feature::FlushAsync => {
                backend_has(!self.backend_lacks(feature, offer))
            }
            _ if !offer.features.contains(&feature) => {
                offer.why_not.get(&feature).cloned().or(unless(false, ""))
            }
            Feature::VaSignals => backend_has(va_signals),
            _ => backend_has(!self.backend_lacks(feature, offer)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backend_5_has_the_limits_that_its_target_gives_it() {
        let (backend, support) = (Some(Backend(5)), Support::default());
        let answers = Answers { local_team: None, backend, support, nics: BTreeMap::new() };
        let efa = Offer { backend_cells: [(5, 512), (6, 64)].into(), ..Offer::default() };
        assert_eq!(answers.support_for_cases(&efa).cells, Some(512));
        assert_eq!(answers.support_for_cases(&Offer::default()), support);

        let backend_lacks =
            [(5, vec![Feature::VaSignals]), (6, vec![Feature::StrongSignals])].into();
        let rccl = Offer { backend_lacks, ..Offer::default() };
        let Support { cells, va_signals, strong_signals, .. } = answers.support_for_cases(&rccl);
        assert_eq!((cells, va_signals, strong_signals), (None, false, true));
    }
}
