//! Heat spreading over a torus that is cut into tiles, with a persistent halo exchange.
//!
//! Each rank keeps its tile inside a frame of ghost cells, one cell wide, which the exchange fills
//! from the edges of the four neighbouring tiles.

use std::ops::Range;

use ripstop::{Axis, Call, Layout, Max, balanced_sides};

/// Cells along each side of the torus.
const SIDE: usize = 48;
const STEPS: usize = 50;

fn main() -> ripstop::Result<()> {
    let world = ripstop::init()?;
    let sides = balanced_sides(world.size(), &[None, None])?;
    let torus = world.cartesian(&[0, 1].map(|axis| Axis { side: sides[axis], periodic: true }))?;
    let place = torus.grid().expect("it is Cartesian").coordinates(torus.rank());
    let [height, width] = [0, 1].map(|axis| share(place[axis], sides[axis]).len());

    let stride = width + 2;
    let row = |row| Layout::strided(row * stride + 1..row * stride + 1 + width, 0, 1);
    let column = |column| Layout::strided(stride + column..stride + column + 1, stride, height);
    let edges = Layout::blocks([row(1)?, row(height)?, column(1)?, column(width)?]);
    let ghosts = Layout::blocks([row(0)?, row(height + 1)?, column(0)?, column(width + 1)?]);
    let inside: Vec<_> =
        (1..=height).flat_map(|row| row * stride + 1..=row * stride + width).collect();

    let mut tile = vec![0.0_f64; (height + 2) * stride];
    if torus.rank() == 0 {
        tile[inside[0]] = 1000.0;
    }
    let mut exchange = torus
        .prepare_in_place(tile, |tile| Call::neighbour_alltoall_in_place(tile, &edges, &ghosts))?;
    for _ in 0..STEPS {
        exchange.run()?;
        let old = exchange.output().to_vec();
        let tile = exchange.output_mut();
        for &at in &inside {
            let around = old[at - stride] + old[at + stride] + old[at - 1] + old[at + 1];
            tile[at] = old[at] / 2.0 + around / 8.0;
        }
    }

    let cells: Vec<_> = inside.iter().map(|&at| exchange.output()[at]).collect();
    let heat = torus.sum_exact(&cells)?;
    let hottest = torus.allreduce_value(cells.into_iter().fold(0.0, f64::max), Max)?;
    if torus.rank() == 0 {
        println!("heat: {heat:.6}, hottest cell: {hottest}");
    }
    Ok(())
}

/// The cells along one axis that belong to one of its `parts`.
fn share(part: usize, parts: usize) -> Range<usize> {
    SIDE * part / parts..SIDE * (part + 1) / parts
}
