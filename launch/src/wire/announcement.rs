//! The line with which a remote agent answers, after whatever the login scripts have printed.

use std::{fmt, io};

use super::acceptor::Address;
use super::messages::AGENT_PROTOCOL;

const BANNER: &str = "ripstop agent, protocol ";
/// Slurm keeps a line whole only up to 1024 bytes.
const MOST_ADDRESSES: usize = 12;

pub(crate) enum Announcement {
    /// The agent speaks over its standard streams.
    OnStreams,
    Listening {
        host: String,
        address: Address,
    },
}

impl Announcement {
    pub(crate) fn listening(host: String, mut address: Address) -> Self {
        address.on_network.truncate(MOST_ADDRESSES);
        Self::Listening { host, address }
    }

    /// `None` for any other line.
    pub(crate) fn read(line: &str) -> io::Result<Option<Self>> {
        let Some(rest) = line.strip_prefix(BANNER) else { return Ok(None) };
        let known = match rest.split(' ').collect::<Vec<_>>()[..] {
            [AGENT_PROTOCOL] => Some(Self::OnStreams),
            [AGENT_PROTOCOL, host, digits] => (hex::decode(digits).ok())
                .and_then(|bytes| postcard::from_bytes(&bytes).ok())
                .map(|address| Self::Listening { host: host.into(), address }),
            _ => None,
        };
        let advice = "it has another version of ripstop; install the same one on every host";
        known.map(Some).ok_or_else(|| io::Error::other(advice))
    }
}

impl fmt::Display for Announcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{BANNER}{AGENT_PROTOCOL}")?;
        let Self::Listening { host, address } = self else { return Ok(()) };
        write!(f, " {host} {}", hex::encode(postcard::to_stdvec(address).map_err(|_| fmt::Error)?))
    }
}
