//! A whole benchmark: every size in turn, reported by rank 0.

use std::io::{self, Write};
use std::time::SystemTime;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ripstop::{Communicator, Locality, Sum, Survey};

use crate::catalogue::{Kind, Traffic};
use crate::error::{Error, Result};
use crate::files::Destination;
use crate::measure;
use crate::options::{Format, Options};
use crate::record::{FORMAT, Hardware, Record, Row, VERSION};
use crate::report::{self, Plot, Table};

impl Options {
    /// Fails if the benchmark could not run or its files could not be written, in any job.
    pub fn check(&self) -> Result<()> {
        self.check_overlap().and(self.sizes()).and(self.destinations()).map(drop)
    }

    /// Runs the benchmark. It is a collective, and rank 0 prints and saves the results.
    pub fn run(&self, world: &Communicator) -> Result<()> {
        self.check_overlap()?;
        let sizes = self.sizes()?;
        let measure = measure::set_up(world, self, sizes[sizes.len() - 1])?;
        let leads_host = world.split_by(Locality::Host)?.rank() == 0;
        let hosts = world.allreduce_value(usize::from(leads_host), Sum)?;
        if world.rank() != 0 {
            return sizes.into_iter().try_for_each(|bytes| measure(bytes).map(drop));
        }

        let [output, plot] = self.destinations()?;
        let mut record = self.empty_record(world.size(), hosts)?;
        let progress = progress_bar(sizes.len());
        for bytes in sizes {
            progress.set_message(report::size(bytes));
            record.rows.push(measure(bytes)?);
            if self.format == Format::Table {
                progress.suspend(|| self.print_last_row(&record))?;
            }
            progress.inc(1);
        }
        drop(progress);

        output.map(|file| file.write(&record.to_json())).transpose()?;
        plot.map(|file| file.write(&Plot::of_run(&record).to_svg())).transpose()?;
        match self.format {
            Format::Table => {}
            Format::Json => io::stdout().write_all(record.to_json().as_bytes())?,
            Format::Csv => report::write_run_as_csv(&record, io::stdout())?,
        }
        match record.rows.iter().find(|row| row.correct == Some(false)) {
            Some(&Row { bytes, .. }) => {
                Err(Error::WrongResult { benchmark: record.benchmark, bytes })
            }
            None => Ok(()),
        }
    }

    fn print_last_row(&self, record: &Record) -> io::Result<()> {
        let table = Table { record, options: self };
        if record.rows.len() == 1 {
            writeln!(io::stdout(), "{}", table.heading())?;
        }
        writeln!(io::stdout(), "{}", table.line(&record.rows[record.rows.len() - 1]))
    }

    fn destinations(&self) -> Result<[Option<Destination<'_>>; 2]> {
        let [output, plot] = [(&self.output, "json"), (&self.plot, "svg")].map(|(path, kind)| {
            path.as_deref().map(|path| Destination::check(path, kind, self.force)).transpose()
        });
        Ok([output?, plot?])
    }

    fn empty_record(&self, ranks: usize, hosts: usize) -> Result<Record> {
        let survey = Survey::take()?;
        let ours = survey.settings().map(|(name, value)| (name.into(), value.into()));
        let provider = std::env::var("FI_PROVIDER").ok().map(|it| ("FI_PROVIDER".into(), it));
        let streams = matches!(self.benchmark.kind, Kind::Pairs(it) if it != Traffic::PingPong);
        Ok(Record {
            format: FORMAT.into(),
            version: VERSION,
            ripstop: env!("CARGO_PKG_VERSION").into(),
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            label: self.label.clone(),
            benchmark: self.benchmark.name.into(),
            element: self.element()?.to_string(),
            window: streams.then_some(self.window),
            tests: self.measures_overlap().then(|| self.tests()),
            ranks,
            hosts,
            hardware: Hardware {
                architecture: std::env::consts::ARCH.into(),
                processor: processor(),
                instruction_set: survey.instruction_set(),
                description: survey.hardware().lines().map(|line| line.trim().into()).collect(),
            },
            settings: ours.chain(provider).collect(),
            rows: Vec::new(),
        })
    }
}

fn processor() -> Option<String> {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let (_, model) = cpus.lines().find(|line| line.starts_with("model name"))?.split_once(':')?;
    Some(model.trim().into())
}

/// It shows only on a terminal, and is drawn between sizes so as not to disturb the timing.
fn progress_bar(sizes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} sizes, now {msg}");
    ProgressBar::new(sizes as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
