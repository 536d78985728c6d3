//! Open MPI's `--app` files and MPICH's `-configfile`: a command line with a line for each `:`.

use std::ffi::OsString;
use std::path::Path;

use ripstop_launch::{Error, read_text};

/// The words of each line that has any. They are split as a shell splits them, and a backslash
/// continues a line.
pub(super) fn read(path: &Path) -> Result<Vec<Vec<OsString>>, Error> {
    let text = read_text("file of programs", path)?;
    let (mut commands, mut command) = (Vec::new(), String::new());
    // The last, empty line ends one that is continued.
    for (number, line) in (1..).zip(text.lines().chain([""])) {
        if line.trim_start().starts_with('#') {
            continue;
        }
        if let Some(start) = line.trim_end().strip_suffix('\\') {
            command.extend([start, " "]);
            continue;
        }
        let words = shlex::split(&(std::mem::take(&mut command) + line)).ok_or_else(|| {
            Error::in_file(path, Some(number), "a quotation mark is never closed")
        })?;
        if !words.is_empty() {
            commands.push(words.into_iter().map(Into::into).collect());
        }
    }
    if commands.is_empty() {
        return Err(Error::in_file(path, None, "it names no program"));
    }
    Ok(commands)
}
