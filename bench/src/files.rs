//! Reading what may be anything, and writing without losing anything.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// Far more than any run's results.
const MOST_BYTES: u64 = 16 << 20;
const EXISTS: &str = "the file exists; choose another name, or pass --force to replace it";

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    (File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)))
        .map_err(|cause| Error::file(path, cause))?;
    if bytes.len() as u64 > MOST_BYTES {
        let cause = format!("at over {} MiB, it is too large to be results", MOST_BYTES >> 20);
        return Err(Error::file(path, cause));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A file to be written once there are results. It appears whole or not at all.
pub(crate) struct Destination<'a> {
    path: &'a Path,
    replace: bool,
}

impl<'a> Destination<'a> {
    /// Fails now, before anything is measured, if the file could not be written later.
    pub(crate) fn check(path: &'a Path, extension: &str, replace: bool) -> Result<Self> {
        if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension)) {
            let kind = extension.to_uppercase();
            return Err(Error::file(
                path,
                format!("it will hold {kind}, so end its name in .{extension}"),
            ));
        }
        if path.is_dir() {
            return Err(Error::file(path, "it is a folder"));
        }
        if !replace && path.symlink_metadata().is_ok() {
            return Err(Error::file(path, EXISTS));
        }
        let destination = Self { path, replace };
        destination.draft().map(|_| destination)
    }

    pub(crate) fn write(&self, text: &str) -> Result<()> {
        let (path, mut draft) = (self.path, self.draft()?);
        draft.write_all(text.as_bytes()).map_err(|cause| Error::file(path, cause))?;
        match if self.replace { draft.persist(path) } else { draft.persist_noclobber(path) } {
            Ok(_) => Ok(()),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                // Another run took the name meanwhile. Neither's results are lost.
                let (_, kept) = failure.file.keep().map_err(|cause| Error::file(path, cause))?;
                Err(Error::file(
                    path,
                    format!("the file exists; this run is in {}", kept.display()),
                ))
            }
            Err(failure) => Err(Error::file(path, failure.error)),
        }
    }

    fn draft(&self) -> Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        draft.map_err(|cause| {
            Error::file(self.path, format!("cannot write in its folder: {}", cause.kind()))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_appears_during_the_run_is_kept_and_so_is_the_run() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.json");
        let destination = Destination::check(&path, "json", false).unwrap();
        fs::write(&path, "theirs").unwrap();
        let message = destination.write("ours").unwrap_err().to_string();
        assert_eq!(fs::read_to_string(&path).unwrap(), "theirs");
        assert_eq!(fs::read_to_string(message.split_once(" is in ").unwrap().1).unwrap(), "ours");
    }
}
