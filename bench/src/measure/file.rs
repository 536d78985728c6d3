//! Collective reads and writes of one file in the current folder.

use std::path::Path;

use ripstop::{And, Communicator, Max, balanced_sides};
use ripstop_io::{Block, File};

use super::noise::noise;
use crate::catalogue::{Pattern, RECORD, Way};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::record::Row;

pub(super) fn measure(
    world: &Communicator,
    options: &Options,
    (way, pattern): (Way, Pattern),
    bytes: usize,
) -> Result<Row> {
    let block = block_of(world, pattern, bytes / RECORD)?;
    let cell = |index| [0, 1, 2, 3, 4, 5, 6, 7].map(|word| noise(world.rank(), index, word));
    let written = Vec::from_iter((0..block.len()).map(cell));
    let mut read = vec![[0; 8]; block.len()];
    let mut file = nameless_file(world)?;
    file.write_block(0, &block, &written)?;

    let rounds = options.rounds(bytes);
    let times = rounds.time(
        || world.barrier(),
        || match way {
            Way::Write => file.write_block(0, &block, &written),
            Way::Read => file.read_block(0, &block, &mut read),
        },
    )?;
    let check = || {
        if way == Way::Write {
            file.read_block(0, &block, &mut read)?;
        }
        world.allreduce_value(read == written, And)
    };
    let (correct, row) =
        (options.check.then(check).transpose()?, rounds.summary(world, bytes, times)?);
    let megabytes_per_second = Some((world.size() * bytes) as f64 / row.max_us);
    Ok(Row { correct, megabytes_per_second, ..row })
}

/// This rank's `cells`.
fn block_of(world: &Communicator, pattern: Pattern, cells: usize) -> Result<Block> {
    let (rank, ranks) = (world.rank(), world.size());
    let block = match pattern {
        Pattern::Blocks => Block::new(&[ranks, cells], &[rank..rank + 1, 0..cells]),
        Pattern::Records => Block::new(&[cells, ranks], &[0..cells, rank..rank + 1]),
        Pattern::Array => {
            let sides = |count| {
                let sides = balanced_sides(count, &[None; 3]).expect("there is at least one");
                // The fastest dimension is the first to be cut.
                [sides[2], sides[1], sides[0]]
            };
            let (grid, own) = (sides(ranks), sides(cells));
            let place = [rank / grid[2] / grid[1], rank / grid[2] % grid[1], rank % grid[2]];
            let indices = [0, 1, 2].map(|it| place[it] * own[it]..(place[it] + 1) * own[it]);
            Block::new(&[0, 1, 2].map(|it| grid[it] * own[it]), &indices)
        }
    };
    Ok(block?)
}

/// A new file that is deleted as soon as all ranks have it, so that none is ever left behind.
fn nameless_file(world: &Communicator) -> Result<File> {
    let id = world.allreduce_value(if world.rank() == 0 { std::process::id() } else { 0 }, Max)?;
    let path = format!("ripstop-bench-{id}.tmp");
    let file = File::create_new(world, &path)?;
    if world.rank() == 0 {
        std::fs::remove_file(&path).map_err(|cause| Error::file(Path::new(&path), cause))?;
    }
    Ok(file)
}
