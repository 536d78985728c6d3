//! How a subcommand ends.

use std::error::Error;
use std::process::ExitCode;

/// What a subcommand ends with: its exit status, or the one message that says why it failed.
pub(crate) type Outcome = Result<ExitCode, Box<dyn Error>>;
