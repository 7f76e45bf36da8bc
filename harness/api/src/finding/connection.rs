//! The other end of a connection that has failed, which the search for a broken host goes by.

use std::net::{IpAddr, Ipv4Addr};

use gin_nic::core::Unreachable;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedConnection {
    /// A library may name both ends, so one of these may be the rank's own.
    pub addresses: Vec<Ipv4Addr>,
    /// The other end refused or closed it, so packets got there and back.
    pub was_answered: bool,
}

impl FailedConnection {
    /// The soft NIC's failed call to a peer.
    pub(super) fn of_call(call: Unreachable) -> Option<Self> {
        let IpAddr::V4(address) = call.address.ip() else {
            return None;
        };
        Some(Self { addresses: vec![address], was_answered: call.was_answered })
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use gin_nic::core::{Refused, Violation};

    use super::*;
    use crate::finding::Finding;

    #[test]
    fn the_soft_nic_tells_whom_it_called_and_whether_an_answer_came() {
        let peer = Ipv4Addr::new(10, 0, 0, 3);
        for (kind, was_answered) in
            [(ErrorKind::ConnectionRefused, true), (ErrorKind::TimedOut, false)]
        {
            let error =
                Unreachable::error((peer, 4000).into(), kind.into()).context("while connecting");
            let expected = Some(FailedConnection { addresses: vec![peer], was_answered });
            assert_eq!(FailedConnection::of_error(&error), expected);

            // The software adapter takes the failure as a finding of its own.
            let refused = Refused::Connection { queue_pair: 7, lid: 2 };
            let violation = Violation { refused, part: None, reason: error.into() };
            assert_eq!(Finding::of_nic_refusal(0, violation).connection, expected);
        }
        assert_eq!(FailedConnection::of_error(&anyhow::anyhow!("cannot reach {peer}")), None);
    }
}
