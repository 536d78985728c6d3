//! `ripstop simulate`: each algorithm's time on a cluster that is not at hand.

mod row;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::RangedU64ValueParser;
use rayon::prelude::*;
use ripstop_bench::Sizes;
use ripstop_coll::simulator::Simulator;
use ripstop_coll::{
    AllreduceAlgorithm, Blocks, Candidate, Collective, Layout, Link, LinkSetting, Place, Root,
    Tuning, Vector, explain,
};

use row::Row;

/// Each rank's plan and state take about a kilobyte in each run.
const MOST_RANKS: usize = 1 << 18;
const MOST_BYTES: usize = 16 << 30;
/// Reductions are of floats.
const ELEMENT_BYTES: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The collective
    collective: Kind,
    /// The number of hosts
    #[arg(long, value_parser = count())]
    hosts: usize,
    /// Consecutive ranks on each host
    #[arg(long, default_value = "1", value_parser = count())]
    ranks_per_host: usize,
    /// NUMA nodes on each host, which share its ranks evenly
    #[arg(long, default_value = "1", value_parser = count())]
    numa_nodes: usize,
    /// Last-level caches on each NUMA node
    #[arg(long, default_value = "1", value_parser = count())]
    caches: usize,
    /// tcp, infiniband, efa, efa-hpc6a or efa-p5en, then any values that differ: tcp,latency=9us
    #[arg(long, default_value = "infiniband")]
    link: LinkSetting,
    /// Bytes of a vector or of one block, doubling from MIN to MAX
    #[arg(short, long, value_name = "[MIN:]MAX", default_value = "4:1M")]
    message_size: Sizes,
    /// Simulate only this allreduce algorithm
    #[arg(long, value_name = "NAME")]
    algorithm: Option<AllreduceAlgorithm>,
    /// Allow only reductions along the canonical tree
    #[arg(long)]
    reproducible: bool,
    /// List every form of each algorithm, beside the cost model's time
    #[arg(short, long)]
    full: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Allreduce,
    Reduce,
    ReduceScatter,
    Scan,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Barrier,
}

