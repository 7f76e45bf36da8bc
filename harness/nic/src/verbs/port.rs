//! The adapter's one port: what kind of link it is on, its addresses, and which routes lead anywhere.
//!
//! On InfiniBand a packet names the port that it goes to by a LID, of 16 bits. It may also have a
//! global routing header, which names both ports by GIDs, of 128 bits. RoCE has only that header, and
//! its GIDs are IP addresses. All of a port's addresses here follow from its adapter's [`Address`].

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::core::Address;

pub const PORT_NUMBER: u8 = 1;
/// The smallest table that a ConnectX has. The entries after the port's own GIDs are empty.
pub const GID_TABLE_LENGTH: u8 = 8;
/// 198.18.0.0/15 is set aside for tests of network devices, so no real host has these addresses.
const IPV4_NETWORK: [u8; 2] = [198, 18];

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Link {
    #[default]
    Ib,
    /// InfiniBand on which every packet needs a global routing header, as from a virtual function.
    IbGrh,
    Roce,
}

/// The most bytes of data in one packet: a power of two from 256 to 4096.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
pub struct Mtu(u16);

impl Mtu {
    const ALL: [u16; 5] = [256, 512, 1024, 2048, 4096];
    const CHOICES: &str = "an MTU is 256, 512, 1024, 2048 or 4096 bytes";

    pub fn bytes(self) -> u16 {
        self.0
    }

    /// The verbs and the firmware number them from 1.
    pub fn code(self) -> u32 {
        self.0.ilog2() - 7
    }

    pub fn of_code(code: u32) -> Option<Self> {
        Self::ALL.into_iter().map(Self).find(|mtu| mtu.code() == code)
    }
}

impl Default for Mtu {
    fn default() -> Self {
        Self(4096)
    }
}

impl TryFrom<u16> for Mtu {
    type Error = &'static str;

    fn try_from(bytes: u16) -> Result<Self, Self::Error> {
        Self::ALL.contains(&bytes).then_some(Self(bytes)).ok_or(Self::CHOICES)
    }
}

impl From<Mtu> for u16 {
    fn from(mtu: Mtu) -> Self {
        mtu.0
    }
}

impl FromStr for Mtu {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<u16>().map_err(|_| Self::CHOICES)?.try_into()
    }
}

impl fmt::Display for Mtu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Port {
    pub link: Link,
    pub mtu: Mtu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GidKind {
    InfiniBand,
    RoceV1,
    RoceV2,
}

/// An entry of a port's table of GIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    pub value: Ipv6Addr,
    pub kind: GidKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RoutingHeader {
    /// Which entry of this port's table is the source.
    pub source_index: u8,
    pub destination: Ipv6Addr,
}

/// How a program names another port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    /// RoCE ignores it.
    pub lid: u16,
    pub header: Option<RoutingHeader>,
    /// On RoCE, unless the program leaves it to the kernel to find.
    pub mac: Option<[u8; 6]>,
}

/// Why an adapter refuses a route at once, whatever is at its other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum BadRoute {
    #[strum(to_string = "the port needs a global routing header, and the path has none")]
    NoHeader,
    #[strum(to_string = "the port has no GID at index {0}")]
    NoSource(u8),
    #[strum(to_string = "GID {0} and the source GID are not of one version of IP")]
    MixedVersions(Ipv6Addr),
    #[strum(to_string = "no port has GID {0}")]
    NoDestination(Ipv6Addr),
}

/// It is never 0, which is no port's LID.
fn serial(address: Address) -> u16 {
    (address as u16).wrapping_add(1)
}

/// Locally administered, and the same on no two ports.
pub fn mac(address: Address) -> [u8; 6] {
    let [high, low] = serial(address).to_be_bytes();
    [2, 0, 0, 0, high, low]
}

/// Likewise.
pub fn guid(address: Address) -> u64 {
    0x0200_0000_0000_0000 | u64::from(serial(address))
}

impl Port {
    /// 0 on RoCE.
    pub fn lid(self, address: Address) -> u16 {
        if self.link == Link::Roce { 0 } else { serial(address) }
    }

    /// The first entries of the table of the port at `address`, in the order that Linux gives them.
    pub fn gids(self, address: Address) -> Vec<Gid> {
        let link_local = |interface: u64| Ipv6Addr::from(0xfe80 << 112 | u128::from(interface));
        if self.link != Link::Roce {
            return vec![Gid { value: link_local(guid(address)), kind: GidKind::InfiniBand }];
        }
        let ([.., high, low], [first, second]) = (mac(address), IPV4_NETWORK);
        let from_mac = link_local(u64::from_be_bytes([0, 0, 0, 0xff, 0xfe, 0, high, low]));
        let from_ipv4 = Ipv4Addr::new(first, second, high, low).to_ipv6_mapped();
        let in_both_versions =
            |value| [GidKind::RoceV1, GidKind::RoceV2].map(|kind| Gid { value, kind });
        [from_mac, from_ipv4].into_iter().flat_map(in_both_versions).collect()
    }

    /// The adapter that has `gid`, if there is one at that address.
    pub fn holder_of(self, gid: Ipv6Addr) -> Option<Address> {
        let address = Address::from((gid.to_bits() as u16).checked_sub(1)?);
        self.gids(address).iter().any(|it| it.value == gid).then_some(address)
    }

    /// The adapter that `route` names. On InfiniBand nothing checks that before the first packet.
    pub fn check(self, route: Route) -> Result<Address, BadRoute> {
        let by_lid = Address::from(route.lid).wrapping_sub(1);
        let Some(RoutingHeader { source_index, destination }) = route.header else {
            return if self.link == Link::Ib { Ok(by_lid) } else { Err(BadRoute::NoHeader) };
        };
        // Every port's table has the same shape.
        let source = self.gids(0).get(usize::from(source_index)).copied();
        let source = source.ok_or(BadRoute::NoSource(source_index))?;
        if self.link != Link::Roce {
            return Ok(by_lid);
        }
        let holder = self.holder_of(destination).ok_or(BadRoute::NoDestination(destination))?;
        let is_ipv4 = |gid: Ipv6Addr| gid.to_ipv4_mapped().is_some();
        if is_ipv4(source.value) != is_ipv4(destination) {
            return Err(BadRoute::MixedVersions(destination));
        }
        Ok(holder)
    }
}
