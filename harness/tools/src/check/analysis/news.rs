//! What a party would learn by loading each word, and what follows from its learning it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use gin_nic::gate::Route;
use gin_preload::check::event::Site;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::analysis::flight::Flight;
use crate::check::analysis::order::{Knowledge, Mark};
use crate::check::finding::Assurance;
use crate::check::spans::Bytes;
use crate::check::steps::{POLLED_BYTES, Party};

/// Past these, the oldest are taken to be known to all.
const MOST_TIDINGS: usize = 1 << 15;
const MOST_UNCOVERED: usize = 1 << 12;

#[derive(Clone)]
pub enum Tiding {
    /// That request's signal has come.
    Signal(Rc<Flight>),
    /// Its data has.
    Data(Rc<Flight>),
    /// The party's own request is complete.
    Completion(Rc<Flight>),
}

/// The puts on one route that no signal has covered, in the order of posting.
#[derive(Default)]
struct Uncovered {
    puts: VecDeque<Rc<Flight>>,
    /// Those that only a barrier has, which is not known to fence them.
    behind_barrier: VecDeque<Rc<Flight>>,
}

/// One party's.
#[derive(Default)]
pub struct News {
    /// By the word's first byte, with where it ends.
    unseen: BTreeMap<u64, Vec<(u64, Tiding)>>,
    count: usize,
    /// By sender.
    uncovered: FxHashMap<(Party, Route), Uncovered>,
    last_heard: FxHashMap<Party, Tiding>,
}

impl News {
    pub fn expect(&mut self, put: &Rc<Flight>) {
        let Uncovered { puts, behind_barrier } =
            self.uncovered.entry((put.request.party(), put.request.route)).or_default();
        puts.push_back(put.clone());
        for list in [puts, behind_barrier] {
            for oldest in list.drain(..list.len().saturating_sub(MOST_UNCOVERED)) {
                oldest.arrival.get_or_init(Mark::long_ago);
            }
        }
    }

    /// Drops the routes on which nothing is left, since contexts come and go.
    pub fn tidy(&mut self) {
        self.uncovered.retain(|_, it| !it.puts.is_empty() || !it.behind_barrier.is_empty());
    }

    /// Leaves `tiding` for whoever loads `word`. If there are too many, it gives back all.
    pub fn leave(&mut self, word: &Bytes, tiding: Tiding) -> Vec<Tiding> {
        self.unseen.entry(word.start).or_default().push((word.end, tiding));
        self.count += 1;
        if self.count > MOST_TIDINGS { self.take(&(0..u64::MAX)) } else { Vec::new() }
    }

    /// What a load of `bytes` sees.
    pub fn take(&mut self, bytes: &Bytes) -> Vec<Tiding> {
        if self.count == 0 {
            return Vec::new();
        }
        let near = bytes.start.saturating_sub(POLLED_BYTES)..bytes.end;
        let seen = self
            .unseen
            .extract_if(near, |_, all| all.last().is_some_and(|&(end, _)| end > bytes.start));
        let tidings: Vec<_> = seen.flat_map(|(_, all)| all).map(|(_, tiding)| tiding).collect();
        self.count -= tidings.len();
        tidings
    }

    /// The party learns `tiding` at `mark`. The barriers at the sites of `fencing` fence puts.
    pub fn learn(
        &mut self,
        tiding: Tiding,
        mark: &Rc<Mark>,
        knowledge: &mut Knowledge,
        fencing: &FxHashSet<Site>,
    ) {
        let (Tiding::Signal(flight) | Tiding::Data(flight)) = &tiding else {
            if let Tiding::Completion(flight) = &tiding {
                flight.completion.get_or_init(|| mark.clone());
            }
            return;
        };
        knowledge.learn(&flight.knowledge);
        flight.landing().get_or_init(|| mark.clone());
        if let Tiding::Signal(flight) = &tiding {
            self.cover(flight, mark, fencing);
        }
        self.last_heard.insert(flight.request.party(), tiding);
    }

    /// Rules 2, 3 and 9.
    fn cover(&mut self, flight: &Flight, mark: &Rc<Mark>, fencing: &FxHashSet<Site>) {
        let request = &flight.request;
        let uncovered = self.uncovered.get_mut(&(request.party(), request.route));
        let (Some(signal), Some(Uncovered { puts, behind_barrier })) = (request.signal, uncovered)
        else {
            return;
        };
        let arrive = |put: &Flight| _ = put.arrival.get_or_init(|| mark.clone());
        let is_earlier = |put: &mut Rc<Flight>| put.request.key <= request.key;
        if !signal.is_strong {
            let attached = signal
                .attached_to
                .and_then(|id| puts.binary_search_by_key(&id, |it| it.request.key.1).ok());
            return attached.into_iter().for_each(|index| arrive(&puts[index]));
        }
        let unfenced =
            request.issue.map(|it| it.site).filter(|it| signal.is_barrier && !fencing.contains(it));
        let cover = |put: &Flight| {
            // By now an earlier barrier has shown whether it fences.
            let earlier = put.barrier.take();
            match (earlier.filter(|(_, site)| fencing.contains(site)), unfenced) {
                (Some((mark, _)), _) => _ = put.arrival.get_or_init(|| mark),
                (None, None) => arrive(put),
                (None, Some(site)) => *put.barrier.borrow_mut() = Some((mark.clone(), site)),
            }
        };
        behind_barrier.extend(std::iter::from_fn(|| puts.pop_front_if(is_earlier)));
        behind_barrier.retain_mut(|put| {
            if is_earlier(put) {
                cover(put);
            }
            put.arrival.get().is_none()
        });
    }

    /// What the party has seen of the sender of `put` since, which does not cover it.
    pub fn assurance(&self, put: &Flight) -> Assurance {
        let ticket = |flight: &Flight| flight.request.issue.map(|issue| issue.ticket);
        match self.last_heard.get(&put.request.party()) {
            // The reader is another rank, which has not heard of the arrival.
            _ if put.arrival.get().is_some() => Assurance::Nothing,
            _ if put.barrier.borrow().is_some() => Assurance::BarrierWithoutFence,
            Some(Tiding::Signal(it)) if ticket(it) > ticket(put) => {
                match it.request.route == put.request.route {
                    true => Assurance::WeakSignal,
                    false => Assurance::SignalOnOtherContext,
                }
            }
            Some(Tiding::Data(it)) if ticket(it) > ticket(put) => Assurance::OtherPut,
            _ => Assurance::Nothing,
        }
    }
}
