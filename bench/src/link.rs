//! The figures that the cost model wants to know about a network.

use std::io::{self, Write};

use ripstop::{Communicator, Locality, Or};

use crate::catalogue::Traffic;
use crate::error::Result;
use crate::measure::Pairs;
use crate::rounds::Rounds;

/// Long enough that a window of messages hides the wait for its receipt.
const WINDOW: usize = 64;
/// Large enough that the time is all in the bytes.
const LARGE: usize = 4 << 20;

/// Measures latency, gap and bandwidth between the two halves of the job, and has rank 0 print the
/// value for `RIPSTOP_LINK`. It is a collective.
pub fn measure_link(world: &Communicator) -> Result<()> {
    let pairs = Pairs::new(world, WINDOW)?;
    let neighbours = world.split_by(Locality::Host)?;
    let together = neighbours.group().contains(world.group().job_rank(pairs.twin()));
    if world.allreduce_value(together, Or)? && world.rank() == 0 {
        eprintln!(
            "ripstop: warning: a pair of ranks shares a host, so this is not your network; put \
             the first half of the ranks on one host and the second half on another"
        );
    }

    // Medians, so that one stall does not end up in a site's settings.
    let median = |traffic, bytes, timed| {
        pairs.time(traffic, bytes, Rounds { timed, warmup: timed / 4 }).map(|row| row.p50_us)
    };
    let latency = median(Traffic::PingPong, 0, 2000)?;
    let gap = median(Traffic::OneWay, 8, 200)?;
    let bandwidth = (LARGE * world.size() / 2) as f64 / median(Traffic::OneWay, LARGE, 4)? / 1e3;

    if world.rank() == 0 {
        let mut out = io::stdout();
        writeln!(out, "# latency   {latency:>10.3} us    one way, for an empty message")?;
        writeln!(out, "# gap       {gap:>10.3} us    between small messages from one rank")?;
        writeln!(out, "# bandwidth {bandwidth:>10.3} GB/s  of all pairs together")?;
        writeln!(
            out,
            "RIPSTOP_LINK=latency={latency:.3}us,gap={gap:.3}us,bandwidth={bandwidth:.6}GB/s"
        )?;
    }
    Ok(())
}
