//! The flags that describe a simulated cluster.

use std::time::Duration;

use shrimpi_sim::Link;

use super::hosts::excerpt;

/// What those flags have asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Model {
    pub is_wanted: bool,
    pub latency: Option<Duration>,
    pub overhead: Option<Duration>,
    /// In bytes a second.
    pub bandwidth: Option<f64>,
    /// The modelled time for a second of a rank's own work.
    pub compute: Option<f64>,
    /// With one, delays are put in at random.
    pub seed: Option<u64>,
    /// How many seeds to try.
    pub explores: Option<usize>,
    /// For each rank, the number of its host; and the hosts' names.
    pub host_of: Vec<usize>,
    pub names: Vec<String>,
}

impl Model {
    /// [`Link::NETWORK`], but for what the flags say.
    pub fn network(&self) -> Link {
        Link::new(self.latency.unwrap_or(Duration::from_micros(1)))
            .overhead(self.overhead.unwrap_or(Duration::from_nanos(200)))
            .bandwidth(self.bandwidth.unwrap_or(12.5e9))
    }

    /// Whether any flag has given a figure.
    pub(super) fn is_described(&self) -> bool {
        self.latency.or(self.overhead).is_some() || self.bandwidth.or(self.compute).is_some()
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
