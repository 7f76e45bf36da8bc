//! The kind and fields of findings in reports that were recorded before findings had them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gin_api::{Finding, Kind};
use gin_report::report::Report;
use regex::Regex;
use serde_json::{Value, json};

use crate::job::recorded_reports;

/// A message's shape, whose named groups are fields, and the fields that the shape itself implies.
type Shape = (Regex, Kind, Value);

/// The first shape that fits a message applies.
static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    use Kind::*;
    let cell = r"(?<cell>signal|counter) (?<index>\d+) of context (?<context>\d+)";
    let values = r"is (?<seen>\d+), expected (?<expected>\d+)$";
    let stale = r"in the kernel: (?<window>\w+)\[\d+\] is \w+ \(";
    let several = r".*; (?:[2-9]|\d\d+) of \d+ bytes wrong";
    let shapes = [
        (r"^the soft NIC had".into(), NicState, json!({})),
        (r"^was waiting on the host".into(), LeftWaiting, json!({})),
        (
            format!(r"the shadow of signal (?<index>\d+) of context (?<context>\d+) {values}"),
            WrongCell,
            json!({"cell": "shadow"}),
        ),
        (
            format!(r"VA signal at offset (?<index>\d+) {values}"),
            WrongCell,
            json!({"cell": "va_signal"}),
        ),
        (format!("{cell} {values}"), WrongCell, json!({"others": 0})),
        (
            format!(r"{cell} is (?<seen>\d+) straight after the wait for (?<wanted>\d+)"),
            EarlyReturn,
            json!({}),
        ),
        (
            format!(
                r"{cell} gave before (?<before>\d+) and delta (?<delta>\d+), expected (?<expected_before>\d+) and (?<expected_delta>\d+)"
            ),
            WrongFollow,
            json!({}),
        ),
        (format!("{stale}nothing{several}"), StaleBytes, json!({"checker": "kernel"})),
        (format!("{stale}round{several}"), StaleBytes, json!({"checker": "kernel"})),
        (
            r"host: (?<window>\w+)\[(?<offset>\d+)\], in a guard band, is (?<seen>\w+), .*; (?<wrong>\d+) byte".into(),
            WrongBytes,
            json!({"checker": "host", "in_guard": true}),
        ),
        (
            format!(r"{cell}: wanted (?<wanted>\d+) more than its shadow, seen (?<seen>\d+)"),
            Hang,
            json!({"wait": "follow"}),
        ),
        (r"waiting for its requests on context (?<context>\d+)".into(), Hang, json!({"wait": "requests"})),
        (r"^the worker died by (?<signal>\w+) .* while (?<activity>running a kernel)".into(), Crash, json!({})),
        (r"^the soft NIC refused .*: its (?<part>source): ".into(), NicRefusal, json!({})),
        (r"^(?<call>nccl\w+) returned (?<code>\d+)".into(), Refusal, json!({})),
        (r"^(?<resource>.*) grow with each cycle".into(), Leak, json!({})),
        (r"expected ncclInvalidUsage|ncclCommGetAsyncError".into(), Check, json!({})),
    ];
    let compile =
        |(shape, kind, implied): (String, _, _)| (Regex::new(&shape).unwrap(), kind, implied);
    shapes.into_iter().map(compile).collect()
});

/// What `message` alone says. `built_in_defects` checks this against the findings of live runs.
pub fn read_message(message: &str) -> Option<(Kind, BTreeMap<String, Value>)> {
    SHAPES.iter().find_map(|(shape, kind, implied)| {
        let groups = shape.captures(message)?;
        let mut fields: BTreeMap<_, _> = serde_json::from_value(implied.clone()).unwrap();
        for name in shape.capture_names().flatten() {
            let text = &groups[name];
            let number =
                text.strip_prefix("0x").map_or(text.parse(), |it| u64::from_str_radix(it, 16));
            fields.insert(name.to_owned(), number.map_or(text.into(), Value::from));
        }
        Some((*kind, fields))
    })
}

fn restore(found: &mut Finding, nic_is_idle: bool) {
    let Some((kind, fields)) = read_message(&found.message) else { return };
    (found.kind, found.fields) = (kind, fields);
    if kind == Kind::Hang && nic_is_idle {
        found.fields.insert("unfinished".into(), 0.into());
    }
    // No message says this. Each recorded crash is the proxy's, at a request from a running kernel.
    if kind == Kind::Crash {
        found.fields.insert("in_kernel".into(), true.into());
    }
}

/// The recorded runs that had no fault planted, by name.
pub fn recorded_runs() -> BTreeMap<String, Report> {
    let open = |(name, text): (String, String)| (name, gin_report::load::parse(&text).unwrap());
    let mut runs: BTreeMap<String, Report> = recorded_reports().map(open).collect();
    runs.retain(|_, report| report.run.fault.is_none());
    for case in runs.values_mut().flat_map(|report| &mut report.cases) {
        let is_idle = |it: &&Finding| it.message.contains("NIC had 0 unfinished");
        let idle: Vec<_> = case.findings.iter().filter(is_idle).map(|it| it.rank).collect();
        for found in case.findings.iter_mut().filter(|found| found.kind == Kind::Unrecorded) {
            restore(found, idle.contains(&found.rank));
        }
    }
    runs
}
