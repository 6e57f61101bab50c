//! The flags that describe a simulated cluster.

use std::time::Duration;

use shrimpi_sim::Link;

use super::hosts::excerpt;

/// What those flags have asked for.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub is_wanted: bool,
    /// Whether any of the rest was set.
    pub is_described: bool,
    pub latency: Duration,
    pub overhead: Duration,
    /// In bytes a second.
    pub bandwidth: f64,
    /// The modelled time for a second of a rank's own work.
    pub compute: f64,
    /// With one, delays are put in at random.
    pub seed: Option<u64>,
    /// How many seeds to try.
    pub explores: Option<usize>,
    /// For each rank, the number of its host; and the hosts' names.
    pub host_of: Vec<usize>,
    pub names: Vec<String>,
}

impl Default for Model {
    /// [`Link::NETWORK`].
    fn default() -> Self {
        let (latency, overhead) = (Duration::from_micros(1), Duration::from_nanos(200));
        let (is_wanted, is_described, compute, seed, explores, host_of, names) = Default::default();
        Self {
            is_wanted,
            is_described,
            latency,
            overhead,
            bandwidth: 12.5e9,
            compute,
            seed,
            explores,
            host_of,
            names,
        }
    }
}

impl Model {
    pub fn network(&self) -> Link {
        Link::new(self.latency).overhead(self.overhead).bandwidth(self.bandwidth)
    }

    /// Itself, to set something in.
    pub(super) fn described(&mut self) -> &mut Self {
        self.is_described = true;
        self
    }
}

/// A number from 0 up, times the one of the `units` that follows it.
fn quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let scaled =
        |&(unit, factor): &(&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * factor);
    units.iter().find_map(scaled).filter(|value| (0.0..1e18).contains(value))
}

pub(super) fn parse_time(text: &str) -> Result<Duration, String> {
    let time = quantity(text, &[("ns", 1.), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)]);
    time.map(|it| Duration::from_nanos(it.round() as u64))
        .ok_or_else(|| format!("{} is not a time such as 1.5us", excerpt(text)))
}

pub(super) fn parse_rate(text: &str) -> Result<f64, String> {
    let units = [("", 1.), ("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)];
    let rate = text.strip_suffix("/s").unwrap_or(text);
    let in_bits = ["bit", "b", "bps"].into_iter().find_map(|bits| quantity(rate.strip_suffix(bits)?, &units));
    let rate =
        in_bits.map(|bits| bits / 8.).or_else(|| quantity(rate.strip_suffix('B').unwrap_or(rate), &units));
    rate.filter(|&rate| rate >= 1.)
        .ok_or_else(|| format!("{} is not a rate such as 12.5GB/s or 100Gbit/s", excerpt(text)))
}

pub(super) fn parse_factor(text: &str) -> Result<f64, String> {
    quantity(text, &[("", 1.)]).ok_or_else(|| format!("{} is not a factor such as 1 or 0.5", excerpt(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_need_their_units() {
        assert_eq!(
            ["12.5G", "12.5GB/s", "100Gbit/s", "100Gb/s", "12500 MB"].map(parse_rate),
            [const { Ok(12.5e9) }; 5]
        );
        assert_eq!(
            ["1.5us", "1500ns", "0.0015ms"].map(parse_time),
            [const { Ok(Duration::from_nanos(1500)) }; 3]
        );
        assert!(
            ["5", "-1us", "infs", "us"].iter().all(|text| parse_time(text).is_err())
                && parse_rate("0").is_err()
        );
        assert_eq!(Model::default().network(), Link::NETWORK);
    }
}
