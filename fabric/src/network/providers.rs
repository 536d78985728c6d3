//! Choosing a provider, and listing them for the user.

use std::path::Path;
use std::{fmt, iter};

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
    let found = all.iter().map(describe).collect();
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

/// The offers of each provider in order of preference, of which none is empty. libfabric itself
/// hides the providers that `FI_PROVIDER` rules out; any other than the usual four is used only if
/// named there.
pub(super) fn candidates(library: Library) -> impl Iterator<Item = Vec<Offer>> {
    let find = move |wanted| Some(Offer::find(library, wanted)).filter(|offers| !offers.is_empty());
    let efa = iter::once_with(move || find(Wanted::EFA).and_then(keep_named_efa_devices));
    let usual = efa.chain([Wanted::CXI, Wanted::VERBS, Wanted::TCP].into_iter().map(find));
    let named = iter::once_with(move || {
        named_provider().and_then(|_| find(Wanted::ANY).or_else(|| find(Wanted::ANY_WITHOUT_READS)))
    });
    // Asked for nothing by name, libfabric would offer again what has been tried or left out.
    let is_usual =
        |name: &str| ["efa", "cxi", "verbs;ofi_rxm", "tcp", "tcp;ofi_rxm"].contains(&name);
    usual.flatten().chain(named.flatten().filter(move |offers| !is_usual(&offers[0].provider)))
}

/// Obeys `FI_EFA_IFACE`, which libfabric itself does only from version 2.
fn keep_named_efa_devices(mut offers: Vec<Offer>) -> Option<Vec<Offer>> {
    if let Ok(names) = std::env::var("FI_EFA_IFACE")
        && names != "all"
    {
        offers.retain(|offer| names.split(',').any(|name| name == offer.interface.device));
    }
    Some(offers).filter(|offers| !offers.is_empty())
}

fn named_provider() -> Option<String> {
    let name = std::env::var_os("FI_PROVIDER").filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().into_owned())
}

pub(super) fn none_found(library: Library) -> Error {
    let release = library.release();
    Error::Network(match named_provider() {
        Some(name) => format!(
            "FI_PROVIDER={name} names no provider of libfabric {release} that can carry reliable \
             messages on this host. Unset it, or choose from cxi, efa, verbs and tcp; `ripstop info` \
             lists those that work here"
        ),
        None => format!(
            "libfabric {release} finds no network for cxi, efa, verbs or tcp on this host. Check \
             that an interface is up, and that FI_TCP_IFACE, if set, names it"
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
    let classes = ["/sys/class/infiniband", "/sys/class/cxi"].map(std::fs::read_dir);
    let entries = classes.into_iter().flatten().flatten().flatten();
    let mut devices: Vec<_> =
        entries.map(|entry| entry.file_name().display().to_string()).collect();
    devices.sort();
    let cause = memlock::advice().unwrap_or_else(|| {
        "check that the port is up and has an IP address, and that libfabric was built with its \
         provider: verbs, efa or cxi"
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
