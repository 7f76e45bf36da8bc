//! PCI settings that send traffic between a GPU and a NIC through the CPU, where it can stall.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use crate::doctor::check::Check;
use crate::doctor::host::{Host, NicPort};
use crate::facts::line_in;

const NAME: &str = "PCI";
/// Where a device's extended capabilities start in its configuration, which only root can read.
const FIRST_CAPABILITY: usize = 0x100;
const ACS: u32 = 0x000d;
/// The bits of ACS's control register that redirect requests and completions between peers.
const REDIRECTS: u32 = 0b1100;

/// `ports` are those that the target will use.
pub fn checks(host: &Host, ports: &[NicPort]) -> Vec<Check> {
    // A virtual machine needs both, and its owner cannot change them.
    let found = [access_control(host, ports), iommu(host, ports)].into_iter().flatten();
    found.filter(|_| !host.is_virtual()).collect()
}

fn access_control(host: &Host, ports: &[NicPort]) -> Option<Check> {
    let nics =
        ports.iter().filter_map(|port| host.nic_file(port.nic, "device").canonicalize().ok());
    let above = |nic: &Path| {
        let bridges =
            nic.ancestors().skip(1).take_while(|it| it.join("config").is_file()).collect_vec();
        // The last is the CPU's own port, where the traffic would be redirected to.
        let switches = bridges.into_iter().dropping_back(1);
        let redirecting =
            switches.filter(|it| fs::read(it.join("config")).is_ok_and(|it| redirects(&it)));
        redirecting
            .filter_map(|it| Some(it.file_name()?.to_string_lossy().into_owned()))
            .collect_vec()
    };
    let bridges = nics.flat_map(|nic| above(&nic)).unique().join(", ");
    (!bridges.is_empty()).then(|| {
        let finding = format!("Access Control Services redirect peer traffic at {bridges}");
        Check::warning(NAME, finding, "turn ACS off in the firmware's settings, or with setpci")
    })
}

fn redirects(configuration: &[u8]) -> bool {
    let word = |at: usize| Some(u32::from_le_bytes(*configuration.get(at..)?.first_chunk()?));
    let next =
        |at: &usize| Some(word(*at)? as usize >> 20).filter(|next| *next >= FIRST_CAPABILITY);
    // The bound ends a list that loops.
    let mut places = std::iter::successors(Some(FIRST_CAPABILITY), next).take(configuration.len());
    let acs = places.find(|&at| word(at).is_some_and(|header| header & 0xffff == ACS));
    acs.and_then(|at| word(at + 4)).is_some_and(|registers| registers >> 16 & REDIRECTS != 0)
}

fn iommu(host: &Host, ports: &[NicPort]) -> Option<Check> {
    let mode = |nic| line_in(&host.nic_file(nic, "device/iommu_group/type")).unwrap_or_default();
    let translated = ports.iter().filter(|port| mode(port.nic).starts_with("DMA")).join(", ");
    // Arm servers with GPUs are meant to run with translation.
    let is_x86 = host.read("proc/cpuinfo").is_some_and(|it| it.contains("vendor_id"));
    (!translated.is_empty() && is_x86).then(|| {
        let finding = format!("the IOMMU translates the addresses of {translated}");
        Check::warning(NAME, finding, "boot Linux with iommu=pt")
    })
}
