//! Two Soft-RoCE devices joined by a virtual cable, on which faults can be planted.

use std::fs;

use crate::support::{Run, command, source};

/// A cable of the test's own.
pub struct Cable(u32);

fn script(arguments: &[&str]) {
    command(source("tests/guest/cable")).args(arguments).run().ok();
}

impl Cable {
    /// Both ports are active, with an MTU of 4096.
    pub fn new() -> Self {
        Self::make("up")
    }

    /// Both ports are down.
    pub fn unplugged() -> Self {
        Self::make("down")
    }

    fn make(state: &str) -> Self {
        // Cables outlive the test binary, which runs more than once in a boot.
        let is_ours = |number: &u32| fs::create_dir(format!("/dev/rdma-vm/cable{number}")).is_ok();
        let number = (1..255).find(is_ours).expect("the guest has room for another cable");
        script(&[&number.to_string(), state]);
        Self(number)
    }

    /// The device at end 0 or 1.
    pub fn device(&self, end: usize) -> String {
        format!("rxe{}{}", self.0, ["a", "b"][end])
    }

    /// From now on, RDMA packets of more than `bytes` are lost. TCP is not touched.
    pub fn drop_packets_over(&self, bytes: usize) {
        script(&[&self.0.to_string(), "drop", &bytes.to_string()]);
    }

    /// Gives GID 1 of end 0 to a network that end 1 is not on.
    pub fn shift_gids(&self) {
        script(&[&self.0.to_string(), "shift"]);
    }

    /// How many packets the two devices have sent.
    pub fn packets(&self) -> u64 {
        self.packets_from(0) + self.packets_from(1)
    }

    /// How many the device at `end` has.
    pub fn packets_from(&self, end: usize) -> u64 {
        packets_sent_by(&self.device(end))
    }
}

/// The device's own count.
fn packets_sent_by(device: &str) -> u64 {
    let counters = format!("/sys/class/infiniband/{device}/ports/1/hw_counters");

    // The kernel answers with an old count for its lifespan, and in any case until its next tick.
    fs::write(format!("{counters}/lifespan"), "0").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::read_to_string(format!("{counters}/sent_pkts")).unwrap().trim().parse().unwrap()
}
