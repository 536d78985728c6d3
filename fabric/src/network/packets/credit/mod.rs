//! Credit: which peers may send frames, so that never more are promised than there are buffers.
//!
//! | Buffers | Are for |
//! |---|---|
//! | Up to a half | One frame for each peer that has a *window*, which is renewed as it is used |
//! | The rest of three quarters | Wider windows. Each takes at most half of what the others leave |
//! | An eighth | *Loans* of one frame, to the peers without a window, in the order in which they ask |
//! | An eighth | Bare headers, which take no credit |
//!
//! When windows run short, those of idle peers are narrowed or recalled. Their buffers are free only
//! once the peer has answered, since it may send without looking first. A loan, though, must be seen
//! to be used. So it can lapse while its peer computes, and no number of such peers holds up another.
//!
//! There is no I/O here, and no clock.

mod account;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::network::frame::Terms;
pub(super) use account::FIRST_WINDOW;
use account::{Account, Standing};

/// A peer is idle if it has sent none of this many frames for each buffer.
const ROUND: usize = 2;
/// How long a loan is kept from the peers that are waiting.
const SHORT_LOAN: Duration = Duration::from_millis(10);
/// The same for a quarter of the loans, so that peers which seldom poll get through too.
const LONG_LOAN: Duration = Duration::from_secs(10);

/// This rank's credit with all its peers.
pub(super) struct Credits {
    /// By peer, from the time that it is [met](Self::meet).
    accounts: Vec<Option<Box<Account>>>,
    buffers: usize,
    /// The peers whose windows are open or closing.
    windows: Vec<usize>,
    /// So many windows always find a buffer.
    reserved: usize,
    /// The buffers for windows that are not charged to one.
    free: u32,
    /// What a window may keep while it is not in use.
    fair_share: u16,
    /// Each with its peer, and the time from which it may lapse.
    loans: Box<[Option<(usize, Instant)>]>,
    waiting: VecDeque<usize>,
    round: Round,
    /// Peers that have got news through no doing of their own.
    affected: Vec<usize>,
}

#[derive(Default)]
struct Round {
    frames: usize,
    /// Whether a busy peer has had to do with a narrow window, or with none.
    has_narrowed: bool,
    has_refused: bool,
}

impl Credits {
    /// For so many `buffers`, in a job that begins with so many `peers`.
    pub fn new(buffers: usize, peers: usize) -> Self {
        let loans = (buffers / 8).max(1);
        let free = buffers.saturating_sub(2 * loans);
        let reserved = peers.min(buffers / 2).min(free);
        Self {
            accounts: Vec::new(),
            buffers,
            windows: Vec::new(),
            reserved,
            free: free as u32,
            fair_share: (1 + (free - reserved) / (reserved + 1)).try_into().unwrap_or(u16::MAX),
            loans: vec![None; loans].into(),
            waiting: VecDeque::new(),
            round: Round::default(),
            affected: Vec::new(),
        }
    }

    /// Opens an account for `peer`, with a window if one is free.
    pub fn meet(&mut self, peer: usize) {
        self.accounts.resize_with(self.accounts.len().max(peer + 1), || None);
        self.accounts[peer] = Some(Box::default());
        self.open_window(peer);
    }

    /// Frees all that `peer` holds, for good.
    pub fn fail(&mut self, peer: usize) {
        let account = self.account(peer);
        if account.standing == Standing::Open {
            account.standing = Standing::Closing;
        }
        account.promised = 0;
        self.settle(peer);
        self.account(peer).standing = Standing::Failed;
    }

    #[inline]
    fn account(&mut self, peer: usize) -> &mut Account {
        self.accounts[peer].as_mut().expect("it has been met")
    }
}

/// Sending.
impl Credits {
    /// Whether `peer` can take another frame. If not, it is asked to.
    #[inline]
    pub fn may_send(&mut self, peer: usize) -> bool {
        let account = self.account(peer);
        if account.allowance() == 0 {
            account.ask();
        }
        account.allowance() > 0
    }

    #[inline]
    pub fn spend(&mut self, peer: usize) {
        self.account(peer).spend();
    }

    /// What the next header to `peer` says. It renews the window.
    #[inline]
    pub fn terms(&mut self, peer: usize) -> Terms {
        self.renew(peer);
        let account = self.account(peer);
        account.mine.serial = account.mine.serial.wrapping_add(1);
        account.mine
    }

    /// Notes whether the header with those terms has left.
    #[inline]
    pub fn note_header(&mut self, peer: usize, is_out: bool) {
        self.account(peer).has_news = !is_out;
    }

    /// Whether `peer` should be sent a header, though there is no frame for it.
    #[inline]
    pub fn needs_header(&mut self, peer: usize) -> bool {
        let account = self.account(peer);
        account.standing != Standing::Failed && (account.has_news || self.is_running_low(peer))
    }

    /// A peer that may have come to [need a header](Self::needs_header) because of another.
    #[inline]
    pub fn next_affected(&mut self) -> Option<usize> {
        self.affected.pop()
    }
}

