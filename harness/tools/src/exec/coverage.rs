//! Whether the program has run on the network, and with the NCCL, that it was meant to.

use std::collections::BTreeSet;

use gin_provider::NicKind;

use gin_preload::journal::{Communicator, OtherNccl};

pub(crate) struct Coverage {
    nic: NicKind,
    node_size: usize,
    names_nccl: bool,
    pub other_nccl: Option<OtherNccl>,
    pub has_connected: bool,
    pub has_posted: bool,
    /// The communicator with the most ranks, and which of those are under this exec.
    widest: Option<Communicator>,
    ranks_here: BTreeSet<usize>,
}

impl Coverage {
    pub fn new(nic: NicKind, node_size: usize, names_nccl: bool) -> Self {
        Self {
            nic,
            node_size,
            names_nccl,
            other_nccl: None,
            has_connected: false,
            has_posted: false,
            widest: None,
            ranks_here: BTreeSet::new(),
        }
    }

    pub fn add_communicator(&mut self, new: Communicator) {
        if self.widest.is_none_or(|widest| new.ranks > widest.ranks) {
            self.widest = Some(new);
            self.ranks_here.clear();
        }
        if self.widest.is_some_and(|widest| new.ranks == widest.ranks) {
            self.ranks_here.insert(new.rank);
        }
    }

    /// The size of the largest communicator, or 0.
    pub fn most_ranks(&self) -> usize {
        self.widest.map_or(0, |widest| widest.ranks)
    }

    /// Why the program's success says nothing of what was asked.
    pub fn objections(&self) -> Vec<String> {
        let bypass = self.bypass();
        // A program may bring its own where none is named, as long as the variables fit that too.
        let other = self.other_nccl.as_ref().filter(|_| self.names_nccl || bypass.is_some());
        let other = other.map(|OtherNccl { loaded, expected }| {
            format!(
                "the program has loaded {loaded}, but its network was set up for {expected}; \
                 name the one that it loads with --lib"
            )
        });
        bypass.into_iter().chain(other).collect()
    }

    fn bypass(&self) -> Option<String> {
        // A program whose communicators each fit in a node is right to use no network.
        let Communicator { ranks, nodes, .. } =
            self.widest.filter(|it| it.ranks > self.node_size)?;
        // One rank may rightly send nothing, so only a whole job is held to that.
        let is_whole_job = self.ranks_here.len() == ranks;
        let has_used_nic = if is_whole_job { self.has_posted } else { self.has_connected };
        let cause = if nodes == 1 {
            "NCCL took them for one node. Give each rank a process of its own, and leave NCCL_HOSTID unset"
        } else if has_used_nic {
            return None;
        } else if self.nic == NicKind::Soft {
            "nothing crossed it. It carries only GIN and one-sided calls; --nic soft-ib carries collectives too"
        } else {
            "nothing crossed it. They sent nothing, or NCCL chose another network, which NCCL_DEBUG=INFO shows"
        };
        Some(format!("the {ranks} ranks of a communicator bypassed the soft NIC: {cause}"))
    }
}
