//! The network between hosts, as a few numbers.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// What the cost model and the simulator know of the network.
///
/// As text it is a preset, a list of values, or a preset followed by the values that differ:
/// `efa`, `latency=5us,gap=3.5us,bandwidth=4GB/s` or `infiniband,bandwidth=400Gb/s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    /// The one-way time of an empty message, the sender's work included.
    pub latency: Duration,
    /// The time that a rank needs to start one message.
    pub gap: Duration,
    /// The bytes that a host can send in a second.
    pub bandwidth: u64,
    /// Longer messages first wait a round trip for the receiver's go-ahead.
    pub eager_bytes: usize,
}

/// Text that does not describe a [`Link`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} does not describe a link: give one of {presets}, or positive values such as \
     latency=5us,gap=1us,bandwidth=4GB/s,eager=16KiB",
    presets = Link::PRESETS.map(|(name, _)| name).join(", ")
)]
pub struct ParseLinkError(String);

impl Link {
    /// The tcp provider on loopback.
    pub const TCP: Link = Link::from_nanos(5_000, 3_500, 4_000_000_000, 64 << 10);
    /// 200 Gb/s InfiniBand.
    pub const INFINIBAND: Link = Link::from_nanos(1_600, 250, 24_600_000_000, 16 << 10);
    /// EFA on c5n instances.
    pub const EFA: Link = Link::from_nanos(21_000, 1_500, 6_900_000_000, 64 << 10);

    /// The named links. `docs/simulator.md` gives the source of each figure.
    pub const PRESETS: [(&'static str, Link); 5] = [
        ("tcp", Link::TCP),
        ("infiniband", Link::INFINIBAND),
        ("efa", Link::EFA),
        ("efa-hpc6a", Link::from_nanos(10_000, 1_500, 5_900_000_000, 64 << 10)),
        ("efa-p5en", Link::from_nanos(11_600, 1_500, 21_300_000_000, 64 << 10)),
    ];

    const fn from_nanos(latency: u64, gap: u64, bandwidth: u64, eager_bytes: usize) -> Link {
        let (latency, gap) = (Duration::from_nanos(latency), Duration::from_nanos(gap));
        Link { latency, gap, bandwidth, eager_bytes }
    }

    /// Applies a preset's name or a `key=value`.
    fn apply(&mut self, item: &str) -> Option<()> {
        const NANOS: &[(&str, f64)] = &[("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6)];
        // Bits and bytes differ only in case, so these alone are matched exactly.
        const RATES: &[(&str, f64)] =
            &[("GB/s", 1e9), ("MB/s", 1e6), ("Gb/s", 1e9 / 8.0), ("Mb/s", 1e6 / 8.0)];
        const BYTES: &[(&str, f64)] = &[("kib", 1024.0), ("mib", 1_048_576.0), ("b", 1.0)];

        let Some((key, value)) = item.split_once('=') else {
            *self = Link::PRESETS.iter().find(|(name, _)| name.eq_ignore_ascii_case(item))?.1;
            return Some(());
        };
        let lower = value.to_ascii_lowercase();
        match key.trim().to_ascii_lowercase().as_str() {
            "latency" => self.latency = Duration::from_nanos(quantity(&lower, NANOS)?),
            "gap" => self.gap = Duration::from_nanos(quantity(&lower, NANOS)?),
            "bandwidth" => self.bandwidth = quantity(value, RATES)?,
            "eager" => self.eager_bytes = quantity(&lower, BYTES)?.try_into().ok()?,
            _ => return None,
        }
        Some(())
    }
}

/// A positive number followed by one of `units`, in the smallest unit.
fn quantity(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let (number, scale) =
        units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let value = (number.trim().parse::<f64>().ok()? * scale).round();
    (1.0..1e15).contains(&value).then_some(value as u64)
}

impl Default for Link {
    fn default() -> Link {
        Link::TCP
    }
}

impl FromStr for Link {
    type Err = ParseLinkError;

    fn from_str(text: &str) -> Result<Link, ParseLinkError> {
        let mut link = Link::default();
        for (index, item) in text.split(',').map(str::trim).enumerate() {
            // A later preset would silently undo the values before it.
            let in_order = index == 0 || item.contains('=');
            if !in_order || link.apply(item).is_none() {
                return Err(ParseLinkError(item.to_owned()));
            }
        }
        Ok(link)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((name, _)) = Link::PRESETS.iter().find(|(_, preset)| preset == self) {
            return f.write_str(name);
        }
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        write!(
            f,
            "latency={}us,gap={}us,bandwidth={}GB/s,eager={}B",
            micros(self.latency),
            micros(self.gap),
            self.bandwidth as f64 / 1e9,
            self.eager_bytes
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_change_a_preset_and_survive_printing() {
        let link: Link = " InfiniBand, Latency = 1.25 us, bandwidth=400Gb/s".parse().unwrap();
        assert_eq!(link, Link::from_nanos(1_250, 250, 50_000_000_000, 16 << 10));
        assert_eq!(link.to_string().parse(), Ok(link));
        for (name, preset) in Link::PRESETS {
            assert_eq!((name.parse(), preset.to_string().as_str()), (Ok(preset), name));
        }
    }

    #[test]
    fn bad_text_is_refused_with_the_presets() {
        for bad in ["", "omnipath", "gap=3", "gap=-1us", "bandwidth=0GB/s", "gap=NaNus", "x=1us"] {
            let message = bad.parse::<Link>().unwrap_err().to_string();
            assert!(message.contains(bad) && message.contains("infiniband"), "{message}");
        }
        assert!("gap=1us,efa".parse::<Link>().is_err());
    }
}
