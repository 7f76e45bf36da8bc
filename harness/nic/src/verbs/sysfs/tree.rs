//! The entry's folders, files and link. Looking them up does not start the adapter.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use super::attributes::{self, Attribute};
use crate::verbs::DEVICE_NAME;
use crate::verbs::port::{GID_TABLE_LENGTH, PORT_NUMBER};

/// It lists only the adapter, as the verbs do.
const CLASS: &str = "/sys/class/infiniband";
/// The adapter is on no bus, so the folder that `device` leads to has no `subsystem`. NCCL then attaches
/// it to the first CPU, and does not look for it among the machine's PCI devices.
const VIRTUAL_DEVICES: &str = "/sys/devices/virtual";
/// Libraries parse that folder's name as a PCI address, and NCCL sets its last digits to 0.
const BUS_ID: &str = "0000:00:00.0";

pub enum Node {
    Folder,
    File(Attribute),
    Link(PathBuf),
}

#[derive(Clone, Copy)]
pub struct Entry {
    /// It has no link, `.` or `..` before its last part.
    pub path: &'static Path,
    pub node: &'static Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

static TREE: LazyLock<BTreeMap<PathBuf, Node>> = LazyLock::new(|| {
    let adapter = Path::new(CLASS).join(DEVICE_NAME);
    let port = adapter.join(format!("ports/{PORT_NUMBER}"));
    let device = Path::new(VIRTUAL_DEVICES).join(DEVICE_NAME).join(BUS_ID);

    let mut tree = BTreeMap::from([(adapter.join("device"), Node::Link(device.clone()))]);
    for (folder, files) in [
        (&adapter, attributes::OF_ADAPTER),
        (&port, attributes::OF_PORT),
        (&device, attributes::OF_DEVICE),
    ] {
        let file = |&(name, text)| (folder.join(name), Node::File(Attribute::Single(text)));
        tree.extend(files.iter().map(file));
    }
    for &(folder, text) in attributes::OF_GID {
        let file = |index: u8| {
            (
                port.join(folder).join(index.to_string()),
                Node::File(Attribute::OfGid { index, text }),
            )
        };
        tree.extend((0..GID_TABLE_LENGTH).map(file));
    }
    let is_ours = |folder: &&Path| *folder == Path::new(CLASS) || names_adapter(folder);
    let above = tree.keys().flat_map(|path| path.ancestors().skip(1)).filter(is_ours);
    let folders: Vec<_> = above.map(|folder| (folder.to_owned(), Node::Folder)).collect();
    tree.extend(folders);
    tree
});

fn names_adapter(path: &Path) -> bool {
    path.iter().any(|part| part == DEVICE_NAME)
}

/// Whether [`find`] could find `path`. It allocates nothing, and most paths differ in their second byte.
pub fn may_have(path: &[u8]) -> bool {
    let has = |word: &[u8]| path.windows(word.len()).any(|part| part == word);
    path.starts_with(b"/sys/") && (has(b"/infiniband") || has(DEVICE_NAME.as_bytes()))
}

pub fn find(path: &Path, last_link: LastLink) -> Option<Entry> {
    let follow = |place: &mut PathBuf| {
        if let Some(Node::Link(target)) = TREE.get(place) {
            place.clone_from(target);
        }
    };
    let mut place = PathBuf::new();
    for part in path.components() {
        follow(&mut place);
        match part {
            Component::ParentDir => _ = place.pop(),
            part => place.push(part),
        }
    }
    let text = path.as_os_str().as_encoded_bytes();
    let means_folder = text.ends_with(b"/") || text.ends_with(b"/.");
    if last_link == LastLink::Follow || means_folder {
        follow(&mut place);
    }
    let (path, node) = TREE.get_key_value(&place)?;
    (!means_folder || matches!(node, Node::Folder)).then_some(Entry { path, node })
}

impl Entry {
    pub fn children(self) -> impl Iterator<Item = Entry> {
        let all = TREE.iter().map(|(path, node)| Entry { path, node });
        all.filter(move |entry| entry.path.parent() == Some(self.path))
    }
}
