//! `RIPSTOP_MISMATCH=warn`: what the user is told of a difference that the program goes on with.

use super::site;
use crate::communicator::{Difference, Label, Meaning, Signature, Size};
use crate::operation::operator_name;
use crate::process::Process;

/// Prints the warning, unless some rank has done so for the same two calls, either way round.
pub(super) fn print(process: &Process, Difference { kind, mode, mine, theirs }: Difference) {
    let call = Label::bare(&Signature::new(kind, mode, Size::Pairwise)).name();
    let (rank, mine, theirs) = (process.rank(), words(mine), words(theirs));
    let key = format!("tolerated {call} {} {}", (&mine).min(&theirs), (&mine).max(&theirs));
    let site = site::of_caller().map_or(String::new(), |it| format!("\n  rank {rank} is {it}"));
    let text = format!(
        "ripstop: warning: mismatch in {call}: rank {rank} passed {mine}, and another rank \
         {theirs}; the job goes on, but these results may be wrong{site}"
    );
    process.job.report(&key, &text);
}

fn words(Meaning { operator, element }: Meaning) -> String {
    match (operator.map(operator_name), element) {
        (Some(operator), Some(element)) => format!("{operator} on {element}"),
        (Some(operator), None) => operator.into(),
        (None, Some(element)) => format!("data of type {element}"),
        (None, None) => "data of any type".into(),
    }
}
