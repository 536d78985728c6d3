//! `ripstop info`: what ripstop finds on this host.

use std::io::{self, Write};
use std::process::ExitCode;

use ripstop::Survey;

use crate::outcome::Outcome;

pub(crate) fn show() -> Outcome {
    // One write, so that the reports of several hosts do not interleave.
    io::stdout().write_all(Survey::take()?.to_string().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
