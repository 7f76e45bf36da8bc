//! What lies where in one process: its windows, and the library's words of each devComm.

use gin_nic::gate::{ContextsId, GroupId};
use gin_preload::check::event::{Connection, Context, DevComm, Window};
use rustc_hash::FxHashMap;

use crate::check::finding::Object;
use crate::check::spans::{Bytes, Spans, bytes_at};

pub const CELL_BYTES: u64 = 8;
pub const CONSUMED_BYTES: u64 = 4;
/// How far past one of the library's arrays on the GPU an access is taken for a bad index into it.
const MARGIN: u64 = 64 << 10;
/// Counters lie in host memory, where the next allocation may begin at this alignment.
const HOST_ALIGNMENT: u64 = 512;

/// One of a devComm's contexts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextPlace {
    pub dev_comm: usize,
    pub connection: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Area {
    #[default]
    Unknown,
    /// Adding `shift`, with wrapping, gives the address by which the program registered it.
    Window {
        shift: u64,
    },
    Queues(ContextPlace),
    Consumed(ContextPlace),
    /// These three run on past the last context's.
    Signals(ContextPlace),
    SignalOffsets(ContextPlace),
    Counters(ContextPlace),
    /// With the connection's first context.
    PastContexts(ContextPlace),
}

pub struct Region {
    pub bytes: Bytes,
    /// The contexts that had last been made, whose signals it may hold.
    pub follows: Option<ContextsId>,
}

pub struct Contexts {
    pub group: GroupId,
    /// With its first context. `None` for those that the library uses for itself.
    pub owner: Option<ContextPlace>,
}

#[derive(Default)]
pub struct Layout {
    /// Each with its number.
    pub windows: Vec<(u32, Window)>,
    pub windows_made: u32,
    dev_comms: FxHashMap<usize, DevComm>,
    dev_comms_made: usize,
    pub regions: FxHashMap<(GroupId, u32), Region>,
    pub contexts: FxHashMap<ContextsId, Contexts>,
    areas: Spans<Area>,
}

pub fn bytes_of(window: &Window) -> Bytes {
    bytes_at(window.address, window.bytes)
}

impl Layout {
    pub fn area(&self, address: u64) -> Area {
        self.areas.within(&bytes_at(address, 1)).next().map_or(Area::Unknown, |(_, &area)| area)
    }

    pub fn dev_comm(&self, place: ContextPlace) -> &DevComm {
        &self.dev_comms[&place.dev_comm]
    }

    pub fn connection(&self, place: ContextPlace) -> &Connection {
        &self.dev_comm(place).connections[place.connection]
    }

    pub fn context(&self, place: ContextPlace) -> &Context {
        &self.connection(place).contexts[place.index]
    }

    /// The number by which the program knows a context.
    pub fn context_number(&self, place: ContextPlace) -> u32 {
        (place.index * self.dev_comm(place).connections.len() + place.connection) as u32
    }

    pub fn add_window(&mut self, window: Window) {
        paint_window(&mut self.areas, &window);
        self.windows.push((self.windows_made, window));
        self.windows_made += 1;
    }

    /// Gives its bytes, unless another window shares some of them.
    pub fn remove_window(&mut self, handle: u64) -> Option<Bytes> {
        let index = self.windows.iter().position(|(_, window)| window.handle == handle)?;
        let bytes = bytes_of(&self.windows.remove(index).1);
        self.repaint();
        let is_shared = self.areas.within(&bytes).next().is_some();
        (!is_shared).then_some(bytes)
    }

    /// Also finds the NIC's contexts that serve it: those that its signals were registered after, or
    /// else the latest.
    pub fn add_dev_comm(&mut self, dev_comm: DevComm) {
        let id = self.dev_comms_made;
        self.dev_comms_made += 1;
        for (connection, described) in dev_comm.connections.iter().enumerate().rev() {
            let Some(first) = described.contexts.first() else { continue };
            let signals = self.regions.values().find(|region| region.bytes.start == first.signals);
            let free = self.contexts.iter().filter(|(_, contexts)| contexts.owner.is_none());
            let found = signals.and_then(|region| region.follows).or(free.map(|(&id, _)| id).max());
            if let Some(contexts) = found.and_then(|id| self.contexts.get_mut(&id)) {
                contexts.owner = Some(ContextPlace { dev_comm: id, connection, index: 0 });
            }
        }
        self.dev_comms.insert(id, dev_comm);
        self.repaint();
    }

