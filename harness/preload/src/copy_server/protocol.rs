//! What a program and its copy server say to each other.
//!
//! A message is its length, as a little-endian `u64`, and then that many bytes of `postcard`. Each
//! [`Request`] gets one [`Answer`]. Addresses are the server's.

use std::io::{self, BufRead, ErrorKind, Write};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const LENGTH_BYTES: usize = size_of::<u64>();
const MAX_MESSAGE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Maps an allocation. The answer is its address.
    Import {
        handle: ByteBuf,
    },
    Close {
        address: u64,
    },
    /// Completes these writes, in order.
    Write(Vec<Patch>),
    /// The answer is the bytes of these extents, one after another.
    Read(Vec<Extent>),
}

/// Bytes, and where to write them.
#[derive(Serialize, Deserialize)]
pub struct Patch {
    pub address: u64,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Extent {
    pub address: u64,
    pub bytes: usize,
}

pub type Answer = Result<ByteBuf, String>;

/// In one write, so that the other end wakes once.
pub fn send(mut to: impl Write, message: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; LENGTH_BYTES])?;
    let length = (bytes.len() - LENGTH_BYTES) as u64;
    bytes[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(to.write_all(&bytes)?)
}

/// The next message, or `None` at the end of the stream.
pub fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> Result<Option<T>> {
    if has_ended(from)? {
        return Ok(None);
    }
    let damaged = || format!("a message is cut short or longer than {MAX_MESSAGE_BYTES} bytes");
    let mut length = [0; LENGTH_BYTES];
    from.read_exact(&mut length).with_context(damaged)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_MESSAGE_BYTES, damaged());
    let mut bytes = vec![0; length as usize];
    from.read_exact(&mut bytes).with_context(damaged)?;
    Ok(Some(postcard::from_bytes(&bytes)?))
}

/// Waits for the next byte or the end. The program's signal handlers may interrupt that.
fn has_ended(from: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match from.fill_buf() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            buffered => return Ok(buffered?.is_empty()),
        }
    }
}
