//! What a spawned job takes over from the first.

use crate::error::Error;
use crate::request::{BindTo, Launch, Output, Readers};
use crate::wire::{Birth, Heritage};

impl Heritage {
    pub(super) fn of(launch: &Launch) -> Self {
        Self {
            environment: launch.environment.clone(),
            hosts: launch.hosts.clone(),
            is_unbound: launch.bind_to == Some(BindTo::None),
            report_bindings: launch.report_bindings,
            remote_shell: launch.remote_shell.clone(),
            fan_out: launch.fan_out,
            host_timeout: launch.host_timeout,
            grace: launch.grace,
            libraries: launch.libraries.clone().map(Into::into),
            preload: launch.preload,
            survive: launch.survive,
            prefix: launch.output.prefix.clone(),
            merges_output: launch.output.merges,
        }
    }
}

impl Birth {
    pub(crate) fn launch(self) -> Result<Launch, Error> {
        let Self { number, programs, port, heritage, load } = self;
        let first = programs.first().ok_or_else(|| Error::Request("no program is named".into()))?;
        let plain = Launch::of(first.clone());
        let prefix = heritage.prefix.map(|pattern| pattern.for_spawned_job(number));
        Ok(Launch {
            programs,
            environment: heritage.environment,
            hosts: heritage.hosts,
            bind_to: heritage.is_unbound.then_some(BindTo::None),
            report_bindings: heritage.report_bindings,
            remote_shell: heritage.remote_shell,
            fan_out: heritage.fan_out,
            host_timeout: heritage.host_timeout,
            grace: heritage.grace,
            libraries: heritage.libraries.map(Into::into),
            preload: heritage.preload,
            survive: heritage.survive,
            readers: Readers::None,
            output: Output { prefix, merges: heritage.merges_output, ..Output::default() },
            parent_port: port,
            load,
            ..plain
        })
    }
}
