//! The probe's subscription to the Sanitizer API.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Once, OnceLock};

use anyhow::Result;

use super::kernels::Kernels;
use super::notes::{Settings, guarded};
use super::sanitizer::{self as api, Handle, Sanitizer, Topic};
use super::{copies, gpu};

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
            let calls = copies::CALLS_THAT_WAIT.into_iter().chain(copies::STREAM_QUERIES);
            let topics = TOPICS.into_iter().chain(calls.map(|call| (api::DRIVER_API, call)));
            KERNELS.get_or_init(|| kernels).sanitizer.subscribe(callback, topics)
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
            api::LAUNCH => {
                let launch: &api::LaunchData = &*data.cast();
                copies::forget_queued(launch.context);
                kernels.launch(launch)?;
            }
            api::GRAPH_NODE => {
                if let Some(launch) = (*data.cast::<api::GraphNodeData>()).kernel() {
                    copies::forget_queued(launch.context);
                    kernels.launch(launch)?;
                }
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
            (api::DRIVER_API, _) => copies::note_call(&*data.cast()),
            _ => {}
        }
    }
    Ok(())
}
