//! Values on a stream of bytes: each is its length, and then itself in postcard's format.

use std::io::Read;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

const LENGTH_BYTES: usize = size_of::<u32>();

pub fn append(value: &impl Serialize, to: &mut Vec<u8>) -> Result<()> {
    let start = to.len();
    to.extend([0; LENGTH_BYTES]);
    postcard::to_io(value, &mut *to)?;
    let length = u32::try_from(to.len() - start - LENGTH_BYTES)?;
    to[start..][..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Bytes that have been read, and not yet decoded.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// Reads once, and says how many bytes came.
    pub fn fill(&mut self, mut from: impl Read) -> std::io::Result<usize> {
        let mut chunk = [0; 16 << 10];
        let count = from.read(&mut chunk)?;
        self.0.extend(&chunk[..count]);
        Ok(count)
    }

    /// The values that have come whole.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let (mut values, mut rest) = (Vec::new(), &self.0[..]);
        while let Some((length, body)) = rest.split_first_chunk()
            && let Some((value, after)) =
                body.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            values.push(postcard::from_bytes(value)?);
            rest = after;
        }
        self.0.drain(..self.0.len() - rest.len());
        Ok(values)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
