//! What has last happened to each byte of a party, and which new uses of it conflict with that.

use std::ops::Deref;
use std::rc::Rc;

use gin_preload::check::event::AccessKind;

use crate::check::analysis::conflict::{
    Conflict, Hazard, Judge, User, may_both_write, may_poll, race, request,
};
use crate::check::analysis::flight::Flight;
use crate::check::analysis::order::{Doubts, Knowledge, Mark};
use crate::check::spans::{Bytes, Spans};
use crate::check::steps::WORD_BYTES;

/// Past this many runs, most are forgotten.
const MOST_RUNS: usize = 1 << 19;

/// Compared by identity.
#[derive(Debug)]
struct Same<T>(Rc<T>);

impl<T> Clone for Same<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Same<T> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Deref for Same<T> {
    type Target = Rc<T>;

    fn deref(&self) -> &Rc<T> {
        &self.0
    }
}

/// How far reading has kept up with the requests that write a byte. When a read and a request
/// race, it tells whether the read was meant for that request's data or for the data before.
#[derive(Clone, Copy, Default, PartialEq)]
enum Consumption {
    #[default]
    NothingCame,
    Unread,
    /// What came before the latest has not been read either.
    Behind,
    Read,
    ReadBehind,
    /// The same site has read it again in a later round, with nothing new having come.
    ReadAgain,
}

impl Consumption {
    fn is_behind(self) -> bool {
        matches!(self, Self::Behind | Self::ReadBehind)
    }

