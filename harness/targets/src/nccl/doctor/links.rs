//! What sysfs tells of the health of each active port, of its cable, and of its PCIe slot. A sick
//! link still carries the doctor's puts, so all of these are warnings.

use std::path::Path;

use gin_api::number_in;
use gin_provider::doctor::{Check, NicPort};
use gin_provider::facts::line_in;
use itertools::Itertools;

use super::host::NcclHost;
use super::roce::{INTERFACE_MTU_FOR_4096, interface};

const NAME: &str = "link";
const PCIE: &str = "PCIe link";
const CHECK_CABLE: &str = "check the cable and the switch's port, as with mlxlink";
/// Counters run from the start of the host, and a healthy link has a few of each. So these are the
/// most for each day, and generous.
const MOST_ERRORS: u64 = 120 * 24;
const MOST_DROPS: u64 = 10;
const INFINIBAND_COUNTERS: [(&str, u64); 5] = [
    ("link_downed", MOST_DROPS),
    ("link_error_recovery", MOST_DROPS),
    ("local_link_integrity_errors", MOST_DROPS),
    ("symbol_error", MOST_ERRORS),
    ("port_rcv_errors", MOST_ERRORS),
];
const ETHERNET_COUNTERS: [(&str, u64); 2] =
    [("carrier_down_count", MOST_DROPS), ("statistics/rx_crc_errors", MOST_ERRORS)];

/// What is wrong with a port, as a sentence that begins with its name.
type Symptom = fn(&NcclHost, &NicPort) -> Option<String>;

pub fn checks(host: &NcclHost) -> Vec<Check> {
    // To read a counter is to ask the adapter's firmware, and other jobs print only blockers.
    if !host.thorough {
        return Vec::new();
    }
    let symptoms: [(&str, Symptom, &str); 7] = [
        (NAME, physical_state, CHECK_CABLE),
        (NAME, local_id, "check the subnet manager, as with sminfo"),
        (NAME, rate, "check the cable and the switch's port, or leave it out with NCCL_IB_HCA"),
        (NAME, errors, CHECK_CABLE),
        ("MTU", mtu, "give it the same MTU, or leave it out with NCCL_IB_HCA"),
        (PCIE, pcie_bandwidth, "reseat the adapter, and check its slot in the firmware's settings"),
        (PCIE, pcie_errors, "look in dmesg, and reseat the adapter"),
    ];
    let ports = host.ports();
    let check = |(name, symptom, remedy): (&str, Symptom, &str)| {
        let found = ports.iter().filter_map(|port| symptom(host, port)).unique().join("; ");
        (!found.is_empty()).then(|| Check::warning(name, found, remedy))
    };
    symptoms.into_iter().filter_map(check).collect()
}

fn physical_state(host: &NcclHost, port: &NicPort) -> Option<String> {
    let state = host.physical_state(port).filter(|it| port.is_infiniband() && it != "LinkUp")?;
    Some(format!("{port} is active, but its link is in {state}"))
}

fn local_id(host: &NcclHost, port: &NicPort) -> Option<String> {
    let id = number_in(&host.read_port(port, "lid")?)?;
    (port.is_infiniband() && [0, 0xffff].contains(&id)).then(|| format!("{port} has no LID"))
}

/// The ports in use on adapters of the same model, `port` among them. A host's adapters for storage
/// and management are often slower, and of another model.
fn siblings<'a>(host: &NcclHost<'a>, port: &NicPort) -> Vec<NicPort<'a>> {
    let model = |it: &NicPort| {
        let ids = ["device/device", "board_id"].map(|file| line_in(&host.nic_file(it.nic, file)));
        (it.port.link_layer.clone(), ids)
    };
    let own = model(port);
    host.ports().into_iter().filter(|other| model(other) == own).collect()
}

/// The number that starts `400 Gb/sec (4X NDR)` or `32.0 GT/s PCIe`.
fn leading_number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok()
}

