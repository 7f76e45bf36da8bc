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

    /// The size of the nodes that give `layout`, or why there are none. Nodes are runs of
    /// consecutive ranks, all of one size.
    pub fn node_size(&self, layout: Layout) -> Result<usize, String> {
        let ranks = self.ranks();
        let natural = self.natural_nodes.chunk_by(|a, b| a == b).map(<[_]>::len).fold(0, gcd);
        let possible = |size: &usize| {
            if self.virtual_nodes { natural.is_multiple_of(*size) } else { *size == natural }
        };
        let smallest = if self.virtual_nodes { 1 } else { natural };
        let have =
            format!("the job has {} on {}", count(ranks, "rank"), count(self.host_count(), "host"));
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