/// Receiving.
impl Credits {
    /// Takes in the terms of a header from `peer`, and gives the frames that it may now send.
    #[inline]
    pub fn hear(&mut self, peer: usize, terms: &Terms) -> Result<u32, &'static str> {
        let account = self.account(peer);
        account.hear(terms)?;
        Ok(account.promised)
    }

    /// Notes the `frames` that came with that header, or that it has put in order.
    #[inline]
    pub fn count(&mut self, peer: usize, frames: u32) {
        let account = self.account(peer);
        account.promised -= frames;
        account.is_heard |= frames > 0;
        if frames > 0 && account.standing == Standing::Open {
            account.mine.keep = u16::MAX;
        }
        self.settle(peer);
        self.round.frames += frames as usize;
        if self.round.frames >= ROUND * self.buffers {
            self.end_round();
        }
    }

    /// Resizes a window that is running low, which frames going the other way have so failed to
    /// renew. It doubles while it is under `widest`, or halves if that is `None`. Gives its growth.
    pub fn resize(&mut self, peer: usize, widest: Option<u32>) -> u32 {
        if !self.is_running_low(peer) {
            return 0;
        }
        let (room, account) = (self.room_for(peer), self.account(peer));
        let window = account.window;
        account.window = match widest {
            None => (window / 2).max(FIRST_WINDOW),
            Some(widest) if window < widest.min(room) => 2 * window,
            Some(_) => window,
        };
        account.window.saturating_sub(window)
    }

    #[inline]
    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Gives windows or loans to the peers that have asked, as far as there are any.
    #[cold]
    pub fn serve(&mut self, now: Instant) {
        while let Some(&peer) = self.waiting.front() {
            if self.account(peer).standing == Standing::Waiting && !self.open_window(peer) {
                self.round.has_refused = true;
                if !self.lend(peer, now) {
                    return;
                }
            }
            self.waiting.pop_front();
            self.affected.push(peer);
        }
    }

    fn open_window(&mut self, peer: usize) -> bool {
        let has_room = self.free > 0 && self.windows.len() < self.buffers / 2;
        if has_room {
            self.windows.push(peer);
            let keep = self.fair_share;
            let account = self.account(peer);
            account.enter(Standing::Open, keep);
            account.is_heard = true;
            self.renew(peer);
        }
        has_room
    }

    fn lend(&mut self, peer: usize, now: Instant) -> bool {
        let overdue = || self.loans.iter().position(|it| it.is_some_and(|(_, due)| due <= now));
        let Some(slot) = self.loans.iter().position(Option::is_none).or_else(overdue) else {
            return false;
        };
        let is_long = slot >= self.loans.len() - self.loans.len() / 4;
        let due = now + if is_long { LONG_LOAN } else { SHORT_LOAN };
        if let Some((late, _)) = self.loans[slot].replace((peer, due)) {
            self.account(late).enter(Standing::Idle, 0);
            self.affected.push(late);
        }
        let account = self.account(peer);
        account.enter(Standing::Borrowing, 1);
        account.grant(1);
        true
    }

    /// The widest window that the buffers allow `peer`, which has one.
    #[inline]
    fn room_for(&mut self, peer: usize) -> u32 {
        let kept_for_others = self.reserved.saturating_sub(self.windows.len()) as u32;
        (self.account(peer).charged + self.free - kept_for_others) / 2 + 1
    }

    /// The credit that `peer` would have if its window were renewed now.
    #[inline]
    fn full_window(&mut self, peer: usize) -> u32 {
        let (room, account) = (self.room_for(peer), self.account(peer));
        account.window.min(room).min(account.mine.keep.into())
    }

    #[inline]
    fn is_running_low(&mut self, peer: usize) -> bool {
        let &mut Account { standing, promised, .. } = self.account(peer);
        standing == Standing::Open && 2 * promised < self.full_window(peer)
    }

    #[inline]
    fn renew(&mut self, peer: usize) {
        if self.account(peer).standing == Standing::Open {
            self.round.has_narrowed |= self.room_for(peer) < FIRST_WINDOW;
            let frames = self.full_window(peer);
            self.account(peer).grant(frames);
            self.settle(peer);
        }
    }

    /// Brings the buffers that are set aside for `peer` into line with its credit.
    #[inline]
    fn settle(&mut self, peer: usize) {
        let account = self.account(peer);
        let charge = match account.standing {
            Standing::Open => account.promised.max(1),
            Standing::Closing => account.promised,
            _ => 0,
        };
        let before = std::mem::replace(&mut account.charged, charge);
        let has_nothing = charge == 0 && account.promised == 0;
        self.free = self.free + before - charge;
        if has_nothing {
            self.clear(peer);
        }
    }

    /// Frees the place of a peer that has no credit left, and queues it if it wants more.
    #[cold]
    fn clear(&mut self, peer: usize) {
        match self.account(peer).standing {
            Standing::Closing => self.windows.retain(|&other| other != peer),
            Standing::Borrowing => {
                self.loans.iter_mut().for_each(|loan| _ = loan.take_if(|it| it.0 == peer));
            }
            Standing::Idle => {}
            Standing::Waiting | Standing::Open | Standing::Failed => return,
        }
        let account = self.account(peer);
        account.standing = Standing::Idle;
        if account.is_asked() {
            account.standing = Standing::Waiting;
            self.waiting.push_back(peer);
        }
    }

    /// Takes from the idle peers what busy ones have lacked.
    #[cold]
    fn end_round(&mut self) {
        let Round { has_narrowed, has_refused, .. } = std::mem::take(&mut self.round);
        let fair_share = self.fair_share;
        // From the end, since a window that closes leaves the list.
        for index in (0..self.windows.len()).rev() {
            let peer = self.windows[index];
            let account = self.account(peer);
            if std::mem::take(&mut account.is_heard) || account.standing != Standing::Open {
                continue;
            }
            if has_refused {
                account.enter(Standing::Closing, 0);
            } else if has_narrowed && account.promised > fair_share.into() {
                account.enter(Standing::Open, fair_share);
            } else {
                continue;
            }
            self.settle(peer);
            self.affected.push(peer);
        }
    }
}
