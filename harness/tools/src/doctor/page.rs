//! The doctor's findings, as JSON and as tables.

use std::fmt;

use gin_device::copies::Copied;
use gin_provider::doctor::{Check, Level};
use gin_report::events::Status;
use gin_report::exit::Exit;
use gin_report::words::group_ranks;
use itertools::Itertools;
use serde::Serialize;
use tabled::builder::Builder;
use tabled::settings::Style;

use crate::doctor::map::{Access, Agent, AgentKind, Map, Path};
use crate::doctor::probe::Probe;

#[derive(Serialize)]
pub struct HostPage {
    pub host: String,
    pub ranks: Vec<usize>,
    #[serde(flatten)]
    pub map: Map,
    pub copies: Vec<Copied>,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub hosts: Vec<HostPage>,
    /// Differences between ranks.
    pub checks: Vec<Check>,
    /// The NIC that was asked about comes first.
    pub backends: Vec<Probe>,
    pub advice: Option<String>,
    /// Where to turn for what the doctor does not check.
    pub see_also: Option<String>,
    /// The report has it as `run.exit_status`.
    #[serde(skip)]
    pub exit: Exit,
}

fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let text = Builder::from_iter(rows).build().with(Style::blank()).to_string();
    text.lines().map(|line| format!(" {}\n", line.trim_end())).collect()
}

fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

fn size(bytes: u64) -> String {
    let (unit, name) = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|(unit, _)| bytes >= *unit)
        .unwrap_or((1, "B"));
    format!("{} {name}", (bytes as f64 / unit as f64 * 10.0).round() / 10.0)
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

fn list_checks(f: &mut fmt::Formatter, checks: &[Check]) -> fmt::Result {
    for Check { name, status, finding, remedy } in checks {
        let finding = finding.replace('\n', "\n             ");
        writeln!(f, "  {:8} {name}: {finding}", status.to_string())?;
        if *status != Level::Ok && !remedy.is_empty() {
            writeln!(f, "           -> {remedy}")?;
        }
    }
    Ok(())
}

