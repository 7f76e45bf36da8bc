//! The code above a GPU's driver, on a driver whose streams do nothing until they are waited for.

use std::collections::HashMap;
use std::ffi::c_void;
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use gin_api::engine::{Activity, Engine, Job};
use gin_api::target::{Program, Target};
use gin_api::{Backend, CommOptions, Condition, Finding, Layout, Placement};
use gin_device::{Copier, Driver, Gpu, GpuInfo, Images, IpcHandle, Stream, copies};
use gin_kernels::abi::Step;
use gin_kernels::{CpuKernel, DeviceCode};
use gin_nic::core::{Atomic, Behaviour, Change, Memory, Nic};
use gin_preload::copy_server;
use gin_targets::reference::Reference;

use crate::job::wait_until;

#[derive(Default)]
struct State {
    allocations: HashMap<u64, Vec<u64>>,
    pinned: HashMap<u64, usize>,
    /// Copies that went straight to or from memory that was pinned afterwards.
    direct_copies: usize,
    imports: usize,
    drops_last_byte: bool,
    /// The size of each launch's grid.
    grids: Vec<u32>,
}

#[derive(Clone, Default)]
struct Simulated(Arc<Mutex<State>>);

impl Driver for Simulated {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        let memory = vec![0x5a5a_5a5a_5a5a_5a5a; (bytes as usize + 4096).div_ceil(8)];
        let address = (memory.as_ptr() as u64).next_multiple_of(4096);
        self.0.lock().unwrap().allocations.insert(address, memory);
        Ok(address)
    }
    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        self.allocate(bytes)
    }
    fn export(&self, address: u64) -> Result<IpcHandle> {
        Ok(address.to_le_bytes().repeat(8).try_into().unwrap())
    }
    fn import(&self, handle: IpcHandle) -> Result<u64> {
        let (address, mut state) =
            (u64::from_le_bytes(handle[..8].try_into()?), self.0.lock().unwrap());
        ensure!(state.allocations.contains_key(&address), "no such allocation");
        state.imports += 1;
        Ok(address)
    }
    unsafe fn pin(&self, address: u64, bytes: usize) -> Result<u64> {
        assert_eq!(self.0.lock().unwrap().pinned.insert(address, bytes), None);
        Ok(address)
    }
    unsafe fn free(&self, address: u64) {
        self.0.lock().unwrap().allocations.remove(&address).unwrap();
    }
    unsafe fn free_pinned(&self, address: u64) {
        self.0.lock().unwrap().allocations.remove(&address).unwrap();
    }
    unsafe fn close_import(&self, _: u64) {
        self.0.lock().unwrap().imports -= 1;
    }
    fn unpin(&self, address: u64) {
        self.0.lock().unwrap().pinned.remove(&address).unwrap();
    }
    fn enable_peer(&self, _: usize) -> Result<()> {
        Ok(())
    }
    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Lazy { driver: self.clone(), copies: Mutex::default() }))
    }
    fn load(&self, image: &[u8], _: &str) -> Result<usize> {
        Ok(usize::from_ne_bytes(image.try_into()?))
    }
    fn used_bytes(&self) -> Result<u64> {
        Ok(self.0.lock().unwrap().allocations.values().map(|words| 8 * words.len() as u64).sum())
    }
}

struct Lazy {
    driver: Simulated,
    copies: Mutex<Vec<(u64, u64, usize)>>,
}

