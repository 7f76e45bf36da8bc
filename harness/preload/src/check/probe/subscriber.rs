//! The probe's subscription to the Sanitizer API.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Once, OnceLock};

use anyhow::Result;

use super::kernels::Kernels;
use super::notes::{Settings, guarded};
use super::sanitizer::{self as api, Handle, Sanitizer, Topic};
use super::{copies, gpu, waits};

const TOPICS: [Topic; 10] = [
    api::STREAM_SYNCHRONIZED,
    api::CONTEXT_SYNCHRONIZED,
    api::EVENT_RECORDED,
    api::CONTEXT_ENDING,
    api::MODULE_LOADED,
    api::MODULE_UNLOADING,
    api::LAUNCH,
    api::GRAPH_NODE,
    api::COPY,
    api::FILL,
];

static KERNELS: OnceLock<Kernels> = OnceLock::new();

thread_local! {
    /// What a callback's own calls bring about is none of the program's doing.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs as the CUDA driver starts.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        guarded(|| {
            let settings = Settings::inherited()?;
            let kernels = Kernels::new(Sanitizer::load(&settings.sanitizer)?, &settings.callbacks)?;
            KERNELS.get_or_init(|| kernels).sanitizer.subscribe(callback, &TOPICS)
        })
    });
}

pub(super) fn has_started() -> bool {
    KERNELS.get().is_some()
}

unsafe extern "C" fn callback(_: Handle, domain: u32, id: u32, data: *const c_void) {
    if let Some(kernels) = KERNELS.get()
        && !IN_CALLBACK.replace(true)
    {
        // SAFETY: the Sanitizer passes the data of that topic.
        guarded(|| unsafe { dispatch(kernels, (domain, id), data) });
        IN_CALLBACK.set(false);
    }
}

/// # Safety
/// `data` must be what the Sanitizer passes for `topic`.
unsafe fn dispatch(kernels: &Kernels, topic: Topic, data: *const c_void) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match topic {
            api::MODULE_LOADED => kernels.load(&*data.cast())?,
            api::MODULE_UNLOADING => kernels.unload(&*data.cast()),
            api::LAUNCH => launch(kernels, &*data.cast())?,
            api::GRAPH_NODE => {
                let node: &api::GraphNodeData = &*data.cast();
                node.kernel().map(|kernel| launch(kernels, kernel)).transpose()?;
            }
            api::CONTEXT_ENDING => {
                let api::ContextData { context } = data.cast::<api::ContextData>().read();
                kernels.end_context(context);
                gpu::end_context(context);
            }
            api::COPY => copies::note_copy(&*data.cast()),
            api::FILL => copies::note_fill(&*data.cast()),
            api::EVENT_RECORDED => copies::forget_queued((*data.cast::<api::EventData>()).context),
            api::STREAM_SYNCHRONIZED | api::CONTEXT_SYNCHRONIZED => {
                let waited: &api::SynchronizeData = &*data.cast();
                let stream = (topic == api::STREAM_SYNCHRONIZED).then_some(waited.stream);
                copies::note_synchronized(waited.context, stream);
            }
            (api::DRIVER_API, id) => {
                waits::note_call(id, &*data.cast());
                copies::note_call(id, &*data.cast());
            }
            _ => {}
        }
    }
    Ok(())
}

/// # Safety
/// The driver must be lending `launch`.
unsafe fn launch(kernels: &Kernels, launch: &api::LaunchData) -> Result<()> {
    copies::forget_queued(launch.context);
    waits::note_launch(launch.context, !kernels.has_patched(launch.module));
    // SAFETY: the caller's promise.
    unsafe { kernels.launch(launch) }
}
