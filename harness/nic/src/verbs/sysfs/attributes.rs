//! What the files say, in Linux's formats. They ask the verbs, so the two cannot disagree.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use crate::verbs::port::PORT_NUMBER;
use crate::verbs::sys::*;

pub type Text = fn(&Answers) -> String;
pub type GidText = fn(&ibv_gid_entry) -> String;

pub enum Attribute {
    Single(Text),
    OfGid { index: u8, text: GidText },
}

pub struct Answers {
    device: ibv_device_attr,
    port: ibv_port_attr,
    pkey: u16,
}

pub const OF_ADAPTER: &[(&str, Text)] = &[
    ("board_id", |_| "gin-tests".into()),
    ("fw_ver", |it| c_text(&it.device.fw_ver)),
    ("hca_type", |it| format!("MT{}", it.device.vendor_part_id)),
    ("node_desc", |_| "the software adapter of gin-tests".into()),
    ("node_guid", |it| in_groups(&it.device.node_guid.to_ne_bytes())),
    ("node_type", |_| "1: CA".into()),
    ("sys_image_guid", |it| in_groups(&it.device.sys_image_guid.to_ne_bytes())),
];

/// The port is always up, with four lanes of 25 Gb/s.
pub const OF_PORT: &[(&str, Text)] = &[
    ("cap_mask", |it| format!("{:#010x}", it.port.port_cap_flags)),
    ("lid", |it| format!("{:#x}", it.port.lid)),
    ("lid_mask_count", |it| it.port.lmc.to_string()),
    ("link_layer", |it| {
        let is_roce = u32::from(it.port.link_layer) == IBV_LINK_LAYER_ETHERNET;
        if is_roce { "Ethernet" } else { "InfiniBand" }.into()
    }),
    ("phys_state", |it| format!("{}: LinkUp", it.port.phys_state)),
    ("pkeys/0", |it| format!("{:#06x}", it.pkey)),
    ("rate", |_| "100 Gb/sec (4X EDR)".into()),
    ("sm_lid", |it| format!("{:#x}", it.port.sm_lid)),
    ("sm_sl", |it| it.port.sm_sl.to_string()),
    ("state", |it| format!("{}: ACTIVE", it.port.state)),
];

pub const OF_DEVICE: &[(&str, Text)] = &[
    ("device", |it| format!("{:#06x}", it.device.vendor_part_id)),
    ("numa_node", |_| "-1".into()),
    ("vendor", |_| "0x15b3".into()),
];

/// Each is a folder, with a file for each index. Where Linux would fail a read, as for the kind of an
/// empty entry, the file is empty.
pub const OF_GID: &[(&str, GidText)] = &[
    ("gids", |entry| in_groups(&bytes_of(entry))),
    ("gid_attrs/ndevs", |entry| interface_name(entry.ndev_ifindex)),
    ("gid_attrs/types", |entry| {
        match entry.gid_type {
            _ if bytes_of(entry) == [0; 16] => "",
            IBV_GID_TYPE_ROCE_V2 => "RoCE v2",
            _ => "IB/RoCE v1",
        }
        .into()
    }),
];

fn bytes_of(entry: &ibv_gid_entry) -> [u8; 16] {
    // SAFETY: any 16 bytes are valid.
    unsafe { entry.gid.raw }
}

/// Such as `0200:0000:0000:0001`.
fn in_groups(bytes: &[u8]) -> String {
    let group = |pair: &[u8]| format!("{:02x}{:02x}", pair[0], pair[1]);
    bytes.chunks_exact(2).map(group).collect::<Vec<_>>().join(":")
}

fn c_text(text: &[c_char]) -> String {
    let bytes: Vec<_> = text.iter().map(|byte| byte.to_ne_bytes()[0]).collect();
    CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
}

/// Empty if there is no such interface.
fn interface_name(index: u32) -> String {
    let mut name = [0; libc::IF_NAMESIZE];
    // SAFETY: that is the room which it needs.
    unsafe { libc::if_indextoname(index, name.as_mut_ptr()) };
    c_text(&name)
}

/// The adapter, opened as a program opens it. These functions are `gin-tests-verbs`' own.
struct Context(*mut ibv_context);

impl Context {
    fn open() -> Option<Self> {
        // SAFETY: a list ends with null, and a device that is open outlives its list.
        unsafe {
            let list = ibv_get_device_list(null_mut()).as_mut()?;
            let context = if list.is_null() { null_mut() } else { ibv_open_device(*list) };
            ibv_free_device_list(list);
            (!context.is_null()).then(|| Self(context))
        }
    }

    fn answers(&self) -> Option<Answers> {
        let (mut device, mut port, mut pkey) = (Default::default(), ibv_port_attr::default(), 0);
        // SAFETY: the context is open, and each answer has its room.
        let statuses = unsafe {
            [
                ibv_query_device(self.0, &mut device),
                ibv_query_port(self.0, PORT_NUMBER, (&raw mut port).cast()),
                ibv_query_pkey(self.0, PORT_NUMBER, 0, &mut pkey),
            ]
        };
        (statuses == [0; 3]).then_some(Answers { device, port, pkey: u16::from_be(pkey) })
    }

    /// All zeros for an entry that is empty.
    fn gid(&self, index: u8) -> ibv_gid_entry {
        let (mut entry, room) = (ibv_gid_entry::default(), size_of::<ibv_gid_entry>());
        // SAFETY: the context is open, and it is told the room.
        let status = unsafe {
            _ibv_query_gid_ex(self.0, PORT_NUMBER.into(), index.into(), &mut entry, 0, room)
        };
        if status == 0 { entry } else { ibv_gid_entry::default() }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it is open, and nothing else has it.
        unsafe { ibv_close_device(self.0) };
    }
}

impl Attribute {
    /// The file's contents. `None` if the adapter does not start.
    pub fn read(&self) -> Option<String> {
        let context = Context::open()?;
        let line = match *self {
            Self::Single(text) => text(&context.answers()?),
            Self::OfGid { index, text } => text(&context.gid(index)),
        };
        Some(if line.is_empty() { line } else { line + "\n" })
    }
}
