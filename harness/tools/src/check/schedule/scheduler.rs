//! Follows the steps of a run, and gives the orders of one schedule.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gin_nic::gate::Order;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::check::schedule::Schedule;
use crate::check::schedule::held::{Held, Pending};
use crate::check::schedule::wants::{Remedy, Want, Word, remedies};
use crate::check::steps::{Job, Key, Party, Repetition, Request, Step, Touch, WORD_BYTES};

/// A want is served with care after this many epochs in which its party did nothing else, or after
/// this many in all.
const CALM_EPOCHS: u32 = 3;
const MOST_EPOCHS: u32 = 50;
/// So many servings of one wait release one request each. Every further one releases twice as many.
const SINGLE_SERVINGS: u32 = 8;
/// The budget for care, in turns that serve with it, and how fast that grows back.
const CARE: f64 = 800.0;
const CARE_PER_SECOND: f64 = 50.0;
/// What it costs of that to let the others run ahead of the slow rank once.
const SLOW_COST: f64 = 10.0;
/// How long a process has the GPU, when several share it, with something to spare.
const GPU_TURN: Duration = Duration::from_millis(3);
/// After how long a quiet all is released. Each time halves it, for a program whose waits are not seen.
const FIRST_PATIENCE: Duration = Duration::from_millis(640);
const LEAST_PATIENCE: Duration = Duration::from_millis(20);
const OLDEST: Duration = Duration::from_secs(2);
const MOST_HELD: usize = 1 << 12;

