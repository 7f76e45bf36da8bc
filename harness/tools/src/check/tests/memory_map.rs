//! Where things lie in each simulated process, and the events that say so.

use gin_nic::gate::{Notice, Place};
use gin_preload::check::event::{Connection, Context, DevComm, What, Window};

pub const CONTEXTS: u32 = 4;
pub const SIGNALS_ASKED: u32 = 256;
pub const COUNTERS: u32 = 250;
pub const QUEUE_SIZE: u32 = 16;
pub const SLOT_BYTES: u32 = 128;
/// Programs name bytes by their offset from the first window, which has strict ordering. The second
/// starts at this one, and its allocation runs on past it.
pub const RELAXED: u64 = 1 << 32;
pub const RELAXED_BYTES: u64 = 4096;

const GROUP: u64 = 7;
const WINDOWS: u64 = 1 << 40;
/// Kernels reach the windows here.
pub const ALIAS: u64 = 2 << 40;
const SIGNALS: u64 = 3 << 40;
const TABLE: u64 = 9 << 40;
const STRIDE: u32 = 88;

const SIGNAL_KEY: u32 = 3;
/// The host memory from which the library sends a `putValue`.
pub const INLINE: Place = Place { key: 4, offset: 0 };

pub fn address(offset: u64) -> u64 {
    WINDOWS + offset
}

pub fn place(offset: u64) -> Place {
    Place { key: 1 + (offset / RELAXED) as u32, offset: offset % RELAXED }
}

pub fn signal_place(ranks: u32, context: u32, id: u32) -> Place {
    Place {
        key: SIGNAL_KEY,
        offset: self::context(ranks, context).signals - SIGNALS + 8 * u64::from(id),
    }
}

/// The address of a signal of either kind.
pub fn cell_address(cell: Place) -> u64 {
    let start =
        if cell.key == SIGNAL_KEY { SIGNALS } else { WINDOWS + u64::from(cell.key - 1) * RELAXED };
    start + cell.offset
}

pub fn table_entry(context: u32) -> u64 {
    TABLE + u64::from(context * STRIDE)
}

/// There is one barrier, which has a signal for each rank.
pub fn context(ranks: u32, index: u32) -> Context {
    let array = |number: u64, bytes: u32| (number << 40) + u64::from(index * bytes);
    Context {
        ranks,
        queues: array(4, ranks * QUEUE_SIZE * SLOT_BYTES),
        queue_size: QUEUE_SIZE,
        slot_bytes: SLOT_BYTES,
        consumed: array(5, 512),
        counters: array(6, 8 * COUNTERS),
        signals: array(SIGNALS >> 40, 8 * (SIGNALS_ASKED + ranks)),
        signal_offsets: array(7, 8 * (SIGNALS_ASKED + ranks)),
    }
}

pub fn set_up(rank: u32, ranks: u32) -> Vec<What> {
    let region = |key, address, bytes| {
        What::Nic(Notice::Registered { group: GROUP, key, address, bytes, is_strict: false })
    };
    let window = |offset, bytes| {
        let (address, alias) = (WINDOWS + offset, Some(ALIAS + offset));
        What::Window(Box::new(Window {
            handle: offset,
            address,
            bytes,
            alias,
            is_strict: offset == 0,
        }))
    };
    let contexts = (0..CONTEXTS).map(|index| context(ranks, index)).collect();
    let signals = SIGNALS_ASKED + ranks;
    vec![
        What::Rank(rank),
        window(0, RELAXED),
        window(RELAXED, RELAXED_BYTES),
        What::Nic(Notice::Joined { group: GROUP, rank }),
        region(1, WINDOWS, RELAXED),
        region(2, WINDOWS + RELAXED, 2 << 20),
        What::Nic(Notice::ContextsMade { contexts: 0, group: GROUP }),
        region(SIGNAL_KEY, SIGNALS, u64::from(8 * signals * CONTEXTS)),
        region(INLINE.key, 8 << 40, 4096),
        What::DevComm(Box::new(DevComm {
            connections: vec![Connection { table: TABLE, stride: STRIDE, contexts }],
            contexts: CONTEXTS,
            signals,
            counters: COUNTERS,
            signals_asked: SIGNALS_ASKED,
            signals_listed: 0,
        })),
    ]
}
