//! Host files and host lists.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, Ipv6Addr, UdpSocket};
use std::path::Path;
use std::str::FromStr;

use super::MAX_RANKS;
use crate::error::{Attempt, Error};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_NAME_BYTES: usize = 255;

/// The hosts of a job, in order, each with its slots: the number of ranks that it is meant to take.
///
/// It is parsed from a list such as `a,b:4`, or [read](Self::read) from a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts(pub(crate) Vec<Host>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    /// As the remote shell takes it, so perhaps with a user in front.
    pub(crate) name: String,
    pub(crate) slots: usize,
    /// The most ranks that it may be given.
    pub(crate) max_slots: Option<usize>,
}

impl Hosts {
    /// Reads a host file in Open MPI's form (`a slots=4`), MPICH's (`a:4`) or PBS's (a line for each slot).
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .to(format!("read the host file {}", path.display()))?;
        let place = path.display().to_string();
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::Hosts {
                place,
                problem: format!("a host file has at most {} MiB", MAX_FILE_BYTES >> 20),
            });
        }
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|(line, problem)| Error::Hosts {
            place: line.map_or(place.clone(), |line| format!("{place}, line {line}")),
            problem,
        })
    }

    /// An error comes with its line's number, if it has one.
    fn parse(text: &str) -> Result<Self, (Option<usize>, String)> {
        let mut hosts = Vec::new();
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let line = line.split('#').next().unwrap_or_default();
            parse_line(line, &mut hosts).map_err(|problem| (Some(index + 1), problem))?;
        }
        if hosts.is_empty() {
            return Err((None, "it names no host".into()));
        }
        Ok(hosts.into_iter().collect())
    }
}

impl FromStr for Hosts {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        Self::parse(list).map_err(|(_, problem)| problem)
    }
}

impl FromIterator<Host> for Hosts {
    /// A host that is named again gains slots.
    fn from_iter<I: IntoIterator<Item = Host>>(mentions: I) -> Self {
        let mut hosts: Vec<Host> = Vec::new();
        let mut indexes = HashMap::new();
        for mention in mentions {
            let index = *indexes.entry(mention.name.to_ascii_lowercase()).or_insert(hosts.len());
            match hosts.get_mut(index) {
                Some(host) => {
                    host.slots += mention.slots;
                    host.max_slots = host.max_slots.zip(mention.max_slots).map(|(a, b)| a + b);
                }
                None => hosts.push(mention),
            }
        }
        Self(hosts)
    }
}

impl FromIterator<Hosts> for Hosts {
    fn from_iter<I: IntoIterator<Item = Hosts>>(lists: I) -> Self {
        lists.into_iter().flat_map(|list| list.0).collect()
    }
}

impl Host {
    /// Whether this is the host called `own_name` that the launcher runs on. No name is looked up,
    /// since a slow name server would hold up every job.
    pub(crate) fn is_local(&self, own_name: &str) -> bool {
        if let Ok(address) = self.name.parse::<IpAddr>() {
            return UdpSocket::bind((address, 0)).is_ok();
        }
        let is_short_for = |short: &str, long: &str| {
            long.split('.').next().is_some_and(|s| s.eq_ignore_ascii_case(short))
        };
        self.name.eq_ignore_ascii_case("localhost")
            || self.name.eq_ignore_ascii_case(own_name)
            || is_short_for(&self.name, own_name)
            || is_short_for(own_name, &self.name)
    }
}

/// A line holds entries with commas between them, and blanks may surround `=` and `:`.
fn parse_line(line: &str, hosts: &mut Vec<Host>) -> Result<(), String> {
    let tighten =
        |text: &str, sign: &str| text.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
    for entry in tighten(&tighten(line, "="), ":").split(',') {
        let mut words = entry.split_whitespace();
        if let Some(first) = words.next() {
            hosts.push(parse_entry(first, words)?);
        }
    }
    Ok(())
}

fn parse_entry<'a>(first: &str, attributes: impl Iterator<Item = &'a str>) -> Result<Host, String> {
    let (name, slots) = split_count(first);
    let mut name = checked_name(name)?.to_owned();
    let mut slots = slots.map(parse_count).transpose()?;
    let mut max_slots = None;
    for attribute in attributes {
        // Grid Engine and LAM users write a bare count.
        let (key, value) = attribute.split_once('=').unwrap_or(("slots", attribute));
        match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "slot" | "cpu" | "cpus" | "count" | "np" => {
                let count = parse_count(value)?;
                if let Some(earlier) = slots.replace(count).filter(|&earlier| earlier != count) {
                    return Err(format!(
                        "{name} is given both {earlier} and {count} slots; keep one count"
                    ));
                }
            }
            "max_slots" | "slots_max" => max_slots = Some(parse_count(value)?),
            "user" | "username" => name = checked_name(&format!("{value}@{name}"))?.to_owned(),
            // MPICH's choice of interface, which ripstop makes by trying them.
            "ifhn" => {}
            _ => {
                return Err(format!(
                    "{} is not understood; use slots=N, max_slots=N or user=NAME",
                    quoted(attribute)
                ));
            }
        }
    }
    let slots = slots.or(max_slots).unwrap_or(1);
    if max_slots.is_some_and(|max| max < slots) {
        return Err(format!("{name} has more slots than its max_slots"));
    }
    Ok(Host { name, slots, max_slots })
}

/// Splits `host:4`. An IPv6 address takes a count only from within brackets.
fn split_count(word: &str) -> (&str, Option<&str>) {
    if word.parse::<Ipv6Addr>().is_ok() {
        return (word, None);
    }
    let (name, count) = match word.rsplit_once(':') {
        Some((name, count)) if !word.ends_with(']') => (name, Some(count)),
        _ => (word, None),
    };
    (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), count)
}

/// Refuses whatever a remote shell could take for an option or a command.
fn checked_name(name: &str) -> Result<&str, String> {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let (user, host) = name.split_once('@').map_or((None, name), |(user, host)| (Some(user), host));
    // A bare number is a count that has lost its host, although ssh would take it for an address.
    let is_host = is_plain(host) && !host.bytes().all(|byte| byte.is_ascii_digit())
        || host.parse::<Ipv6Addr>().is_ok();
    if is_host && user.is_none_or(is_plain) && name.len() <= MAX_NAME_BYTES {
        Ok(name)
    } else {
        Err(format!("{} is not a host name; write NAME, NAME:4 or NAME slots=4", quoted(name)))
    }
}

fn parse_count(word: &str) -> Result<usize, String> {
    word.parse().ok().filter(|&count| count <= MAX_RANKS).ok_or_else(|| {
        format!(
            "{} is not a number of slots from 0 to {MAX_RANKS}; give each host a line of its own",
            quoted(word)
        )
    })
}

/// Enough of a word to find it by, with nothing in it that a terminal would act on.
fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(60).collect::<String>())
}