impl Stream for Lazy {
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let mut state = self.driver.0.lock().unwrap();
        let within = |start: u64, length: usize, at: u64| {
            start <= at && at + bytes as u64 <= start + length as u64
        };
        for end in [to, from] {
            if state.pinned.iter().any(|(start, length)| within(*start, *length, end)) {
                state.direct_copies += 1;
            } else {
                let known = state
                    .allocations
                    .iter()
                    .any(|(start, words)| within(*start, 8 * words.len(), end));
                assert!(known, "a copy touches pageable memory");
            }
        }
        self.copies.lock().unwrap().push((
            to,
            from,
            bytes - usize::from(state.drops_last_byte && bytes > 0),
        ));
        Ok(())
    }
    unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
        Ok(())
    }
    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        threads: u32,
        with: &mut [*mut c_void],
    ) -> Result<()> {
        self.driver.0.lock().unwrap().grids.push(blocks);
        // SAFETY: the handle is the address that `CpuImages` gave, and the rest the caller's promise.
        unsafe { std::mem::transmute::<usize, CpuKernel>(kernel)(with[0], with[1], threads) };
        Ok(())
    }
    fn synchronize(&self) -> Result<()> {
        for (to, from, bytes) in self.copies.lock().unwrap().drain(..) {
            // SAFETY: whoever queued the copy keeps its memory until now.
            unsafe { (from as *const u8).copy_to(to as *mut u8, bytes) };
        }
        Ok(())
    }
    fn start_clock(&self) -> Result<()> {
        Ok(())
    }
    fn stop_clock(&self) -> Result<()> {
        Ok(())
    }
    fn read_clock(&self) -> Result<Duration> {
        self.synchronize().map(|()| Duration::from_micros(1))
    }
    fn begin_capture(&self) -> Result<()> {
        anyhow::bail!("this driver has no graphs")
    }
    fn end_capture(&self) -> Result<Box<dyn gin_device::Graph>> {
        anyhow::bail!("this driver has no graphs")
    }
    fn raw(&self) -> *mut c_void {
        std::ptr::null_mut()
    }
}

/// An image is the address of the code's build for the CPU.
struct CpuImages;

impl Images for CpuImages {
    fn compile(&self, _: Backend, _: &[DeviceCode]) -> Result<()> {
        Ok(())
    }
    fn image(&self, _: Backend, code: &[DeviceCode]) -> Result<(Vec<u8>, Vec<DeviceCode>)> {
        let kernel: CpuKernel = match code {
            [DeviceCode::Kernel(own)] => own.on_cpu,
            _ => gin_kernels::gin_run_script_on_cpu,
        };
        Ok(((kernel as usize).to_ne_bytes().into(), code.into()))
    }
}

struct Alone(Placement, Arc<Nic>, Mutex<Vec<Finding>>);

impl Job for Alone {
    fn placement(&self) -> &Placement {
        &self.0
    }
    fn all_gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        vec![mine.to_vec()]
    }
    fn doing(&self, _: Activity) {}
    fn launching(&self) {}
    fn communicating(&self) {}
    fn compiling(&self, _: usize, _: usize) {}
    fn ask_for_chaos(&self, _: bool) {}
    fn nic_queue_pairs_made(&self) -> usize {
        0
    }
    fn record(&self, finding: Finding) {
        self.2.lock().unwrap().push(finding);
    }
    fn nic_registrations(&self) -> usize {
        self.1.registrations()
    }
    fn set_nic_condition(&self, condition: Condition) {
        self.1.set_condition(condition);
    }
}

fn gpu_on(driver: &Simulated) -> Gpu {
    let notes = Box::leak(Box::new(std::array::from_fn(|_| AtomicU64::new(0))));
    Gpu::open(Arc::new(driver.clone()), Box::new(CpuImages), notes).unwrap()
}

fn reference_on(driver: &Simulated) -> (Reference, Arc<Alone>) {
    let nic = Nic::new(Ipv4Addr::LOCALHOST.into(), [1; 16], Behaviour::default(), |refusal| {
        panic!("{refusal}")
    });
    let placement = Placement { rank: 0, ranks: 1, node_size: 1, host_stride: 1 };
    let job = Arc::new(Alone(placement, nic.clone(), Mutex::default()));
    (Reference { nic, device: Rc::new(gpu_on(driver)), emulation: None }, job)
}

