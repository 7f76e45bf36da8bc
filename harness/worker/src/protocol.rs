//! What a worker and its supervisor say to each other: one line of JSON per message.

use std::io::{BufRead, Read, Write};
use std::net::IpAddr;

use anyhow::{Result, ensure};
use gin_api::{Finding, Placement, Score, Skip, Support};
use gin_nic::core::{Behaviour, Token};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::CaseName;
use crate::survey::{Survey, SurveyRequest};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub placement: Placement,
    /// Where the soft NIC listens, if it is in use.
    pub soft_nic: Option<IpAddr>,
    pub token: Token,
    pub behaviour: Behaviour,
    /// Which device and library to use, for the executable that knows the targets.
    pub target: serde_json::Value,
}

impl Config {
    /// Whether the black box has all that the worker's NIC does.
    pub fn shows_traffic(&self) -> bool {
        self.soft_nic.is_some() && !self.behaviour.inert
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bytes(#[serde(with = "hex")] pub Vec<u8>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedCase {
    pub id: String,
    /// How many ranks each node will have.
    pub node_size: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Load the target and make a communicator. Always first.
    Begin(Config),
    /// Ask the library what it can do here.
    Survey(SurveyRequest),
    /// Compile, side by side, what these cases will need.
    Compile {
        cases: Vec<PlannedCase>,
        support: Support,
        /// An `ncclGinType_t`.
        backend: i32,
    },
    Run {
        case: CaseName,
        seed: u64,
        support: Support,
        /// Whether to say when each kernel starts and ends.
        times_kernels: bool,
    },
    /// Ranks past the end brought nothing.
    Gathered(Vec<Bytes>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Gather(Bytes),
    Found(#[serde(with = "whole_finding")] Finding),
    /// The answer to a survey.
    Surveyed(Survey),
    /// Why the case cannot run here, which only the library's answers could tell.
    Skipped(Skip),
    /// The most contexts that one of the case's devComms was granted.
    Contexts(usize),
    /// See [`gin_api::engine::Job::compiling`].
    Compiling {
        done: usize,
        total: usize,
    },
    KernelStarted,
    KernelEnded,
    /// See [`gin_api::engine::Job::closing`].
    Closing,
    /// The case has left a communicator that cannot be closed, so this worker must not be kept.
    Abandoned,
    /// The command is over.
    Done(Score),
    /// The command cannot go on, and this worker is past use.
    Failed(#[serde(with = "whole_finding")] Finding),
}

/// A finding's own form is that of a report, which leaves out its connection. Rank 0 needs that too.
mod whole_finding {
    use gin_api::Finding;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(finding: &Finding, to: S) -> Result<S::Ok, S::Error> {
        (finding, &finding.connection).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Finding, D::Error> {
        let (finding, connection) = Deserialize::deserialize(from)?;
        Ok(Finding { connection, ..finding })
    }
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(to.write_all(&line)?)
}

/// The next message, or `None` at the end of the stream.
pub fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> Result<Option<T>> {
    let mut line = Vec::new();
    if from.take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    ensure!(
        line.ends_with(b"\n"),
        "a message is cut short or longer than {MAX_MESSAGE_BYTES} bytes"
    );
    Ok(Some(serde_json::from_slice(&line)?))
}

#[cfg(test)]
mod tests {
    use gin_api::{FailedConnection, Kind};

    use super::*;

    #[test]
    fn a_failed_connection_reaches_rank_0_and_no_report() {
        let addresses = vec![[10, 0, 0, 3].into()];
        let connection = Some(FailedConnection { addresses, was_answered: true });
        let sent = Finding { connection, ..Finding::new(1, Kind::Error, "it failed") };
        let mut line = Vec::new();
        send(&mut line, &Message::Failed(sent.clone())).unwrap();
        let received = receive(&mut &line[..]).unwrap();
        assert!(matches!(received, Some(Message::Failed(finding)) if finding == sent));
        assert!(serde_json::to_value(&sent).unwrap().get("connection").is_none());
    }
}
