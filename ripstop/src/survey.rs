//! What ripstop finds on this host, for `ripstop info` and for benchmark records.

use std::fmt;

use ripstop_ops::Kernels;
use ripstop_topology::Host;

use crate::Result;
use crate::process::kernels;
use crate::settings::{Settings, TABLE};

/// This host's hardware and ripstop's settings. Taking a survey joins no job.
pub struct Survey {
    host: Host,
    kernels: Kernels,
    settings: Settings,
}

impl Survey {
    /// Fails if a setting has a bad value.
    pub fn take() -> Result<Self> {
        let (settings, host) = (Settings::from_environment()?, Host::discover()?);
        Ok(Self { kernels: kernels(&host, &settings)?, host, settings })
    }

    /// Fails if a setting has a bad value. It is quicker than a whole survey.
    pub fn check_settings() -> Result<()> {
        Settings::from_environment().map(drop)
    }

    /// Cores, caches, NUMA nodes, binding and CPU quota, in a few lines.
    pub fn hardware(&self) -> String {
        self.host.to_string()
    }

    /// The instruction set that reductions use.
    pub fn instruction_set(&self) -> String {
        self.kernels.isa().to_string()
    }

    /// The name and value of every setting.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        TABLE.iter().zip(&self.settings.values).map(|(setting, value)| (setting.name, &**value))
    }
}

impl fmt::Display for Survey {
    /// Everything, with the providers that libfabric offers, for which it is loaded.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "ripstop {}\n\n{}", env!("CARGO_PKG_VERSION"), self.hardware().trim_end())?;
        writeln!(f, "\nReductions")?;
        writeln!(f, "  instruction set  {}", self.kernels.isa())?;
        writeln!(f, "  piece            {} KiB", self.kernels.piece_bytes() >> 10)?;
        writeln!(f, "  stores bypass the cache above {} KiB", self.kernels.cache_bytes() >> 10)?;

        writeln!(f, "\nBetween hosts")?;
        let providers = ripstop_fabric::providers(self.settings.libfabric.as_deref());
        let providers = providers.map_or_else(|error| error.to_string(), |it| it.to_string());
        providers.lines().try_for_each(|line| writeln!(f, "  {line}"))?;

        writeln!(f, "\nSettings")?;
        let provider = std::env::var("FI_PROVIDER").unwrap_or_else(|_| "(unset)".into());
        let width = TABLE.iter().map(|setting| setting.name.len()).max().unwrap_or_default();
        writeln!(f, "  {:<width$}  {provider}", "FI_PROVIDER")?;
        for ((name, value), setting) in self.settings().zip(TABLE) {
            writeln!(f, "  {name:<width$}  {value:<16} {}", setting.meaning)?;
        }
        self.settings.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}
