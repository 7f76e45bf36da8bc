//! Following every rank's transcript in step, and writing the kernels and host code that do the same.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use gin_api::engine::transcript::{Action, Launch, Layer};
use gin_api::kernel::Kernel;
use gin_api::target::{DevCommId, WindowHandle};
use gin_api::{Condition, Data, WindowFlags};
use gin_kernels::abi::Code;
use itertools::Itertools;

use crate::repro::names::Names;
use crate::repro::text::{by_rank, mentions, nested};
use crate::repro::{dev_comm, own_kernel, step};

const PATIENCE_MS: u32 = 3000;

#[derive(Default)]
pub struct Program {
    /// The parameters and the body of each `__global__` function.
    kernels: Vec<(String, Vec<String>)>,
    pub own_kernels: Vec<&'static Kernel>,
    /// A comment and a body for each point of the sweeps.
    points: Vec<(String, Vec<String>)>,
    windows: BTreeMap<WindowHandle, String>,
    /// How many windows of the current point have had each name.
    names_used: BTreeMap<&'static str, usize>,
    /// The number in each devComm's variable, and whether it has listed resources.
    dev_comms: BTreeMap<DevCommId, (usize, bool)>,
}

/// Whether ranks may do it at different places of their transcripts.
fn is_local(action: &Action) -> bool {
    matches!(
        action,
        Action::Write { .. } | Action::Compare { .. } | Action::SetNic(_) | Action::Other(_)
    )
}

impl Program {
    /// `transcripts` are by rank.
    pub fn of(mut transcripts: Vec<&[Action]>) -> Result<Self> {
        let mut program = Self::default();
        while transcripts.iter().any(|rest| !rest.is_empty()) {
            let mut of_ranks = Vec::new();
            for rank in 0..transcripts.len() {
                let rest = transcripts[rank];
                let (local, rest) =
                    rest.split_at(rest.iter().take_while(|it| is_local(it)).count());
                let names = program.names(rank, transcripts.len());
                of_ranks.push(
                    local
                        .iter()
                        .map(|it| local_lines(it, names))
                        .flatten_ok()
                        .collect::<Result<_>>()?,
                );
                transcripts[rank] = rest;
            }
            program.add(by_rank(&of_ranks));
            let together: Vec<_> =
                transcripts.iter_mut().map(|rest| rest.split_off_first()).collect();
            ensure!(
                together.iter().map(|it| it.map(discriminant)).all_equal(),
                "its ranks make different host calls"
            );
            let makes_another =
                transcripts[0].iter().any(|it| matches!(it, Action::CreateDevComm(..)));
            if let Some(together) = together.into_iter().collect::<Option<Vec<_>>>() {
                let lines = program.collective(&together, makes_another)?;
                program.add(lines);
            }
        }
        Ok(program)
    }

    /// The kernels, and the functions that launch them.
    pub fn functions(&self) -> String {
        let kernel = |(number, (parameters, body)): (usize, &(String, Vec<String>))| {
            nested(&format!("__global__ void kernel{number}({parameters})"), body.clone())
                .join("\n")
        };
        let point = |(number, (comment, body)): (usize, &(String, Vec<String>))| {
            comment.clone() + &nested(&format!("void run{number}()"), body.clone()).join("\n")
        };
        (1..).zip(&self.kernels).map(kernel).chain((1..).zip(&self.points).map(point)).join("\n\n")
    }

    /// The calls of those functions.
    pub fn calls(&self) -> impl Iterator<Item = String> {
        (1..=self.points.len()).map(|number| format!("run{number}();"))
    }

