//! Saying where ranks are: their hosts, and the GPU and NIC that each used.

use crate::events::Run;
use crate::words::{group_ranks, name_ranks, one_line};

/// More hosts than this are only counted.
const MOST_NAMED: usize = 4;

/// `rank 4 (n3, GPU 0000:17:00.0, NIC mlx5_0)`, or `ranks 0-3 (n1, n2)`, for sorted `ranks`.
pub fn locate(ranks: &[usize], run: &Run) -> String {
    let hosts = group_ranks(ranks.iter().filter_map(|&it| Some((it, run.rank_hosts.get(it)?))));
    let mut parts = shortened(hosts.iter().map(|(host, _)| (*host).clone()).collect());
    if let [rank] = ranks {
        parts.extend(devices(*rank, run));
    }
    match parts[..] {
        [] => name_ranks(ranks),
        _ => format!("{} ({})", name_ranks(ranks), one_line(&parts.join(", "))),
    }
}

/// `GPU 0000:17:00.0, NIC mlx5_0`, as far as that is known.
pub fn devices(rank: usize, run: &Run) -> Option<String> {
    let used = run.rank_devices.get(rank)?;
    let nics = (!used.nics.is_empty()).then(|| format!("NIC {}", used.nics.join("+")));
    let parts: Vec<_> = used.gpu.iter().map(|gpu| format!("GPU {gpu}")).chain(nics).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A line for each suspect, likeliest first.
pub fn suspects(run: &Run) -> Vec<String> {
    let with_devices = |&rank: &usize| Some((rank, devices(rank, run)?));
    let lines = run.suspects.iter().map(|suspect| {
        let each: Option<Vec<_>> = suspect.ranks.iter().map(with_devices).collect();
        let describe = |(used, ranks): (_, Vec<_>)| format!("{}: {used}", name_ranks(&ranks));
        let each = each.map(|each| Vec::from_iter(group_ranks(each).into_iter().map(describe)));
        let ranks = match each {
            _ if suspect.ranks.is_empty() => String::new(),
            Some(each) if each.len() <= MOST_NAMED => format!(" ({})", each.join("; ")),
            _ => format!(" ({})", name_ranks(&suspect.ranks)),
        };
        one_line(&format!("suspect: {}{ranks}: {}", suspect.host, suspect.why))
    });
    shortened(lines.collect())
}

/// Which hosts have `ranks`, unless there is only one host.
pub fn legend(ranks: &[usize], rank_hosts: &[String]) -> Option<String> {
    let is_spread = rank_hosts.iter().any(|host| *host != rank_hosts[0]);
    let mut ranks = Vec::from_iter(ranks.iter().copied().filter(|&rank| rank < rank_hosts.len()));
    ranks.sort_unstable();
    let hosts = group_ranks(ranks.iter().map(|&rank| (rank, &rank_hosts[rank])));
    let each = hosts.iter().map(|(host, ranks)| format!("{host} has {}", name_ranks(ranks)));
    (is_spread && !ranks.is_empty()).then(|| one_line(&shortened(each.collect()).join("; ")))
}

fn shortened(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MOST_NAMED {
        let rest = items.drain(MOST_NAMED - 1..).count();
        items.push(format!("and {rest} more hosts"));
    }
    items
}