#[test]
fn a_failed_request_becomes_a_finding_while_its_kernel_still_waits() {
    let (target, job) = reference_on(&Simulated::default());
    let mut comm = Some(target.connect(job.clone(), &CommOptions::default()).unwrap());
    let mut engine = Engine::new(&target, job.clone(), &mut comm, 7);
    let t = engine.test();
    let signals = t.signal_window(1, 0).unwrap();
    let address = t.peer_pointer(signals, gin_api::PointerKind::Lsa, 0).unwrap();
    let gin = t.dev_comm(gin_api::Resources::gin()).unwrap();
    t.set_nic(Condition::Broken);
    let mut k = t.script(gin);
    k.signal(0, signals.cell(0));
    k.wait(signals.cell(0), 1);
    let found = std::thread::scope(|scope| {
        let rescuer = scope.spawn(|| {
            let has_finding = || !job.2.lock().unwrap().is_empty();
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| {
                wait_until("a finding", 60, has_finding)
            }));
            let found = job.2.lock().unwrap().clone();
            // SAFETY: the cell is aligned, lives as long as `t`, and is only used atomically.
            unsafe { AtomicU64::from_ptr(address as *mut u64) }.store(1, Ordering::Release);
            found
        });
        t.run_without_audit(k).unwrap();
        rescuer.join().unwrap()
    });
    let [Finding { cause: gin_api::Cause::Error, message, .. }] = &found[..] else {
        panic!("{found:?}")
    };
    assert!(
        message.contains("asynchronous error") && message.contains("failed in the NIC"),
        "{message}"
    );
}

#[test]
fn the_reference_passes_its_one_rank_cases_and_gives_everything_back() {
    let driver = Simulated::default();
    let (target, job) = reference_on(&driver);
    let (mut comm, mut ran) =
        (Some(target.connect(job.clone(), &CommOptions::default()).unwrap()), 0);
    for case in gin_cases::all() {
        let needs = &case.needs;
        let is_plain = !needs.own_worker
            && !needs.opt_in
            && needs.settings.is_empty()
            && !case.id.starts_with("window::far");
        if is_plain
            && needs.ranks.max(needs.nodes).max(needs.hosts) < 2
            && needs.layout == Layout::Spread
        {
            let score = Engine::new(&target, job.clone(), &mut comm, 7).perform(&case).unwrap();
            assert_eq!(*job.2.lock().unwrap(), [], "{}", case.id);
            ran += usize::from(score.checks > 0);
        }
    }
    drop((comm, target));
    let state = driver.0.lock().unwrap();
    assert!(ran > 80 && state.direct_copies > 0, "{ran} cases");
    assert_eq!((state.allocations.len(), state.pinned.len()), (0, 1), "only the notes stay pinned");
}

#[test]
fn a_kernel_has_run_once_with_nothing_to_do_by_the_time_it_is_staged() {
    let driver = Simulated::default();
    let gpu = gpu_on(&driver);
    let kernel_comm = [0u64; 512];
    let program = Program { steps: vec![Step::default(); 2], block_ends: vec![1, 2], threads: 32 };
    for _ in 0..2 {
        // SAFETY: it is larger than the reference's argument, and the steps are never started.
        let staged =
            unsafe { gpu.stage(kernel_comm.as_ptr().cast(), Backend::PROXY, None, &program) };
        gpu.recycle(staged.unwrap());
        assert_eq!(driver.0.lock().unwrap().grids, [1], "only the block that watches, and once");
    }
}

#[test]
fn small_writes_change_their_own_bytes_at_every_size_and_alignment() {
    let driver = Simulated::default();
    let (memory, copier) = (driver.allocate(64).unwrap(), Copier::new(Arc::new(driver)).unwrap());
    for (offset, bytes) in (0..9).flat_map(|offset| (1..40).map(move |bytes| (offset, bytes))) {
        let (mut expected, mut seen) = ([0; 64], [0xff; 64]);
        let data = copies::pattern(offset % 3, bytes as u64);
        expected[offset..][..bytes].copy_from_slice(&data);
        // SAFETY: all of it lies in the allocation, which outlives the copier.
        unsafe {
            copier.write(memory, &[0; 64]).unwrap();
            copier.write(memory + offset as u64, &data).unwrap();
            copier.read(memory, &mut seen).unwrap();
        }
        assert_eq!(seen, expected, "{bytes} bytes at {offset}");
    }
}

#[test]
fn timed_copies_cover_each_reachable_pair_and_are_verified() {
    let driver = Simulated::default();
    let gpu = |reaches: &[usize]| -> (_, Arc<dyn Driver>) {
        (GpuInfo { reaches: reaches.into(), ..GpuInfo::default() }, Arc::new(driver.clone()))
    };
    let gpus = [gpu(&[1]), gpu(&[0]), gpu(&[])];
    let timed = copies::time_all(&gpus, &[4000]).unwrap();
    let pairs: Vec<_> = timed.iter().map(|it| format!("{}>{}", it.from, it.to)).collect();
    assert_eq!(
        pairs.join(" "),
        "host>gpu0 gpu0>host host>gpu1 gpu1>host gpu0>gpu1 gpu1>gpu0 host>gpu2 gpu2>host"
    );
    assert_eq!((timed[0].one_way, timed[0].both_ways), (4.0, 8.0));
    driver.0.lock().unwrap().drops_last_byte = true;
    let error = copies::time_all(&gpus, &[4000]).unwrap_err().to_string();
    assert!(error.contains("host and gpu0") && error.contains("wrong data"), "{error}");
}

