//! The network between hosts, as a few numbers.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

/// What fits in two frames of 16 KiB, beside their headers. The fabric sends more than this eagerly
/// when it has the credit, so the model errs on the slow side.
const RDMA_EAGER_BYTES: usize = (32 << 10) - 256;

/// Values beyond these are mistakes, and would overflow the simulator's clock.
const SANE_NANOS: RangeInclusive<f64> = 1.0..=1e9;
const SANE_RATES: RangeInclusive<f64> = 1e6..=1e15;
const SANE_BYTES: RangeInclusive<f64> = 1.0..=1e15;

/// What the cost model and the simulator know of the network.
///
/// It prints as a [`LinkSetting`] that gives it.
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
    /// The bytes that a core copies to or from the network in a second; `None` if the NIC does.
    pub copy_rate: Option<u64>,
}

/// A link as a user describes it: a preset, a list of values, or a preset followed by values.
///
/// ```
/// use ripstop_coll::{Link, LinkSetting};
///
/// let faster: LinkSetting = "bandwidth=400Gb/s".parse()?;
/// assert_eq!(faster.over(Link::EFA), Link { bandwidth: 50_000_000_000, ..Link::EFA });
/// # Ok::<(), ripstop_coll::ParseLinkError>(())
/// ```
#[derive(Clone, Debug)]
pub struct LinkSetting(String);

/// Text that does not describe a [`Link`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} does not describe a link: give one of {presets}, or values such as \
     latency=5us,gap=1us,bandwidth=4GB/s,eager=16KiB,copy=4GB/s, with times from 1ns to 1000ms \
     and rates from 1MB/s",
    presets = Link::PRESETS.map(|(name, _)| name).join(", ")
)]
pub struct ParseLinkError(String);

impl Link {
    /// The tcp provider on loopback.
    pub const TCP: Link = Link {
        eager_bytes: 64 << 10,
        copy_rate: Some(4_000_000_000),
        ..Link::rdma(5_000, 3_500, 4_000_000_000)
    };
    /// 200 Gb/s InfiniBand.
    pub const INFINIBAND: Link = Link::rdma(1_600, 250, 24_600_000_000);
    /// EFA on c5n instances.
    pub const EFA: Link = Link::rdma(21_000, 1_500, 6_900_000_000);

    /// The named links. `docs/internals/simulator.md` gives the source of each figure.
    pub const PRESETS: [(&'static str, Link); 5] = [
        ("tcp", Link::TCP),
        ("infiniband", Link::INFINIBAND),
        ("efa", Link::EFA),
        ("efa-hpc6a", Link::rdma(10_000, 1_500, 5_900_000_000)),
        ("efa-p5en", Link::rdma(11_600, 1_500, 21_300_000_000)),
    ];

    const fn rdma(latency_nanos: u64, gap_nanos: u64, bandwidth: u64) -> Link {
        Link {
            latency: Duration::from_nanos(latency_nanos),
            gap: Duration::from_nanos(gap_nanos),
            bandwidth,
            eager_bytes: RDMA_EAGER_BYTES,
            copy_rate: None,
        }
    }

    /// Each figure as `key=value`.
    fn values(&self) -> [String; 5] {
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        let rate = |bytes: u64| format!("{}GB/s", bytes as f64 / 1e9);
        [
            format!("latency={}us", micros(self.latency)),
            format!("gap={}us", micros(self.gap)),
            format!("bandwidth={}", rate(self.bandwidth)),
            format!("eager={}B", self.eager_bytes),
            format!("copy={}", self.copy_rate.map_or("none".to_owned(), rate)),
        ]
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
            "latency" => self.latency = Duration::from_nanos(quantity(&lower, NANOS, SANE_NANOS)?),
            "gap" => self.gap = Duration::from_nanos(quantity(&lower, NANOS, SANE_NANOS)?),
            "bandwidth" => self.bandwidth = quantity(value, RATES, SANE_RATES)?,
            "eager" => self.eager_bytes = quantity(&lower, BYTES, SANE_BYTES)?.try_into().ok()?,
            "copy" if lower.trim() == "none" => self.copy_rate = None,
            "copy" => self.copy_rate = Some(quantity(value, RATES, SANE_RATES)?),
            _ => return None,
        }
        Some(())
    }
}

