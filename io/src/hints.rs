//! The hints that a file follows, under the keys that MPI and ROMIO give them.

use bytemuck::{Pod, Zeroable};

/// No hint makes a buffer longer than this.
const LONGEST_BUFFER: usize = 1 << 30;

/// Rank 0's hints hold for all ranks. A number is 0 if it has not been given.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Hints {
    /// The most that an aggregator reads or writes in one round.
    pub(crate) buffer_bytes: usize,
    pub(crate) aggregators: usize,
    pub(crate) aggregators_per_host: usize,
    pub(crate) stripe_bytes: usize,
    pub(crate) stripes: usize,
    pub(crate) permissions: usize,
    pub(crate) buffers_reads: Switch,
    pub(crate) buffers_writes: Switch,
    /// Whether a rank that reads by itself reads across holes.
    pub(crate) sieves_reads: Switch,
}

/// Whether a method is used. It is a number so that hints are plain data.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Switch(usize);

impl Switch {
    pub(crate) const AUTOMATIC: Self = Self(0);
    pub(crate) const ON: Self = Self(1);
    pub(crate) const OFF: Self = Self(2);
    const WORDS: [[&str; 2]; 3] = [["automatic", ""], ["enable", "true"], ["disable", "false"]];

    fn parse(text: &str) -> Option<Self> {
        let is_it = |words: &[&str; 2]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
        Self::WORDS.iter().position(is_it).map(Self)
    }

    fn word(self) -> String {
        Self::WORDS[self.0][0].into()
    }
}

impl Default for Hints {
    fn default() -> Self {
        Self { buffer_bytes: 16 << 20, ..Self::zeroed() }
    }
}

impl Hints {
    /// Takes in these pairs. A key that is not known is ignored, as MPI asks; a value that makes no
    /// sense is ignored too, and given to `warn`.
    pub(crate) fn with(mut self, pairs: &[(String, String)], warn: impl Fn(&str)) -> Self {
        for (key, value) in pairs {
            if self.set(key, value.trim()).is_none() {
                warn(&format!("the file hint {key}={value:?} is ignored; see docs/files.md"));
            }
        }
        self
    }

    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        // Programs pass -1 for "the default", and Lustre takes it for "all servers".
        let number = |text: &str| Some(text.parse::<isize>().ok()?.max(0) as usize);
        match key {
            "cb_buffer_size" => {
                self.buffer_bytes = number(value).filter(|&it| it > 0)?.min(LONGEST_BUFFER)
            }
            "cb_nodes" => self.aggregators = number(value)?,
            "cb_config_list" if value == "*:*" => self.aggregators_per_host = usize::MAX,
            "cb_config_list" => self.aggregators_per_host = number(value.strip_prefix("*:")?)?,
            "striping_unit" => self.stripe_bytes = number(value)?,
            "striping_factor" => self.stripes = number(value)?,
            "file_perm" => self.permissions = usize::from_str_radix(value, 8).ok()? & 0o777,
            "romio_cb_read" => self.buffers_reads = Switch::parse(value)?,
            "romio_cb_write" => self.buffers_writes = Switch::parse(value)?,
            "romio_ds_read" => self.sieves_reads = Switch::parse(value)?,
            "collective_buffering" => {
                [self.buffers_reads, self.buffers_writes] = [Switch::parse(value)?; 2]
            }
            _ => {}
        }
        Some(())
    }

    /// Those in force, given how many aggregators they have led to.
    pub(crate) fn pairs(&self, aggregators: usize) -> Vec<(&'static str, String)> {
        let numbers = [
            ("cb_buffer_size", self.buffer_bytes),
            ("cb_nodes", aggregators),
            ("striping_unit", self.stripe_bytes),
            ("striping_factor", self.stripes),
        ];
        let switches = [
            ("romio_cb_read", self.buffers_reads),
            ("romio_cb_write", self.buffers_writes),
            ("romio_ds_read", self.sieves_reads),
            ("romio_ds_write", Switch::OFF),
        ];
        let numbers = numbers.into_iter().filter(|it| it.1 > 0).map(|it| (it.0, it.1.to_string()));
        numbers.chain(switches.map(|(key, switch)| (key, switch.word()))).collect()
    }
}
