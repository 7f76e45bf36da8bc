//! Finds out which value each wait of a deadlock wants.
//!
//! That value is in a register, where no callback can see it. But the program is about to be ended. So
//! its signal or counter is raised a step at a time, until the thread goes on. Nothing that the kernel
//! then sends is delivered, and the kernel is kept from ending.
//!
//! A rank's waits are taken in turn, and the ranks side by side.

use std::collections::BTreeMap;
use std::time::Duration;

use gin_preload::check::event::{Access, Epoch, Event, What};

use crate::check::finding::{Action, Awaited, Object, Side};
use crate::check::spans::bytes_at;
use crate::check::steps::{CELL_BYTES, Job, Party, Repetition, Step, Touch};

/// In so many epochs a thread must spin on, with its rank doing nothing else, before the first raise
/// and before each later one.
const FIRST_CALM: u32 = 40;
const CALM: u32 = 8;
/// The raises are of 1 up to this sum, and then of this share of the sum, up to the last.
const EXACT_UP_TO: u64 = 64;
const GROWTH: u64 = 8;
const MOST_RAISED: u64 = 1 << 32;
/// A thread has gone on if it is not heard for so long, while others of its rank are.
const SILENCE: Duration = Duration::from_millis(200);

/// Asks that a thread which spins on a word add to it.
#[derive(Debug, PartialEq)]
pub struct Raise {
    pub process: u32,
    pub address: u64,
    pub by: u64,
}

/// The asking about one side.
#[derive(Default)]
struct Question {
    side: usize,
    /// The sum of the raises, and the most of that at which the thread still spun.
    raised: u64,
    too_little: u64,
    is_raise_pending: bool,
    last_epoch: Epoch,
    calm_epochs: u32,
    /// Since when only other threads have been heard.
    silent_since: Option<Duration>,
}

pub struct Inquiry<'a> {
    sides: &'a mut [Side],
    /// By rank. The last is being asked.
    questions: BTreeMap<u32, Vec<Question>>,
}

/// The signal or the counter that a kernel waits for, and its value. A barrier always wants one more.
fn subject(side: &Side) -> Option<(Object, u64)> {
    match (side.site, &side.action) {
        (Some(_), &Action::Wait { on, value, is_barrier: false, .. }) => Some((on, value?)),
        _ => None,
    }
}

impl<'a> Inquiry<'a> {
    /// It writes what it learns into the `sides` of a deadlock.
    pub fn new(sides: &'a mut [Side]) -> Self {
        let mut questions = BTreeMap::<_, Vec<_>>::new();
        for (index, side) in sides.iter().enumerate().rev() {
            // Of two waits for one word, it could not tell which had ended.
            let is_only = |it| sides.iter().filter(|other| subject(other) == Some(it)).count() == 1;
            if subject(side).is_some_and(is_only) {
                let question = Question { side: index, ..Question::default() };
                questions.entry(side.rank).or_default().push(question);
            }
        }
        Self { sides, questions }
    }

    pub fn is_over(&self) -> bool {
        self.questions.values().all(Vec::is_empty)
    }

    /// Takes the next event, with the `steps` that it means.
    pub fn take(
        &mut self,
        event: &Event,
        steps: &[Step],
        job: &Job,
        now: Duration,
    ) -> Option<Raise> {
        let party = job.processes.iter().position(|it| it.id == Some(event.process))?;
        let rank = job.rank(party);
        let question = self.questions.get_mut(&rank)?.last_mut()?;
        let side = &self.sides[question.side];
        let has_gone_on = match (&event.what, steps.last()) {
            (What::Raised, _) => {
                (question.is_raise_pending, question.last_epoch) = (false, event.epoch);
                return None;
            }
            _ if question.is_raise_pending => return None,
            (What::Access(access), Some(Step::Touch(touch)))
                if touch.repetition != Repetition::First =>
            {
                match address_in(access, touch, side, party, job) {
                    Some(address) if side.site == Some(access.site) => {
                        return self.note_spin(rank, event, address);
                    }
                    Some(_) => true,
                    None if now - *question.silent_since.get_or_insert(now) >= SILENCE => {
                        self.conclude(rank);
                        return None;
                    }
                    None => false,
                }
            }
            _ => steps.iter().any(|step| {
                matches!(
                    step,
                    Step::Touch(_) | Step::Issued { .. } | Step::Busy(_) | Step::KernelEnded { .. }
                )
            }),
        };
        match has_gone_on {
            true if question.raised > 0 => self.conclude(rank),
            true => question.calm_epochs = 0,
            false => {}
        }
        None
    }

    fn note_spin(&mut self, rank: u32, event: &Event, address: u64) -> Option<Raise> {
        let questions = self.questions.get_mut(&rank)?;
        let question = questions.last_mut()?;
        question.silent_since = None;
        question.calm_epochs += u32::from(event.epoch > question.last_epoch);
        question.last_epoch = question.last_epoch.max(event.epoch);
        if question.calm_epochs < if question.raised == 0 { FIRST_CALM } else { CALM } {
            return None;
        }
        question.too_little = question.raised;
        if question.raised > 0 {
            write(&mut self.sides[question.side], question.too_little, None);
        }
        if question.raised >= MOST_RAISED {
            questions.pop();
            return None;
        }
        let by = if question.raised < EXACT_UP_TO { 1 } else { question.raised / GROWTH };
        question.raised += by;
        (question.calm_epochs, question.is_raise_pending) = (0, true);
        Some(Raise { process: event.process, address, by })
    }

    /// The thread that is being asked about no longer spins.
    fn conclude(&mut self, rank: u32) {
        let question = self.questions.get_mut(&rank).and_then(Vec::pop);
        if let Some(Question { side, too_little, raised: raised @ 1.., .. }) = question {
            write(&mut self.sides[side], too_little, Some(raised));
        }
    }
}

/// The address by which `access` loads the word that `side` waits for, if it does.
fn address_in(access: &Access, touch: &Touch, side: &Side, party: Party, job: &Job) -> Option<u64> {
    let (on, _) = subject(side)?;
    let mut words = touch.bytes.clone().step_by(CELL_BYTES as usize);
    let word = words.find(|&word| job.name(party, &bytes_at(word, CELL_BYTES)) == Some(on))?;
    Some(access.address + (word - touch.bytes.start))
}

/// The amounts are on top of the value at the deadlock.
fn write(side: &mut Side, too_little: u64, enough: Option<u64>) {
    if let Action::Wait { value: Some(value), awaited, .. } = &mut side.action {
        let most = enough.map(|enough| value.wrapping_add(enough));
        *awaited = Some(Awaited { least: value.wrapping_add(too_little + 1), most });
    }
}
