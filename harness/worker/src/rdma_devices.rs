//! Which RDMA devices the library really uses in this process.
//!
//! A library opens every device to look at it, and no call of its API says which it has chosen. But
//! it keeps a protection domain only on those that it connects through, and the kernel knows whose
//! each domain is.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

/// Empty if there are none, or if iproute2's `rdma` cannot tell.
pub(crate) fn rdma_devices_in_use() -> Vec<String> {
    if !Path::new("/dev/infiniband").exists() {
        return Vec::new();
    }
    // A worker's standard input is its connection to the supervisor.
    let list =
        |rdma| Command::new(rdma).args(["resource", "show", "pd"]).stdin(Stdio::null()).output();
    let listing = list("rdma").or_else(|_| list("/usr/sbin/rdma")).map(|output| output.stdout);
    devices_of(std::process::id(), &String::from_utf8_lossy(&listing.unwrap_or_default()))
}

/// Each line of `listing` is names and values in turn.
fn devices_of(process: u32, listing: &str) -> Vec<String> {
    let device = |line: &str| {
        let after = |name| line.split_whitespace().skip_while(move |word| *word != name).nth(1);
        (after("pid")?.parse() == Ok(process)).then_some(after("dev")?.to_owned())
    };
    listing.lines().filter_map(device).collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_process_counts_and_each_device_once() {
        let listing = "dev mlx5_0 pdn 0 local_dma_lkey 0x0 users 5 comm [ib_core] \n\
            dev mlx5_0 pdn 7 users 3 ctxn 1 pid 4120 comm gin-tests-cuda \n\
            dev mlx5_3 pdn 8 users 3 ctxn 2 pid 412 comm gin-tests-cuda \n\
            dev mlx5_3 pdn 9 users 412 ctxn 2 pid 412 comm gin-tests-cuda \n";
        assert_eq!(super::devices_of(412, listing), ["mlx5_3"]);
    }
}
