//! Where a team's members are, and so which way their messages take.

use crate::hardware::Level;

/// How a team's members are spread over the machine.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) len: usize,
    /// The host changes only at multiples of this member; 0 if it never does.
    pub(super) period: usize,
    /// What members on one host have in common.
    pub(super) local: Level,
    /// How many ranks of a host run the pattern at once, in this team or others.
    pub(super) sharers: usize,
}

/// The way that a round's messages take.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(super) level: Level,
    /// How many ranks of a host send to other hosts at once.
    pub(super) sharers: usize,
}

impl Spread {
    /// Between members of aligned groups of `span` consecutive ones.
    pub(crate) fn within(&self, span: usize) -> Route {
        if self.period.is_multiple_of(span) {
            return Route { level: self.local, sharers: 0 };
        }
        // Only the groups at a host's two ends straddle it.
        self.crossing(span)
    }

    /// From every member to the one `distance` further on.
    pub(crate) fn shifted(&self, distance: usize) -> Route {
        if self.period == 0 { self.within(1) } else { self.crossing(distance) }
    }

    fn crossing(&self, from_each_run: usize) -> Route {
        let sharers = (from_each_run * self.sharers).div_ceil(self.period).min(self.sharers);
        Route { level: Level::Network, sharers }
    }

    /// How many members follow each other on a host.
    pub(crate) fn run(&self) -> usize {
        if self.period == 0 { self.len } else { self.period }
    }

    /// How many other members are on a member's host, and how many are not.
    pub(crate) fn peers(&self) -> (usize, usize) {
        let together = if self.period == 0 { self.len } else { self.sharers };
        (together - 1, self.len - together)
    }

    /// Only the first `len` members.
    pub(crate) fn first(&self, len: usize) -> Spread {
        Spread { len, ..*self }
    }

    /// Only every `stride`th member. `stride` divides the period.
    pub(crate) fn thinned(&self, stride: usize) -> Spread {
        Spread {
            len: self.len.div_ceil(stride),
            period: self.period / stride,
            local: self.local,
            sharers: self.sharers.div_ceil(stride),
        }
    }
}

impl Route {
    /// The same way, with the NIC to itself.
    pub(crate) fn alone(self) -> Route {
        Route { sharers: 1, ..self }
    }
}
