//! How adapters get their addresses and find each other. A port's LID is its address plus 1.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use crate::core::{Address, Contact, Listener, Ranks};
use anyhow::{Context, Result, bail, ensure};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{SendFlags, send};
use rustix::process::geteuid;

/// Higher LIDs are for multicast.
const ADDRESSES: Address = 0xbfff;
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

pub struct Subnet {
    pub listener: Listener,
    pub address: Address,
    members: Members,
}

enum Members {
    /// By address, which is the rank.
    Job(Vec<Contact>),
    /// Any process of this user on this host may join, so each says which rank of its job it is.
    Host { own_rank: fn() -> u32 },
}

impl Subnet {
    /// The ranks of a job, which `all_gather` reaches. Every rank must call this.
    pub fn of_job(
        listener: Listener,
        rank: usize,
        all_gather: impl FnOnce(&[u8]) -> Vec<Vec<u8>>,
    ) -> Result<Self> {
        let all = all_gather(&serde_json::to_vec(&listener.contact())?);
        let members = all.iter().map(|it| serde_json::from_slice(it)).collect::<Result<_, _>>()?;
        Ok(Self { listener, address: rank as Address, members: Members::Job(members) })
    }

    /// Joins this user's processes on this host, at the first free address. `own_rank` is not
    /// called until a queue pair connects.
    ///
    /// An address is held by binding a socket that has no file, so it is free again however the
    /// process ends. That socket tells the same user's callers how to reach the adapter.
    pub fn of_host(listener: Listener, own_rank: fn() -> u32) -> Result<Self> {
        let contact = listener.contact();
        for address in 0..ADDRESSES {
            let claim = match UnixListener::bind_addr(&socket_name(address)?) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => continue,
                claim => claim.context("the soft NIC cannot claim an address")?,
            };
            crate::core::spawn("soft-nic-lid", move || {
                let callers = claim.incoming().map_while(Result::ok).filter(is_same_user);
                // A caller that has gone needs no answer.
                callers.for_each(|caller| _ = answer(&caller, contact, own_rank()));
            })?;
            return Ok(Self { listener, address, members: Members::Host { own_rank } });
        }
        bail!("every address of the soft NIC is taken on this host")
    }

    /// How to reach the adapter at `address`, and what to call both ends.
    pub fn find(&self, address: Address) -> Result<(Contact, Ranks)> {
        let own = match &self.members {
            Members::Host { own_rank } => own_rank(),
            Members::Job(members) => {
                let contact = members.get(address as usize).context("no rank of the job has it")?;
                return Ok((*contact, Ranks { own: self.address, peer: address }));
            }
        };
        let holder = UnixStream::connect_addr(&socket_name(address)?);
        let holder = holder.context("no program of this user on this host has it")?;
        ensure!(is_same_user(&holder), "another user holds it");
        holder.set_read_timeout(Some(ANSWER_LIMIT))?;
        let (contact, peer) = serde_json::from_reader(holder)?;
        Ok((contact, Ranks { own, peer }))
    }
}

fn answer(caller: &UnixStream, contact: Contact, rank: u32) -> Result<()> {
    // The program may not ignore SIGPIPE.
    send(caller, &serde_json::to_vec(&(contact, rank))?, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn socket_name(address: Address) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("gin-tests-soft-ib/{}/{address}", geteuid().as_raw()))
}

fn is_same_user(socket: &UnixStream) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == geteuid())
}
