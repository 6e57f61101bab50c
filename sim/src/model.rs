//! What a packet costs, and how awkward the network is.

use std::time::Duration;

use fastrand::Rng;

use shrimpi_core::transport::Limits;

/// Modelled time, in nanoseconds.
pub(super) type Time = u64;

pub(super) const fn nanoseconds(time: Duration) -> Time {
    if time.as_nanos() > Time::MAX as u128 { Time::MAX } else { time.as_nanos() as Time }
}

/// The cost of a packet, after the LogGP model. One of `n` bytes keeps its sender busy for the
/// overhead, takes `n / bandwidth` to leave and the latency to travel, and keeps its receiver busy
/// for the overhead. A rank sends, and receives, the bytes of one packet at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Link {
    pub(super) latency: Time,
    pub(super) overhead: Time,
    pub(super) jitter: Time,
    nanoseconds_per_byte: f64,
}

impl Link {
    /// A cluster's fabric: a latency of 1 µs, an overhead of 200 ns, and 12.5 GB/s.
    pub const NETWORK: Self =
        Self::new(Duration::from_micros(1)).overhead(Duration::from_nanos(200)).bandwidth(12.5e9);

    /// Shared memory: a latency of 100 ns, an overhead of 25 ns, and 16 GB/s.
    pub const MEMORY: Self =
        Self::new(Duration::from_nanos(100)).overhead(Duration::from_nanos(25)).bandwidth(16e9);

    /// A link with this latency and no other cost.
    pub const fn new(latency: Duration) -> Self {
        Self { latency: nanoseconds(latency), overhead: 0, jitter: 0, nanoseconds_per_byte: 0.0 }
    }

    /// The time that each end spends on a packet, and on nothing else.
    pub const fn overhead(self, overhead: Duration) -> Self {
        Self { overhead: nanoseconds(overhead), ..self }
    }

    /// The bandwidth.
    ///
    /// # Panics
    /// If it is not above 0.
    pub const fn bandwidth(self, bytes_per_second: f64) -> Self {
        assert!(bytes_per_second > 0.0, "a link's bandwidth must be above 0");
        Self { nanoseconds_per_byte: 1e9 / bytes_per_second, ..self }
    }

    /// Adds a random time of up to `most` to each packet's latency. Packets stay in order.
    pub const fn jitter(self, most: Duration) -> Self {
        Self { jitter: nanoseconds(most), ..self }
    }

    pub(super) fn transfer(&self, bytes: usize) -> Time {
        (bytes as f64 * self.nanoseconds_per_byte).round() as Time
    }
}

/// How often something happens, out of 256.
pub(super) type Odds = u16;

/// What the contract leaves to a transport besides its limits, and to the start-up.
#[derive(Default)]
pub(super) struct Quirks {
    pub early_bytes: usize,
    pub crowded: bool,
    /// The most packets on their way from one rank to another.
    pub depth: usize,
    /// The longest of the delays that are put in everywhere.
    pub delay: Time,
    /// A send is refused although there is room.
    pub refusal: Odds,
    /// A packet is kept back until a later poll.
    pub hold: Odds,
    /// A poll ends although there is more to deliver.
    pub early_end: Odds,
    pub landing: Odds,
    pub offer: Odds,
    pub view: Odds,
    pub fetch: Odds,
    pub failed_fetch: Odds,
    /// An adapter takes a window, or an access to one.
    pub deed: Odds,
}

impl Quirks {
    pub fn plain() -> (Limits, Self) {
        const UNLIMITED: usize = usize::MAX / 4;
        let quirks = Self { early_bytes: UNLIMITED, depth: UNLIMITED, ..Self::default() };
        (Limits::new(UNLIMITED, UNLIMITED), quirks)
    }

    pub fn awkward(random: &mut Rng) -> (Limits, Self) {
        let packet = pick(random, &[64, 192, 1024, 8192, 64 << 10]);
        let mut limits = Limits::new(packet, pick(random, &[0, 40, 1000, 16 << 10, 256 << 10]));
        limits.offer_from = pick(random, &[1, 300, 8192, usize::MAX]);
        (limits.pipelined, limits.coalesce) = (random.bool(), random.bool());
        let quirks = Self {
            early_bytes: pick(random, &[0, 300, 20_000, 16 << 20, 16 << 20]),
            crowded: random.u8(..4) == 0,
            depth: pick(random, &[1, 2, 8, 1000]),
            delay: pick(random, &[0, 1000, 100_000]),
            refusal: pick(random, &[0, 16, 128]),
            hold: pick(random, &[0, 0, 64]),
            early_end: pick(random, &[0, 128]),
            landing: pick(random, &[0, 128, 256]),
            offer: pick(random, &[128, 256, 256]),
            view: pick(random, &[0, 128, 256]),
            fetch: pick(random, &[0, 192, 256]),
            failed_fetch: pick(random, &[0, 64]),
            // A copy of the dice, so that a seed's other choices do not depend on this one.
            deed: pick(&mut random.clone(), &[0, 0, 192, 256]),
        };
        (limits, quirks)
    }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