impl Args {
    pub(crate) fn run(self) -> crate::outcome::Outcome {
        if self.algorithm.is_some() && self.collective != Kind::Allreduce {
            return Err("--algorithm names an allreduce algorithm: leave it out".into());
        }
        let layout = self.layout()?;
        match self.print(&layout, &mut io::stdout()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }

    fn link(&self) -> Link {
        self.link.over(Link::INFINIBAND)
    }

    fn layout(&self) -> Result<Layout, String> {
        let (per_host, ranks) = (self.ranks_per_host, self.hosts * self.ranks_per_host);
        if ranks > MOST_RANKS {
            return Err(format!("{ranks} ranks are too many: the simulator takes {MOST_RANKS}"));
        }
        let Sizes { min, max } = self.message_size;
        if min.max(max).unwrap_or(0) > MOST_BYTES {
            return Err("the simulator takes sizes up to 16G: lower -m".to_owned());
        }
        let place = |rank| Place {
            host: rank / per_host,
            numa: rank % per_host * self.numa_nodes / per_host,
            cache: rank % per_host * self.numa_nodes * self.caches / per_host,
        };
        Ok(Layout::new(&(0..ranks).map(place).collect::<Vec<_>>()))
    }

    fn print(&self, layout: &Layout, out: &mut impl Write) -> io::Result<()> {
        let (hosts, ranks_per_host, link) = (self.hosts, self.ranks_per_host, self.link());
        writeln!(
            out,
            "# Simulated, not measured: {hosts} hosts x {ranks_per_host} ranks, link {link}"
        )?;
        writeln!(out, "# Microseconds; ~ is extrapolated from the first segments or rounds")?;
        let (first, last) = match self.collective {
            Kind::Barrier => (0, 0),
            _ => {
                let Sizes { min, max } = self.message_size;
                let last = max.unwrap_or(min.unwrap_or(0).max(1 << 20));
                (min.unwrap_or(ELEMENT_BYTES.min(last)), last)
            }
        };
        let sizes = std::iter::successors(Some(first), |bytes| Some((2 * bytes).max(1)));
        for bytes in sizes.take_while(|&bytes| bytes <= last) {
            let row = self.simulate(layout, bytes);
            if self.full {
                row.print_candidates(out)?;
                continue;
            }
            if bytes == first {
                row.print_heading(out)?;
            }
            row.print_best_forms(out)?;
        }
        Ok(())
    }

    fn simulate(&self, layout: &Layout, bytes: usize) -> Row {
        let (link, algorithm, reproducible) = (self.link(), self.algorithm, self.reproducible);
        let call = self.collective.call(bytes);
        let explanation = explain(
            &call,
            layout,
            &Tuning { link, allreduce: algorithm, reproducible, ..Tuning::default() },
        );
        let simulator = Simulator::new(layout, link);
        let wanted = |candidate: &&Candidate| {
            candidate.prediction().is_ok()
                && (!explanation.forced || candidate.algorithm() == explanation.choice.algorithm())
        };
        let times = (explanation.candidates.par_iter().with_max_len(1).filter(wanted))
            .map(|candidate| (*candidate, simulator.run(candidate, &call)))
            .collect();
        Row { bytes, explanation, times }
    }
}

impl Kind {
    fn call(self, bytes: usize) -> Collective {
        let (count, element_bytes) = (bytes.div_ceil(ELEMENT_BYTES), ELEMENT_BYTES);
        let (vector, root) = (Vector { count, element_bytes, commutative: true }, Root::Rank(0));
        let blocks = Blocks::Uniform(bytes);
        match self {
            Kind::Allreduce => Collective::Allreduce { vector },
            Kind::Reduce => Collective::Reduce { vector, root },
            Kind::ReduceScatter => {
                let blocks = Blocks::Uniform(count * element_bytes);
                Collective::ReduceScatter { blocks, element_bytes, commutative: true }
            }
            Kind::Scan => Collective::Scan { vector },
            Kind::Bcast => Collective::Bcast { bytes, root },
            Kind::Gather => Collective::Gather { own: bytes, blocks, root },
            Kind::Scatter => Collective::Scatter { own: bytes, blocks, root },
            Kind::Allgather => Collective::Allgather { own: bytes, blocks },
            Kind::Alltoall => Collective::Alltoall { send: blocks.clone(), receive: blocks },
            Kind::Barrier => Collective::Barrier,
        }
    }
}

fn count() -> RangedU64ValueParser<usize> {
    (1..=MOST_RANKS as u64).into()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::Command;

    fn output(words: &str) -> Result<String, String> {
        let words = ["ripstop", "simulate"].into_iter().chain(words.split(' '));
        let Command::Simulate(args) = Command::try_parse_from(words).map_err(|e| e.to_string())?
        else {
            unreachable!("the subcommand is simulate");
        };
        let mut text = Vec::new();
        args.print(&args.layout()?, &mut text).unwrap();
        Ok(String::from_utf8(text).unwrap())
    }

    #[test]
    fn prints_each_algorithms_time_and_the_choice() {
        let text = output("allreduce --hosts 2 --link efa -m 4:16").unwrap();
        let rows: Vec<Vec<_>> =
            text.lines().skip(2).map(|row| row.split_whitespace().collect()).collect();
        assert_eq!(rows[0][1..6], ["Size", "tree", "recursive-doubling", "ring", "circulant"]);
        assert_eq!(rows[1][..7], ["4", "21.00", "21.00", "42.00", "42.00", "-", "-"]);
        assert!(rows[1].ends_with(&["21.00", "tree", "(doubling,", "radix", "2)"]), "{text}");
        assert_eq!(rows.len(), 4);
    }

    #[test]
    fn the_full_list_names_failed_preconditions() {
        let text = output("reduce-scatter --hosts 3 --ranks-per-host 2 --reproducible -f -m 8:8");
        assert!(text.unwrap().contains("does not follow the canonical tree"));
    }

    #[test]
    fn bad_arguments_are_refused_with_the_cause() {
        for (words, cause) in [
            ("allreduce --hosts 0", "0 is not in 1..="),
            ("allreduce --hosts 9999 --ranks-per-host 9999", "too many"),
            ("allreduce --hosts 2 --link myrinet", "infiniband"),
            ("allreduce --hosts 2 -m 64:4", "64 is more than 4"),
        ] {
            assert!(output(words).unwrap_err().contains(cause), "{words}");
        }
    }
}
