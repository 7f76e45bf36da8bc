//! Giving each stream a hardware queue of its own.
//!
//! HIP spreads a process's streams over four hardware queues, and each queue does one thing at a time.
//! A kernel that waits for the soft NIC would never end if the NIC's copy were queued behind it, and
//! the same holds for two kernels that wait for each other.

use std::env;

const VARIABLE: &str = "GPU_MAX_HW_QUEUES";
/// For the streams of the kernels, of the soft NIC and of the library under test.
const NEEDED: u32 = 16;

/// What to set the variable to, if its `current` value is too low. Sites lower it for training.
fn raised(current: Option<&str>) -> Option<u32> {
    let current = current.and_then(|text| text.trim().parse::<u32>().ok());
    current.is_none_or(|queues| queues < NEEDED).then_some(NEEDED)
}

/// The runtime reads the variable at its first call. By then a worker has the soft NIC's threads,
/// and may no longer change its environment. So the loader calls this before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = ask_for_queues;

extern "C" fn ask_for_queues() {
    if let Some(queues) = raised(env::var(VARIABLE).ok().as_deref()) {
        // SAFETY: `main` has not begun, so the program has started no thread that could read it.
        unsafe { env::set_var(VARIABLE, queues.to_string()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_setting_that_gives_enough_queues_is_kept() {
        for too_few in [None, Some(""), Some("many"), Some("0"), Some("2"), Some("15")] {
            assert_eq!(raised(too_few), Some(16), "{too_few:?}");
        }
        assert_eq!([Some("16"), Some("24")].map(raised), [None, None]);
    }

    #[test]
    fn a_program_that_holds_this_crate_starts_with_enough_queues() {
        assert!(env::var(VARIABLE).unwrap().parse::<u32>().unwrap() >= NEEDED);
    }
}
