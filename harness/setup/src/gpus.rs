//! Choosing each rank's GPU. A scheduler may show each rank of a host another list of GPUs, so they
//! are told apart by their bus ids, and never by their places in a list.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use gin_device::GpuInfo;
use gin_provider::facts::RankFacts;
use gin_report::words::AboutRanks;
use gin_report::words::group_ranks;
use gin_runner::plan::topology::Topology;

use crate::settle::Software;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GpuId<'a> {
    bus_id: &'a str,
    /// Which of the parts of a partitioned GPU, since those may have one bus id.
    part: usize,
}

pub(crate) struct GpuChoice {
    /// Each rank's GPU, as a place in its own list.
    pub taken: Vec<usize>,
    /// Whether any GPU is taken twice.
    pub is_shared: bool,
}

pub(crate) fn assign_gpus(software: &[Software], hosts: &[usize]) -> GpuChoice {
    let mut choice = GpuChoice { taken: vec![0; hosts.len()], is_shared: false };
    let on_gpus = hosts.iter().enumerate().filter(|(rank, _)| software[*rank].gpus.is_some());
    for (_, ranks) in group_ranks(on_gpus) {
        let seen = ranks.iter().flat_map(|&rank| &software[rank].gpus);
        let lists: Vec<_> = seen.map(|gpus| ids_of(&gpus.visible)).collect();
        let mut in_use = HashSet::new();
        for ((&rank, list), place) in ranks.iter().zip(&lists).zip(spread(&lists)) {
            choice.taken[rank] = place;
            choice.is_shared |= !in_use.insert(list[place].bus_id);
        }
    }
    choice
}

fn ids_of(gpus: &[GpuInfo]) -> Vec<GpuId<'_>> {
    let part = |at: usize| gpus[..at].iter().filter(|it| it.bus_id == gpus[at].bus_id).count();
    gpus.iter().enumerate().map(|(at, gpu)| GpuId { bus_id: &gpu.bus_id, part: part(at) }).collect()
}

/// A place in each of one host's `lists`. As many ranks as possible get a GPU to themselves, and
/// each of the rest the least busy that it sees. With equal lists, ranks take the GPUs in turn.
fn spread(lists: &[Vec<GpuId>]) -> Vec<usize> {
    let mut owners = HashMap::new();
    for rank in 0..lists.len() {
        claim(rank, lists, &mut owners, &mut HashSet::new());
    }
    let mut guests = HashMap::<GpuId, usize>::new();
    let place = |(rank, list): (usize, &Vec<_>)| {
        list.iter().position(|gpu| owners.get(gpu) == Some(&rank)).unwrap_or_else(|| {
            let place = (0..list.len()).min_by_key(|&at| guests.get(&list[at])).unwrap_or(0);
            *guests.entry(list[place]).or_default() += 1;
            place
        })
    };
    lists.iter().enumerate().map(place).collect()
}

/// Gives `rank` a free GPU, or else one whose owner can claim another.
fn claim<'a>(
    rank: usize,
    lists: &[Vec<GpuId<'a>>],
    owners: &mut HashMap<GpuId<'a>, usize>,
    tried: &mut HashSet<GpuId<'a>>,
) -> bool {
    let free = lists[rank].iter().find(|gpu| !owners.contains_key(gpu));
    let can_be_freed =
        |gpu: &&GpuId<'a>| tried.insert(**gpu) && claim(owners[*gpu], lists, owners, tried);
    let found = free.or_else(|| lists[rank].iter().find(can_be_freed));
    found.map(|gpu| owners.insert(*gpu, rank)).is_some()
}

/// Ranks of one node map each other's GPU memory, which fails if one may not open the other's GPU.
/// Virtual nodes keep such ranks apart, so that only the cases that need them together skip.
pub(crate) fn part_hidden_peers(
    mut topology: Topology,
    facts: &[RankFacts],
    taken: &[usize],
) -> Result<Topology> {
    let bus_id = |rank: usize| Some(&facts[rank].gpus().get(taken[rank])?.bus_id);
    let hidden_from = |rank: usize, peer: usize| {
        let (permitted, theirs) =
            (facts[rank].toolkit.as_ref()?.permitted.as_ref()?, bus_id(peer)?);
        let is_listed = facts[rank].gpus().iter().any(|gpu| gpu.bus_id == *theirs);
        // A driver that spells bus ids in two ways says nothing about the peer.
        let is_hidden =
            permitted.contains(bus_id(rank)?) && !permitted.contains(theirs) && !is_listed;
        let host = &facts[rank].host;
        is_hidden.then(|| AboutRanks {
            ranks: vec![rank, peer],
            message: format!("on {host}, rank {rank} may not open rank {peer}'s GPU {theirs}"),
        })
    };
    let hidden =
        group_ranks(topology.natural_nodes.iter().enumerate()).iter().find_map(|(_, ranks)| {
            ranks.iter().find_map(|&rank| ranks.iter().find_map(|&peer| hidden_from(rank, peer)))
        });
    let Some(hidden) = hidden else { return Ok(topology) };
    let message = format!(
        "{hidden}, whose memory it has to map. Slurm's --gpus-per-task and --gpu-bind do that: use --gpus-per-node with --gpu-bind=none, or pass --virtual-nodes to test only the network"
    );
    ensure!(topology.virtual_nodes, AboutRanks { message, ..hidden });
    topology.cannot_share_node =
        Some(format!("needs ranks that can map each other's memory; {hidden}"));
    Ok(topology)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a rank's list, with a letter for each GPU.
    fn chosen(lists: &str) -> String {
        let gpu = |letter: char| GpuInfo { bus_id: letter.into(), ..GpuInfo::default() };
        let gpus: Vec<Vec<_>> = lists.split(' ').map(|it| it.chars().map(gpu).collect()).collect();
        let lists: Vec<_> = gpus.iter().map(|gpus| ids_of(gpus)).collect();
        lists.iter().zip(spread(&lists)).map(|(list, place)| list[place].bus_id).collect()
    }

    #[test]
    fn ranks_that_see_one_list_take_it_in_turn() {
        assert_eq!(chosen("abc abc"), "ab");
        assert_eq!(chosen("abc abc abc abc abc abc abc"), "abcabca");
    }

    #[test]
    fn ranks_that_see_different_lists_get_different_gpus() {
        assert_eq!(chosen("a b c d"), "abcd");
        assert_eq!(chosen("ab cd ab cd"), "acbd");
        assert_eq!(chosen("ab ba"), "ab");
        assert_eq!(chosen("abc ab a"), "cba");
    }

    #[test]
    fn only_ranks_that_have_no_choice_share() {
        assert_eq!(chosen("a a ab"), "aab");
        assert_eq!(chosen("ab cd ab cd ab cd ab cd"), "acbdacbd");
    }

    #[test]
    fn the_parts_of_one_gpu_are_all_used() {
        let gpus = [GpuInfo::default(), GpuInfo::default()];
        assert_eq!(spread(&[ids_of(&gpus), ids_of(&gpus)]), [0, 1]);
    }
}
