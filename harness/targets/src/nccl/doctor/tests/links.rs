//! The health of ports, cables and slots.

use std::os::unix::fs::symlink;

use gin_device::Vendor;

use super::Described;

const FULL_RATE: &str = "400 Gb/sec (4X NDR)";

/// `count` adapters of one model, with all that sysfs tells of a healthy one.
fn adapters(count: usize, link_layer: &str) -> Described {
    let add = |machine: Described, index: usize| {
        let name = format!("mlx5_{index}");
        let files = [
            ("board_id", "MT_0000000838"),
            ("device/device", "0x1021"),
            ("device/aer_dev_fatal", "DLP 0\nTOTAL_ERR_FATAL 0"),
            ("ports/1/rate", FULL_RATE),
            ("ports/1/phys_state", "5: LinkUp"),
            ("ports/1/lid", if link_layer == "Ethernet" { "0x0" } else { "0x1c" }),
            ("ports/1/counters/link_downed", "2"),
            ("ports/1/counters/symbol_error", "40"),
            ("ports/1/gid_attrs/ndevs/0", &format!("eth{index}")),
        ];
        let machine = machine.nic(&name, &format!("0000:1{index}:00.0"), link_layer);
        let machine = files.iter().fold(machine, |it, (file, text)| it.of_nic(&name, file, text));
        machine.file(&format!("sys/class/net/eth{index}/mtu"), "9000")
    };
    (0..count).fold(Described::bare(Vendor::Nvidia, "2.32.7"), add).says_nothing()
}

#[test]
fn a_port_that_is_slower_than_its_siblings_is_named() {
    let slow = |count, rate| adapters(count, "InfiniBand").of_nic("mlx5_1", "ports/1/rate", rate);
    let named = ["warning link: mlx5_1:1 runs at *, and mlx5_0:1 at 400 Gb/sec (4X NDR);"];
    slow(4, "100 Gb/sec (1X NDR)").says(&named).set("NCCL_IB_HCA=^mlx5_1").says_nothing();
    slow(2, "100 Gb/sec (1X NDR)").says(&named);
    slow(2, "200 Gb/sec (4X HDR)").says_nothing();
    slow(4, "200 Gb/sec (4X HDR)")
        .says(&named)
        .of_nic("mlx5_1", "board_id", "MT_0000000834")
        .says_nothing();
}

#[test]
fn a_ports_physical_state_and_lid() {
    adapters(2, "InfiniBand")
        .of_nic("mlx5_0", "ports/1/phys_state", "6: LinkErrorRecovery")
        .of_nic("mlx5_1", "ports/1/lid", "0x0")
        .says(&["warning link: mlx5_0:1 *LinkErrorRecovery", "warning link: mlx5_1:1 has no LID"]);
    adapters(2, "InfiniBand")
        .of_nic("mlx5_1", "ports/1/state", "1: DOWN")
        .of_nic("mlx5_1", "ports/1/phys_state", "2: Polling")
        .says(&["warning RDMA devices: 1 active; mlx5_1:1 is DOWN (Polling)"]);
}

#[test]
fn errors_count_against_the_time_that_the_host_has_been_up() {
    adapters(2, "InfiniBand")
        .file("proc/uptime", "7200.25 1.00")
        .of_nic("mlx5_1", "ports/1/counters/link_downed", "30")
        .of_nic("mlx5_1", "ports/1/counters/symbol_error", "65535")
        .says(&["warning link: mlx5_1:1 *: link_downed is 30, and symbol_error is 65535;"])
        .file("proc/uptime", "8640000.25 1.00")
        .says_nothing();
    adapters(2, "Ethernet")
        .file("sys/class/net/eth0/carrier_down_count", "3")
        .file("sys/class/net/eth1/carrier_down_count", "30")
        .file("sys/class/net/eth1/statistics/rx_crc_errors", "90000")
        .says(&["warning link: mlx5_1:1 *: carrier_down_count is 30, and rx_crc_errors is 90000;"])
        .of_nic("mlx5_1", "device/physfn/vendor", "0x15b3")
        .says_nothing();
}

#[test]
fn an_mtu_that_is_smaller_than_most() {
    let with = |count, mtu| adapters(count, "Ethernet").file("sys/class/net/eth1/mtu", mtu);
    with(3, "1500").says(&["warning MTU: eth1 of mlx5_1:1 has an MTU of 1500, and most*9000"]);
    with(3, "4200").says_nothing();
    with(2, "1500").says_nothing();
}

#[test]
fn a_pcie_link_that_holds_its_port_back() {
    let (slot, device) = ("sys/devices/0000:0f:01.0", "sys/devices/0000:0f:01.0/0000:10:00.0");
    let link = |machine: Described, at: &str, which: &str, speed: u32, lanes: u32| {
        machine
            .file(&format!("{at}/{which}_link_speed"), format!("{speed}.0 GT/s PCIe"))
            .file(&format!("{at}/{which}_link_width"), lanes.to_string())
    };
    let trained = |speed, lanes| {
        let machine = link(adapters(1, "InfiniBand"), slot, "max", 32, 16);
        let (name, target) =
            (machine.path("sys/class/infiniband/mlx5_0/device"), machine.path(device));
        std::fs::rename(&name, &target).and_then(|()| symlink(target, name)).unwrap();
        link(link(machine, device, "max", 32, 16), device, "current", speed, lanes)
    };
    trained(32, 16).says_nothing();
    trained(32, 8)
        .says(&["warning PCIe link: mlx5_0 runs at 32 GT/s x8, and could at 32 GT/s x16"])
        .of_nic("mlx5_0", "ports/1/rate", "200 Gb/sec (4X HDR)")
        .says_nothing();
    let slow = || trained(16, 16).says(&["warning PCIe link: mlx5_0 runs at 16 GT/s x16"]);
    link(slow(), slot, "max", 16, 16).says_nothing();
    slow().file("proc/cpuinfo", "flags : fpu hypervisor").says_nothing();
    trained(32, 16)
        .of_nic("mlx5_0", "device/aer_dev_fatal", "DLP 2\nTOTAL_ERR_FATAL 2")
        .says(&["warning PCIe link: mlx5_0 has had fatal errors: 2"]);
}
