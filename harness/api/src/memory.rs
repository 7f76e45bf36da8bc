//! Making windows, and reaching them from the host.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::model::image::Image;
use crate::model::transcript::Action;
use crate::target::{Address, SEGMENT_BYTES, Segment};
use crate::{Allocation, Data, PointerKind, Reduction, Span, Test, Window, WindowFlags};

/// Also the alignment that a window needs.
pub(crate) const GUARD_BYTES: u64 = 4096;

impl Test<'_> {
    /// Symmetric memory that holds this rank's pattern.
    pub fn allocate(&mut self, bytes: u64) -> Result<Allocation> {
        let allocation = self.allocate_untouched(bytes)?;
        self.give_pattern(allocation)
    }

    /// Fills a new allocation with this rank's pattern, and has it checked from now on.
    pub(crate) fn give_pattern(&mut self, allocation: Allocation) -> Result<Allocation> {
        let own =
            Data::Pattern { rank: self.rank(), allocation: allocation.serial, round: 0, origin: 0 };
        self.upload(allocation, 0..allocation.bytes, &own, false)?;
        self.images.push(Image::new(allocation, own));
        Ok(allocation)
    }

    fn allocate_untouched(&mut self, bytes: u64) -> Result<Allocation> {
        self.allocate_by(bytes, |t| t.comm()?.allocate(bytes))
    }

    fn allocate_by(
        &mut self,
        bytes: u64,
        allocate: impl FnOnce(&mut Self) -> Result<Address>,
    ) -> Result<Allocation> {
        self.doing("allocating memory");
        self.allocations_made += 1;
        let serial = self.allocations_made;
        self.transcribe(|| Action::Allocate { allocation: serial, bytes });
        Ok(Allocation { serial, address: allocate(self)?, bytes })
    }

    /// As [`Test::allocate`], for one range that is made of `segments`. The case skips if some rank
    /// cannot have those.
    pub fn allocate_segments(&mut self, segments: &[Segment]) -> Result<Allocation> {
        self.transcribe(|| Action::Other("makes memory of physical segments"));
        let bytes = SEGMENT_BYTES * segments.len() as u64;
        let allocation = self.allocate_by(bytes, |t| t.gin_host()?.allocate_segments(segments));
        let filled = allocation.map(|it| self.give_pattern(it));
        self.on_every_rank(filled, "such segments of memory")?
    }

    /// Skips the case unless every rank has what it `needs`. Collective.
    fn on_every_rank<T>(&self, own: Result<T>, needs: &str) -> Result<T> {
        let refusal = own.as_ref().err().map(|error| format!("{error:#}"));
        let refusals = self.job.all_gather(refusal.unwrap_or_default().as_bytes());
        match refusals.iter().find(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it)) {
            Some(refusal) => self.skip(format!("needs {needs} on each rank: {refusal}")),
            None => own,
        }
    }

    /// A window of which only the parts that the case writes or expects are ever touched or checked.
    /// The case skips if some rank cannot have that much memory.
    pub fn sparse_window(
        &mut self,
        name: &'static str,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<Window> {
        let allocation = self.allocate_untouched(bytes);
        self.images.extend(allocation.iter().map(|it| Image::new(*it, Data::Anything)));
        let allocation =
            self.on_every_rank(allocation, &format!("{} MiB of memory", bytes >> 20))?;
        self.register(name, allocation, 0..bytes, flags)
    }

    pub fn register(
        &mut self,
        name: &'static str,
        allocation: Allocation,
        range: Range<u64>,
        flags: WindowFlags,
    ) -> Result<Window> {
        let is_inside = range.start <= range.end && range.end <= allocation.bytes;
        ensure!(is_inside, "window {name} is outside its allocation");
        self.doing("registering a window");
        let bytes = range.end - range.start;
        let handle = self.gin_host()?.register(allocation.address + range.start, bytes, flags)?;
        ensure!(handle != 0, "registering window {name} succeeded but gave a null handle");
        self.transcribe(|| Action::Register {
            name,
            handle,
            allocation: allocation.serial,
            range: range.clone(),
            flags,
        });
        let window = Span { name, handle, allocation, window_start: range.start, offset: 0, bytes };
        self.windows.push(window);
        Ok(window)
    }

    pub fn deregister(&mut self, window: Window) -> Result<()> {
        self.doing("deregistering a window");
        self.transcribe(|| Action::Deregister(window.handle));
        self.windows.retain(|live| live.handle != window.handle);
        self.signal_windows.retain(|live| live.handle != window.handle);
        self.cells.forget_window(window.handle);
        self.gin_host()?.deregister(window.handle)
    }

    /// A window between guard bands.
    pub fn window_with(
        &mut self,
        name: &'static str,
        bytes: u64,
        flags: WindowFlags,
    ) -> Result<Window> {
        let allocation = self.allocate(bytes + 2 * GUARD_BYTES)?;
        self.register(name, allocation, GUARD_BYTES..GUARD_BYTES + bytes, flags)
    }

    pub fn window(&mut self, name: &'static str, bytes: u64) -> Result<Window> {
        self.window_with(name, bytes, WindowFlags::Symmetric)
    }

    /// Windows named `src` and `dst`.
    pub fn src_and_dst(&mut self, bytes: u64) -> Result<(Window, Window)> {
        Ok((self.window("src", bytes)?, self.window("dst", bytes)?))
    }

    /// A strictly ordered window of `cells` VA signals, all 0, that starts `start` bytes into its
    /// allocation.
    pub fn signal_window(&mut self, cells: u64, start: u64) -> Result<Window> {
        let range = start..start + 8 * cells;
        let allocation = self.allocate(2 * start + 8 * cells + GUARD_BYTES)?;
        let zeroes = Data::Bytes(vec![0; 8 * cells as usize]);
        self.upload(allocation, range.clone(), &zeroes, false)?;
        let window = self.register("signals", allocation, range, WindowFlags::StrictOrdering)?;
        // From here on the cells may be touched only through GIN.
        self.assume(window, Data::Anything)?;
        self.signal_windows.push(window);
        Ok(window)
    }

    /// Tells later checks of memory that `span` holds `data`.
    pub fn assume(&mut self, span: Span, data: Data) -> Result<()> {
        let image = self.images.iter_mut().find(|image| image.allocation == span.allocation);
        let image = image.with_context(|| format!("{} has been released", span.name))?;
        image.paint(span.start()..span.start() + span.bytes, data);
        Ok(())
    }

    /// Writes `span` from the host.
    pub fn write(&mut self, span: Span, data: Data) -> Result<()> {
        self.upload(span.allocation, span.start()..span.start() + span.bytes, &data, false)?;
        self.assume(span, data)
    }

    pub fn read(&mut self, span: Span) -> Result<Vec<u8>> {
        self.transcribe(|| Action::Other("reads a window on the host"));
        let mut bytes = vec![0; span.bytes as usize];
        self.comm()?.read(span.allocation.address, span.start(), &mut bytes).map(|()| bytes)
    }

    /// The host API's pointer to `span` at `peer`; see [`crate::target::GinHost::peer_pointer`].
    pub fn peer_pointer(&mut self, span: Span, kind: PointerKind, peer: usize) -> Result<u64> {
        self.transcribe(|| Action::Other("asks the host API for a pointer"));
        self.gin_host()?.peer_pointer(span.handle, span.offset, kind, peer)
    }

    /// Runs the library's reduce-scatter of floats and returns this rank's part.
    pub fn reduce_scatter(&mut self, src: Window, dst: Window, op: Reduction) -> Result<Vec<f32>> {
        let whole = self.windows.contains(&src) && self.windows.contains(&dst);
        ensure!(
            whole && src.bytes == dst.bytes * self.ranks() as u64,
            "the case is at fault: bad windows for a reduce-scatter"
        );
        let [from, to] = [src, dst].map(Span::address);
        self.job.barrier();
        self.doing("running a reduce-scatter");
        self.job.communicating();
        // SAFETY: both are whole live windows of the sizes required.
        unsafe { self.gin_host()?.reduce_scatter(from, to, dst.bytes as usize / 4, op) }?;
        self.job.barrier();
        let bytes = self.read(dst)?;
        self.assume(dst, Data::Anything)?;
        self.check_memory(Duration::ZERO)?;
        Ok(bytes.as_chunks().0.iter().map(|bits| f32::from_le_bytes(*bits)).collect())
    }
}
