//! Prints the times at one size.

use std::io::{self, Write};

use ripstop_coll::simulator::Prediction;
use ripstop_coll::{Candidate, Explanation};

/// One size's candidates, with the times of those that were simulated.
pub(super) struct Row {
    pub(super) bytes: usize,
    pub(super) explanation: Explanation,
    pub(super) times: Vec<(Candidate, Prediction)>,
}

impl Row {
    /// Each algorithm's name, and the width of its column.
    fn columns(&self) -> Vec<(&'static str, usize)> {
        let names = self.explanation.candidates.iter().map(Candidate::algorithm);
        let mut columns: Vec<_> = names.map(|name| (name, name.len().max(11) + 2)).collect();
        columns.dedup();
        columns
    }

    pub(super) fn print_heading(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "# {:<10}", "Size")?;
        for (name, width) in self.columns() {
            write!(out, "{name:>width$}")?;
        }
        writeln!(out, "{:>13}  Choice", "chosen")
    }

    pub(super) fn print_best_forms(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{:<12}", self.bytes)?;
        for (name, width) in self.columns() {
            write!(out, "{:>width$}", self.best(|candidate| candidate.algorithm() == name))?;
        }
        let choice = self.explanation.choice;
        writeln!(out, "{:>13}  {choice}", self.best(|candidate| *candidate == choice))
    }

    pub(super) fn print_candidates(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "\n# {:<34}{:>14}{:>14}",
            format!("{} bytes", self.bytes),
            "Simulator",
            "Cost model"
        )?;
        for candidate in &self.explanation.candidates {
            let mark = if *candidate == self.explanation.choice { '*' } else { ' ' };
            write!(out, "{mark} {candidate:<34}")?;
            match candidate.prediction() {
                Ok(seconds) => {
                    let simulated = self.best(|other| other == candidate);
                    writeln!(out, "{simulated:>14}{:>14.2}", seconds * 1e6)?;
                }
                Err(reason) => writeln!(out, "{reason}")?,
            }
        }
        Ok(())
    }

    /// The least simulated time among some candidates, as text.
    fn best(&self, among: impl Fn(&Candidate) -> bool) -> String {
        let times = self.times.iter().filter(|(candidate, _)| among(candidate));
        let Some((_, best)) = times.min_by_key(|(_, prediction)| prediction.time) else {
            return "-".to_owned();
        };
        format!("{}{:.2}", if best.extrapolated { "~" } else { "" }, best.time.as_secs_f64() * 1e6)
    }
}
