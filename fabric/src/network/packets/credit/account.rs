//! The credit between this rank and one peer, in both directions.

use crate::network::frame::{Terms, lead};

/// Frames that may be on their way from a peer at first: enough for 64 KiB in the smallest.
pub(in crate::network::packets) const FIRST_WINDOW: u32 = 8;

pub(super) struct Account {
    pub standing: Standing,
    /// The frames that the peer has been granted, and has neither sent nor given back.
    pub promised: u32,
    /// The buffers that are set aside for its window.
    pub charged: u32,
    /// The window that it has shown a need for.
    pub window: u32,
    /// Whether it has sent a frame in this round.
    pub is_heard: bool,
    /// Whether `mine` says something that the peer should hear at once.
    pub has_news: bool,
    pub mine: Terms,
    /// The newest that have come.
    theirs: Terms,
    /// The frames that this rank has sent or given back. Wraps.
    spent: u32,
}

/// How a peer comes by credit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// It must ask. Any credit that it still has is a loan that has lapsed.
    Idle,
    /// It has asked, and is in the queue.
    Waiting,
    /// It has been lent one frame.
    Borrowing,
    /// It has a window, which is renewed unasked.
    Open,
    /// Its window has been recalled, and some of that is still out.
    Closing,
    Failed,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            standing: Standing::Idle,
            promised: 0,
            charged: 0,
            window: FIRST_WINDOW,
            is_heard: true,
            has_news: false,
            mine: Terms::default(),
            theirs: Terms::default(),
            spent: 0,
        }
    }
}

impl Account {
    /// How many frames this rank may send.
    #[inline]
    pub fn allowance(&self) -> u32 {
        self.theirs.limit.wrapping_sub(self.spent)
    }

    #[inline]
    pub fn spend(&mut self) {
        self.spent = self.spent.wrapping_add(1);
    }

    /// Asks for credit, unless more will come by itself.
    pub fn ask(&mut self) {
        if self.theirs.renews == 0 && self.mine.asks == 0 {
            (self.mine.asks, self.has_news) = (1, true);
        }
    }

    /// Whether the peer has asked, and has not been answered.
    #[inline]
    pub fn is_asked(&self) -> bool {
        self.promised == 0 && self.theirs.asks != 0
    }

    /// Takes in the peer's terms, and gives back what they do not let this rank keep.
    #[inline]
    pub fn hear(&mut self, terms: &Terms) -> Result<(), &'static str> {
        if lead(terms.serial, self.theirs.serial) <= 0 {
            return Ok(());
        }
        if lead(terms.limit, self.theirs.limit) < 0 {
            return Err("a grant shrank");
        }
        let returned = terms.returned.wrapping_sub(self.theirs.returned);
        self.promised =
            self.promised.checked_sub(returned).ok_or("more credit came back than was granted")?;
        if terms.limit != self.theirs.limit {
            self.mine.asks = 0;
        }
        self.theirs = *terms;
        let excess = self.allowance().saturating_sub(terms.keep.into());
        if excess > 0 {
            self.spent = self.spent.wrapping_add(excess);
            self.mine.returned = self.mine.returned.wrapping_add(excess);
            self.has_news = true;
        }
        Ok(())
    }

    /// Raises the peer's credit to `frames`.
    #[inline]
    pub fn grant(&mut self, frames: u32) {
        let more = frames.saturating_sub(self.promised);
        self.promised += more;
        self.mine.limit = self.mine.limit.wrapping_add(more);
    }

    /// Tells the peer of its new standing, and how much credit it may `keep` unspent.
    pub fn enter(&mut self, standing: Standing, keep: u16) {
        (self.standing, self.has_news) = (standing, true);
        (self.mine.keep, self.mine.renews) = (keep, (standing == Standing::Open).into());
    }
}