    fn names(&self, rank: usize, ranks: usize) -> Names<'_> {
        Names { rank, ranks, windows: &self.windows }
    }

    fn add(&mut self, lines: Vec<String>) {
        if let Some((_, body)) = self.points.last_mut() {
            body.extend(lines);
        }
    }

    /// `makes_another` says whether a devComm is made later on.
    fn collective(&mut self, of_ranks: &[&Action], makes_another: bool) -> Result<Vec<String>> {
        Ok(match of_ranks[0] {
            Action::Begin(point) => {
                let point = point.iter().join(" ");
                self.points.push((
                    if point.is_empty() { point } else { format!("// {point}\n") },
                    Vec::new(),
                ));
                self.names_used.clear();
                Vec::new()
            }
            Action::Allocate { allocation, bytes } => {
                vec![
                    format!("char* memory{allocation};"),
                    format!("CHECK(ncclMemAlloc((void**)&memory{allocation}, {bytes}));"),
                ]
            }
            Action::Free(allocation) => vec![format!("CHECK(ncclMemFree(memory{allocation}));")],
            Action::Register { name, handle, allocation, range, flags } => {
                let uses = self.names_used.entry(name).and_modify(|it| *it += 1).or_insert(1);
                let name = name.replace(|it: char| !it.is_alphanumeric(), "_");
                let name = if *uses == 1 {
                    format!("{name}Window")
                } else {
                    format!("{name}Window{uses}")
                };
                let flags = match flags {
                    WindowFlags::Default => "DEFAULT",
                    WindowFlags::Symmetric => "COLL_SYMMETRIC",
                    WindowFlags::StrictOrdering => "STRICT_ORDERING",
                    WindowFlags::GinOnly => "GIN_ONLY",
                };
                let (start, bytes) = (range.start, range.end - range.start);
                self.windows.insert(*handle, name.clone());
                vec![
                    format!("ncclWindow_t {name};"),
                    format!(
                        "CHECK(ncclCommWindowRegister(comm, memory{allocation} + {start}, {bytes}, &{name}, NCCL_WIN_{flags}));"
                    ),
                ]
            }
            Action::Deregister(handle) => {
                let name = self.windows.remove(handle).context("it releases a window twice")?;
                vec![format!("CHECK(ncclCommWindowDeregister(comm, {name}));")]
            }
            Action::CreateDevComm(id, wanted) => {
                let number = self.dev_comms.len() + 1;
                self.dev_comms.insert(*id, (number, dev_comm::has_listed_resources(wanted)));
                dev_comm::create(number, wanted)?
            }
            Action::DestroyDevComm(id) => {
                vec![format!("CHECK(ncclDevCommDestroy(comm, &devComm{}));", self.dev_comms[id].0)]
            }
            Action::Meet => vec!["MPI_Barrier(MPI_COMM_WORLD);".into()],
            Action::Reconnect => vec!["CHECK(ncclCommDestroy(comm));".into(), "connect();".into()],
            Action::Launch(_) => {
                let launches = of_ranks
                    .iter()
                    .filter_map(|it| if let Action::Launch(it) = it { Some(it) } else { None });
                self.launch(&launches.collect::<Vec<_>>(), makes_another)?
            }
            other => bail!("it does something new: {other:?}"),
        })
    }

    fn launch(&mut self, of_ranks: &[&Launch], makes_another: bool) -> Result<Vec<String>> {
        let steps =
            || of_ranks.iter().flat_map(|it| it.blocks.iter().flatten()).map(|call| &call.step);
        // Resetting every cell matters only to a later devComm, which some releases hand them to.
        if steps().all(|step| step.code == Code::ResetAll && !makes_another) {
            return Ok(Vec::new());
        }
        let blocks = of_ranks.iter().map(|it| it.blocks.len()).max().unwrap_or(1);
        let mut bodies = Vec::new();
        for (rank, launch) in of_ranks.iter().enumerate() {
            let (names, mut body) = (self.names(rank, of_ranks.len()), Vec::new());
            for (block, calls) in
                launch.blocks.iter().enumerate().filter(|(_, calls)| !calls.is_empty())
            {
                let lines = launch.kernel.map_or_else(
                    || step::block(calls, names),
                    |it| own_kernel::call(it, calls, names),
                )?;
                body.extend(if blocks == 1 {
                    lines
                } else {
                    nested(&format!("if (blockIdx.x == {block})"), lines)
                });
            }
            bodies.push(body);
            self.own_kernels.extend(launch.kernel);
        }
        let body = by_rank(&bodies);
        let variables = [
            ("world", "const ncclTeam world = ncclTeamWorld(comm);"),
            ("rank", "const int rank = comm.rank;"),
            ("next", "const int next = (comm.rank + 1) % comm.nRanks;"),
            ("prev", "const int prev = (comm.rank + comm.nRanks - 1) % comm.nRanks;"),
        ];
        let contexts = steps().map(|step| step.context).sorted().dedup();
        let contexts =
            contexts.map(|it| (format!("gin{it}"), format!("const ncclGin gin{it}(comm, {it});")));
        let variables = variables
            .map(|(name, line)| (name.to_owned(), line.to_owned()))
            .into_iter()
            .chain(contexts);
        let body = variables
            .filter(|(name, _)| mentions(&body, name))
            .map(|it| it.1)
            .chain(body.clone())
            .collect_vec();

        let (dev_comm, has_listed) = self.dev_comms[&of_ranks[0].dev_comm];
        let mut parameters = vec![("ncclDevComm comm".to_owned(), format!("devComm{dev_comm}"))];
        parameters
            .extend(has_listed.then(|| ("Listed listed".into(), format!("listed{dev_comm}"))));
        let windows = self.windows.values().filter(|name| mentions(&body, name));
        parameters.extend(windows.map(|name| (format!("ncclWindow_t {name}"), name.clone())));
        let kernel = (parameters.iter().map(|it| &it.0).join(", "), body);
        if !self.kernels.contains(&kernel) {
            self.kernels.push(kernel.clone());
        }
        let number = 1 + self.kernels.iter().take_while(|it| **it != kernel).count();
        let threads = of_ranks.iter().map(|it| it.threads).max().unwrap_or(1);
        let arguments = parameters.iter().map(|it| &it.1).join(", ");
        Ok(vec![
            format!("kernel{number}<<<{blocks}, {threads}>>>({arguments});"),
            format!("finish(\"kernel{number}\");"),
        ])
    }
}

