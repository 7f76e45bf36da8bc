//! What each party knows to be in the past.

use std::cell::Cell;
use std::rc::Rc;

use gin_preload::check::event::{Epoch, Site};
use rustc_hash::FxHashMap;

use crate::check::steps::{Origin, Party};

/// Kernels whose end is never told are forgotten past this many.
const MOST_KERNELS: usize = 256;

/// One run of a kernel, or one copy by the host.
#[derive(Debug)]
pub struct Kernel {
    pub party: Party,
    /// The latest at which it was seen running.
    last_epoch: Cell<Epoch>,
    is_over: Cell<bool>,
}

impl Kernel {
    pub fn is_over(&self) -> bool {
        self.is_over.get()
    }

    pub fn ran_after(&self, epoch: Epoch) -> bool {
        self.last_epoch.get() > epoch
    }

    fn note(&self, epoch: Epoch) {
        self.last_epoch.set(self.last_epoch.get().max(epoch));
    }
}

/// When and where a party did something.
#[derive(Debug)]
pub struct Mark {
    pub kernel: Rc<Kernel>,
    pub tick: u64,
    pub site: Option<Site>,
}

impl Mark {
    /// One that everybody knows of.
    pub fn long_ago() -> Rc<Self> {
        let kernel = Rc::new(Kernel { party: 0, last_epoch: 0.into(), is_over: true.into() });
        Rc::new(Self { kernel, tick: 0, site: None })
    }
}

/// What would yet show that two things were in order after all.
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    /// This kernel is not seen running after this epoch.
    pub ends_by: Option<(Rc<Kernel>, Epoch)>,
    /// The barrier at this site fences puts.
    pub fences: Option<Site>,
    /// The load at this site is a poll.
    pub polls: Option<Site>,
}

/// `Ok` if one thing is known to precede another.
pub type Verdict = Result<(), Doubts>;

#[derive(Clone, Debug)]
pub struct Knowledge {
    owner: Party,
    /// By party: all that it did up to this tick is past.
    ticks: Vec<u64>,
    /// Every kernel that had ended by this epoch is past.
    floor: Epoch,
}

impl Knowledge {
    pub fn tick(&self, party: Party) -> u64 {
        self.ticks.get(party).copied().unwrap_or(0)
    }

    pub fn learn(&mut self, other: &Self) {
        self.ticks.resize(self.ticks.len().max(other.ticks.len()), 0);
        self.ticks.iter_mut().zip(&other.ticks).for_each(|(own, &theirs)| *own = theirs.max(*own));
        self.floor = self.floor.max(other.floor);
    }

    pub fn follows(&self, mark: &Mark) -> Verdict {
        let kernel = &mark.kernel;
        if mark.tick <= self.tick(kernel.party) {
            Ok(())
        } else if kernel.party == self.owner || kernel.ran_after(self.floor) {
            Err(Doubts::default())
        } else if kernel.is_over() {
            Ok(())
        } else {
            Err(Doubts { ends_by: Some((kernel.clone(), self.floor)), ..Doubts::default() })
        }
    }
}

/// One party's course.
pub struct Timeline {
    pub knowledge: Knowledge,
    kernels: FxHashMap<u32, Rc<Kernel>>,
    /// Those of this tick. Adjacent bytes with the same mark make one run.
    marks: FxHashMap<Origin, Rc<Mark>>,
}

impl Timeline {
    pub fn new(party: Party) -> Self {
        let ticks = (0..=party).map(|it| u64::from(it == party)).collect();
        let knowledge = Knowledge { owner: party, ticks, floor: 0 };
        Self { knowledge, kernels: FxHashMap::default(), marks: FxHashMap::default() }
    }

    /// A kernel that is first seen `now` may have waited for any that had ended by then.
    fn begin(&mut self, epoch: Epoch, now: Epoch, is_over: bool) -> Rc<Kernel> {
        self.knowledge.floor = now;
        Rc::new(Kernel {
            party: self.knowledge.owner,
            last_epoch: epoch.into(),
            is_over: is_over.into(),
        })
    }

    /// Notes that `launch` was running at `epoch`.
    pub fn kernel(&mut self, launch: u32, epoch: Epoch, now: Epoch) -> Rc<Kernel> {
        if let Some(kernel) = self.kernels.get(&launch) {
            kernel.note(epoch);
            return kernel.clone();
        }
        let oldest =
            || self.kernels.iter().min_by_key(|(_, it)| it.last_epoch.get()).map(|(&id, _)| id);
        if let Some(id) = (self.kernels.len() >= MOST_KERNELS).then(oldest).flatten() {
            self.end(id, 0);
        }
        let kernel = self.begin(epoch, now, false);
        self.kernels.insert(launch, kernel.clone());
        kernel
    }

    pub fn end(&mut self, launch: u32, epoch: Epoch) {
        self.marks.retain(|origin, _| origin.launch != launch);
        if let Some(kernel) = self.kernels.remove(&launch) {
            kernel.note(epoch);
            kernel.is_over.set(true);
        }
    }

    /// Of an access by a kernel, or by the host if it has no `origin`.
    pub fn mark(&mut self, origin: Option<Origin>, epoch: Epoch, now: Epoch) -> Rc<Mark> {
        let Some(origin) = origin else {
            let kernel = self.begin(epoch, now, true);
            return self.mark_in(kernel, None);
        };
        if let Some(mark) = self.marks.get(&origin) {
            mark.kernel.note(epoch);
            return mark.clone();
        }
        let kernel = self.kernel(origin.launch, epoch, now);
        let mark = self.mark_in(kernel, Some(origin.site));
        self.marks.insert(origin, mark.clone());
        mark
    }

    pub fn mark_in(&self, kernel: Rc<Kernel>, site: Option<Site>) -> Rc<Mark> {
        Rc::new(Mark { kernel, tick: self.knowledge.tick(self.knowledge.owner), site })
    }

    /// Of something that the party may have done `now`, unseen.
    pub fn mark_unseen(&self, now: Epoch) -> Rc<Mark> {
        let kernel =
            Kernel { party: self.knowledge.owner, last_epoch: now.into(), is_over: true.into() };
        self.mark_in(Rc::new(kernel), None)
    }

    /// What a message that leaves now carries. Whatever the party does next is not part of it.
    pub fn send(&mut self) -> Knowledge {
        let sent = self.knowledge.clone();
        self.knowledge.ticks[sent.owner] += 1;
        self.marks.clear();
        sent
    }
}
