//! Telling the fabric from the library, by what a failure on the system NIC does on the soft ones.

use std::fmt;

use gin_provider::NicKind;
use itertools::Itertools;

use crate::matrix::attribution::Observation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layer {
    Fabric,
    /// It passed on the soft NIC, which replaces the library's network code along with the fabric.
    FabricOrNetworkCode,
    Library,
}

/// A layer of the system, and each release and backend whose results point at it.
#[derive(Debug, PartialEq, Eq)]
pub struct Blame {
    pub layer: Layer,
    pub places: Vec<String>,
}

/// Compares only runs that differ in nothing but the NIC.
pub fn blame(observations: &[Observation]) -> Vec<Blame> {
    let is_on = |seen: &Observation, nic: NicKind| seen.configuration.nic.parse() == Ok(nic);
    let judge = |failure: &Observation| {
        let (release, backend) = (&failure.configuration.release, &failure.configuration.backend);
        let fails_on = |nic| {
            let alike = observations.iter().filter(|other| {
                let theirs = other.configuration;
                (&theirs.release, &theirs.backend, other.job) == (release, backend, failure.job)
            });
            alike.filter(|other| is_on(other, nic)).map(|other| other.failed).max()
        };
        let layer = match (fails_on(NicKind::SoftIb), fails_on(NicKind::Soft)) {
            (Some(true), _) | (None, Some(true)) => Layer::Library,
            (Some(false), _) => Layer::Fabric,
            (None, Some(false)) => Layer::FabricOrNetworkCode,
            (None, None) => return None,
        };
        Some((layer, format!("{release} {backend}")))
    };
    let failures = observations.iter().filter(|it| it.failed && is_on(it, NicKind::System));
    let mut places = failures.filter_map(judge).unique().into_group_map();
    [Layer::Fabric, Layer::FabricOrNetworkCode, Layer::Library]
        .into_iter()
        .filter_map(|layer| Some(Blame { layer, places: places.remove(&layer)? }))
        .collect()
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = match self.layer {
            Layer::Fabric => "passes on soft-ib, which points at the fabric and not the library",
            Layer::FabricOrNetworkCode => {
                "passes on soft, which points at the fabric or the library's network code; \
                 soft-ib would tell which"
            }
            Layer::Library => "on a software NIC too, which points at the library",
        };
        write!(f, "With {} it fails on the system NIC and {rest}.", self.places.join(", "))
    }
}