fn local_lines(action: &Action, names: Names) -> Result<Vec<String>> {
    match action {
        Action::Write { allocation, range, data, inverted } => {
            let (bytes, inverted) =
                (range.end - range.start, if *inverted { ", /*complement=*/true" } else { "" });
            Ok(vec![format!(
                "write(memory{allocation}, {}, {bytes}, {}{inverted});",
                range.start,
                names.data(data, 0)?
            )])
        }
        Action::Compare { allocation, layers, patient } => {
            let patience = if *patient { format!(", {PATIENCE_MS}") } else { String::new() };
            let line = |(part, start, data): (Range<u64>, u64, &Data)| {
                let (bytes, data) = (part.end - part.start, names.data(data, part.start - start)?);
                Ok(format!(
                    "expectMemory(memory{allocation}, {}, {bytes}, {data}{patience});",
                    part.start
                ))
            };
            visible_parts(layers).filter(|it| *it.2 != Data::Anything).map(line).collect()
        }
        // A slow link only makes a race easier to lose.
        Action::SetNic(Condition::Healthy | Condition::SlowLink { .. }) => Ok(Vec::new()),
        Action::Other(what) => bail!("it {what}"),
        _ => bail!("it stalls or breaks the soft NIC"),
    }
}

/// Each range in which one layer shows, with that layer's start and data.
fn visible_parts(layers: &[Layer]) -> impl Iterator<Item = (Range<u64>, u64, &Data)> {
    let edges =
        layers.iter().flat_map(|Layer { range, .. }| [range.start, range.end]).sorted().dedup();
    edges.tuple_windows().filter_map(|(start, end)| {
        let Layer { range, data } =
            layers.iter().rfind(|Layer { range, .. }| range.contains(&start))?;
        Some((start..end, range.start, data))
    })
}
