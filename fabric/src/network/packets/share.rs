//! Dividing the receive buffers among the peers that are sending just now.

/// With fewer frames, each would need a bare header in answer, however much went the other way.
const NARROWEST: usize = 2;
/// A round is this many frames for each buffer, so that no window can fill one by itself.
const ROUND: usize = 4;

/// The widest window that the buffers can back, if every busy peer uses all of its own.
pub(super) struct Share {
    buffers: usize,
    frames: u32,
    round: u32,
    /// The frames that have come in this round.
    arrivals: usize,
    /// The peers that have been heard in this round, and in the one before.
    busy: [usize; 2],
}

impl Share {
    pub fn new(buffers: usize) -> Self {
        let mut share = Self { buffers, frames: 0, round: 1, arrivals: 0, busy: [0; 2] };
        share.divide();
        share
    }

    #[inline]
    pub fn frames(&self) -> u32 {
        self.frames
    }

    /// Counts a frame from a peer that was last heard in the round `heard`.
    #[inline]
    pub fn count(&mut self, heard: &mut u32) {
        if *heard != self.round {
            *heard = self.round;
            self.busy[0] += 1;
            self.divide();
        }
        self.arrivals += 1;
        if self.arrivals == ROUND * self.buffers {
            self.round = self.round.wrapping_add(1);
            (self.arrivals, self.busy) = (0, [0, self.busy[0]]);
        }
    }

    #[cold]
    fn divide(&mut self) {
        // One part is for the next peer to begin, and a buffer of each part for bare headers.
        let parts = self.busy[0].max(self.busy[1]) + 1;
        self.frames = (self.buffers / parts).saturating_sub(1).max(NARROWEST) as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_fit_the_buffers_while_many_send_and_widen_when_they_stop() {
        let (mut share, mut heard) = (Share::new(512), [0; 200]);
        heard.iter_mut().for_each(|heard| share.count(heard));
        assert!(share.frames() as usize * heard.len() <= 512);
        (0..2 * ROUND * 512).for_each(|_| share.count(&mut heard[0]));
        assert_eq!(share.frames(), 255);
    }
}
