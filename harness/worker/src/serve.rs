//! The worker's main loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use gin_api::engine::{Activity, Engine, Job};
use gin_api::target::{Comm, Notes, Target};
use gin_api::{Backend, Case, CommOptions, Finding, Placement, Score};
use gin_nic::core::Nic;
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::black_box::BlackBox;
use crate::catalog::{CaseName, Catalog};
use crate::protocol::{Command, Config, Message, PlannedCase};
use crate::rehearsal::Rehearsal;
use crate::survey::survey;
use crate::uplink::{Rank, Uplink};

/// What a target is made from.
pub struct WorkerContext {
    pub config: Config,
    pub nic: Option<Arc<Nic>>,
    pub job: Arc<dyn Job>,
    pub notes: Notes,
}

/// Obeys the supervisor until it ends this process. `black_box` is the path that it passed.
pub fn serve(
    black_box: &str,
    catalog: &Catalog,
    load: impl FnOnce(WorkerContext) -> Result<Box<dyn Target>>,
) -> Result<()> {
    // A panic on any thread must end the case at once, not leave it to time out.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::abort();
    }));
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let black_box: &BlackBox = Box::leak(Box::new(BlackBox::open(black_box)?));
    let uplink = Arc::new(Uplink::on_stdin()?);
    let Command::Begin(config) = uplink.receive() else {
        bail!("a worker must be configured first")
    };
    if !config.behaviour.inert {
        gin_nic::trace::install(black_box.recorder());
    }
    let placement = config.placement.clone();
    let rank = placement.rank;
    let nic = config.soft_nic.map(|address| {
        let uplink = uplink.clone();
        Nic::new(address, config.token, config.behaviour, move |refusal| {
            uplink.send(&Message::Failed(Finding::of_nic_refusal(rank, refusal)));
        })
    });
    let job = Arc::new(Rank {
        uplink,
        placement,
        black_box,
        nic: nic.clone(),
        fault: config.behaviour.fault,
        times_kernels: AtomicBool::new(false),
        is_in_kernel: AtomicBool::new(false),
    });

    job.doing(Activity::new("loading the library"));
    let target = load(WorkerContext { config, nic, job: job.clone(), notes: black_box.notes() });
    let target = target.unwrap_or_else(|error| give_up(&job, &error, String::new()));
    // Ranks that had to compile come late, and the library's own rendezvous has less patience.
    job.barrier();
    job.doing(Activity::new("creating a communicator"));
    let mut comm = Some(
        target
            .connect(job.clone(), &CommOptions::default())
            .unwrap_or_else(|error| give_up(&job, &error, String::new())),
    );
    job.uplink.send(&Message::Done(Score::default()));
    loop {
        let score = obey(job.uplink.receive(), catalog, &*target, &job, &mut comm);
        job.uplink.send(&Message::Done(score));
    }
}

fn obey(
    command: Command,
    catalog: &Catalog,
    target: &dyn Target,
    job: &Arc<Rank>,
    comm: &mut Option<Box<dyn Comm>>,
) -> Score {
    let seed = if let Command::Run { seed, .. } = command { seed } else { 0 };
    if let Some(nic) = &job.nic {
        nic.seed(seed ^ (job.placement.rank as u64) << 32);
    }
    let mut engine = Engine::new(target, job.clone(), comm, seed);
    let done = match command {
        Command::Run { case, support, times_kernels, .. } => {
            job.times_kernels.store(times_kernels, Ordering::Relaxed);
            engine.limit_to(support);
            catalog.perform(case, |case| engine.perform(case))
        }
        Command::Survey(request) => survey(&mut engine, request).map(|survey| {
            job.uplink.send(&Message::Surveyed(survey));
            Score::default()
        }),
        Command::Compile { cases, support, backend } => {
            let mut code = Vec::new();
            let rehearsed = cases.into_iter().try_for_each(|PlannedCase { id, node_size }| {
                let placement = Placement { node_size, ..job.placement.clone() };
                let rehearse = |case: &Case| Rehearsal::of(case, placement, support);
                catalog.perform(CaseName::Listed(id), rehearse).map(|it| it.add_code_to(&mut code))
            });
            rehearsed
                .and_then(|()| engine.test().comm()?.prepare(Backend(backend), &code))
                .map(|()| Score::default())
        }
        other => panic!("{other:?} where a task belongs"),
    };
    if let Some(skip) = engine.skipped() {
        job.uplink.send(&Message::Skipped(skip.clone()));
    }
    if let Some(granted) = engine.most_contexts() {
        job.uplink.send(&Message::Contexts(granted));
    }
    if engine.has_abandoned() {
        job.uplink.send(&Message::Abandoned);
    }
    done.unwrap_or_else(|error| give_up(job, &error, engine.test().params()))
}

/// Reports `error` and waits to be killed: tearing down alone could hang, or disturb the peers.
fn give_up(job: &Rank, error: &anyhow::Error, params: String) -> ! {
    let mut finding = Finding::of_error(job.placement.rank, error);
    finding.params = params;
    job.uplink.send(&Message::Failed(finding));
    loop {
        job.uplink.receive();
    }
}
