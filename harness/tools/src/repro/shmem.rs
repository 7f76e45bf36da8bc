//! A case of NVSHMEM's API as a program: its kernels as they are, with the suite's few headers, and a
//! function for each rank that does what the rehearsal did.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use gin_api::engine::transcript::{Action, Call, Expect, Launch, Layer};
use gin_api::kernel::Kernel;
use gin_api::target::{HEAP_BYTES, HEAP_PART_BYTES, QUEUE_PAIRS, WindowHandle};
use gin_api::{Condition, Data};
use gin_kernels::SOURCES;
use gin_kernels::abi::{Code, Place};
use gin_worker::rehearsal::FIRST_QUEUE_PAIR;
use itertools::Itertools;

use crate::repro::names::quoted;
use crate::repro::own_kernel::without_others;
use crate::repro::text::nested;

const INCLUDES: [&str; 8] =
    ["mpi.h", "nvshmem.h", "nvshmemx.h", "stdint.h", "algorithm", "cstdio", "cstdlib", "vector"];
/// In the order in which they need each other.
const HEADERS: [&str; 8] = [
    "abi/script.h",
    "abi/shmem.h",
    "device/gpu.h",
    "device/portable.h",
    "device/notes.h",
    "device/arguments.h",
    "device/pattern.h",
    "device/shmem_kernel.h",
];
const QUEUE_PAIR: &str = "queuePairs[";

/// How to build it.
pub const BUILD: &str = "nvcc -std=c++17 -arch=native -ccbin mpicxx -rdc=true -maxrregcount=128 --expt-relaxed-constexpr \\
//     -I$NVSHMEM/include THIS_FILE.cu -L$NVSHMEM/lib -l:libnvshmem_host.so.3 -lnvshmem_device -o repro  # NVSHMEM is its folder.";

/// All but the heading. `settings` are the statements that come before the library starts.
pub fn program(transcripts: &[&[Action]], seed: u64, settings: Vec<String>) -> Result<String> {
    let mut writer = Writer::default();
    let mut functions = Vec::new();
    for (rank, actions) in transcripts.iter().enumerate() {
        let body: Vec<_> = actions.iter().map(|action| writer.lines(action)).try_collect()?;
        functions.push(nested(&format!("static void rank{rank}()"), body.concat()).join("\n"));
    }
    let (ranks, functions) = (transcripts.len(), functions.join("\n\n"));
    let start = format!("start({ranks}, {HEAP_BYTES}, {HEAP_PART_BYTES});");
    let create = format!("CHECK(nvshmemx_qp_create({QUEUE_PAIRS}, &queuePairs));");
    let main = settings
        .into_iter()
        .chain([start])
        .chain(functions.contains(QUEUE_PAIR).then_some(create))
        .chain((0..ranks).map(|rank| format!("if (rank == {rank}) rank{rank}();")))
        .chain(["return conclude();".into()]);
    let header = |path: &&str| {
        let text = SOURCES.iter().find(|it| it.0 == *path).context("a header is missing")?.1;
        anyhow::Ok(without_others(text, &[]))
    };
    let kernels = &writer.kernels;
    let files = kernels.iter().map(|it| it.source).unique();
    let parts = [
        INCLUDES.map(|it| format!("#include <{it}>")).join("\n"),
        "#pragma nv_diag_suppress 177  // Not every case uses all that is declared.".into(),
        HEADERS.iter().map(header).collect::<Result<String>>()?,
        format!("static const uint64_t kSeed = {seed}u;"),
        include_str!("shmem_prelude.h").into(),
        "// The case itself.".into(),
        files.map(|file| without_others(file, kernels)).join("\n"),
        kernels.iter().map(|it| it.entry).join("\n"),
        functions,
        nested("int main()", main.collect()).join("\n"),
    ];
    Ok(parts.map(|part| part.trim().to_owned()).join("\n\n") + "\n")
}

struct Placed {
    name: &'static str,
    offset: u64,
}

#[derive(Default)]
struct Writer {
    /// By serial number.
    allocations: HashMap<u64, Placed>,
    /// Where each window starts in the heap.
    windows: HashMap<WindowHandle, u64>,
    kernels: Vec<&'static Kernel>,
}