/// A number followed by one of `units`, in the smallest unit.
fn quantity(text: &str, units: &[(&str, f64)], sane: RangeInclusive<f64>) -> Option<u64> {
    let (number, scale) =
        units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let value = (number.trim().parse::<f64>().ok()? * scale).round();
    sane.contains(&value).then_some(value as u64)
}

impl Default for Link {
    fn default() -> Link {
        Link::TCP
    }
}

impl LinkSetting {
    /// The link that it describes. What it leaves out is as in `base`.
    pub fn over(&self, base: Link) -> Link {
        self.try_over(base).expect("the text was checked when it was parsed")
    }

    fn try_over(&self, mut link: Link) -> Result<Link, ParseLinkError> {
        for (index, item) in self.0.split(',').map(str::trim).enumerate() {
            // A later preset would silently undo the values before it.
            let in_order = index == 0 || item.contains('=');
            if !in_order || link.apply(item).is_none() {
                return Err(ParseLinkError(item.to_owned()));
            }
        }
        Ok(link)
    }
}

impl FromStr for LinkSetting {
    type Err = ParseLinkError;

    fn from_str(text: &str) -> Result<LinkSetting, ParseLinkError> {
        let setting = LinkSetting(text.to_owned());
        setting.try_over(Link::default()).map(|_| setting)
    }
}

/// Settings that mean the same print the same, so that ranks can compare them.
impl fmt::Display for LinkSetting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // These two differ in every figure, so they agree only where the setting speaks.
        let [one, other] = [Link::TCP, Link::EFA].map(|base| self.over(base));
        if one == other {
            return one.fmt(f);
        }
        let given = one.values().into_iter().filter(|value| other.values().contains(value));
        f.write_str(&given.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match Link::PRESETS.iter().find(|(_, preset)| preset == self) {
            Some((name, _)) => f.write_str(name),
            None => f.write_str(&self.values().join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(text: &str) -> LinkSetting {
        text.parse().unwrap()
    }

    #[test]
    fn values_change_a_preset_and_survive_printing() {
        let link = setting(" InfiniBand, Latency = 1.25 us, bandwidth=400Gb/s").over(Link::TCP);
        assert_eq!(link, Link::rdma(1_250, 250, 50_000_000_000));
        assert_eq!(setting(&link.to_string()).over(Link::TCP), link);
        for (name, preset) in Link::PRESETS {
            assert_eq!((setting(name).over(link), preset.to_string().as_str()), (preset, name));
        }
    }

    #[test]
    fn measured_values_keep_the_providers_other_figures() {
        let measured = setting("Gap=2000ns, latency=9us, bandwidth=24Gb/s");
        assert_eq!(measured.over(Link::EFA), Link::rdma(9_000, 2_000, 3_000_000_000));
        assert_eq!(measured.over(Link::TCP).copy_rate, Link::TCP.copy_rate);
        assert_eq!(measured.to_string(), "latency=9us,gap=2us,bandwidth=3GB/s");
        assert_eq!(setting("eager=1KiB,copy=none").to_string(), "eager=1024B,copy=none");
    }

    #[test]
    fn bad_text_is_refused_with_the_presets() {
        for bad in ["", "omnipath", "gap=3", "gap=-1us", "bandwidth=0GB/s", "gap=NaNus", "x=1us"] {
            let message = bad.parse::<LinkSetting>().unwrap_err().to_string();
            assert!(message.contains(bad) && message.contains("infiniband"), "{message}");
        }
        assert!("bandwidth=0.000001MB/s".parse::<LinkSetting>().is_err());
        assert!("gap=1us,efa".parse::<LinkSetting>().is_err());
    }
}
