//! The partition key with which the library's queue pairs are made.

use gin_api::number_in;
use gin_provider::doctor::{Check, NicPort};
use gin_provider::facts::names_in;
use itertools::Itertools;

use super::host::NcclHost;
use crate::nccl::release::Release;

const NAME: &str = "partition key";
const INDEX: &str = "NCCL_IB_PKEY";
const VALUE: &str = "NCCL_IB_PKEY_VALUE";
const FIRST_WITH_VALUE: Release = Release(2, 31, 2);
/// The bit of a key that marks a full member. Two limited members cannot reach each other.
const FULL_MEMBER: i64 = 0x8000;
/// The bits that name the partition. They are 0 in an empty entry.
const PARTITION: i64 = 0x7fff;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    let has_table = |port: &NicPort| host.read_port(port, "pkeys/0").is_some();
    let ports = host.ports().into_iter().filter(has_table).collect_vec();
    let value = host.number(VALUE).filter(|it| *it >= 0 && host.is_nccl(FIRST_WITH_VALUE..));
    Vec::from_iter(match value {
        Some(value) => by_value(host, &ports, value),
        None => by_index(host, &ports, host.number(INDEX).unwrap_or(0)),
    })
}

/// `None` if the entry is empty.
fn key(host: &NcclHost, port: &NicPort, index: &str) -> Option<i64> {
    number_in(&host.read_port(port, &format!("pkeys/{index}"))?).filter(|it| it & PARTITION != 0)
}

/// Each key of a port, after its index.
fn keys(host: &NcclHost, port: &NicPort) -> Vec<(String, i64)> {
    let indices = names_in(&host.port_file(port, "pkeys")).into_iter();
    indices.filter_map(|index| key(host, port, &index).map(|key| (index, key))).collect()
}

fn by_value(host: &NcclHost, ports: &[NicPort], value: i64) -> Option<Check> {
    let lacks =
        |port: &&NicPort| keys(host, port).iter().all(|(_, key)| (key ^ value) & PARTITION != 0);
    let lacking = ports.iter().filter(lacks).collect_vec();
    let own = keys(host, lacking.first()?).iter().map(|(_, key)| format!("{key:#06x}")).join(", ");
    Some(Check::new(
        NAME,
        host.level_for(lacking.len()),
        format!("{VALUE}={value:#06x} is no key of {}", lacking.iter().join(", ")),
        format!("name one of {own}, or {}", host.undo(VALUE)),
    ))
}

fn by_index(host: &NcclHost, ports: &[NicPort], index: i64) -> Option<Check> {
    let chosen = |port: &NicPort| key(host, port, &index.to_string());
    let remedy = |port: &NicPort| match keys(host, port).iter().find(|it| it.1 & FULL_MEMBER != 0) {
        Some((index, key)) => format!("set {INDEX}={index}, where {port} has the key {key:#06x}"),
        None => format!("have the subnet manager make {port} a full member of a partition"),
    };
    let empty = ports.iter().filter(|port| chosen(port).is_none()).collect_vec();
    if let Some(first) = empty.first() {
        let finding = format!("{INDEX}={index} names no key of {}", empty.iter().join(", "));
        return Some(Check::new(NAME, host.level_for(empty.len()), finding, remedy(first)));
    }
    let is_limited = |port: &&NicPort| chosen(port).is_some_and(|key| key & FULL_MEMBER == 0);
    let limited = ports.iter().filter(is_limited).collect_vec();
    let finding = format!(
        "key {index} makes {} a limited member, which cannot reach another such",
        limited.iter().join(", ")
    );
    Some(Check::warning(NAME, finding, remedy(limited.first()?)))
}
