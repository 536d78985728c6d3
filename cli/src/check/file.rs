//! The file that holds a report. It is always a new one, so that no earlier report is lost.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::report::Report;

const STEM: &str = "ripstop-check";

pub(super) struct ReportFile {
    path: PathBuf,
    file: File,
}

impl ReportFile {
    /// Without a name from the user, it takes the first of a series that is free.
    pub(super) fn create(named: Option<&Path>) -> Result<Self, String> {
        let mut path = named.map_or_else(|| format!("{STEM}.json").into(), Path::to_owned);
        let mut number = 1;
        loop {
            match File::create_new(&path) {
                Ok(file) => return Ok(Self { path, file }),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(cannot_write(&path, &error));
                }
                Err(_) if named.is_some() => {
                    let path = path.display();
                    return Err(format!("{path} exists already; give --output another name"));
                }
                Err(_) => number += 1,
            }
            path = format!("{STEM}-{number}.json").into();
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces what this check has saved before.
    pub(super) fn save(&self, report: &Report) -> Result<(), String> {
        let text = serde_json::to_string_pretty(report).expect("it is plain data") + "\n";
        (self.file.write_all_at(text.as_bytes(), 0))
            .and_then(|()| self.file.set_len(text.len() as u64))
            .map_err(|error| cannot_write(&self.path, &error))
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
