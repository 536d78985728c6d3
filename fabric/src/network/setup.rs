//! How the ranks agree on a provider and on interfaces that reach each other.
//!
//! Each step ends in an exchange that carries failures too, so all ranks go on together or stop
//! with the same error.

use std::rc::Rc;
use std::time::Duration;

use ripstop_topology::{Host, HostId};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bulk::{self, Bulk};
use super::congestion::Congestion;
use super::endpoint::{Address, Endpoint};
use super::library::Library;
use super::offer::Offer;
use super::packets::{self, Packets};
use super::routes::{self, Interface, Reach, Site};
use super::{Network, probe, providers};
use crate::{Config, Error, OutOfBand};

/// How long each way through is given: briefly at first, in case a later one is the right one.
const TIMEOUTS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

/// What a rank has to choose from.
#[derive(Serialize, Deserialize)]
struct Card {
    host: [u8; HostId::BYTES],
    provider: String,
    release: String,
    interfaces: Vec<Interface>,
    warnings: Vec<String>,
}

/// What a rank has opened.
#[derive(Serialize, Deserialize)]
struct EndpointInfo {
    /// An index into its card's interfaces.
    interface: usize,
    packets: Vec<u8>,
    bulk: Vec<u8>,
    frame_bytes: usize,
    message_bytes: usize,
}

/// This rank's endpoints on one interface.
struct Endpoints {
    packets: Endpoint<packets::Label>,
    bulk: Endpoint<bulk::Label>,
    offer: Rc<Offer>,
}

/// What every attempt starts from.
struct Setup<'a> {
    oob: &'a dyn OutOfBand,
    key: [u8; 16],
    replaces_bbr: bool,
    offers: Vec<Rc<Offer>>,
    cards: Vec<Card>,
    /// Each rank's host, whether or not the job uses shared memory.
    hosts: Vec<usize>,
}

pub(super) fn agree(
    oob: &dyn OutOfBand,
    host: &Host,
    config: &Config,
    key: [u8; 16],
    one_kernel_namespace: bool,
) -> Result<Network, Error> {
    let setup = Setup::begin(oob, config, key)?;
    let reach = match (setup.offers[0].limits.pins_memory, one_kernel_namespace) {
        (true, _) => Reach::Devices,
        (false, true) => Reach::Loopback,
        (false, false) => Reach::Sockets,
    };
    let choices = setup.choices(host, reach);
    let mut failures = Vec::new();
    for timeout in TIMEOUTS {
        failures.clear();
        let mut tried = Vec::new();
        for &interface in &choices {
            let opened = Endpoints::open(&setup.offers[interface], interface, oob.size());
            let (endpoints, infos) = match exchange(oob, opened) {
                // A last resort that will not open must not hide what was tried before it.
                Err(Error::Network(failure)) if !failures.is_empty() => {
                    failures.push(failure);
                    continue;
                }
                exchanged => exchanged?,
            };
            // Different rules often come to the same interfaces.
            let interfaces: Vec<_> = infos.iter().map(|info| info.interface).collect();
            if tried.contains(&interfaces) {
                continue;
            }
            tried.push(interfaces);
            match setup.attempt(endpoints, infos, timeout)? {
                Ok(network) => return Ok(network),
                Err(failure) => failures.push(failure),
            }
        }
    }
    Err(setup.no_way_through(reach, &failures))
}

impl<'a> Setup<'a> {
    fn begin(oob: &'a dyn OutOfBand, config: &Config, key: [u8; 16]) -> Result<Self, Error> {
        let found = Library::load(config.libfabric.as_deref(), oob.size()).and_then(|library| {
            let offers = providers::choose(library)?;
            let card = Card {
                host: HostId::current()
                    .map_err(|error| Error::Network(error.to_string()))?
                    .to_bytes(),
                provider: offers[0].provider.clone(),
                release: library.release(),
                interfaces: offers.iter().map(|offer| offer.interface.clone()).collect(),
                warnings: providers::warnings(&offers[0]),
            };
            Ok((offers, card))
        });
        let (offers, cards) = exchange(oob, found)?;
        if let Some(rank) = cards.iter().position(|card| card.provider != cards[0].provider) {
            let has = |card: &Card| format!("{} (libfabric {})", card.provider, card.release);
            return Err(Error::Mismatch(format!(
                "the ranks got different libfabric providers: rank 0 has {}, and rank {rank} has \
                 {}. Give all hosts the same libfabric, and set FI_PROVIDER to a provider that \
                 they all have",
                has(&cards[0]),
                has(&cards[rank])
            )));
        }
        let mut numbers = FxHashMap::default();
        let number = |card: &Card| {
            let next = numbers.len();
            *numbers.entry(card.host).or_insert(next)
        };
        let hosts = cards.iter().map(number).collect();
        let replaces_bbr = config.replaces_bbr && !offers[0].limits.pins_memory;
        let offers = offers.into_iter().map(Rc::new).collect();
        Ok(Self { oob, key, replaces_bbr, offers, cards, hosts })
    }

    /// This rank's interface for each attempt.
    fn choices(&self, host: &Host, reach: Reach) -> Vec<usize> {
        let rank = self.oob.rank();
        let sites: Vec<_> = (self.cards.iter().zip(&self.hosts))
            .map(|(card, &host)| Site { host, interfaces: &card.interfaces })
            .collect();
        let rank_on_host = self.hosts[..rank].iter().filter(|&&h| h == self.hosts[rank]).count();
        let choose = |eligible: Vec<usize>| {
            if let [only] = eligible[..] {
                return only;
            }
            let device = |&index: &usize| self.offers[index].interface.device.as_str();
            let nearest = host.nearest_devices(&eligible.iter().map(device).collect::<Vec<_>>());
            eligible[routes::spread(&nearest, rank_on_host)]
        };
        routes::attempts(&sites, rank, reach).into_iter().map(choose).collect()
    }

