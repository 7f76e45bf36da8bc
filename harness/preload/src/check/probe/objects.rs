//! The windows and devComms that the program has.

use anyhow::Result;
use gin_kernels::abi::{ProbeRange, ProbeWatch};
use parking_lot::Mutex;

use super::gpu::Gpu;
use super::layout::{self, Asked};
use super::sanitizer::Handle;
use crate::check::event::{What, Window};
use crate::check::link::Link;

/// `NCCL_WIN_STRICT_ORDERING`.
const STRICT_ORDERING: i32 = 2;

/// No callback takes it.
static OBJECTS: Mutex<Objects> = Mutex::new(Objects { gpu: None, live: Vec::new() });

/// What the program has asked NCCL to make. `result` is the address at which NCCL puts it.
pub enum Wanted {
    Window { address: u64, bytes: u64, flags: i32, result: usize },
    DevComm { asked: Asked, result: usize },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Window { handle: u64 },
    DevComm { table: u64 },
}

struct Object {
    comm: Handle,
    name: Name,
    ranges: Vec<ProbeRange>,
}

struct Objects {
    gpu: Option<Gpu>,
    live: Vec<Object>,
}

/// # Safety
/// NCCL must have made it, and its `result` must still be there.
pub unsafe fn add(link: &'static Link, comm: Handle, wanted: Wanted) -> Result<()> {
    let Objects { gpu, live } = &mut *OBJECTS.lock();
    if gpu.take_if(|gpu| !gpu.is_live()).is_some() {
        live.clear();
    }
    let gpu = match gpu {
        Some(gpu) => gpu,
        None => gpu.insert(Gpu::new(link)?),
    };
    // SAFETY: the caller's promise.
    let found = gpu.driver.within(|| unsafe { find(gpu, wanted) })?;
    let Some((event, name, ranges)) = found else { return Ok(()) };
    link.send(event);
    live.push(Object { comm, name, ranges });
    watch(gpu, live)
}

/// Forgets the communicator's object of that name, or all of them.
pub fn remove(link: &Link, comm: Handle, name: Option<Name>) {
    let Objects { gpu, live } = &mut *OBJECTS.lock();
    let is_gone = |it: &mut Object| it.comm == comm && name.is_none_or(|name| name == it.name);
    let gone: Vec<_> = live.extract_if(.., is_gone).collect();
    for object in &gone {
        link.send(match object.name {
            Name::Window { handle } => What::WindowGone { handle },
            Name::DevComm { table } => What::DevCommGone { table },
        });
    }
    if let Some(gpu) = gpu.as_mut().filter(|gpu| gpu.is_live() && !gone.is_empty()) {
        // This fails only in a context that a kernel's fault has broken, where no other will run.
        let _ = watch(gpu, live);
    }
}

/// # Safety
/// As [`add`].
unsafe fn find(gpu: &Gpu, wanted: Wanted) -> Result<Option<(What, Name, Vec<ProbeRange>)>> {
    match wanted {
        Wanted::Window { address, bytes, flags, result } => {
            // SAFETY: the caller's promise.
            let handle = unsafe { (result as *const u64).read() };
            // A communicator without symmetric memory makes no window, and calls that a success.
            if handle == 0 {
                return Ok(None);
            }
            let alias = layout::alias_of(&gpu.driver, handle)?;
            let range = |start| ProbeRange { start, end: start + bytes, watch: ProbeWatch::All };
            let ranges = [address].into_iter().chain(alias).map(range).collect();
            let is_strict = flags & STRICT_ORDERING != 0;
            let window = Window { handle, address, bytes, alias, is_strict };
            Ok(Some((What::Window(window.into()), Name::Window { handle }, ranges)))
        }
        Wanted::DevComm { asked, result } => {
            // SAFETY: the caller's promise.
            let dev_comm = unsafe { layout::describe(&gpu.driver, result as _, asked)? };
            let Some(dev_comm) = dev_comm else { return Ok(None) };
            let ranges = layout::ranges_of(&gpu.driver, &dev_comm)?;
            let name = Name::DevComm { table: dev_comm.connections[0].table };
            Ok(Some((What::DevComm(dev_comm.into()), name, ranges)))
        }
    }
}

fn watch(gpu: &mut Gpu, live: &[Object]) -> Result<()> {
    let windows = live.iter().filter(|it| matches!(it.name, Name::Window { .. }));
    let windows = windows.flat_map(|it| &it.ranges).map(|range| range.start..range.end);
    gpu.watch(live.iter().flat_map(|it| it.ranges.clone()).collect(), windows.collect())
}
