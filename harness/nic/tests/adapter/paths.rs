//! Addresses, routing headers and MTUs on each kind of link, through the verbs and through DevX.

use std::ffi::c_int;
use std::net::Ipv6Addr;

use gin_nic::verbs::mlx5::fields::{opcode, qp};
use gin_nic::verbs::sys::*;
use gin_nic::verbs::{Link, Port};
use libc::{EINVAL, ETIMEDOUT};

use crate::mlx5::devx::{self, Sender};
use crate::mlx5::encoder::Entry;
use crate::rig::pair::{Qp, STEPS, path_to};
use crate::rig::request::{fetch_add, read, write};
use crate::rig::variant::Variant;
use crate::rig::{Rig, call};

const MAC: u64 = 0x0200_0000_0001;

fn gid(rig: &Rig, index: c_int) -> Option<Ipv6Addr> {
    let mut gid = ibv_gid::default();
    // SAFETY: the device is open, and any bytes are a GID.
    unsafe { (call!(ibv_query_gid(rig.context, 1, index, &mut gid)) == 0).then(|| gid.raw.into()) }
}

fn routed(peer: u32, sgid_index: u8, destination: Ipv6Addr) -> ibv_qp_attr {
    let mut path = path_to(peer);
    let dgid = ibv_gid { raw: destination.octets() };
    path.ah_attr.grh = ibv_global_route { dgid, sgid_index, hop_limit: 64, ..Default::default() };
    path.ah_attr.is_global = 1;
    path
}

/// Two queue pairs, of which the first has `path` and the second has `back`.
fn pair_with(rig: &Rig, path: ibv_qp_attr, back: ibv_qp_attr) -> Qp {
    let (qp, peer) = (rig.qp(), rig.qp());
    qp.connect(ibv_qp_attr { dest_qp_num: peer.number, ..path });
    peer.connect(ibv_qp_attr { dest_qp_num: qp.number, ..back });
    qp
}

#[track_caller]
fn is_refused(rig: &Rig, path: ibv_qp_attr, code: c_int, words: &str) {
    let qp = rig.qp();
    qp.take(&STEPS[..1], path);
    assert_eq!((qp.modify(STEPS[1], path), qp.state()), (code, IBV_QPS_INIT));
    rig.finds(&[words]);
}

/// Takes `sender` to RTS, and gives the status of its step to RTR.
fn route(sender: &Sender, peer: u32, destination: Ipv6Addr, fields: devx::Fields) -> c_int {
    sender.take(&[opcode::RST2INIT_QP], peer, &[]);
    let mut command = sender.step(opcode::INIT2RTR_QP, peer, fields);
    command[qp::REMOTE_GID.bytes()].copy_from_slice(&destination.octets());
    let status = sender.exchange(&command);
    if status == 0 {
        sender.take(&[opcode::RTR2RTS_QP], peer, &[]);
    }
    status
}

/// The syndrome of a write along that route, whose way back is `back`.
fn devx_write(rig: &Rig, back: ibv_qp_attr, to: Ipv6Addr, fields: devx::Fields) -> Option<u32> {
    let (completions, peer, buffer) = (rig.completions(2, &[]), rig.qp(), rig.buffer(8));
    let sender = rig.sender(2, &completions);
    peer.connect(ibv_qp_attr { dest_qp_num: sender.number, ..back });
    assert_eq!(route(&sender, peer.number, to, fields), 0);
    sender.post([Entry::write(buffer, buffer)]);
    completions.outcome().1
}

#[test]
fn infiniband_takes_a_routing_header_and_loses_packets_for_a_wrong_gid() {
    let rig = Rig::new();
    let (own, buffer) = (gid(&rig, 0).unwrap(), rig.buffer(8));
    assert_eq!([1, 7, 8].map(|index| gid(&rig, index)), [Some(0.into()), Some(0.into()), None]);
    let good = routed(0, 0, own);
    pair_with(&rig, good, path_to(0)).succeeds(write(&[buffer], buffer));
    is_refused(&rig, routed(0, 1, own), EINVAL, "no GID at index 1");
    let from_port_2 = ibv_ah_attr { port_num: 2, ..good.ah_attr };
    is_refused(&rig, ibv_qp_attr { ah_attr: from_port_2, ..good }, EINVAL, "port 2");

    let astray = pair_with(&rig, routed(0, 0, "fe80::9".parse().unwrap()), good);
    rig.finds(&[&astray.name(), "does not have GID fe80::9"]);
    assert_eq!(astray.status_of(write(&[buffer], buffer)), IBV_WC_RETRY_EXC_ERR);
}