#[test]
fn a_copy_server_reads_writes_and_adds_in_order_at_its_own_addresses() {
    const START: u64 = 1 << 40;
    let (driver, (ours, theirs)) = (Simulated::default(), UnixStream::pair().unwrap());
    let (real, served) = (driver.allocate(64).unwrap(), Arc::new(driver.clone()));
    let server = std::thread::spawn(|| copy_server::serve(theirs, served));
    let client = copy_server::Client::new(ours);
    let refusal = client.share(START, [0; 64]).err().unwrap().to_string();
    assert_eq!(refusal, "no such allocation");
    let memory = client.share(START, driver.export(real).unwrap()).unwrap();
    let (mut first, mut second) = ([0; 3], [0; 8]);
    let swap = Atomic { change: Change::Set, wide: false, operand: 9, expected: 0 };
    // SAFETY: all of it lies in the allocation, which outlives the server.
    unsafe {
        memory.write(START + 1, b"abc").unwrap();
        memory.write(START + 8, &40u64.to_le_bytes()).unwrap();
        memory.add(START + 8, 2).unwrap();
        assert_eq!(memory.modify(START + 8, swap).unwrap(), 42);
        memory.read_many(&mut [(START + 1, &mut first), (START + 8, &mut second)]).unwrap();
        memory.write(START + 63, &[7]).unwrap();
        memory.settle().unwrap();
        assert_eq!(*((real + 63) as *const u8), 7);
    }
    assert_eq!((&first, u64::from_le_bytes(second)), (b"abc", 9));
    drop((memory, client));
    server.join().unwrap().unwrap();
    assert_eq!(driver.0.lock().unwrap().imports, 0);
}

#[test]
fn a_scripts_timed_loops_repeat_their_step_and_time_each_round() {
    use gin_api::{BarrierKind, RECORD_BYTES, Resources, TimedLoop, counter, signal};
    let (target, job) = reference_on(&Simulated::default());
    let mut comm = Some(target.connect(job.clone(), &CommOptions::default()).unwrap());
    let mut engine = Engine::new(&target, job.clone(), &mut comm, 7);
    let t = engine.test();
    let ((src, dst), records) =
        (t.src_and_dst(6 * 64).unwrap(), t.records([[0; 2]; 6 * 3]).unwrap());
    let gin = t.dev_comm(Resources { railBarriers: 1, ..Resources::gin() }).unwrap();
    let (mut k, rounds) = (t.script(gin), |index| records.slot(index, 3 * RECORD_BYTES));
    let [to, from] = [dst, src].map(|window| move |index| window.slot(index, 64));
    k.put(0, to(0), from(0)).signal(signal(0)).timed_loop(TimedLoop::Ping, rounds(0));
    k.put(0, to(1), from(1)).split(2, 4).timed_loop(TimedLoop::Stream, rounds(1)).signal(signal(1));
    k.put(0, to(2), from(2)).signal(signal(2)).timed_loop(TimedLoop::Alltoall, rounds(2));
    k.put(0, to(3), from(3)).counter(counter(0)).timed_loop(TimedLoop::Counter, rounds(3));
    k.get(0, to(4), from(4)).timed_loop(TimedLoop::Get, rounds(4));
    k.barrier(BarrierKind::Rail).timed_loop(TimedLoop::Barrier, rounds(5));
    [signal(0), signal(1), signal(2), counter(0)].into_iter().for_each(|cell| _ = k.wait(cell, 3));
    k.expect_eventually(dst.at(0, 5 * 64), src.of(0));
    t.run(k).unwrap();
    assert_eq!(*job.2.lock().unwrap(), []);
    assert!(t.read_records(records).unwrap().iter().all(|[start, end]| 0 < *start && start < end));
}
