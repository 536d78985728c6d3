//! Open MPI's rankfiles, which give each rank its host and cores: `rank 0=node1 slot=1:0-2`.

use std::collections::BTreeMap;
use std::path::Path;

use super::hosts::{Host, Hosts, checked_name};
use super::pin::Pin;
use super::text::{numbered_lines, quoted, read_text};
use crate::error::Error;

/// Each rank's host and cores, from rank 0. A host `+n2` is the third of `hosts`.
pub(super) fn read(path: &Path, hosts: Option<&Hosts>) -> Result<Vec<(Host, Pin)>, Error> {
    let mut ranks = BTreeMap::new();
    for (number, line) in numbered_lines(&read_text("rankfile", path)?) {
        let mistake = |problem| Error::in_file(path, Some(number), problem);
        let (rank, host, pin) = parse_line(line, hosts).map_err(mistake)?;
        if ranks.insert(rank, (host, pin)).is_some() {
            return Err(mistake(format!("rank {rank} has a line already")));
        }
    }
    match (0..ranks.len().max(1)).find(|rank| !ranks.contains_key(rank)) {
        Some(rank) => Err(Error::in_file(path, None, format!("it has no line for rank {rank}"))),
        None => Ok(ranks.into_values().collect()),
    }
}

fn parse_line(line: &str, hosts: Option<&Hosts>) -> Result<(usize, Host, Pin), String> {
    let malformed = || format!("{} is not of the form `rank 0=HOST slot=0-3`", quoted(line));
    let spaced = line.replace('=', " = ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let (rank, name, slots) = match &words[..] {
        ["rank", rank, "=", name] => (rank, name, "*".into()),
        ["rank", rank, "=", name, "slot" | "slots", "=", slots @ ..] => {
            (rank, name, slots.concat())
        }
        _ => return Err(malformed()),
    };
    let host = match name.strip_prefix("+n") {
        Some(index) => (index.parse::<usize>().ok())
            .and_then(|index| hosts?.0.get(index).cloned())
            .ok_or_else(|| format!("{} is not among the job's hosts; see --host", quoted(name)))?,
        None => Host { name: checked_name(name)?.into(), slots: 1, max_slots: None },
    };
    Ok((rank.parse().map_err(|_| malformed())?, host, Pin::of_slots(&slots)?))
}
