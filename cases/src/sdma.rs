//! The backend of RCCL that moves data within a node, with the copy engines of AMD's GPUs.

use gin_api::{Backend, Case, Fault, Feature, Layout, Resources, Split};

use crate::collective_copy::{all_gather, all_to_all};
use crate::scenario::{MI, carries_a_put, rail_case};
use crate::settings::ANY_BACKEND;

pub fn cases() -> Vec<Case> {
    let case = |id, summary| {
        rail_case(id, summary).needs(Feature::SdmaBackend).setting(ANY_BACKEND).ranks(2)
    };
    let collective = |id, summary| {
        case(id, summary).layout(Layout::Packed).rules([14]).catches([Fault::FlipBit])
    };
    vec![
        collective("sdma::all_to_all", "An all-to-all within a node gives each rank its parts.")
            .run(|t| all_to_all(t, t.bytes_per_rank(8 * MI))),
        collective("sdma::all_gather", "An all-gather within a node gives every rank's part.")
            .run(|t| all_gather(t, t.bytes_per_rank(8 * MI))),
        case(
            "sdma::split_by_node",
            "A node that is split off a larger job leaves the network's backend.",
        )
        .layout(Layout::Grid)
        .own_communicator()
        .rules([2, 21])
        .catches([Fault::DropTail])
        .run(|t| {
            let between_nodes = Backend(t.dev_comm(Resources::gin())?.granted.backend);
            t.with_split(Split::ByNode, |_, node| {
                let gin = node.dev_comm(Resources::gin())?;
                let kept = format!("the node's devComm has the {between_nodes} backend");
                node.check(Backend(gin.granted.backend) != between_nodes, kept);
                carries_a_put(node, gin)
            })
        }),
    ]
}