#[test]
fn a_port_that_needs_a_routing_header_refuses_a_path_without_one() {
    Variant::on(Link::IbGrh).run(|| {
        let rig = Rig::new();
        let own = gid(&rig, 0).unwrap();
        is_refused(&rig, path_to(0), EINVAL, "routing header");
        let sender = rig.sender(2, &rig.completions(2, &[]));
        assert_eq!(route(&sender, 0, own, &[]), EINVAL);
        rig.finds(&["routing header"]);
        assert_eq!(devx_write(&rig, routed(0, 0, own), own, &[(qp::GRH, 1)]), None);
    });
}

#[test]
fn roce_goes_by_gids_and_mac_addresses() {
    Variant::on(Link::Roce).run(|| {
        let rig = Rig::new();
        let ([link_local, ipv4], buffer) = ([1, 3].map(|it| gid(&rig, it).unwrap()), rig.buffer(8));
        assert!(link_local.is_unicast_link_local() && ipv4.to_ipv4_mapped().is_some());
        for mut path in [routed(0, 1, link_local), routed(0, 3, ipv4)] {
            path.ah_attr.dlid = 0;
            pair_with(&rig, path, path).succeeds(write(&[buffer], buffer));
        }
        is_refused(&rig, path_to(0), EINVAL, "routing header");
        is_refused(&rig, routed(0, 4, ipv4), EINVAL, "no GID at index 4");
        is_refused(&rig, routed(0, 1, ipv4), EINVAL, "one version of IP");
        is_refused(
            &rig,
            routed(0, 3, "::ffff:10.0.0.1".parse().unwrap()),
            ETIMEDOUT,
            "no port has",
        );

        let along = |mac| {
            let fields = [(qp::RLID, 0), (qp::SOURCE_GID_INDEX, 3), (qp::REMOTE_MAC, mac)];
            devx_write(&rig, routed(0, 3, ipv4), ipv4, &fields)
        };
        assert_eq!([along(MAC), along(0)], [None, Some(MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR)]);
        rig.finds(&["GID ::ffff:198.18.0.1", "MAC address"]);
    });
}

#[test]
fn a_path_mtu_above_the_ports_loses_the_first_long_packet() {
    let port = Port { mtu: "1024".parse().unwrap(), ..Port::default() };
    Variant { port, ..Variant::default() }.run(|| {
        let rig = Rig::new();
        let (from, to) = (rig.holding(&[7; 1025]), rig.buffer(1025));
        let qp = pair_with(&rig, path_to(0), path_to(0));
        qp.succeeds(write(&[from.part(0, 1024)], to));
        assert_eq!(qp.status_of(write(&[from], to)), IBV_WC_RETRY_EXC_ERR);
        rig.finds(&[&qp.name(), "path MTU is 4096 and the port's is 1024"]);
        assert_eq!(to.get()[1024], 0);
        let fitting = ibv_qp_attr { path_mtu: IBV_MTU_1024, ..path_to(0) };
        pair_with(&rig, fitting, fitting).succeeds(write(&[from], to));
    });
}

#[test]
fn ends_with_different_mtus_exchange_only_what_fits_one_packet_of_both() {
    let rig = Rig::new();
    let (small, buffer) = (ibv_qp_attr { path_mtu: IBV_MTU_256, ..path_to(0) }, rig.buffer(257));
    for (path, back) in [(small, path_to(0)), (path_to(0), small)] {
        for request in [write(&[buffer], buffer), read(buffer, &[buffer])] {
            let qp = pair_with(&rig, path, back);
            qp.succeeds(write(&[buffer.part(0, 256)], buffer));
            assert_eq!(qp.status_of(request), IBV_WC_REM_INV_REQ_ERR);
            rig.finds(&["path MTU", "256", "4096"]);
        }
    }
}

#[test]
fn reads_and_atomics_need_responder_resources() {
    let rig = Rig::new();
    let (without, buffer) = (ibv_qp_attr { max_dest_rd_atomic: 0, ..path_to(0) }, rig.buffer(8));
    for request in [read(buffer, &[buffer]), fetch_add(buffer, 1, buffer)] {
        let qp = pair_with(&rig, path_to(0), without);
        qp.succeeds(write(&[buffer], buffer));
        assert_eq!(qp.status_of(request), IBV_WC_REM_INV_REQ_ERR);
        rig.finds(&["no responder resources"]);
    }
    assert!(buffer.is_untouched());
}
