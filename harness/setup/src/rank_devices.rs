//! The GPU and the NIC that each rank uses, for the report.

use std::net::IpAddr;

use gin_provider::facts::RankFacts;
use gin_report::events::RankDevices;

use crate::settle::Software;

/// `gpus` has each rank's place among the GPUs that it sees, and `addresses` where its soft NIC
/// listens. A system NIC is the library's choice, so it is not known before the library starts.
pub(crate) fn rank_devices(
    facts: &[RankFacts],
    software: &[Software],
    gpus: &[usize],
    addresses: &[IpAddr],
) -> Vec<RankDevices> {
    let of_rank = |rank: usize| {
        let carrier = addresses.get(rank).and_then(|&address| {
            facts[rank].interfaces.iter().find(|interface| interface.address == address)
        });
        RankDevices {
            gpu: software[rank].gpus.as_ref().map(|it| it.visible[gpus[rank]].bus_id.clone()),
            nics: Vec::from_iter(carrier.map(|interface| interface.name.clone())),
        }
    };
    (0..facts.len()).map(of_rank).collect()
}
