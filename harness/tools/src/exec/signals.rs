//! The signals that exec takes in the program's stead.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// SIGCHLD is here because, were it ignored, the program's status would be lost.
const CAUGHT: [c_int; 7] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD];

pub(crate) enum Order {
    /// End the program, and all that it has started.
    End(Signal),
    /// Give the signal to the program.
    PassOn(Signal),
}

pub(crate) struct Signals {
    caught: SignalsInfo<WithRawSiginfo>,
    /// Those that exec was started to ignore.
    ignored: Vec<c_int>,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let ignored: Vec<_> = CAUGHT.into_iter().filter(|&number| is_ignored(number)).collect();
        // Under `nohup`, a hang-up must end nothing.
        let caught = CAUGHT.into_iter().filter(|it| *it != SIGHUP || !ignored.contains(it));
        Ok(Self { caught: SignalsInfo::new(caught)?, ignored })
    }

    /// Those that exec was started to ignore, `program` still ignores.
    pub fn hand_down(&self, program: &mut Command) {
        let ignored = self.ignored.clone();
        // SAFETY: `signal` may follow a fork, and installs no handler here.
        unsafe {
            program.pre_exec(move || {
                ignored.iter().for_each(|&number| _ = libc::signal(number, libc::SIG_IGN));
                Ok(())
            })
        };
    }

    pub fn pending(&mut self) -> impl Iterator<Item = Order> + use<> {
        self.caught.pending().filter_map(|info| {
            let signal = Signal::from_named_raw(info.si_signo)?;
            match info.si_signo {
                SIGCHLD => None,
                // The terminal has sent it to the program too. A debugger or a shell lives on.
                SIGINT | SIGQUIT if info.si_code == libc::SI_KERNEL => None,
                SIGUSR1 | SIGUSR2 => Some(Order::PassOn(signal)),
                _ => Some(Order::End(signal)),
            }
        })
    }
}

fn is_ignored(number: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
