//! Saved runs side by side.

mod osu;
mod read;
mod saved;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use saved::Saved;

use crate::error::{Result, require};
use crate::files::Destination;
use crate::report::{Plot, Quantity, csv_text, printable};

/// Which runs to compare, and how to show them.
#[derive(Args, Debug)]
pub struct Compare {
    /// Result files, or the text output of OSU's benchmarks; speed-ups are over the first
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to call a run, in place of its own label or file name; repeat it for each in turn
    #[arg(long, value_name = "TEXT")]
    label: Vec<String>,
    /// What to print
    #[arg(long, default_value = "table", ignore_case = true)]
    format: Format,
    /// Draw the runs
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Replace the plot if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Csv,
}

impl Compare {
    /// Prints the comparison to `out`, and draws it if asked.
    pub fn run(&self, out: impl Write) -> Result<()> {
        let plot = self.plot.as_deref().map(|path| Destination::check(path, "svg", self.force));
        let (plot, runs) = (plot.transpose()?, self.read()?);
        if let Some(plot) = plot {
            let same = runs.iter().all(|run| run.title == runs[0].title);
            let title = if same {
                runs[0].title.clone()
            } else {
                format!("{}: {}", runs[0].label, runs[0].title)
            };
            let lines = runs.iter().map(|run| (run.label.clone(), run.points.clone())).collect();
            plot.write(&Plot { title, heading: runs[0].quantity.heading(), lines }.to_svg())?;
        }
        Ok(match self.format {
            Format::Table => write_table(&runs, out),
            Format::Csv => write_csv(&runs, out),
        }?)
    }

    fn read(&self) -> Result<Vec<Saved>> {
        let (files, labels) = (&self.files, self.label.len());
        require!(labels <= files.len(), "there are {labels} labels for {} files", files.len());
        let mut runs = files.iter().map(|path| read::read(path)).collect::<Result<Vec<_>>>()?;

        let own: Vec<_> = runs.iter().map(|run| run.label.clone()).collect();
        let first = runs[0].quantity;
        for (index, (run, path)) in runs.iter_mut().zip(files).enumerate() {
            require!(
                run.quantity == first,
                "{} gives {} and {} gives {}, which cannot be compared",
                files[0].display(),
                first.heading(),
                path.display(),
                run.quantity.heading()
            );
            if let Some(label) = self.label.get(index) {
                run.label = label.clone();
            } else if own.iter().filter(|&label| *label == run.label).count() > 1 {
                run.label = path.display().to_string();
            }
        }
        Ok(runs)
    }
}

/// How many times faster `run` is than `first`.
fn speed_up(first: &Saved, run: &Saved, bytes: usize) -> Option<f64> {
    let ratio = run.points.get(&bytes)? / first.points.get(&bytes)?;
    ratio.is_normal().then(|| if first.quantity == Quantity::Latency { 1.0 / ratio } else { ratio })
}

/// The names of the columns after the size.
fn headings(runs: &[Saved]) -> impl Iterator<Item = String> {
    let speed_ups = runs[1..].iter().map(|run| format!("{} speed-up", run.label));
    runs.iter().map(|run| run.label.clone()).chain(speed_ups)
}

/// Each size that any run has, with its cell in each column.
fn rows(runs: &[Saved]) -> Vec<(usize, Vec<Option<f64>>)> {
    let sizes: BTreeSet<_> = runs.iter().flat_map(|run| run.points.keys().copied()).collect();
    let row = |bytes| {
        let speed_ups = runs[1..].iter().map(|run| speed_up(&runs[0], run, bytes));
        (bytes, runs.iter().map(|run| run.points.get(&bytes).copied()).chain(speed_ups).collect())
    };
    sizes.into_iter().map(row).collect()
}

fn write_table(runs: &[Saved], mut out: impl Write) -> io::Result<()> {
    for run in runs {
        let warning = if run.wrong { "; IT GAVE WRONG RESULTS" } else { "" };
        writeln!(out, "# {}: {}{warning}", printable(&run.label), printable(&run.title))?;
    }
    writeln!(out, "# {}", runs[0].quantity.heading())?;

    let headings: Vec<_> = headings(runs).map(|heading| printable(&heading)).collect();
    let mut line = |first: &str, cells: &mut dyn Iterator<Item = String>| {
        write!(out, "{first:<10}")?;
        for (cell, heading) in cells.zip(&headings) {
            let padding = heading.chars().count().max(12).saturating_sub(cell.chars().count());
            write!(out, "  {}{cell}", " ".repeat(padding))?;
        }
        writeln!(out)
    };
    let text = |cell: Option<f64>| cell.map_or("-".into(), |figure| format!("{figure:.3}"));
    line("# Size", &mut headings.iter().cloned())?;
    let rows = rows(runs);
    for (bytes, cells) in &rows {
        line(&bytes.to_string(), &mut cells.iter().copied().map(text))?;
    }
    if runs.len() == 1 {
        return Ok(());
    }
    let mean = |column: usize| {
        let logs: Vec<_> = rows.iter().filter_map(|(_, cells)| Some(cells[column]?.ln())).collect();
        text((!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp()))
    };
    let blanks = runs.iter().map(|_| String::new());
    line("# Geomean", &mut blanks.chain((runs.len()..headings.len()).map(mean)))
}

fn write_csv(runs: &[Saved], out: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_field("bytes")?;
    writer.write_record(headings(runs).map(|heading| csv_text(&heading)))?;
    rows(runs).into_iter().try_for_each(|row| writer.serialize(row))?;
    writer.flush()
}