    fn after_read(self, is_again: bool) -> Self {
        match self {
            Self::Unread => Self::Read,
            Self::Behind => Self::ReadBehind,
            Self::Read if is_again => Self::ReadAgain,
            same => same,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct History {
    /// The latest request that writes it, and of those that read it the latest on each queue.
    write: Option<Same<Flight>>,
    reads: Vec<Same<Flight>>,
    store: Option<Same<Mark>>,
    load: Option<Same<Mark>>,
    strong_load: Option<Same<Mark>>,
    consumption: Consumption,
}

#[derive(Default)]
pub struct Memory {
    history: Spans<History>,
}

/// One access, and what its party knows as it makes it.
pub struct Visit<'a> {
    pub kind: AccessKind,
    pub bytes: &'a Bytes,
    pub mark: &'a Rc<Mark>,
    pub knowledge: &'a Knowledge,
}

impl Memory {
    /// The puts on `bytes` that have been delivered, and that their peer has not been seen to learn of.
    pub fn unannounced(&self, bytes: &Bytes) -> Vec<Rc<Flight>> {
        let writes = self.history.within(bytes).filter_map(|(_, it)| it.write.as_ref());
        writes
            .filter(|it| it.is_delivered.get() && it.landing().get().is_none())
            .map(|it| it.0.clone())
            .collect()
    }

    /// A strong load of `bytes` by a kernel that may still be running, and so may see them change.
    pub fn watcher(&self, bytes: &Bytes) -> Option<&Rc<Mark>> {
        let loads = self.history.within(bytes).filter_map(|(_, it)| it.strong_load.as_deref());
        loads.into_iter().find(|mark| !mark.kernel.is_over())
    }

    pub fn last_store(&self, address: u64) -> Option<&Rc<Mark>> {
        self.history.within(&(address..address + 1)).next()?.1.store.as_deref()
    }

    /// The party's tick since which `bytes` have surely kept their value.
    pub fn unchanged_since(&self, bytes: &Bytes) -> u64 {
        let change = |it: &History| match it.write {
            Some(_) => u64::MAX,
            None => it.store.as_ref().map_or(0, |store| store.tick),
        };
        self.history.within(bytes).map(|(_, it)| change(it)).max().unwrap_or(0)
    }

    /// `holds` says whether the schedule keeps a put back until somebody waits for it.
    pub fn visit(&mut self, visit: &Visit, holds: bool, conflicts: &mut Vec<Conflict>) {
        let Visit { kind, bytes, mark, knowledge } = *visit;
        for (bytes, history) in self.history.within(bytes) {
            let mut judge = Judge { conflicts, bytes };
            let is_write = matches!(kind, AccessKind::Store | AccessKind::Atomic);
            for reader in history.reads.iter().filter(|_| is_write) {
                let (store, is_first) = (|| User::Store(mark.clone()), history.store.is_none());
                judge.unless(reader.has_read(knowledge), || {
                    match reader.request.is_get() && is_first {
                        true => (Hazard::ReadTooEarly, request(reader), store()),
                        false => (Hazard::SourceReused, store(), request(reader)),
                    }
                });
            }
            let Some(writer) = &history.write else { continue };
            if kind == AccessKind::Store {
                let conflict = || (Hazard::BothWrite, request(writer), User::Store(mark.clone()));
                judge.unless(writer.has_written(knowledge), conflict);
            } else if !may_poll(kind != AccessKind::Load, mark, writer, holds) {
                let is_behind = history.consumption.is_behind();
                let verdict =
                    writer.is_readable(knowledge).map_err(|it| Doubts { polls: mark.site, ..it });
                judge.unless(verdict, || race(User::Load(mark.clone()), writer, is_behind));
            }
        }
        self.update(bytes, |history| {
            let load = match kind {
                AccessKind::Store => {
                    history.reads.clear();
                    return history.store = Some(Same(mark.clone()));
                }
                AccessKind::Load => &mut history.load,
                AccessKind::StrongLoad | AccessKind::Atomic => &mut history.strong_load,
            };
            let earlier = load.replace(Same(mark.clone()));
            let is_again = earlier.is_some_and(|it| it.site == mark.site && !Rc::ptr_eq(&it, mark));
            history.consumption = history.consumption.after_read(is_again);
        });
    }

    /// `flight` is to read `bytes`.
    pub fn claim_source(
        &mut self,
        flight: &Rc<Flight>,
        bytes: &Bytes,
        conflicts: &mut Vec<Conflict>,
    ) {
        let (new, knowledge) = (&flight.request, &flight.knowledge);
        if new.may_poll_peer() {
            return;
        }
        for (bytes, history) in self.history.within(bytes) {
            let mut judge = Judge { conflicts, bytes };
            if let Some(store) = &history.store {
                judge.unless(knowledge.follows(store), || match new.is_get() {
                    true => (Hazard::ReadTooEarly, request(flight), User::Store(store.0.clone())),
                    false => (Hazard::SourceReused, User::Store(store.0.clone()), request(flight)),
                });
            }
            if let Some(writer) = &history.write {
                let is_behind = history.consumption.is_behind();
                judge.unless(writer.has_written(knowledge), || {
                    race(request(flight), writer, is_behind)
                });
            }
        }
        self.update(bytes, |history| {
            history
                .reads
                .retain(|it| (it.request.party(), it.request.route) != (new.party(), new.route));
            history.reads.push(Same(flight.clone()));
            history.consumption = history.consumption.after_read(false);
        });
    }

    /// `flight` is to write `bytes`. Its source has been as it is since its owner's tick `unchanged_since`.
    pub fn claim_destination(
        &mut self,
        flight: &Rc<Flight>,
        bytes: &Bytes,
        unchanged_since: u64,
        holds: bool,
        conflicts: &mut Vec<Conflict>,
    ) {
        let knowledge = &flight.knowledge;
        for (bytes, history) in self.history.within(bytes) {
            let mut judge = Judge { conflicts, bytes };
            let was_consumed =
                !matches!(history.consumption, Consumption::NothingCame | Consumption::ReadAgain);
            for (is_strong, load) in [(false, &history.load), (true, &history.strong_load)] {
                let Some(load) = load.as_ref().filter(|it| !may_poll(is_strong, it, flight, holds))
                else {
                    continue;
                };
                let verdict =
                    knowledge.follows(load).map_err(|it| Doubts { polls: load.site, ..it });
                judge.unless(verdict, || race(User::Load(load.0.clone()), flight, was_consumed));
            }
            for reader in &history.reads {
                // A put that sends what this party stored there was not waiting for the new request.
                let wanted_older_data = was_consumed || history.store.is_some();
                judge.unless(reader.has_read(knowledge), || {
                    race(request(reader), flight, wanted_older_data)
                });
            }
            if let Some(store) = &history.store {
                let conflict =
                    || (Hazard::BothWrite, request(flight), User::Store(store.0.clone()));
                judge.unless(knowledge.follows(store), conflict);
            }
            if let Some(earlier) =
                history.write.as_ref().filter(|it| !may_both_write(it, flight, unchanged_since))
            {
                let conflict = || (Hazard::BothWrite, request(flight), request(earlier));
                judge.unless(earlier.has_written(knowledge), conflict);
            }
        }
        self.update(bytes, |history| {
            let consumption = match history.consumption {
                Consumption::Unread | Consumption::Behind => Consumption::Behind,
                _ => Consumption::Unread,
            };
            // A thread that polls now will see this request's data, so its load must be remembered.
            let strong_load = history.strong_load.take();
            let write = Some(Same(flight.clone()));
            *history = History { write, strong_load, consumption, ..History::default() };
        });
    }

    pub fn forget(&mut self, bytes: &Bytes) {
        self.history.update(bytes, |history| *history = History::default());
    }

    fn update(&mut self, bytes: &Bytes, change: impl FnMut(&mut History)) {
        self.history.update(bytes, change);
        if self.history.runs() > MOST_RUNS {
            // A forgotten poll would leave what it sees unannounced, so those of running kernels go last.
            self.history
                .retain(|_, it| it.strong_load.as_ref().is_some_and(|it| !it.kernel.is_over()));
            if self.history.runs() > MOST_RUNS / 2 {
                self.history.retain(|bytes, _| bytes.end - bytes.start <= WORD_BYTES);
            }
            if self.history.runs() > MOST_RUNS / 2 {
                self.history = Spans::default();
            }
        }
    }
}
