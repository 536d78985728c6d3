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
    name: Vec<u8>,
    frame_bytes: usize,
    /// The longest read, or zero.
    read_bytes: usize,
    is_read_by_device: bool,
    survives: bool,
}

/// The interfaces that a rank may use in one attempt, and the one that it takes for its packets.
struct Choice {
    eligible: Vec<usize>,
    interface: usize,
}

/// What every attempt starts from.
struct Setup<'a> {
    oob: &'a dyn OutOfBand,
    key: [u8; 16],
    config: &'a Config,
    spans_hosts: bool,
    reach: Reach,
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
    let library = Library::load(config.libfabric.as_deref(), oob.size());
    let mut candidates = library.clone().into_iter().flat_map(providers::candidates);
    // The providers that reached nobody, and what was tried on each.
    let mut dead_ends: Vec<String> = Vec::new();
    loop {
        let found = library
            .clone()
            .and_then(|library| candidates.next().ok_or_else(|| providers::none_found(library)));
        let setup = match Setup::begin(oob, config, key, found, one_kernel_namespace) {
            Err(_) if !dead_ends.is_empty() => break,
            begun => begun?,
        };
        match setup.search(host)? {
            Ok(mut network) => {
                let provider = &network.provider;
                let slower =
                    |why| format!("using {provider}, which may be far slower, since {why}");
                network.warnings =
                    dead_ends.first().map_or(network.warnings, |why| vec![slower(why)]);
                return Ok(network);
            }
            Err(why) => dead_ends.push(why),
        }
    }
    Err(Error::Network(dead_ends.join(". Then ")))
}