    /// Finishes opening the network, unless some rank cannot reach another this way.
    fn attempt(
        &self,
        Endpoints { mut packets, bulk, offer }: Endpoints,
        infos: Vec<EndpointInfo>,
        timeout: Duration,
    ) -> Result<Result<Network, String>, Error> {
        let (rank, key) = (self.oob.rank(), self.key);
        let least = |of: fn(&EndpointInfo) -> usize| infos.iter().map(of).min().unwrap_or(0);
        let spans_hosts = self.hosts.iter().any(|&host| host != 0);
        let partners = if spans_hosts { probe::partners(&self.hosts, rank) } else { Vec::new() };

        let addresses: Result<Vec<Address>, _> =
            infos.iter().map(|info| packets.insert(&info.packets)).collect();
        let opened = addresses.and_then(|addresses| {
            Ok(match probe::handshake(packets, &addresses, &partners, (rank, key), timeout) {
                Err(unreached) => (None, Some(unreached)),
                Ok(endpoint) => {
                    let frame = least(|info| info.frame_bytes);
                    let inject = offer.limits.inject_bytes;
                    (Some(Packets::new(endpoint, addresses, rank, key, frame, inject)?), None)
                }
            })
        });
        let (packets, unreached) = exchange(self.oob, opened)?;

        let broken = unreached.iter().enumerate().find_map(|(from, &to)| Some((from, to?)));
        let at = |rank: usize| &self.cards[rank].interfaces[infos[rank].interface];
        if let Some((from, to)) = broken {
            return Ok(Err(format!("rank {from} on {} to rank {to} on {}", at(from), at(to))));
        }
        let message_bytes = least(|info| info.message_bytes);
        let endpoints = infos.iter().flat_map(|it| [&it.packets[..], &it.bulk[..]]);
        let congestion = self.replaces_bbr.then(|| Congestion::replacing_bbr(endpoints)).flatten();
        let names = infos.into_iter().map(|info| info.bulk).collect();
        // Hosts mostly have the same things to say, so the first that has any speaks for all.
        let mut warnings = self.cards.iter().map(|card| &card.warnings);
        Ok(Ok(Network {
            packets: packets.expect("this rank reached its partners"),
            provider: offer.provider.clone(),
            device: offer.interface.device.clone(),
            bulk: Bulk::new(offer, bulk, names, key, message_bytes),
            congestion,
            polls: 0,
            warnings: warnings.find(|warnings| !warnings.is_empty()).cloned().unwrap_or_default(),
        }))
    }

    fn no_way_through(&self, reach: Reach, failures: &[String]) -> Error {
        let provider = &self.cards[0].provider;
        let has = |rank: usize| {
            let interfaces = self.cards[rank].interfaces.iter().map(Interface::to_string);
            format!("rank {rank} has {}", interfaces.collect::<Vec<_>>().join(", "))
        };
        if reach == Reach::Loopback {
            return Error::Network(format!(
                "a job on one host uses only the loopback interface, which {provider} does not \
                 offer: {}. Bring it up, and unset FI_TCP_IFACE",
                has(0)
            ));
        }
        let found = if failures.is_empty() {
            let fewest = (1..self.cards.len())
                .min_by_key(|&rank| (self.hosts[rank] == 0, self.cards[rank].interfaces.len()));
            format!("None was fit to try: {}; {}", has(0), has(fewest.unwrap_or(0)))
        } else {
            format!("Tried {}", failures.join("; "))
        };
        Error::Network(format!(
            "no interface reaches all hosts over {provider}. {found}. Check routes and firewalls, \
             or choose with FI_PROVIDER and FI_TCP_IFACE, FI_VERBS_IFACE or FI_EFA_IFACE"
        ))
    }
}

impl Endpoints {
    fn open(
        offer: &Rc<Offer>,
        interface: usize,
        ranks: usize,
    ) -> Result<(Self, EndpointInfo), Error> {
        let (packets, bulk) = (Endpoint::open(offer, ranks)?, Endpoint::open(offer, ranks)?);
        let info = EndpointInfo {
            interface,
            packets: packets.name()?,
            bulk: bulk.name()?,
            frame_bytes: packets::frame_bytes(&offer.limits, ranks),
            message_bytes: offer.limits.message_bytes,
        };
        Ok((Self { packets, bulk, offer: Rc::clone(offer) }, info))
    }
}

/// Keeps the first half of `outcome` and gathers the second from all ranks, or else returns the
/// error of the lowest rank that has one.
fn exchange<Kept, Shared: Serialize + DeserializeOwned>(
    oob: &dyn OutOfBand,
    outcome: Result<(Kept, Shared), Error>,
) -> Result<(Kept, Vec<Shared>), Error> {
    let mine = outcome.as_ref().map(|(_, shared)| shared).map_err(Error::to_string);
    let mine = postcard::to_stdvec(&mine).expect("it is plain data");
    let read = |(peer, bytes): (usize, &Vec<u8>)| {
        postcard::from_bytes::<Result<Shared, String>>(bytes)
            .map_err(|_| Error::Malformed { peer, what: "an unreadable address" })?
            .map_err(|why| Error::Network(format!("on rank {peer}, {why}")))
    };
    let all = oob.allgather(&mine).map_err(Error::OutOfBand)?;
    let all = all.iter().enumerate().map(read).collect::<Result<_, _>>()?;
    Ok((outcome?.0, all))
}