fn rate(host: &NcclHost, port: &NicPort) -> Option<String> {
    let (own, siblings) = (leading_number(&port.port.rate)?, siblings(host, port));
    let is_faster = |other: &&NicPort| leading_number(&other.port.rate) > Some(own);
    let faster = siblings.iter().filter(is_faster).collect_vec();
    // A slower port may be meant, unless it is the odd one out or has fallen back to one lane.
    let has_one_lane = port.is_infiniband() && port.port.rate.contains("(1X ");
    let other = faster.first().filter(|_| has_one_lane || 2 * faster.len() > siblings.len())?;
    Some(format!("{port} runs at {}, and {other} at {}", port.port.rate, other.port.rate))
}

fn mtu(host: &NcclHost, port: &NicPort) -> Option<String> {
    let is_roomy = |mtu: u32| mtu >= INTERFACE_MTU_FOR_4096;
    let (name, own) = interface(host, port).filter(|it| port.is_roce() && !is_roomy(it.1))?;
    let siblings = siblings(host, port);
    let others = siblings.iter().filter_map(|other| Some(interface(host, other)?.1));
    let larger = others.filter(|mtu| is_roomy(*mtu)).collect_vec();
    let usual = larger.first().filter(|_| 2 * larger.len() > siblings.len())?;
    Some(format!("{name} of {port} has an MTU of {own}, and most others have {usual}"))
}

fn errors(host: &NcclHost, port: &NicPort) -> Option<String> {
    let (folder, counters) = if port.is_infiniband() {
        (host.port_file(port, "counters"), &INFINIBAND_COUNTERS[..])
    } else if host.nic_file(port.nic, "device/physfn").exists() {
        // A virtual function loses its carrier whenever it passes to another container.
        return None;
    } else {
        (host.root.join("sys/class/net").join(interface(host, port)?.0), &ETHERNET_COUNTERS[..])
    };
    let seconds_up = host.read("proc/uptime").and_then(|it| leading_number(&it)).unwrap_or(0.0);
    let days = 1 + seconds_up as u64 / (24 * 60 * 60);
    let high = |(file, most): &(&str, u64)| {
        let count: u64 = line_in(&folder.join(file))?.parse().ok()?;
        let name = file.rsplit('/').next()?;
        (count > most * days).then(|| format!("{name} is {count}"))
    };
    let high = counters.iter().filter_map(high).join(", and ");
    (!high.is_empty()).then(|| format!("{port} has many errors: {high}"))
}

#[derive(Clone, Copy)]
struct PcieLink {
    /// Gigatransfers a second on each lane, which is nearly as many gigabits.
    speed: f64,
    lanes: f64,
}

impl PcieLink {
    /// `which` is `current` or `max`.
    fn read(device: &Path, which: &str) -> Option<Self> {
        let number = |what| leading_number(&line_in(&device.join(format!("{which}_link_{what}")))?);
        Some(Self { speed: number("speed")?, lanes: number("width").filter(|it| *it > 0.0)? })
    }

    fn gigabits(self) -> f64 {
        self.speed * self.lanes
    }
}

impl std::fmt::Display for PcieLink {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} GT/s x{}", self.speed, self.lanes)
    }
}

/// Only a link that has trained below what both its ends can do, and that holds the port back. A
/// virtual machine's bridges are made up.
fn pcie_bandwidth(host: &NcclHost, port: &NicPort) -> Option<String> {
    let adapter = host.nic_file(port.nic, "device").canonicalize().ok()?;
    let current = PcieLink::read(&adapter, "current")?;
    let (own, slot) = (PcieLink::read(&adapter, "max")?, PcieLink::read(adapter.parent()?, "max")?);
    let best = PcieLink { speed: own.speed.min(slot.speed), lanes: own.lanes.min(slot.lanes) };
    let needed = leading_number(&port.port.rate)?.min(best.gigabits());
    (current.gigabits() < needed && !host.is_virtual())
        .then(|| format!("{} runs at {current}, and could at {best}", port.nic.name))
}

fn pcie_errors(host: &NcclHost, port: &NicPort) -> Option<String> {
    let table = line_in(&host.nic_file(port.nic, "device/aer_dev_fatal"))?;
    let total = table.lines().find_map(|line| line.strip_prefix("TOTAL_ERR_FATAL "))?;
    (total != "0").then(|| format!("{} has had fatal errors: {total}", port.nic.name))
}
