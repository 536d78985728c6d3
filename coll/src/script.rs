//! What algorithms are written against.
//!
//! An algorithm is a plain function that names all its rounds in order. A plan stores none of them:
//! it calls the function again for each round, and the script runs the body of that round alone.
//! So a plan is as small at 65,536 ranks as at 2, and a run of like rounds is skipped in one step.

use std::ops::Range;

use crate::{Region, Space, Step};

/// Picks one round out of an algorithm, and hands out its scratch memory.
pub(crate) struct Script<'a> {
    /// Rounds still to pass before the wanted one; `None` once that is written.
    ahead: Option<usize>,
    steps: &'a mut Vec<Step>,
    scratch_used: usize,
    scratch_peak: usize,
    stages: usize,
}

/// What one segment of an algorithm needs.
pub(crate) struct Needs {
    /// The most scratch that it holds at once.
    pub(crate) scratch_bytes: usize,
    pub(crate) stages: usize,
}

impl<'a> Script<'a> {
    fn new(ahead: Option<usize>, steps: &'a mut Vec<Step>) -> Self {
        Script { ahead, steps, scratch_used: 0, scratch_peak: 0, stages: 0 }
    }

    /// Appends the steps of `algorithm`'s round `index`, if it has one.
    pub(crate) fn find_round(
        index: usize,
        steps: &mut Vec<Step>,
        algorithm: impl FnOnce(&mut Script),
    ) -> bool {
        let mut script = Script::new(Some(index), steps);
        algorithm(&mut script);
        script.ahead.is_none()
    }

    pub(crate) fn measure(algorithm: impl FnOnce(&mut Script)) -> Needs {
        let steps = &mut Vec::new();
        let mut script = Script::new(None, steps);
        algorithm(&mut script);
        Needs { scratch_bytes: script.scratch_peak, stages: script.stages }
    }

    /// The next round, which is a stage on shared slots.
    pub(crate) fn stage(&mut self, turns: usize, piece: usize, body: impl FnOnce(&mut Round)) {
        self.stages += 1;
        self.round(|round| {
            round.push(Step::Stage { turns, piece });
            body(round);
        });
    }

    /// The next round.
    pub(crate) fn round(&mut self, body: impl FnOnce(&mut Round)) {
        self.rounds(1, |round, _| body(round));
    }

    /// The next `count` rounds; `body` is told which of them to write.
    pub(crate) fn rounds(&mut self, count: usize, body: impl FnOnce(&mut Round, usize)) {
        let Some(ahead) = self.ahead else { return };
        self.ahead = ahead.checked_sub(count);
        if ahead < count {
            body(&mut Round(self.steps), ahead);
        }
    }

    /// `count` phases of `rounds` rounds each, padded with empty ones. Only one phase is run, so
    /// their scratch is declared here.
    pub(crate) fn phases(
        &mut self,
        count: usize,
        rounds: usize,
        scratch: usize,
        phase: impl FnOnce(&mut Self, usize),
    ) {
        self.with_scratch(scratch, |_, _| {});
        let Some(ahead) = self.ahead else { return };
        if ahead < count * rounds {
            self.ahead = Some(ahead % rounds);
            phase(self, ahead / rounds);
        }
        self.ahead = ahead.checked_sub(count * rounds);
    }

    /// Runs patterns that have the same number of rounds side by side, each with its own scratch.
    pub(crate) fn together(&mut self, parts: Range<usize>, mut part: impl FnMut(&mut Self, usize)) {
        let Script { ahead, scratch_used, scratch_peak, .. } = *self;
        for index in parts {
            (self.ahead, self.scratch_peak) = (ahead, self.scratch_used);
            part(self, index);
            self.scratch_used = self.scratch_peak;
        }
        (self.scratch_used, self.scratch_peak) =
            (scratch_used, self.scratch_peak.max(scratch_peak));
    }

    /// A round that only copies, unless the data is already there.
    pub(crate) fn copy(&mut self, into: Region, from: Region) {
        if into != from {
            self.round(|round| round.copy(into, from));
        }
    }

    /// Scratch that lasts to the end of the segment.
    pub(crate) fn scratch(&mut self, len: usize) -> Region {
        let region = Region { space: Space::Scratch, offset: self.scratch_used, len };
        self.scratch_used = region.end();
        self.scratch_peak = self.scratch_peak.max(self.scratch_used);
        region
    }

    /// Scratch that lasts while `phase` runs.
    pub(crate) fn with_scratch<T>(
        &mut self,
        len: usize,
        phase: impl FnOnce(&mut Self, Region) -> T,
    ) -> T {
        let region = self.scratch(len);
        let result = phase(self, region);
        self.scratch_used = region.offset;
        result
    }
}

/// The round being written.
pub(crate) struct Round<'a>(&'a mut Vec<Step>);

impl Round<'_> {
    pub(crate) fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    pub(crate) fn send(&mut self, to: usize, data: Region) {
        self.0.push(Step::Send { to, data });
    }

    pub(crate) fn receive(&mut self, from: usize, into: Region) {
        self.0.push(Step::Receive { from, into });
    }

    pub(crate) fn reduce(&mut self, into: Region, left: Region, right: Region) {
        if into.len > 0 {
            self.0.push(Step::Reduce { into, left, right });
        }
    }

    /// Copies what fits. Lengths differ only if a caller's own two counts do, which it reports.
    pub(crate) fn copy(&mut self, into: Region, from: Region) {
        let len = into.len.min(from.len);
        let (into, from) = (into.first(len), from.first(len));
        if len > 0 && into != from {
            self.0.push(Step::Copy { into, from });
        }
    }
}
