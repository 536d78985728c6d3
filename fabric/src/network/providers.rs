//! Choosing a provider, and listing them for the user.

use std::fmt;
use std::path::Path;

use super::library::Library;
use super::memlock;
use super::offer::{Offer, Wanted};
use crate::Error;

/// The providers that libfabric offers on this host, best first.
#[derive(Clone, Debug)]
pub struct Providers {
    release: String,
    /// Each provider's name and interfaces.
    found: Vec<(String, Vec<String>)>,
    warnings: Vec<String>,
}

/// Loads `libfabric`, or else the system's, and lists what a job would choose from.
pub fn providers(libfabric: Option<&Path>) -> Result<Providers, Error> {
    let library = Library::load(libfabric, 1)?;
    let all: Vec<_> = candidates(library).collect();
    let best = all.first().ok_or_else(|| none_found(library))?;
    let describe = |offers: &Vec<Offer>| {
        let interfaces = offers.iter().map(|offer| offer.interface.to_string()).collect();
        (offers[0].provider.clone(), interfaces)
    };
    let mut found: Vec<_> = all.iter().map(describe).collect();
    found.dedup();
    Ok(Providers { release: library.release(), found, warnings: warnings(&best[0]) })
}

impl fmt::Display for Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "libfabric {}", self.release)?;
        for (place, (name, interfaces)) in self.found.iter().enumerate() {
            let chosen = if place == 0 { " (chosen)" } else { "" };
            write!(f, "\n{name}{chosen}: {}", interfaces.join(", "))?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}

/// The best provider's offers, of which there is at least one.
pub(super) fn choose(library: Library) -> Result<Vec<Offer>, Error> {
    candidates(library).next().ok_or_else(|| none_found(library))
}

/// The offers of each provider in order of preference. libfabric itself hides the providers that
/// `FI_PROVIDER` rules out; any other than the usual three is used only if named there.
fn candidates(library: Library) -> impl Iterator<Item = Vec<Offer>> {
    let named = named_provider().map(|_| Wanted::ANY);
    [Wanted::EFA, Wanted::VERBS, Wanted::TCP]
        .into_iter()
        .chain(named)
        .map(move |wanted| Offer::find(library, wanted))
        .filter(|offers| !offers.is_empty())
}

fn named_provider() -> Option<String> {
    let name = std::env::var_os("FI_PROVIDER").filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().into_owned())
}

fn none_found(library: Library) -> Error {
    let release = library.release();
    Error::Network(match named_provider() {
        Some(name) => format!(
            "FI_PROVIDER={name} names no provider of libfabric {release} that can carry reliable \
             messages on this host. Unset it, or choose from efa, verbs and tcp; `ripstop info` \
             lists those that work here"
        ),
        None => format!(
            "libfabric {release} finds no network for efa, verbs or tcp on this host. Check that \
             an interface is up, and that FI_TCP_IFACE, if set, names it"
        ),
    })
}

/// What the user should know about running on `offer`.
pub(super) fn warnings(offer: &Offer) -> Vec<String> {
    let warning = match offer.limits.pins_memory {
        true => memlock::advice(),
        false => unused_rdma(offer),
    };
    warning.into_iter().collect()
}

fn unused_rdma(offer: &Offer) -> Option<String> {
    if named_provider().is_some() {
        return None;
    }
    let entries = std::fs::read_dir("/sys/class/infiniband").ok()?.flatten();
    let mut devices: Vec<_> =
        entries.map(|entry| entry.file_name().display().to_string()).collect();
    devices.sort();
    let cause = memlock::advice().unwrap_or_else(|| {
        "check that the port is up and has an IP address, and that libfabric was built with verbs \
         or efa"
            .into()
    });
    (!devices.is_empty()).then(|| {
        format!(
            "using {} although this host has the RDMA device {}, which libfabric does not offer: \
             {cause}. FI_PROVIDER=tcp silences this",
            offer.provider,
            devices.join(", ")
        )
    })
}
