//! Shell completions and manual pages, made from the command's definition.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::outcome::Outcome;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell that will load the script
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn print(self, mut command: clap::Command) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "ripstop", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub(crate) struct Manpages {
    /// Where the pages go, such as PREFIX/share/man/man1
    folder: PathBuf,
}

impl Manpages {
    pub(crate) fn write(self, command: clap::Command) -> Outcome {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(command, &self.folder))
            .map_err(|error| format!("cannot write into {}: {error}", self.folder.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
