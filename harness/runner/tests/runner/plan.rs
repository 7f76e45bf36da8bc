//! Properties of `plan()` over random jobs, and settings of NCCL's gates.

use gin_api::{Feature, GinUse, Layout, Setting, Skip};
use gin_provider::OffSwitch;
use gin_runner::plan::gates::Gates;
use gin_runner::plan::select::Selection;
use gin_runner::plan::topology::Topology;
use gin_runner::plan::{Capabilities, plan};
use gin_targets::nccl::NCCL;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

fn capabilities() -> impl Strategy<Value = Capabilities> {
    let features = vec![
        Feature::VaSignals,
        Feature::PoolVariables,
        Feature::RailConnection,
        Feature::FullConnection,
    ];
    let known = NCCL.variables().gates;
    let names: Vec<_> = known.iter().map(|gate| gate.name).collect();
    let gates = btree_map(select(names), 0i64..5, 0..3);
    (vec(1usize..9, 1..4), any::<[bool; 3]>(), gates, subsequence(features, 0..4)).prop_map(
        move |(sizes, [virtual_nodes, one_gpu, needs_intranet], values, lacking)| {
            let hosts: Vec<_> =
                sizes.iter().enumerate().flat_map(|(host, &size)| vec![host; size]).collect();
            let cannot_share_node = one_gpu.then(|| "one GPU".to_owned());
            Capabilities {
                topology: Topology {
                    natural_nodes: hosts.clone(),
                    hosts,
                    virtual_nodes,
                    cannot_share_node,
                    ..Topology::default()
                },
                gates: Gates {
                    known,
                    values,
                    backends: vec![2],
                    off_switch: needs_intranet.then_some(OffSwitch {
                        gate: "RCCL_ENABLE_INTRANET",
                        says: "turns GIN off",
                    }),
                    ..Gates::default()
                },
                lacks: lacking
                    .into_iter()
                    .map(|feature| (feature, Skip::of_library(format!("needs {feature}"))))
                    .collect(),
                ..Capabilities::default()
            }
        },
    )
}

#[test]
fn the_gate_to_blame_is_the_users_own_and_then_the_one_that_rules_out_most() {
    let values = [("NCCL_GIN_ENABLE", 0), ("NCCL_CUMEM_ENABLE", 0), ("NCCL_CROSS_NIC", 0)].into();
    let mut gates = Gates { known: NCCL.variables().gates, values, ..Gates::default() };
    let blamed = |gates: &Gates, gin| gates.closed_to(gin).map(|gate| gate.name);
    assert_eq!(blamed(&gates, GinUse::Nothing), None);
    assert_eq!(blamed(&gates, GinUse::Full), Some("NCCL_CUMEM_ENABLE"));
    gates.files.insert("NCCL_CUMEM_ENABLE".into(), "site.conf".into());
    assert_eq!(blamed(&gates, GinUse::Full), Some("NCCL_GIN_ENABLE"));
    assert_eq!(blamed(&gates, GinUse::WindowsOnly), Some("NCCL_CUMEM_ENABLE"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(24301), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_case_that_runs_has_all_that_it_needs(capabilities in capabilities()) {
        let cases = gin_cases::all();
        let Capabilities { topology, gates, lacks, .. } = &capabilities;
        for planned in plan(&cases, &Selection::default(), &capabilities) {
            let (needs, Ok(worker)) = (&planned.case.needs, &planned.worker) else { continue };
            let nodes: Vec<_> = topology.hosts.chunks(worker.node_size).collect();
            prop_assert!(nodes.iter().all(|node| node.len() == worker.node_size && node.iter().all(|host| *host == node[0])));
            prop_assert!(nodes.len() >= needs.nodes && topology.ranks() >= needs.ranks && topology.host_count() >= needs.hosts);
            prop_assert!(needs.layout != Layout::Grid || nodes.len() >= 2 && worker.node_size >= 2);
            prop_assert!(!(topology.virtual_nodes && topology.cannot_share_node.is_some()) || worker.node_size == 1);
            prop_assert!(needs.features.iter().all(|feature| !lacks.contains_key(feature)));
            if lacks.contains_key(&Feature::FullConnection) {
                prop_assert!(needs.gin != GinUse::Full || worker.node_size == 1);
                prop_assert!(!lacks.contains_key(&Feature::RailConnection) || !matches!(needs.gin, GinUse::Rail | GinUse::Full));
            }
            let is_off = |name| gates.values.get(name) == Some(&0);
            if matches!(needs.gin, GinUse::Rail | GinUse::Full) {
                prop_assert!(!is_off("NCCL_GIN_ENABLE") && !is_off("NCCL_CUMEM_ENABLE"));
                prop_assert!(!(gates.off_switch.is_some() && is_off("RCCL_ENABLE_INTRANET")));
            }
        }
    }

    #[test]
    fn only_a_forced_setting_overrides_the_user(capabilities in capabilities()) {
        let cases = gin_cases::all();
        for planned in plan(&cases, &Selection::default(), &capabilities) {
            for (name, value) in planned.worker.map(|worker| worker.settings).unwrap_or_default() {
                let forced = planned.case.needs.settings.contains(&Setting::Forced(name, value));
                prop_assert!(forced || !capabilities.gates.values.contains_key(name));
            }
        }
    }

    #[test]
    fn a_filter_changes_no_decision(capabilities in capabilities(), filter in select(&["put", "::l", "Barrier", "o"][..])) {
        let cases = gin_cases::all();
        let decisions = |selection| -> Vec<_> {
            plan(&cases, &selection, &capabilities).into_iter().map(|planned| (planned.case, planned.worker)).collect()
        };
        let matching = decisions(Selection::default()).into_iter().filter(|(case, _)| case.id.contains(filter) || case.rccl_names().any(|name| name.contains(filter)));
        let filtered = decisions(Selection { filters: vec![filter.into()], ..Selection::default() });
        prop_assert!(matching.map(|(case, worker)| (case.id, worker)).eq(filtered.into_iter().map(|(case, worker)| (case.id, worker))));
    }

    #[test]
    fn a_skip_has_a_reason_and_a_full_job_skips_nothing(capabilities in capabilities(), hosts in 2usize..5, per_host in 2usize..9) {
        let cases = gin_cases::all();
        let everything = Selection { include_opt_in: true, ..Selection::default() };
        prop_assert!(plan(&cases, &everything, &capabilities).iter().all(|planned| !planned.worker.as_ref().is_err_and(|skip| skip.reason.is_empty())));
        let hosts: Vec<_> = (0..hosts * per_host).map(|rank| rank / per_host).collect();
        let topology = Topology { natural_nodes: hosts.clone(), hosts, virtual_nodes: true, ..Topology::default() };
        prop_assert_eq!(topology.host_stride(), per_host);
        let full = Capabilities { topology, ..Capabilities::default() };
        prop_assert!(plan(&cases, &everything, &full).iter().all(|planned| planned.worker.is_ok()));
    }
}
