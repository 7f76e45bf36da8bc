//! Grouping ranks into nodes.

use gin_api::Layout;

use gin_report::words::count;

/// Where the ranks physically are, and what may be made of that.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// A number for each rank's host.
    pub hosts: Vec<usize>,
    /// A number for each rank's node, as the library sees it without virtual nodes.
    pub natural_nodes: Vec<usize>,
    pub virtual_nodes: bool,
    /// Why no two ranks can be in one node, if they cannot.
    pub cannot_share_node: Option<String>,
    /// The user's limit on a local team, which a node's size must divide. 0 if there is none.
    pub team_limit: usize,
    /// The size of the library's local team, where virtual nodes do not decide it.
    pub fixed_node_size: Option<usize>,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Topology {
    pub fn ranks(&self) -> usize {
        self.hosts.len()
    }

    pub fn host_count(&self) -> usize {
        self.hosts.iter().collect::<std::collections::BTreeSet<_>>().len()
    }

    /// The smallest distance at which every rank's partner is on another host, else 1.
    pub fn host_stride(&self) -> usize {
        let ranks = self.ranks();
        let crosses = |stride: usize| {
            (0..ranks).all(|rank| self.hosts[rank] != self.hosts[(rank + stride) % ranks])
        };
        (1..ranks).find(|&stride| crosses(stride)).unwrap_or(1)
    }

    /// The longest run of ranks such that no run crosses from one natural node into another.
    fn natural_size(&self) -> usize {
        self.natural_nodes.chunk_by(|a, b| a == b).map(<[_]>::len).fold(0, gcd)
    }

    /// Which virtual node `rank` is in. One never crosses hosts, as an NVLink domain can.
    pub fn virtual_node(&self, rank: usize, node_size: usize) -> usize {
        rank / gcd(node_size, self.natural_size())
    }

    /// Takes in the size that the library gave its local team under [`Layout::Spread`].
    pub fn as_surveyed(&self, local_team: usize) -> Self {
        let follows_virtual_nodes = self.virtual_nodes && local_team == 1;
        Self { fixed_node_size: (!follows_virtual_nodes).then_some(local_team), ..self.clone() }
    }

    /// The size of the nodes that give `layout`, or why there are none. Nodes are runs of
    /// consecutive ranks, all of one size.
    pub fn node_size(&self, layout: Layout) -> Result<usize, String> {
        let ranks = self.ranks();
        let natural = self.fixed_node_size.unwrap_or(gcd(self.natural_size(), self.team_limit));
        let can_split = self.virtual_nodes && self.fixed_node_size.is_none();
        let possible = |size: &usize| {
            if can_split { natural.is_multiple_of(*size) } else { *size == natural }
        };
        let smallest = if can_split { 1 } else { natural };
        let mut have =
            format!("the job has {} on {}", count(ranks, "rank"), count(self.host_count(), "host"));
        if natural != self.natural_size() {
            have += &format!(", in local teams of {natural}");
        }
        let size = match layout {
            Layout::Spread => return Ok(smallest),
            Layout::Mixed => return Ok(self.node_size(Layout::Grid).unwrap_or(smallest)),
            Layout::Packed if natural < 2 => {
                return Err(format!("needs 2 ranks on one node; {have}"));
            }
            Layout::Packed => natural,
            Layout::Grid => {
                let size = (2..=ranks / 2).rev().find(possible);
                size.ok_or(format!("needs 2 equal nodes of 2 ranks or more; {have}"))?
            }
        };
        self.cannot_share_node.clone().map_or(Ok(size), Err)
    }
}
