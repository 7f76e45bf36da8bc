//! The job's processes, and the groups that connect them.

use gin_nic::gate::{GroupId, Notice};
use gin_preload::check::event::Site;
use rustc_hash::FxHashMap;

use crate::check::finding::{Action, Object, Side};
use crate::check::spans::{Bytes, bytes_at};
use crate::check::steps::layout::{Area, Contexts, Layout, Region};
use crate::check::steps::step::{Party, Request};

#[derive(Default)]
pub struct Process {
    /// `None` once it has ended.
    pub id: Option<u32>,
    /// Its name in findings.
    pub rank: u32,
    pub layout: Layout,
    /// Its rank in each.
    pub groups: FxHashMap<GroupId, u32>,
}

#[derive(Default)]
pub struct Job {
    /// By party.
    pub processes: Vec<Process>,
    parties: FxHashMap<u32, Party>,
    members: FxHashMap<(GroupId, u32), Party>,
}

impl Job {
    pub(super) fn party_of(&mut self, process: u32) -> Party {
        *self.parties.entry(process).or_insert_with(|| {
            self.processes.push(Process { id: Some(process), ..Process::default() });
            self.processes.len() - 1
        })
    }

    /// The id may be used again, by another party.
    pub(super) fn end(&mut self, process: u32) {
        if let Some(party) = self.parties.remove(&process) {
            self.processes[party].id = None;
            self.processes[party].layout = Layout::default();
        }
    }

    pub(super) fn member(&self, group: GroupId, rank: u32) -> Option<Party> {
        self.members.get(&(group, rank)).copied()
    }

    /// Takes in what a notice says of groups, regions and contexts.
    pub(super) fn note(&mut self, party: Party, notice: Notice) {
        let Process { layout, groups, .. } = &mut self.processes[party];
        match notice {
            Notice::Joined { group, rank } => {
                groups.insert(group, rank);
                self.members.insert((group, rank), party);
            }
            Notice::Registered { group, key, address, bytes, .. } => {
                let of_group = layout.contexts.iter().filter(|(_, it)| it.group == group);
                let follows = of_group.map(|(&id, _)| id).max();
                layout
                    .regions
                    .insert((group, key), Region { bytes: bytes_at(address, bytes), follows });
            }
            Notice::Deregistered { group, key } => _ = layout.regions.remove(&(group, key)),
            Notice::ContextsMade { contexts, group } => {
                layout.contexts.insert(contexts, Contexts { group, owner: None });
            }
            Notice::ContextsClosed { contexts } => _ = layout.contexts.remove(&contexts),
            Notice::Posted(_) | Notice::Over(_) | Notice::Closing => {}
        }
    }

    pub fn rank(&self, party: Party) -> u32 {
        self.processes[party].rank
    }

    pub fn are_connected(&self, a: Party, b: Party) -> bool {
        self.processes[a].groups.keys().any(|group| self.processes[b].groups.contains_key(group))
    }

    pub fn name(&self, party: Party, bytes: &Bytes) -> Option<Object> {
        self.processes[party].layout.name(self.rank(party), bytes)
    }

    pub fn is_barrier_signal(&self, party: Party, address: u64) -> bool {
        let layout = &self.processes[party].layout;
        match (layout.area(address), self.name(party, &bytes_at(address, 1))) {
            (Area::Signals(place), Some(Object::Signal { signal, .. })) => {
                super::requests::barrier_signals(layout.dev_comm(place)).contains(&signal)
            }
            _ => false,
        }
    }

    pub fn side(&self, party: Party, site: Option<Site>, action: Action) -> Side {
        Side { rank: self.rank(party), site, action }
    }

    pub fn side_of(&self, request: &Request) -> Side {
        let (peer, context) = (self.rank(request.peer), request.context);
        let action = match &request.movement {
            None => Action::Signal { peer, context },
            Some(movement) if movement.is_get => Action::Get { peer, context },
            Some(_) => Action::Put { peer, context },
        };
        self.side(request.party(), request.issue.map(|issue| issue.site), action)
    }
}
