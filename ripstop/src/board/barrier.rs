//! A barrier: empty posts, read in stages. Up to 16 ranks take one stage, up to 256 two.

use super::{Exchange, Post, Posts, Protocol, Room, Sources, Team, Tools};

pub(crate) struct Barrier(Team);

impl Barrier {
    #[inline(always)]
    pub(crate) fn new(team: Team) -> Self {
        Self(team)
    }
}

impl Protocol for Barrier {
    const NAME: &'static str = "slots-barrier";

    fn into_exchange(self) -> Exchange {
        Exchange::Barrier(self)
    }

    #[inline(always)]
    fn turns(&self) -> usize {
        self.0.stages
    }

    fn needs(&self, turn: usize) -> usize {
        turn
    }

    #[inline(always)]
    fn offers(&self, _: usize) -> Option<Post> {
        Some(Post { len: 0, like: std::ptr::null(), personal: false, mutual: false })
    }

    #[inline(always)]
    unsafe fn write(&self, _: usize, _: usize, _: Room) {}

    #[inline(always)]
    fn sources(&self, turn: usize) -> Sources {
        self.0.stage(turn)
    }

    #[inline(always)]
    unsafe fn read(&mut self, _: usize, _: Posts<'_>, _: Tools<'_>) {}

    #[inline(always)]
    fn hears_from_all(&self) -> bool {
        true
    }

    #[inline(always)]
    fn team(&self) -> Team {
        self.0
    }
}
