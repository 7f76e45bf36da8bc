//! A case's own kernel: its text, and a call of it.

use anyhow::{Context, Result};
use gin_api::engine::transcript::{Call, Expect};
use gin_api::kernel::Kernel;
use gin_kernels::SOURCES;
use gin_kernels::abi::{CellKind, Code};
use itertools::Itertools;

use crate::repro::names::{Names, quoted};

const STARTS: [&str; 2] = ["CASE_KERNEL(", "SHMEM_KERNEL("];

/// One argument on each line, with its parameter's name.
pub fn call(kernel: &Kernel, arguments: &[Call], names: Names) -> Result<Vec<String>> {
    let Some(first) = arguments.first() else { return Ok(Vec::new()) };
    let mut lines = vec![format!("{}(comm, {},", kernel.name, first.step.context)];
    for (number, (call, (kind, name))) in (1..).zip(arguments.iter().zip(kernel.parameters)) {
        let end = if number == arguments.len() { ");" } else { "," };
        lines.push(format!("    /*{name}=*/{}{end}", argument(call, kind, names)?));
    }
    Ok(lines)
}

fn argument(
    Call { step, expect, writes, meaning, .. }: &Call,
    kind: &str,
    names: Names,
) -> Result<String> {
    let span = || anyhow::Ok(format!("{{{}, {}}}", names.place(step.dst)?, step.bytes));
    Ok(match (step.code, expect, writes) {
        (Code::Peer, ..) => names.rank(step.peer as usize, "next"),
        (_, Expect::Bytes(_, data), _) | (_, _, Some(data)) => {
            format!("{kind}{{{}, {}}}", span()?, names.data(data, 0)?)
        }
        (_, Expect::Value(value), _) => {
            format!("Answer{{{}, {value}u}}", quoted(meaning.as_deref().unwrap_or_default()))
        }
        (Code::Wait, ..) if step.cell.kind == CellKind::VaSignal => {
            format!("Awaited{{{{}}, 0, {}, {}}}", names.cell(step.cell)?, step.value)
        }
        (Code::Wait, ..) => {
            format!("Awaited{{{{}}, {}, nullptr, 0, {}}}", names.cell(step.cell)?, step.value)
        }
        (Code::Barrier, ..) => {
            format!("Barrier{{{{}}, BarrierKind::{:?}, {}}}", step.barrier, step.index)
        }
        (Code::Flush, ..) => "Completion{}".into(),
        _ if kind == "Span" => format!("Span{}", span()?),
        _ => format!("{kind}({}u)", step.value),
    })
}

/// The kernels as their files have them, after all that those need of the suite's headers.
pub fn definitions(kernels: &[&Kernel]) -> Result<String> {
    if kernels.is_empty() {
        return Ok(String::new());
    }
    let source =
        |path| SOURCES.iter().find(|it| it.0 == path).map(|it| it.1).context("a header is missing");
    let paragraphs = |text: &'static str| text.split("\n\n").map(str::trim);
    let is_used_enum = |it: &&str| {
        ["enum class Form", "enum class BarrierKind"].iter().any(|name| it.contains(name))
    };
    let enums = paragraphs(source("abi/script.h")?).filter(is_used_enum).join("\n\n");

    let mut files = kernels.iter().map(|it| it.source).unique().collect::<Vec<_>>();
    if files.iter().any(|file| file.contains("\"uneven.h\"")) {
        files.insert(0, source("device/uneven.h")?);
    }
    let code = files.iter().map(|file| without_others(file, kernels)).join("\n");
    let is_used_macro = |line: &&str| {
        line.starts_with("#define SINCE")
            || line.starts_with("#define HAS_")
                && line.split(' ').nth(1).is_some_and(|it| code.contains(it))
    };
    let macros = source("device/releases.h")?.lines().filter(is_used_macro).join("\n");
    Ok(format!("{macros}\n\n{enums}\n\n{}\n{code}\n", include_str!("kernel_prelude.h")))
}

/// `file` less its includes, and the kernels that are not `wanted`.
pub fn without_others(file: &str, wanted: &[&Kernel]) -> String {
    let mut is_left_out = false;
    let keeps = |line: &&str| {
        if let Some(rest) = STARTS.iter().find_map(|start| line.strip_prefix(start)) {
            is_left_out = !wanted.iter().any(|it| rest.split(',').next() == Some(it.name));
        }
        let keeps = !is_left_out && !line.starts_with("#include") && *line != "#pragma once";
        // A short kernel may be all on its first line.
        is_left_out &= !line.ends_with('}') || line.starts_with(' ');
        keeps
    };
    file.lines().filter(keeps).dedup_by(|a, b| a.is_empty() && b.is_empty()).join("\n") + "\n"
}
