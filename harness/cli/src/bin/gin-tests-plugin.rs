//! The plugin library of `gin-tests exec`. It is declared as an executable and linked as a shared
//! library, because `cargo install` installs only executables. Code here is not compiled to be
//! position-independent in a library's sense, so it must use no thread-local variable.

#![no_main]

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    #[cfg(feature = "cuda")]
    let gpus = Some(gin_preload::gpu_memory::Gpus {
        holding: gin_cuda::gpu_of,
        open: gin_cuda::open_apart,
        allocation_id: gin_cuda::allocation_id,
        export: gin_cuda::export_allocation,
    });
    #[cfg(not(feature = "cuda"))]
    let gpus = None;
    gin_preload::plugin::start(gpus);
}
