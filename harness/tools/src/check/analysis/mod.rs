//! Finds a program's mistakes in the events of one run. It is pure: events in, findings out.
//!
//! # The algorithm
//!
//! It asks what each rank *could know*, and not what happened to be in memory. So a mistake is found
//! even when the results came out right.
//!
//! 1. **A rank is one party.** What one of its threads has seen, all know. Its time is a *tick*, which
//!    advances at each request. Its [knowledge](order::Knowledge) is a vector clock: the tick of each
//!    party up to which all is past. A request carries its poster's knowledge.
//! 2. **A party learns by loading a word.** When the NIC changes a signal, a counter, the word that a
//!    flush waits on or a word that a put writes, that word holds [news]. The party gets it at its next
//!    load of the word, or at once if a running kernel has been loading it. By the contract, a signal
//!    tells of its own put, a strong one of the earlier puts on its route too, and a completion only of a
//!    source that was read or a get that has landed. That moment is the request's [end](flight::Flight).
//! 3. **Two uses of a byte race** if one writes, and the later does not know of the earlier: of its
//!    access, or of its request's end. Each party's [memory] keeps the last uses of every byte, and each
//!    new access or request is judged against those. A reset is a store to its [cell](cells).
//! 4. **The host may have synchronised**, by means that are not seen. So a kernel knows of every kernel,
//!    on any rank, that had ended before it began. A host may also talk with a kernel that stays running, so
//!    knowledge passes from those who have entered a call such as `MPI_Barrier` to those who leave one.
//! 5. **Some races are legal.** A volatile or atomic load of a small put is a poll, and so is any load
//!    that a thread keeps repeating. Any of several puts of one word may win, as may puts of the same unchanged bytes.
//!    Whether a site polls, a barrier fences or a kernel has ended may show only later, so the
//!    [ledger] keeps each finding with its doubts to the end.
//! 6. **A deadlock** is three seconds in which threads spin and nothing else happens, while every host
//!    [waits] or has ended.
//!
//! What is out of bounds needs no order, and comes from the [steps](crate::check::steps).
//!
//! The value that a wait wants is not seen. It shows through the [schedule](crate::check::schedule),
//! which delivers one signal at a time, and only while a thread still spins on it. After a deadlock,
//! an [inquiry](crate::check::inquiry) finds it out.
//!
//! Memory is bounded by forgetting. Whatever is forgotten counts as known to all, which can only lose a finding.
//!
//! # What it cannot see
//!
//! - Races between the threads of one rank. A thread that does not wait is missed if another of its rank
//!   had waited for the same thing by then.
//! - A missing wait between kernels that happened not to overlap, since the host might have ordered them.
//! - A put that a plain signal of the same thread follows at once is taken to be covered by it, if that is a
//!   VA signal: the library sends an attached one in the same way.
//! - A barrier's fence, where the barrier has a handle of the program's own.
//! - A volatile read that comes too early for a put of up to 16 bytes, which cannot be told from a poll.
//! - A wait or a reset on a signal that was not asked for, if another context's or a barrier's lies there.
//! - Whether a host that is in no call known to wait will yet send. Such waits are a deadlock only if the
//!   run is ended while they last.
//! - Buffers from the resource list, the library's own kernels, and host-side puts.
//!
//! It may give a false finding where running kernels are ordered through their hosts and a library other
//! than MPI and NCCL, or where a thread works for seconds with no store while all others wait for it.

mod cells;
mod conflict;
mod flight;
mod ledger;
mod memory;
mod news;
mod order;
mod races;
mod waits;

use gin_preload::check::event::Event;

use crate::check::finding::{Finding, Outcome};
use crate::check::steps::{Job, Step, Translator};
use races::Races;
use waits::Waits;

pub struct Analysis {
    translator: Translator,
    races: Races,
    waits: Waits,
    /// The counts so far.
    outcome: Outcome,
}

impl Analysis {
    /// `holds` says whether the schedule keeps a put back until somebody waits for it.
    pub fn new(holds: bool) -> Self {
        let (translator, waits, outcome) = Default::default();
        Self { translator, races: Races::new(holds), waits, outcome }
    }

    /// Takes the next event in the order of time, and gives what it means.
    pub fn take(&mut self, event: &Event) -> &[Step] {
        self.translator.take(event);
        let Translator { job, steps, .. } = &self.translator;
        for step in steps {
            self.races.take(step, event.epoch, job);
            self.waits.take(step, job, |party| &self.races.parties[party].cells);
            match step {
                Step::Touch(_) => self.outcome.accesses += 1,
                Step::Request(request) => {
                    self.outcome.requests += 1;
                    self.outcome.unchecked_requests += u64::from(request.issue.is_none());
                }
                _ => {}
            }
        }
        steps
    }

    pub fn job(&self) -> &Job {
        &self.translator.job
    }

    /// Whether the program can never go on.
    pub fn is_deadlocked(&self) -> bool {
        self.waits.is_certain
    }

    /// The waits, if kernels have done nothing else for that many seconds.
    pub fn standstill_of(&self, seconds: u32) -> Option<&Finding> {
        self.waits.standstill.as_ref().filter(|_| self.waits.still_seconds >= seconds)
    }

    /// Taking the run to be over, so that waits which have long stood still are a deadlock.
    pub fn outcome(&self) -> Outcome {
        let findings =
            self.races.ledger.findings().into_iter().chain(self.waits.standstill.clone());
        Outcome { findings: findings.collect(), ..self.outcome.clone() }
    }
}