pub struct Scheduler {
    schedule: Schedule,
    /// Chooses the slow rank.
    draw: u64,
    held: Held,
    wants: FxHashMap<Word, Want>,
    /// Those that have spun since the last turn.
    fresh: Vec<Word>,
    /// How often each party has done something other than wait.
    progress: FxHashMap<Party, u64>,
    /// Each with the requests that must be over before it goes on.
    closing: Vec<(Party, Vec<Key>)>,
    now: Duration,
    /// When a party last got on, or was served.
    moved_at: Duration,
    has_moved: bool,
    slow_served_at: Duration,
    patience: Duration,
    care: f64,
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        Self {
            schedule: Schedule::of(seed),
            draw: seed / Schedule::COUNT as u64,
            held: Held::default(),
            wants: FxHashMap::default(),
            fresh: Vec::new(),
            progress: FxHashMap::default(),
            closing: Vec::new(),
            now: Duration::ZERO,
            moved_at: Duration::ZERO,
            has_moved: false,
            slow_served_at: Duration::ZERO,
            patience: FIRST_PATIENCE,
            care: CARE,
        }
    }

    pub fn take(&mut self, step: &Step) {
        match *step {
            Step::Touch(ref touch @ Touch { repetition: Repetition::Spin, .. }) => self.spin(touch),
            Step::Touch(Touch { repetition: Repetition::First, party, .. })
            | Step::Issued { party, .. }
            | Step::Busy(party) => {
                *self.progress.entry(party).or_default() += 1;
                self.has_moved = true;
            }
            Step::Request(ref request) => self.request(request),
            Step::Foreign((party, id)) => {
                self.held.orders.extend([(party, Order::Deliver(id)), (party, Order::Complete(id))])
            }
            Step::Over(key) => self.held.note_over(key),
            Step::Closing(party) => {
                let keys =
                    self.held.release(|it| it.request.party() == party || it.request.peer == party);
                self.closing.push((party, keys));
            }
            Step::Ended(party) => self.held.forget(party),
            Step::Second => {
                self.wants.clear();
                self.held.release(|it| it.since + OLDEST <= self.now);
            }
            _ => {}
        }
    }

    fn request(&mut self, request: &Rc<Request>) {
        self.held.add(request, self.now);
        self.has_moved = true;
        let is_let_through = !self.schedule.holds() || request.issue.is_none();
        if is_let_through || request.is_awaited_unseen() || is_flag(request) {
            self.held.deliver(request.key);
        }
        if is_let_through {
            self.held.complete(request.key, false);
        }
    }

    fn spin(&mut self, touch: &Touch) {
        let (word, progress) = (
            (touch.party, touch.bytes.start),
            self.progress.get(&touch.party).copied().unwrap_or(0),
        );
        let want = self.wants.entry(word).or_default();
        want.end = touch.bytes.end;
        want.awaits.take_if(|key| self.held.is_over(*key));
        if touch.epoch <= want.last_epoch || want.awaits.is_some() {
            return;
        }
        if std::mem::replace(&mut want.progress, progress) != progress {
            (want.calm_epochs, want.servings) = (0, 0);
        }
        want.last_epoch = touch.epoch;
        want.epochs = want.epochs.saturating_add(1);
        want.calm_epochs = want.calm_epochs.saturating_add(1);
        self.fresh.push(word);
    }

    /// The orders that are due at `now`, which is counted from the start of the run.
    pub fn turn(&mut self, now: Duration, job: &Job) -> Vec<(Party, Order)> {
        self.care = CARE.min(self.care + (now - self.now).as_secs_f64() * CARE_PER_SECOND);
        self.now = now;
        if std::mem::take(&mut self.has_moved) {
            self.moved_at = now;
        }
        self.serve(job);
        self.release_overdue();
        for (party, _) in self
            .closing
            .extract_if(.., |(_, keys)| keys.iter().all(|&key| self.held.is_over(key)))
            .collect_vec()
        {
            self.held.orders.push((party, Order::GoOn));
        }
        std::mem::take(&mut self.held.orders)
    }

    fn serve(&mut self, job: &Job) {
        let is_careful = self.care >= SLOW_COST;
        let is_ripe = |want: &Want| {
            !is_careful || want.calm_epochs >= CALM_EPOCHS || want.epochs >= MOST_EPOCHS
        };
        let fresh = self
            .fresh
            .drain(..)
            .filter_map(|word| Some((word, self.wants.get(&word).filter(|it| is_ripe(it))?.end)));
        let ripe: BTreeMap<_, _> = fresh.collect();
        if ripe.is_empty() {
            return;
        }
        let ranks = job.processes.iter().map(|process| process.rank + 1).max().unwrap_or(1);
        let slow_rank = (self.schedule == Schedule::SlowRank && is_careful)
            .then(|| (self.draw % u64::from(ranks)) as u32);
        let is_slow = |&(it, remedy): &(&Pending, Remedy)| {
            remedy == Remedy::Deliver
                && [it.request.party(), it.request.peer]
                    .iter()
                    .any(|&end| Some(job.rank(end)) == slow_rank)
        };
        let round = GPU_TURN * ranks;
        let mut may_serve_slow =
            self.now >= (self.moved_at + round).min(self.slow_served_at + 10 * round);
        let mut chosen = Vec::new();
        for (word, mut remedies) in remedies(&self.held, &ripe) {
            let Some(want) = self.wants.get_mut(&word) else { continue };
            if is_careful {
                let places = places_in_line(&remedies);
                let rank = |(place, it): &(usize, (&Pending, Remedy))| {
                    (is_slow(it), *place, Reverse(it.0.number))
                };
                remedies = places
                    .into_iter()
                    .zip(remedies)
                    .sorted_by_key(rank)
                    .map(|(_, it)| it)
                    .collect();
                let count = if is_slow(&remedies[0]) {
                    if !std::mem::take(&mut may_serve_slow) {
                        continue;
                    }
                    (self.care, self.slow_served_at) = (self.care - SLOW_COST, self.now);
                    remedies.len()
                } else {
                    remedies.iter().take_while(|it| !is_slow(it)).count()
                };
                remedies.truncate(
                    count.min(1 << want.servings.saturating_sub(SINGLE_SERVINGS).min(16)),
                );
            }
            let last_delivery = remedies.iter().rfind(|it| it.1 == Remedy::Deliver);
            want.awaits = last_delivery.map(|it| it.0.request.key);
            (want.epochs, want.calm_epochs, want.servings) = (0, 0, want.servings + 1);
            chosen.extend(
                remedies.into_iter().map(|(pending, remedy)| (pending.request.key, remedy)),
            );
        }
        if !chosen.is_empty() {
            self.care -= f64::from(u8::from(is_careful));
            self.moved_at = self.now;
        }
        for (key, remedy) in chosen {
            match remedy {
                Remedy::Deliver => self.held.deliver(key),
                Remedy::Complete => self.held.complete(key, self.schedule == Schedule::Late),
            }
        }
    }

    fn release_overdue(&mut self) {
        let (now, orders) = (self.now, self.held.orders.len());
        if now >= self.moved_at + self.patience {
            self.held.release(|_| true);
            self.moved_at = now;
            if self.held.orders.len() > orders {
                self.patience = LEAST_PATIENCE.max(self.patience / 2);
            }
        } else if self.held.all().len() > MOST_HELD {
            let newest_due = self.held.posted() - MOST_HELD as u64 / 2;
            self.held.release(|it| it.number <= newest_due);
        }
    }
}

/// A word with no signal is most likely polled, and perhaps only now and then. To hold it would show
/// nothing that the analysis does not see anyway.
fn is_flag(request: &Request) -> bool {
    request.signal.is_none() && !request.is_get() && request.bytes() <= WORD_BYTES
}

/// For each remedy, how many of the others must go before it or with it.
fn places_in_line(remedies: &[(&Pending, Remedy)]) -> Vec<usize> {
    let mut lines = FxHashMap::<_, usize>::default();
    let place = |&(it, remedy): &(&Pending, Remedy)| {
        let line = lines.entry((it.request.party(), it.request.route)).or_default();
        *line += 1;
        let keeps_order =
            remedy == Remedy::Complete || it.request.signal.is_some_and(|signal| signal.is_strong);
        if keeps_order { *line - 1 } else { 0 }
    };
    remedies.iter().map(place).collect()
}
