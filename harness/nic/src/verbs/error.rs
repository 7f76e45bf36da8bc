//! Why a call of the verbs fails.

use std::ffi::c_int;
use std::fmt::Display;

/// Why a call fails.
pub enum CallError {
    /// The caller has broken a rule, which is a finding.
    Misuse(c_int, String),
    /// Hardware could do it, or might refuse it too. The user is told.
    Unable(c_int, String),
    /// The answer to a probe, after which callers go another way.
    Quiet(c_int),
}

impl CallError {
    pub fn why(&self) -> Option<&str> {
        match self {
            Self::Misuse(_, why) | Self::Unable(_, why) => Some(why),
            Self::Quiet(_) => None,
        }
    }
}

pub type CallResult<T = ()> = Result<T, CallError>;

impl From<anyhow::Error> for CallError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unable(libc::EIO, format!("{error:#}"))
    }
}

pub fn invalid(why: impl Display) -> CallError {
    CallError::Misuse(libc::EINVAL, why.to_string())
}

pub fn unimplemented(what: impl Display) -> CallError {
    CallError::Unable(libc::EOPNOTSUPP, format!("it does not implement {what}"))
}

/// Refuses as invalid unless the condition holds.
macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::verbs::error::invalid(format_args!($($why)+)));
        }
    };
}
pub(crate) use require;

/// Refuses to destroy an object that others were made from. Each of those holds `users`.
pub fn unused<T: ?Sized>(users: &std::sync::Arc<T>) -> CallResult {
    match std::sync::Arc::strong_count(users) - 1 {
        0 => Ok(()),
        count => Err(CallError::Unable(libc::EBUSY, format!("{count} other objects still use it"))),
    }
}
