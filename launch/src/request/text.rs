//! Reading the files that describe a job, however an editor has saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Attempt, Error};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The text of the `kind` of file at `path`, with a line feed for every form of line break.
pub fn read_text(kind: &str, path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .to(format!("read the {kind} {}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let problem = format!("a {kind} has at most {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error::in_file(path, None, problem));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The lines that hold more than a comment, each with its number.
pub(super) fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// Enough of a word to find it by, with nothing in it that a terminal would act on.
pub(super) fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(60).collect::<String>())
}
