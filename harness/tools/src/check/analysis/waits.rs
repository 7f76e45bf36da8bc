//! Who waits for what, and whether anybody still can move.

use std::collections::{BTreeMap, BTreeSet};

use gin_preload::check::event::Site;
use itertools::Itertools;

use crate::check::analysis::cells::Cells;
use crate::check::finding::{Action, Arrivals, Finding, Mistake, Object, Side};
use crate::check::spans::{Bytes, bytes_at};
use crate::check::steps::{CELL_BYTES, Job, Party, Repetition, Step, Touch};

/// How many whole seconds with nothing but waiting make a deadlock. The schedule holds nothing so long.
const STILL_SECONDS: u32 = 3;
const MOST_SPINS: usize = 1 << 10;
/// Of each party, in a finding.
const MOST_WAITS: usize = 8;

#[derive(Default)]
struct Waiter {
    /// The loads that have spun in this second, by their site and first byte, with where they end.
    spins: BTreeMap<(Option<Site>, u64), u64>,
    /// Whether its host has been in a call of CUDA in this second.
    is_in_cuda: bool,
    call: Option<String>,
    has_ended: bool,
}

impl Waiter {
    /// A host that is free may yet launch a kernel which sends, even if another of its kernels spins.
    fn is_stuck(&self) -> bool {
        self.has_ended || self.call.is_some() || self.is_in_cuda && !self.spins.is_empty()
    }
}

#[derive(Default)]
pub struct Waits {
    waiters: BTreeMap<Party, Waiter>,
    has_moved: bool,
    pub still_seconds: u32,
    /// The waits as of the last second, if they have lasted long enough.
    pub standstill: Option<Finding>,
    /// Whether every party is known to wait. If not, a host may yet come to the others' help.
    pub is_certain: bool,
}

impl Waits {
    pub fn take<'a>(&mut self, step: &Step, job: &Job, cells: impl Fn(Party) -> &'a Cells) {
        match step {
            Step::Touch(Touch { repetition: Repetition::Again, .. })
            | Step::Polls(_)
            | Step::Flaw(_) => {}
            Step::Touch(Touch { repetition: Repetition::Spin, party, origin, bytes, .. }) => {
                let spins = &mut self.waiters.entry(*party).or_default().spins;
                if spins.len() < MOST_SPINS {
                    spins.insert((origin.map(|it| it.site), bytes.start), bytes.end);
                }
            }
            Step::HostWaits { party, call } => {
                self.waiters.entry(*party).or_default().call.clone_from(call);
                self.has_moved = true;
            }
            Step::HostInCuda(party) => self.waiters.entry(*party).or_default().is_in_cuda = true,
            // It is no movement: a job that is killed at its time limit ends so.
            Step::Ended(party) => {
                *self.waiters.entry(*party).or_default() =
                    Waiter { has_ended: true, ..Waiter::default() }
            }
            Step::Second => self.second(job, cells),
            Step::Touch(_) | Step::Issued { .. } | Step::Busy(_) | Step::KernelEnded { .. } => {
                self.has_moved = true;
                self.standstill.take_if(|_| !self.is_certain);
            }
            // What a host does as it is being ended frees no kernel.
            _ => self.has_moved = true,
        }
    }

    fn second<'a>(&mut self, job: &Job, cells: impl Fn(Party) -> &'a Cells) {
        let spinning = self
            .waiters
            .iter()
            .filter(|(_, it)| !it.spins.is_empty())
            .map(|(&party, _)| party)
            .collect_vec();
        let is_still = !std::mem::take(&mut self.has_moved) && !spinning.is_empty();
        self.still_seconds = if is_still { self.still_seconds + 1 } else { 0 };
        if self.still_seconds >= STILL_SECONDS && !self.is_certain {
            let involved = involved(&spinning, job);
            let sides =
                involved.iter().map(|&party| self.sides(party, job, cells(party))).collect_vec();
            self.is_certain = sides.iter().all(|sides| !sides.is_empty())
                && involved.iter().all(|party| self.waiters[party].is_stuck());
            // A rank in a barrier or on the host is held up by one that waits for something else.
            let blame = |side: &Side| match side.action {
                Action::Wait { is_barrier, .. } => u8::from(is_barrier),
                _ => 2,
            };
            let sides = sides
                .into_iter()
                .flatten()
                .sorted_by_key(|side| (blame(side), side.rank))
                .collect();
            self.standstill =
                Some(Finding { mistake: Mistake::Deadlock, object: None, sides, times: 1 });
        }
        for waiter in self.waiters.values_mut() {
            (waiter.spins, waiter.is_in_cuda) = Default::default();
        }
    }

    fn sides(&self, party: Party, job: &Job, cells: &Cells) -> Vec<Side> {
        let Some(Waiter { spins, call, has_ended, .. }) = self.waiters.get(&party) else {
            return Vec::new();
        };
        let waits = spins.iter().flat_map(|(&(site, start), &end)| {
            let waits = words(party, start..end, job)
                .into_iter()
                .filter_map(move |word| wait_on(party, &word, job, cells));
            waits.map(move |action| job.side(party, site, action))
        });
        let mut sides = waits.take(MOST_WAITS).collect_vec();
        if sides.is_empty() {
            let action = call
                .clone()
                .map(|call| Action::HostWait { call })
                .or(has_ended.then_some(Action::Ended));
            sides.extend(action.map(|action| job.side(party, None, action)));
        }
        sides
    }
}

/// Those that `spinning` are connected with, however indirectly.
fn involved(spinning: &[Party], job: &Job) -> BTreeSet<Party> {
    let (mut found, mut next) = (BTreeSet::new(), spinning.to_vec());
    while let Some(party) = next.pop() {
        if found.insert(party) {
            next.extend((0..job.processes.len()).filter(|&other| job.are_connected(party, other)));
        }
    }
    found
}

/// The lanes of a warp may each wait on a signal of their own.
fn words(party: Party, bytes: Bytes, job: &Job) -> Vec<Bytes> {
    match job.name(party, &bytes) {
        Some(Object::Signal { .. } | Object::Counter { .. }) => {
            bytes.step_by(CELL_BYTES as usize).map(|start| bytes_at(start, CELL_BYTES)).collect()
        }
        _ => vec![bytes],
    }
}

fn wait_on(party: Party, word: &Bytes, job: &Job, cells: &Cells) -> Option<Action> {
    let (on, cell) = (job.name(party, word)?, cells.get(word.start));
    let is_cell = cell.is_some() || matches!(on, Object::Signal { .. } | Object::Counter { .. });
    let arrivals = cell
        .iter()
        .flat_map(|cell| &cell.arrivals)
        .filter(|_| !matches!(on, Object::Counter { .. }));
    Some(Action::Wait {
        on,
        value: is_cell.then(|| cell.map_or(0, |cell| cell.value)),
        arrivals: arrivals
            .map(|(&from, &count)| Arrivals { from: job.rank(from), count })
            .sorted_by_key(|it| it.from)
            .collect(),
        awaited: None,
        is_barrier: job.is_barrier_signal(party, word.start),
    })
}
