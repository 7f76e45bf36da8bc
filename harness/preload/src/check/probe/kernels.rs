//! The program's modules, and the launches of their kernels.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString};
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};
use parking_lot::Mutex;

use super::gpu;
use super::notes::Note;
use super::sanitizer::{Handle, LaunchData, ModuleData, Sanitizer};

/// In the names of the kernels of NCCL's collectives. They are large, and their GIN calls are NCCL's
/// own affair.
const OF_NCCL: [&str; 3] = ["ncclDevKernel", "ncclDevFunc", "ncclSymkDevKernel"];
/// In a symbol's `st_other`, it marks a kernel.
const CUDA_ENTRY: u8 = 0x10;

pub struct Kernels {
    pub sanitizer: Sanitizer,
    callbacks: Vec<u8>,
    /// The contexts that have the callbacks. It also keeps patching to one thread, and no launch takes it.
    prepared: Mutex<HashSet<Handle>>,
    /// Those that are patched.
    modules: Mutex<HashMap<Handle, Arc<Mutex<Module>>>>,
}

struct Module {
    context: Handle,
    /// Until `check` has it. Most modules never run beside a window.
    cubin: Option<Vec<u8>>,
    hash: u64,
    /// The kernels that `check` has been told of.
    told: HashSet<Handle>,
    /// Functions that kernels may call, which have code of their own and have not been seen loaded.
    callees: Vec<CString>,
}

impl Kernels {
    pub fn new(sanitizer: Sanitizer, callbacks: &Path) -> Result<Self> {
        let callbacks = std::fs::read(callbacks)
            .with_context(|| format!("cannot read {}", callbacks.display()))?;
        Ok(Self { sanitizer, callbacks, prepared: Mutex::default(), modules: Mutex::default() })
    }

    /// # Safety
    /// The driver must be lending `data`.
    pub unsafe fn load(&self, data: &ModuleData) -> Result<()> {
        let cubin = match data.cubin.is_null() {
            true => &[][..],
            // SAFETY: the caller's promise.
            false => unsafe { std::slice::from_raw_parts(data.cubin, data.cubin_bytes) },
        };
        let functions = functions_of(cubin);
        if functions.iter().any(|(name, _)| OF_NCCL.iter().any(|it| name.contains(it))) {
            return Ok(());
        }
        let mut prepared = self.prepared.lock();
        // SAFETY: the caller's promise, and the lock.
        unsafe {
            if prepared.insert(data.context) {
                self.sanitizer.add_callbacks(&self.callbacks, data.context)?;
            }
            self.sanitizer.patch(data.module)?;
        }
        drop(prepared);
        // A name that starts with a dollar is of code within a kernel's own.
        let callees =
            functions.iter().filter(|(name, is_kernel)| !is_kernel && !name.starts_with('$'));
        let module = Module {
            context: data.context,
            cubin: Some(cubin.into()),
            hash: 0,
            told: HashSet::new(),
            callees: callees.flat_map(|(name, _)| CString::new(*name)).collect(),
        };
        self.modules.lock().insert(data.module, Arc::new(Mutex::new(module)));
        Ok(())
    }

    pub fn unload(&self, data: &ModuleData) {
        let module = self.modules.lock().remove(&data.module);
        if module.is_some_and(|module| !module.lock().told.is_empty()) {
            // Other code may come to lie at the addresses that its records name.
            gpu::current(data.context).inspect(|watch| watch.wait_until_read());
        }
    }

    /// All are patched but NCCL's.
    pub fn has_patched(&self, module: Handle) -> bool {
        self.modules.lock().contains_key(&module)
    }

    pub fn end_context(&self, context: Handle) {
        self.prepared.lock().remove(&context);
        self.modules.lock().retain(|_, module| module.lock().context != context);
    }

    /// # Safety
    /// The driver must be lending `launch`.
    pub unsafe fn launch(&self, launch: &LaunchData) -> Result<()> {
        let module = self.modules.lock().get(&launch.module).cloned();
        let Some((module, watch)) = module.zip(gpu::current(launch.context)) else { return Ok(()) };
        // SAFETY: the caller's promise.
        self.introduce(&mut module.lock(), launch, unsafe { CStr::from_ptr(launch.name) })?;
        self.sanitizer.set_user_data(launch, watch.begin_launch())
    }

    /// Tells `check` where the kernel's code lies, unless it knows.
    fn introduce(&self, module: &mut Module, launch: &LaunchData, name: &CStr) -> Result<()> {
        if !module.told.insert(launch.function) {
            return Ok(());
        }
        if let Some(cubin) = module.cubin.take() {
            let mut hasher = DefaultHasher::new();
            hasher.write(&cubin);
            module.hash = hasher.finish();
            Note::Image { hash: module.hash, cubin }.send()?;
        }
        let image = module.hash;
        let tell = |name: &CStr, (pc, bytes)| {
            Note::Function { image, name: name.to_string_lossy().into(), pc, bytes }.send()
        };
        tell(name, self.sanitizer.place_of(launch, name)?)?;
        for callee in std::mem::take(&mut module.callees) {
            // A function is loaded with the first kernel that calls it.
            match self.sanitizer.place_of(launch, &callee) {
                Ok(place @ (1.., _)) => tell(&callee, place)?,
                _ => module.callees.push(callee),
            }
        }
        Ok(())
    }
}

/// Each with whether it is a kernel. A module that is no ELF file has none, and is patched all the same.
fn functions_of(cubin: &[u8]) -> Vec<(&str, bool)> {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(cubin) else { return Vec::new() };
    file.symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter_map(|it| Some((it.name().ok()?, it.elf_symbol().st_other() & CUDA_ENTRY != 0)))
        .collect()
}