impl<'a> Setup<'a> {
    fn begin(
        oob: &'a dyn OutOfBand,
        config: &'a Config,
        key: [u8; 16],
        offers: Result<Vec<Offer>, Error>,
        one_kernel_namespace: bool,
    ) -> Result<Self, Error> {
        let found = offers.and_then(|offers| {
            let card = Card {
                host: HostId::current()
                    .map_err(|error| Error::Network(error.to_string()))?
                    .to_bytes(),
                provider: offers[0].provider.clone(),
                release: offers[0].library().release(),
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
        let reach = match (offers[0].limits.pins_memory, one_kernel_namespace) {
            (true, _) => Reach::Devices,
            (false, true) => Reach::Loopback,
            (false, false) => Reach::Sockets,
        };
        let offers = offers.into_iter().map(Rc::new).collect();
        Ok(Self {
            oob,
            key,
            config,
            spans_hosts: !one_kernel_namespace,
            reach,
            offers,
            cards,
            hosts,
        })
    }

    /// Tries each way through, or says why this provider has none.
    fn search(&self, host: &Host) -> Result<Result<Network, String>, Error> {
        let mut failures = Vec::new();
        for timeout in TIMEOUTS {
            failures.clear();
            let mut tried = Vec::new();
            for choice in self.choices(host) {
                let (endpoint, infos) = match exchange(self.oob, self.open(choice.interface)) {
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
                match self.attempt(endpoint, &choice, &infos, timeout)? {
                    Ok(network) => return Ok(Ok(network)),
                    Err(failure) => failures.push(failure),
                }
            }
        }
        Ok(Err(self.no_way_through(&failures)))
    }

    /// This rank's choice for each attempt.
    fn choices(&self, host: &Host) -> impl Iterator<Item = Choice> {
        let rank = self.oob.rank();
        let sites: Vec<_> = (self.cards.iter().zip(&self.hosts))
            .map(|(card, &host)| Site { host, interfaces: &card.interfaces })
            .collect();
        let choose = move |eligible: Vec<usize>| {
            let device = |&index: &usize| self.offers[index].interface.device.as_str();
            let nearest = host.nearest_devices(&eligible.iter().map(device).collect::<Vec<_>>());
            Choice { interface: eligible[routes::spread(&nearest, self.rank_on_host())], eligible }
        };
        routes::attempts(&sites, rank, self.reach).into_iter().map(choose)
    }

    fn neighbours(&self) -> impl Iterator<Item = usize> {
        (0..self.hosts.len()).filter(|&rank| self.hosts[rank] == self.hosts[self.oob.rank()])
    }

    fn rank_on_host(&self) -> usize {
        self.neighbours().take_while(|&rank| rank < self.oob.rank()).count()
    }

    fn open(&self, interface: usize) -> Result<(Endpoint, EndpointInfo), Error> {
        let (offer, ranks) = (&self.offers[interface], self.oob.size());
        let endpoint = Endpoint::open(offer, ranks)?;
        let info = EndpointInfo {
            interface,
            name: endpoint.name()?,
            frame_bytes: packets::frame_bytes(&offer.limits, ranks),
            read_bytes: if offer.limits.reads { offer.limits.message_bytes } else { 0 },
            is_read_by_device: endpoint.is_read_by_device(),
            survives: self.config.survives,
        };
        Ok((endpoint, info))
    }

    /// Finishes opening the network, unless some rank cannot reach another this way.
    fn attempt(
        &self,
        mut endpoint: Endpoint,
        choice: &Choice,
        infos: &[EndpointInfo],
        timeout: Duration,
    ) -> Result<Result<Network, String>, Error> {
        let rank = self.oob.rank();
        let partners =
            if self.spans_hosts { probe::partners(&self.hosts, rank) } else { Vec::new() };

        let addresses: Result<Vec<Address>, _> =
            infos.iter().map(|info| endpoint.insert(&info.name)).collect();
        let opened = addresses.and_then(|addresses| {
            match probe::handshake(endpoint, &addresses, &partners, (rank, self.key), timeout) {
                Err(unreached) => Ok((None, Some(unreached))),
                Ok(endpoint) => {
                    Ok((Some(self.assemble(endpoint, addresses, choice, infos)?), None))
                }
            }
        });
        let (network, unreached) = exchange(self.oob, opened)?;

        let broken = unreached.iter().enumerate().find_map(|(from, &to)| Some((from, to?)));
        let at = |rank| self.interface(infos, rank);
        Ok(match broken {
            Some((from, to)) => {
                Err(format!("rank {from} on {} to rank {to} on {}", at(from), at(to)))
            }
            None => Ok(network.expect("this rank reached its partners")),
        })
    }

    fn assemble(
        &self,
        endpoint: Endpoint,
        addresses: Vec<Address>,
        choice: &Choice,
        infos: &[EndpointInfo],
    ) -> Result<Network, Error> {
        let least = |of: fn(&EndpointInfo) -> usize| infos.iter().map(of).min().unwrap_or(0);
        let frame_bytes = least(|info| info.frame_bytes);
        let mut packets =
            Packets::new(endpoint, addresses, self.oob.rank(), self.key, frame_bytes)?;
        let terms = bulk::Terms {
            ranks: infos.len(),
            read_bytes: least(|info| info.read_bytes),
            is_read_by_device: infos.iter().all(|info| info.is_read_by_device),
            survives: infos.iter().any(|info| info.survives),
        };
        let bulk = Bulk::new(&mut packets, self.rails(choice, infos), terms, self.oob.adopt())?;
        let replaces_bbr = self.config.replaces_bbr && self.reach != Reach::Devices;
        let names = infos.iter().map(|info| &info.name[..]);
        // Hosts mostly have the same things to say, so the first that has any speaks for all.
        let mut warnings = self.cards.iter().map(|card| &card.warnings);
        Ok(Network {
            packets,
            bulk,
            controls: Vec::new(),
            congestion: replaces_bbr.then(|| Congestion::replacing_bbr(names)).flatten(),
            provider: self.cards[0].provider.clone(),
            device: self.offers[choice.interface].interface.device.clone(),
            polls: 0,
            warnings: warnings.find(|warnings| !warnings.is_empty()).cloned().unwrap_or_default(),
        })
    }

    /// This rank's own device, and then its part of those that no rank of its host has taken.
    fn rails(&self, choice: &Choice, infos: &[EndpointInfo]) -> Vec<Rc<Offer>> {
        let mine = &self.cards[self.oob.rank()].interfaces;
        let taken: Vec<_> = self.neighbours().map(|rank| self.interface(infos, rank)).collect();
        let spare = (self.reach == Reach::Devices)
            .then(|| routes::spare(mine, &choice.eligible, &taken, self.rank_on_host()));
        let all = [choice.interface].into_iter().chain(spare.into_iter().flatten());
        all.map(|index| Rc::clone(&self.offers[index])).collect()
    }

    fn interface(&self, infos: &[EndpointInfo], rank: usize) -> &Interface {
        &self.cards[rank].interfaces[infos[rank].interface]
    }

    fn no_way_through(&self, failures: &[String]) -> String {
        let provider = &self.cards[0].provider;
        let has = |rank: usize| {
            let interfaces = self.cards[rank].interfaces.iter().map(Interface::to_string);
            format!("rank {rank} has {}", interfaces.collect::<Vec<_>>().join(", "))
        };
        if self.reach == Reach::Loopback {
            return format!(
                "a job on one host uses only the loopback interface, which {provider} does not \
                 offer: {}. Bring it up, and unset FI_TCP_IFACE",
                has(0)
            );
        }
        let found = if failures.is_empty() {
            let fewest = (1..self.cards.len())
                .min_by_key(|&rank| (self.hosts[rank] == 0, self.cards[rank].interfaces.len()));
            format!("None was fit to try: {}; {}", has(0), has(fewest.unwrap_or(0)))
        } else {
            format!("Tried {}", failures.join("; "))
        };
        format!(
            "no interface reaches all hosts over {provider}. {found}. Check routes and firewalls, \
             or choose with FI_PROVIDER and FI_TCP_IFACE, FI_VERBS_IFACE or FI_EFA_IFACE"
        )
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