impl Writer {
    fn lines(&mut self, action: &Action) -> Result<Vec<String>> {
        Ok(match action {
            Action::Begin(point) => vec![format!("point = \"[{}]\";", point.iter().join(" "))],
            &Action::Place { name, handle, allocation, offset, window_offset } => {
                self.allocations.insert(allocation, Placed { name, offset });
                self.windows.insert(handle, window_offset);
                Vec::new()
            }
            Action::Write { allocation, range, data, inverted } => {
                let Placed { name, offset } = self.placed(*allocation)?;
                let bytes = bytes_of(data, range.end - range.start);
                let bytes = if *inverted { format!("complement({bytes})") } else { bytes };
                vec![format!("upload({}, {bytes});  // {name}", offset + range.start)]
            }
            Action::Compare { allocation, layers, .. } => {
                let Placed { name, offset } = self.placed(*allocation)?;
                let layer = |Layer { range, data }: &Layer| {
                    let (start, count) = (offset + range.start, range.end - range.start);
                    format!("    {{{start}, {count}, {}}},", bytes_of(data, count))
                };
                let call = [format!("compare({name:?}, {{")].into_iter();
                call.chain(layers.iter().map(layer)).chain(["});".into()]).collect()
            }
            Action::Launch(launch) => self.launch(launch)?,
            Action::Meet => vec!["MPI_Barrier(MPI_COMM_WORLD);".into()],
            Action::AddQueuePairs(count) => {
                vec![format!("{{ int* more; CHECK(nvshmemx_qp_create({count}, &more)); }}")]
            }
            Action::SetNic(Condition::Healthy) => Vec::new(),
            Action::SetNic(_) => bail!("it controls the soft NIC"),
            Action::Other(what) => bail!("it {what}"),
            _ => bail!("it uses GIN beside NVSHMEM's API"),
        })
    }

    fn placed(&self, allocation: u64) -> Result<&Placed> {
        self.allocations.get(&allocation).context("it uses memory outside the symmetric heap")
    }

    fn launch(&mut self, launch: &Launch) -> Result<Vec<String>> {
        let Some(kernel) = launch.kernel else { return Ok(Vec::new()) };
        if !self.kernels.contains(&kernel) {
            self.kernels.push(kernel);
        }
        let mut lines = vec![format!("run({}, {}, {{", kernel.symbol, launch.threads)];
        for block in &launch.blocks {
            lines.push("    {".into());
            for (call, (_, name)) in block.iter().zip(kernel.parameters) {
                lines.push(format!("        {},", self.argument(name, call)?));
            }
            lines.push("    },".into());
        }
        lines.push("});".into());
        Ok(lines)
    }

    fn argument(&self, name: &str, call: &Call) -> Result<String> {
        let Call { step, expect, writes, meaning, .. } = call;
        let Place { window, offset } = step.dst;
        let Some(start) = self.windows.get(&window) else {
            return Ok(match (step.code, expect) {
                (Code::Peer, _) => format!("peer({name:?}, {})", step.peer),
                (_, Expect::Value(value)) => {
                    format!("answer({}, {value}u)", quoted(meaning.as_deref().unwrap_or(name)))
                }
                _ => format!("number({name:?}, {})", number(step.value)),
            });
        };
        let rest = match (expect, writes) {
            (Expect::Bytes(_, data), _) | (_, Some(data)) => {
                format!(", {}", pattern(data).context("a kernel checks a literal value")?)
            }
            _ if step.code == Code::Wait => format!(", {{}}, {}u", step.value),
            _ => String::new(),
        };
        Ok(format!("range({name:?}, {}, {}{rest})", start + offset, step.bytes))
    }
}

/// A rehearsal's stand-in for the handle of a queue pair becomes the program's own.
fn number(value: u64) -> String {
    match value.checked_sub(FIRST_QUEUE_PAIR as u64).filter(|index| *index < QUEUE_PAIRS as u64) {
        Some(index) => format!("uint32_t({QUEUE_PAIR}{index}])"),
        None => format!("{value}u"),
    }
}

fn pattern(data: &Data) -> Option<String> {
    let Data::Pattern { rank, allocation, round, origin } = data else { return None };
    Some(format!("pattern({rank}, {allocation}, {round}, {origin})"))
}

fn bytes_of(data: &Data, count: u64) -> String {
    let word =
        |bytes: &[u8]| number(bytes.iter().rev().fold(0, |word, &it| word << 8 | u64::from(it)));
    match (data, pattern(data)) {
        (Data::Bytes(bytes), _) => {
            format!(
                "bytesOf(std::vector<uint32_t>{{{}}}, {count})",
                bytes.chunks(4).map(word).join(", ")
            )
        }
        (_, Some(pattern)) => format!("bytesOf({pattern}, {count})"),
        _ => "Bytes()".into(),
    }
}
