//! Which partitioned send belongs to which receive. The receiver decides, once for each.
//!
//! A send is *announced* as it is prepared, so both sides' requests of one tag stand in line in that
//! order. Its *fate* follows: a greeting when it first starts, or an empty one if it is freed
//! before. The two lines pair off from the front, except that a request which has been started passes
//! over one which never will be. So it does not matter whether the latter was meant to have a partner.

use std::collections::VecDeque;
use std::sync::LazyLock;

use ripstop_fabric::{Context, Span};
use rustc_hash::FxHashMap;

use super::wire::Wire;
use crate::Result;
use crate::communicator::FIRST_PARTITIONED_TAG;
use crate::progress::Guarded;

/// This rank's context, the sender's rank and the tag.
type Key = (Context, usize, u32);

static LINES: LazyLock<Guarded<FxHashMap<Key, Lines>>> = LazyLock::new(Guarded::default);

/// The requests that have not been paired.
#[derive(Default)]
struct Lines {
    /// The tag of each one's greeting.
    sends: VecDeque<u64>,
    receives: VecDeque<(Ticket, Fate)>,
    issued: u64,
}

/// A receive's place in its line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(u64);

#[derive(Clone, Copy)]
pub(super) enum Fate {
    Open,
    Started,
    Withdrawn,
}

/// Puts a send in line, whose greeting will have the tag `greeting`.
pub(super) fn announce(wire: &mut Wire, greeting: u64) -> Result<()> {
    wire.send_nothing(announcement(wire), greeting)
}

/// Puts a receive in line.
pub(super) fn enlist(wire: &mut Wire) -> Result<Ticket> {
    with_lines(wire, |lines, _| {
        lines.issued += 1;
        lines.receives.push_back((Ticket(lines.issued), Fate::Open));
        Ok(Ticket(lines.issued))
    })
}

/// Records a receive's fate. If it has started and so has its send, it leaves the line with the tag
/// of that one's greeting.
pub(super) fn settle(wire: &mut Wire, ticket: Ticket, fate: Fate) -> Result<Option<u64>> {
    with_lines(wire, |lines, wire| {
        lines.receives.iter_mut().filter(|it| it.0 == ticket).for_each(|it| it.1 = fate);
        while let Some(greeting) = take(wire, announcement(wire))? {
            lines.sends.push_back(greeting);
        }
        lines.pair(wire, ticket)
    })
}

impl Lines {
    fn pair(&mut self, wire: &mut Wire, wanted: Ticket) -> Result<Option<u64>> {
        use Fate::{Open, Started, Withdrawn};
        let mut place = 0;
        while let Some(&greeting) = self.sends.get(place)
            && let Some(&(ticket, of_receive)) = self.receives.get(place)
        {
            let found = wire.fabric.probe(&wire.pattern(greeting)?);
            let of_send = found.map_or(Open, |it| if it.len == 0 { Withdrawn } else { Started });
            match (of_send, of_receive) {
                (Started, Started) if ticket == wanted => {
                    self.receives.remove(place);
                    return Ok(self.sends.remove(place));
                }
                (Started, Started) | (Open, _) | (_, Open) => place += 1,
                (Started, Withdrawn) => _ = self.receives.remove(place),
                (Withdrawn, _) => {
                    take(wire, greeting)?;
                    self.sends.remove(place);
                    if let Withdrawn = of_receive {
                        self.receives.remove(place);
                    }
                }
            }
        }
        Ok(None)
    }
}

fn with_lines<T>(
    wire: &mut Wire,
    work: impl FnOnce(&mut Lines, &mut Wire) -> Result<T>,
) -> Result<T> {
    let key = (wire.pattern(0)?.context, wire.address.rank, wire.address.tag);
    let mut all = LINES.borrow_mut(wire.held);
    let lines = all.entry(key).or_default();
    let result = work(lines, wire);
    if lines.sends.is_empty() && lines.receives.is_empty() {
        all.remove(&key);
    }
    result
}

/// Takes an empty message, if one has come, and gives its stamp.
fn take(wire: &mut Wire, tag: u64) -> Result<Option<u64>> {
    let Some((claimed, delivery)) = wire.fabric.claim(&wire.pattern(tag)?) else { return Ok(None) };
    // SAFETY: no memory is lent.
    let transfer = unsafe { wire.fabric.receive_claimed(claimed, Span::EMPTY) };
    wire.fabric.detach(transfer);
    Ok(Some(delivery.stamp))
}

fn announcement(wire: &Wire) -> u64 {
    FIRST_PARTITIONED_TAG + u64::from(wire.address.tag)
}
