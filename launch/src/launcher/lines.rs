//! Merging many writers' output into one file, a whole line at a time.
//!
//! An unfinished line waits for its end. If that takes long it may be a prompt, so it is shown, and
//! is then the open line: the other writers wait for its writer to finish it, though not for ever.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::wire::Stream;

/// How long an unfinished line is held back.
const PROMPT_DELAY: Duration = Duration::from_millis(100);
/// How long finished lines wait for the end of the open line, before it is broken.
const OPEN_LINE_TIME: Duration = Duration::from_secs(3);
/// The most that is held back for either reason.
const HELD_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Writer {
    Rank(usize, Stream),
    /// The remote shell to the host with this index.
    Shell(usize),
    Launcher,
}

/// Gives the text that starts a line of this rank.
pub(super) type Prefix = Arc<dyn Fn(usize) -> String + Send + Sync>;

#[derive(Default)]
pub(super) struct Lines {
    prefix: Option<Prefix>,
    /// What is to be written next.
    pub(super) ready: Vec<u8>,
    /// The writer whose unfinished line ends the output so far.
    open_line: Option<Writer>,
    /// Whether the output so far ends in a line that will never be finished.
    ragged: bool,
    /// The start of each writer's next line, and when it came.
    unfinished: BTreeMap<Writer, (Vec<u8>, Instant)>,
    /// Finished lines that wait for the end of the open line, and when they came.
    queue: VecDeque<(Writer, Vec<u8>, Instant)>,
    held_bytes: usize,
}

impl Lines {
    pub(super) fn new(prefix: Option<Prefix>) -> Self {
        Self { prefix, ..Self::default() }
    }

    /// Takes what `writer` wrote. Nothing at all means that it has closed its stream.
    pub(super) fn push(&mut self, writer: Writer, mut bytes: &[u8], now: Instant) {
        let closes = bytes.is_empty();
        if self.open_line == Some(writer) {
            let line = bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
            self.ready.extend_from_slice(line);
            bytes = &bytes[line.len()..];
            if closes || line.ends_with(b"\n") {
                (self.open_line, self.ragged) = (None, closes);
            }
        }
        self.held_bytes += bytes.len();
        let (finished, rest) =
            bytes.split_at(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        if closes || !finished.is_empty() {
            let mut lines =
                self.unfinished.remove(&writer).map(|(start, _)| start).unwrap_or_default();
            lines.extend_from_slice(finished);
            self.queue.extend((!lines.is_empty()).then_some((writer, lines, now)));
        }
        if !rest.is_empty() {
            self.unfinished.entry(writer).or_insert((Vec::new(), now)).0.extend_from_slice(rest);
        }
        self.advance(now);
    }

    /// When [`Self::advance`] will next have something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.open_line {
            Some(_) => self.queue.front().map(|&(_, _, since)| since + OPEN_LINE_TIME),
            None => self.unfinished.values().map(|&(_, since)| since + PROMPT_DELAY).min(),
        }
    }

    /// Makes ready whatever has waited long enough.
    pub(super) fn advance(&mut self, now: Instant) {
        let is_due = |lines: &Self| {
            lines.held_bytes > HELD_BYTES || lines.deadline().is_some_and(|due| now >= due)
        };
        // What the launcher has to say about the job does not wait.
        let is_urgent = self.queue.back().is_some_and(|&(writer, ..)| writer == Writer::Launcher);
        if self.open_line.is_some() && !is_urgent && !is_due(self) {
            return;
        }
        self.release_queue();
        if is_due(self)
            && let Some((&writer, _)) = self.unfinished.iter().min_by_key(|(_, (_, since))| *since)
            && let Some((start, _)) = self.unfinished.remove(&writer)
        {
            self.emit(writer, &start);
            self.open_line = Some(writer);
        }
    }

    /// Makes everything ready, since no more will come.
    pub(super) fn finish(&mut self) {
        self.release_queue();
        for (writer, (start, _)) in std::mem::take(&mut self.unfinished) {
            self.emit(writer, &start);
        }
    }

    fn release_queue(&mut self) {
        while let Some((writer, lines, _)) = self.queue.pop_front() {
            self.emit(writer, &lines);
        }
    }

    /// Adds text that starts at the start of a line.
    fn emit(&mut self, writer: Writer, text: &[u8]) {
        if self.open_line.take().is_some() || self.ragged {
            self.ready.push(b'\n');
        }
        match (writer, &self.prefix) {
            (Writer::Rank(rank, _), Some(prefix)) => {
                for line in text.split_inclusive(|&byte| byte == b'\n') {
                    self.ready.extend_from_slice(prefix(rank).as_bytes());
                    self.ready.extend_from_slice(line);
                }
            }
            _ => self.ready.extend_from_slice(text),
        }
        self.ragged = !text.ends_with(b"\n");
        self.held_bytes -= text.len();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    /// The output so far, after each rank has written its text at its time in milliseconds.
    fn merge(mut lines: Lines, writes: &[(u64, usize, &str)], end: u64) -> String {
        let start = Instant::now();
        for &(time, rank, text) in writes {
            let now = start + Duration::from_millis(time);
            lines.advance(now);
            lines.push(Writer::Rank(rank, Stream::Out), text.as_bytes(), now);
        }
        lines.advance(start + Duration::from_millis(end));
        String::from_utf8(lines.ready).unwrap()
    }

    #[test]
    fn a_prompt_is_shown_and_others_wait_for_its_line() {
        let writes = [(0, 0, "n? "), (500, 1, "one\n"), (900, 0, "4\n")];
        assert_eq!(merge(Lines::default(), &writes[..1], 50), "");
        assert_eq!(merge(Lines::default(), &writes[..2], 800), "n? ");
        assert_eq!(merge(Lines::default(), &writes, 900), "n? 4\none\n");
        assert_eq!(merge(Lines::default(), &writes[..2], 9000), "n? \none\n");
    }

    #[test]
    fn a_last_line_is_ended_only_if_another_follows() {
        let writes = [(0, 0, "zero"), (0, 0, ""), (0, 1, "one"), (0, 1, "")];
        assert_eq!(merge(Lines::default(), &writes, 0), "zero\none");
    }

    #[test]
    fn each_line_has_one_tag() {
        assert_eq!(
            merge(
                Lines::new(Some(Arc::new(|rank| format!("[{rank}] ")))),
                &[(0, 3, "a\nb"), (500, 3, "c\nd\n")],
                500
            ),
            "[3] a\n[3] bc\n[3] d\n"
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn lines_stay_whole_and_in_order(
            pieces in prop::collection::vec((0..60u64, 0..3usize, "(x|x\n){1,5}"), 0..40),
        ) {
            let letters = ["a", "b", "c"];
            let endings = (0..3).map(|rank| (0, rank, "x\n".to_owned()));
            let (mut lines, mut now) = (Lines::default(), Instant::now());
            let mut written = [const { String::new() }; 3];
            for (wait, rank, piece) in pieces.into_iter().chain(endings) {
                now += Duration::from_millis(wait);
                let text = piece.replace('x', letters[rank]);
                lines.push(Writer::Rank(rank, Stream::Out), text.as_bytes(), now);
                written[rank] += &text;
            }
            let output = String::from_utf8(lines.ready).unwrap();
            for (letter, written) in letters.into_iter().zip(written) {
                let shown = output.split_inclusive('\n').filter(|line| line.starts_with(letter));
                prop_assert_eq!(shown.collect::<String>(), written);
            }
        }
    }
}