/// All but the host's name.
impl fmt::Display for HostPage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Map { agents, paths } = &self.map;
        let agent = |agent: &Agent| {
            let pools: Vec<_> = agent
                .pools
                .iter()
                .map(|pool| format!("{} {}", pool.name, size(pool.bytes)))
                .collect();
            let (bus_id, node) =
                (agent.bus_id.clone().unwrap_or_default(), or_unknown(agent.numa_node));
            vec![agent.name.clone(), agent.description.clone(), bus_id, node, pools.join(", ")]
        };
        let devices = [heading(&["device", "what", "bus", "NUMA node", "memory"])]
            .into_iter()
            .chain(agents.iter().map(agent));
        writeln!(f, "{}", table(devices))?;
        if !paths.is_empty() {
            let owners = || {
                agents
                    .iter()
                    .filter(|agent| agent.kind != AgentKind::Nic)
                    .map(|agent| agent.name.clone())
            };
            let cell = |Path { access, link, hops, distance, .. }: &Path| {
                let arrow = match access {
                    Access::No => "no",
                    Access::OneWay => "->",
                    Access::OtherWay => "<-",
                    Access::BothWays => "<>",
                };
                format!("{arrow} {link} {}/{}", or_unknown(*hops), or_unknown(*distance))
            };
            let row = |from: &Agent| {
                let find = |to| paths.iter().find(|path| path.from == from.name && path.to == to);
                [from.name.clone()]
                    .into_iter()
                    .chain(owners().map(|to| find(to).map_or(String::new(), cell)))
                    .collect()
            };
            let top = [String::new()].into_iter().chain(owners()).collect();
            let key = "access (->: the row reaches the column's memory), link, hops/NUMA distance";
            writeln!(f, "  {key}\n{}", table([top].into_iter().chain(agents.iter().map(row))))?;
        }
        if !self.copies.is_empty() {
            let row = |it: &Copied| {
                vec![
                    it.from.clone(),
                    it.to.clone(),
                    size(it.bytes),
                    format!("{:.2}", it.one_way),
                    format!("{:.2}", it.both_ways),
                ]
            };
            let top = heading(&["from", "to", "size", "one way GB/s", "both ways GB/s"]);
            writeln!(f, "{}", table([top].into_iter().chain(self.copies.iter().map(row))))?;
        }
        list_checks(f, &self.checks)
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let set =
            self.variables.iter().map(|(name, value)| format!(" and {name}={value}")).join("");
        let (with, reason) =
            (format!("with the {} NIC{set}", self.nic), self.reason.as_deref().unwrap_or_default());
        let api = if self.is_shmem { "NVSHMEM" } else { "GIN" };
        let Some(backend) = &self.backend else {
            return write!(f, "{api} is off {with}: {reason}");
        };
        let rails = if self.rails_only { " and connects along rails" } else { "" };
        let chose = format!("the library chose the {backend} backend{rails}");
        let Some((last, earlier)) = self.puts.split_last().filter(|_| self.reason.is_none()) else {
            return write!(
                f,
                "{api} starts {with}, but no put could be tried: {chose}, and then {reason}"
            );
        };
        let arrived =
            earlier.iter().map(|put| format!("a put of {} arrives, ", size(put.bytes))).join("");
        let put = format!("a put of {}", size(last.bytes));
        match last.status {
            Status::Pass => {
                let sizes = self.puts.iter().map(|put| size(put.bytes)).join(" and ");
                if self.bypasses_nic {
                    write!(
                        f,
                        "{api} is on within one node: {chose}, and puts of {sizes} arrive. "
                    )?;
                    write!(
                        f,
                        "They used no NIC; to try the network, run the doctor on several hosts."
                    )
                } else {
                    write!(f, "{api} is on {with}: {chose}, and puts of {sizes} arrive.")
                }
            }
            Status::Fail => {
                write!(
                    f,
                    "{api} starts but does not work {with}: {chose}, {arrived}but {put} fails."
                )
            }
            Status::Skip => write!(
                f,
                "{api} starts {with}, but is not tested: {chose}, {arrived}but {put} cannot be tried."
            ),
        }?;
        self.suspect_lines
            .iter()
            .chain(&last.findings)
            .try_for_each(|line| write!(f, "\n  {}", line.replace('\n', "\n    ")))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Hosts that are alike are told of once, so that an odd one stands out.
        for (text, alike) in group_ranks(self.hosts.iter().map(ToString::to_string).enumerate()) {
            let names = alike.iter().map(|&index| &self.hosts[index].host).join(", ");
            writeln!(f, "{} {names}\n\n{text}", if alike.len() == 1 { "host" } else { "hosts" })?;
        }
        writeln!(f, "all ranks\n")?;
        list_checks(f, &self.checks)?;
        self.see_also.iter().try_for_each(|pointer| writeln!(f, "\n{pointer}"))?;
        self.backends.iter().try_for_each(|probe| write!(f, "\n{probe}"))?;
        self.advice.iter().try_for_each(|advice| write!(f, "\n{advice}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_that_are_alike_share_a_section() {
        let host = |(name, finding): (&str, &str)| HostPage {
            host: name.into(),
            ranks: Vec::new(),
            map: Map { agents: Vec::new(), paths: Vec::new() },
            copies: Vec::new(),
            checks: vec![Check::blocker("link", finding, "")],
        };
        let hosts = [("a", "usual"), ("b", "odd"), ("c", "usual")].map(host).into();
        let (checks, backends) = (Vec::new(), Vec::new());
        let text =
            Diagnosis { hosts, checks, backends, advice: None, see_also: None, exit: Exit::Failed }
                .to_string();
        let parts = ["hosts a, c\n", "link: usual", "host b\n", "link: odd"];
        assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
        assert_eq!(text.matches("usual").count(), 1, "{text}");
    }
}
