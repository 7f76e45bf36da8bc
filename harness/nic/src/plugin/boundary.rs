//! What every entry point shares: results, panics and the contact in a handle.

use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::core::{Contact, Token};
use anyhow::{Context, Result};

/// An `ncclResult_t`.
pub type Code = c_int;
pub const SUCCESS: Code = 0;
pub const SYSTEM_ERROR: Code = 2;
const INTERNAL_ERROR: Code = 3;

pub type Opaque = *mut c_void;
/// The bytes that NCCL carries from `listen` to the peers' `connect`.
pub type Handle = [u8; 128];
/// A table entry that the plugin leaves null.
pub type Absent = Option<unsafe extern "C" fn()>;

/// A constant C string that may sit in a shared table.
#[repr(transparent)]
pub struct Name(*const c_char);

// SAFETY: it points to a literal, which nothing writes.
unsafe impl Sync for Name {}

pub const NAME: Name = Name(c"gin-tests-soft".as_ptr());

/// Runs an entry point's body, so that neither an error nor a panic reaches C as anything but a code.
pub fn entry(body: impl FnOnce() -> Result<()>) -> Code {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(error)) => {
            crate::core::say(&format!("soft NIC: {error:#}"));
            SYSTEM_ERROR
        }
        Err(_) => INTERNAL_ERROR,
    }
}

/// The token, and then the address as text.
pub fn handle_of(Contact { address, token }: Contact) -> Handle {
    let bytes = [&token[..], address.to_string().as_bytes()].concat();
    std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0))
}

pub fn contact_in(handle: &Handle) -> Result<Contact> {
    let (token, text) = handle.split_at(size_of::<Token>());
    let text = std::ffi::CStr::from_bytes_until_nul(text)?.to_str()?;
    let address = text.parse().context("a handle that is not the soft NIC's")?;
    Ok(Contact { address, token: token.try_into()? })
}

/// Frees an object that an earlier call handed to NCCL.
pub extern "C" fn close<T>(object: Option<Box<T>>) -> Code {
    entry(|| {
        drop(object);
        Ok(())
    })
}

/// For calls on a context that the plugin does not keep.
pub extern "C" fn ignore(_: Opaque) -> Code {
    SUCCESS
}
