//! Host files and host lists.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::{numbered_lines, quoted, read_text};
use crate::error::Error;

/// The most ranks that a job, and the most slots that a host, may have.
pub(super) const MAX_RANKS: usize = 1 << 20;
pub(super) const MAX_NAME_BYTES: usize = 255;

/// The hosts of a job, in order, each with its slots: the number of ranks that it is meant to take.
///
/// It is parsed from a list such as `a,b:4`, or [read](Self::read) from a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hosts(pub(crate) Vec<Host>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Host {
    /// As the remote shell takes it, so perhaps with a user in front.
    pub(crate) name: String,
    pub(crate) slots: usize,
    /// The most ranks that it may be given.
    pub(crate) max_slots: Option<usize>,
}

impl Hosts {
    /// Reads a host file in Open MPI's form (`a slots=4`), MPICH's (`a:4`) or PBS's (a line for
    /// each slot).
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&read_text("host file", path)?)
            .map_err(|(line, problem)| Error::in_file(path, line, problem))
    }

    /// An error comes with its line's number, if it has one.
    fn parse(text: &str) -> Result<Self, (Option<usize>, String)> {
        let mut hosts = Vec::new();
        for (number, line) in numbered_lines(text) {
            parse_line(line, &mut hosts).map_err(|problem| (Some(number), problem))?;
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
            let mut interfaces = if_addrs::get_if_addrs().into_iter().flatten();
            return address.is_loopback() || interfaces.any(|interface| interface.ip() == address);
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
pub(super) fn checked_name(name: &str) -> Result<&str, String> {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn read(bytes: &[u8]) -> Result<Vec<(String, usize)>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let hosts = Hosts::read(file.path()).map_err(|error| error.to_string())?;
        Ok(hosts.0.into_iter().map(|host| (host.name, host.slots)).collect())
    }

    #[test]
    fn every_form_gives_the_same_hosts() {
        let utf16: Vec<u8> =
            "\u{feff}a:2\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms: [&[u8]; 9] = [
            b"a slots=2 max-slots=4\nb slots=1\n",
            b"a:2 ifhn=a-ib\nb:1",
            b"a\nb\nA\n",
            b"\xef\xbb\xbf# caf\xe9\r\n\r\n  a\tSlots = 2  # big\r\nb \r\n",
            b"a : 2\rb\r",
            b"a 2\nb 1\n",
            b"a max_slots=2\nb\n",
            b"a:2, b,",
            &utf16,
        ];
        for form in forms {
            assert_eq!(
                read(form).unwrap(),
                [("a".into(), 2), ("b".into(), 1)],
                "{}",
                form.escape_ascii()
            );
        }
    }

    #[test]
    fn users_and_addresses_are_kept() {
        let hosts = read(b"me@a:2\nb user=you\n2001:db8::1\n[2001:db8::2]:3\n192.0.2.1:4").unwrap();
        let expected =
            [("me@a", 2), ("you@b", 1), ("2001:db8::1", 1), ("2001:db8::2", 3), ("192.0.2.1", 4)];
        assert_eq!(hosts, expected.map(|(name, slots)| (name.into(), slots)));
    }

    #[test]
    fn mistakes_are_named_with_their_line() {
        for (text, expected) in [
            ("a\n\nb slots=two", "line 3: \"two\" is not a number"),
            ("a b", "line 1: \"b\" is not a number"),
            ("a,4", "\"4\" is not a host name"),
            ("a:2 slots=3", "both 2 and 3 slots"),
            ("a slots=99999999", "from 0 to 1048576"),
            ("a slots=3 max_slots=2", "more slots than"),
            ("a cores=3", "\"cores=3\" is not understood"),
            ("-oProxyCommand", "is not a host name"),
            ("# nothing\n", "names no host"),
        ] {
            let error = read(text.as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{text:?} gave {error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_gives_harmless_names_or_an_error(
            text in "([a-c0-9]{1,3}|[-:=@,# \\[\\]\r\n;$]|slots|user|max_slots|\\PC){0,12}",
        ) {
            for Host { name, slots, max_slots } in Hosts::parse(&text).unwrap_or_default().0 {
                prop_assert!(!name.is_empty() && !name.starts_with('-') && !name.contains("@-"));
                prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:".contains(c)));
                prop_assert!(max_slots.is_none_or(|max| max >= slots));
            }
        }

        #[test]
        fn no_slot_is_lost_in_any_mix_of_forms(
            lines in prop::collection::vec(
                ("[a-c]( ?: ?|\tslots ?= ?| )", 0..9usize, " ?(#[ -~]*)?\r?\n\n?"),
                1..8,
            ),
        ) {
            let text = lines.iter().map(|(start, slots, end)| format!("{start}{slots}{end}"));
            let hosts = Hosts::parse(&text.collect::<String>()).unwrap();
            let total: usize = hosts.0.iter().map(|host| host.slots).sum();
            prop_assert_eq!(total, lines.iter().map(|line| line.1).sum::<usize>());
        }
    }
}