    /// Gives the bytes of its words.
    pub fn remove_dev_comm(&mut self, table: u64) -> Vec<Bytes> {
        let is_it =
            |it: &mut DevComm| it.connections.first().is_some_and(|first| first.table == table);
        let gone = self.dev_comms.extract_if(|_, it| is_it(it)).next();
        let Some((id, dev_comm)) = gone else { return Vec::new() };
        for contexts in self.contexts.values_mut() {
            contexts.owner.take_if(|owner| owner.dev_comm == id);
        }
        self.repaint();
        arrays(id, &dev_comm).into_iter().map(|(bytes, _)| bytes).collect()
    }

    fn repaint(&mut self) {
        self.areas = Spans::default();
        let margins = self.dev_comms.iter().flat_map(|(&id, dev_comm)| margins(id, dev_comm));
        let arrays = self.dev_comms.iter().flat_map(|(&id, dev_comm)| arrays(id, dev_comm));
        for (bytes, area) in margins.chain(arrays) {
            self.areas.update(&bytes, |it| *it = area);
        }
        self.windows.iter().for_each(|(_, window)| paint_window(&mut self.areas, window));
    }

    /// The latest window that holds `address`.
    pub fn window_at(&self, address: u64) -> Option<&(u32, Window)> {
        self.windows.iter().rfind(|(_, window)| bytes_of(window).contains(&address))
    }

    /// What the program of `rank` calls `bytes`.
    pub fn name(&self, rank: u32, bytes: &Bytes) -> Option<Object> {
        let index = |array: u64, size: u64| ((bytes.start - array) / size) as u32;
        Some(match self.area(bytes.start) {
            Area::Window { .. } => {
                let (window, described) = self.window_at(bytes.start)?;
                let offset = bytes.start - described.address;
                Object::Window { rank, window: *window, offset, bytes: bytes.end - bytes.start }
            }
            Area::Signals(place) => {
                let signal = index(self.context(place).signals, CELL_BYTES);
                Object::Signal { rank, context: self.context_number(place), signal }
            }
            Area::Counters(place) => {
                let counter = index(self.context(place).counters, CELL_BYTES);
                Object::Counter { rank, context: self.context_number(place), counter }
            }
            Area::Consumed(place) => {
                let peer = index(self.context(place).consumed, CONSUMED_BYTES);
                Object::Queue { rank, context: self.context_number(place), peer }
            }
            _ => return None,
        })
    }
}

fn paint_window(areas: &mut Spans<Area>, window: &Window) {
    for start in window.alias.into_iter().chain([window.address]) {
        let area = Area::Window { shift: window.address.wrapping_sub(start) };
        areas.update(&bytes_at(start, window.bytes), |it| *it = area);
    }
}

fn arrays(id: usize, dev_comm: &DevComm) -> Vec<(Bytes, Area)> {
    let cells = |count: u32| u64::from(count) * CELL_BYTES;
    let mut arrays = Vec::new();
    for (connection, described) in dev_comm.connections.iter().enumerate() {
        for (index, it) in described.contexts.iter().enumerate() {
            let (place, ranks) =
                (ContextPlace { dev_comm: id, connection, index }, u64::from(it.ranks));
            let queue_bytes = u64::from(it.queue_size) * u64::from(it.slot_bytes);
            let all = [
                (it.queues, ranks * queue_bytes, Area::Queues(place)),
                (it.consumed, ranks * CONSUMED_BYTES, Area::Consumed(place)),
                (it.signals, cells(dev_comm.signals), Area::Signals(place)),
                (it.signal_offsets, cells(dev_comm.signals), Area::SignalOffsets(place)),
                (it.counters, cells(dev_comm.counters), Area::Counters(place)),
            ];
            let present = all.into_iter().filter(|&(start, ..)| start != 0);
            arrays.extend(present.map(|(start, bytes, area)| (bytes_at(start, bytes), area)));
        }
    }
    arrays
}

fn margins(id: usize, dev_comm: &DevComm) -> Vec<(Bytes, Area)> {
    let mut margins = Vec::new();
    for (bytes, area) in arrays(id, dev_comm) {
        match area {
            Area::Signals(_) | Area::SignalOffsets(_) => {
                margins.push((bytes_at(bytes.end, MARGIN), area))
            }
            Area::Counters(_) => {
                margins.push((bytes.end..bytes.end.next_multiple_of(HOST_ALIGNMENT), area))
            }
            _ => {}
        }
    }
    for (connection, it) in dev_comm.connections.iter().enumerate() {
        let end = it.table + u64::from(it.stride) * it.contexts.len() as u64;
        let place = ContextPlace { dev_comm: id, connection, index: 0 };
        margins.push((bytes_at(end, MARGIN), Area::PastContexts(place)));
    }
    margins
}
