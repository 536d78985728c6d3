//! A conjugate-gradient solver that prints the same bits on any number of ranks.
//!
//! It solves a diffusion problem along a rod whose conductivity varies by a factor of a hundred.
//! Every step but the dot products gives the same result wherever it is computed, and
//! `dot_exact` makes those independent of the split as well. With `--plain` it uses ordinary sums,
//! and the answer changes with the rank count.

use std::ops::Range;

use ripstop::{Axis, Call, Communicator, Result, Sum};

const UNKNOWNS: usize = 300;
const TOLERANCE: f64 = 1e-10;

type Dot = fn(&Communicator, &[f64], &[f64]) -> Result<f64>;

fn main() -> Result<()> {
    let world = ripstop::init()?;
    if world.size() > UNKNOWNS {
        ripstop::abort(2, &format!("there is work for {UNKNOWNS} ranks at most"));
    }
    let rod = world.cartesian(&[Axis { side: world.size(), periodic: false }])?;
    let rows = UNKNOWNS * rod.rank() / rod.size()..UNKNOWNS * (rod.rank() + 1) / rod.size();
    let plain = std::env::args().any(|argument| argument == "--plain");
    let dot: Dot = if plain { plain_dot } else { Communicator::dot_exact };

    let mut solution = vec![0.0; rows.len()];
    let mut residual: Vec<f64> = rows.clone().map(|row| 1.0 / (1 + row % 7) as f64).collect();
    let mut direction = residual.clone();
    let mut error = dot(&rod, &residual, &residual)?;
    let goal = error * TOLERANCE * TOLERANCE;
    let mut iterations = 0;
    while error > goal {
        let product = multiply(&rod, rows.clone(), &direction)?;
        let step = error / dot(&rod, &direction, &product)?;
        update(&mut solution, &direction, |x, d| x + step * d);
        update(&mut residual, &product, |r, p| r - step * p);
        let last = std::mem::replace(&mut error, dot(&rod, &residual, &residual)?);
        update(&mut direction, &residual, |d, r| r + error / last * d);
        iterations += 1;
    }

    let norm = dot(&rod, &solution, &solution)?.sqrt();
    if rod.rank() == 0 {
        println!("iterations: {iterations}");
        for (name, value) in [("residual", error.sqrt()), ("norm", norm), ("x[0]", solution[0])] {
            println!("{name}: {value:e} ({:#018x})", value.to_bits());
        }
    }
    Ok(())
}

/// This rank's rows of the matrix times a vector, of which `x` is this rank's part.
fn multiply(rod: &Communicator, rows: Range<usize>, x: &[f64]) -> Result<Vec<f64>> {
    // The rod's two ends have no neighbour, and so stay at zero.
    let mut beside = [0.0; 2];
    rod.run(Call::neighbour_alltoall(&[x[0], x[x.len() - 1]], &mut beside))?;
    let padded = [&beside[..1], x, &beside[1..]].concat();
    let conductivity = |link: usize| (1 + link * 37 % 100) as f64;
    let flow = |(row, x): (usize, &[f64])| {
        conductivity(row) * (x[1] - x[0]) + conductivity(row + 1) * (x[1] - x[2])
    };
    Ok(rows.zip(padded.windows(3)).map(flow).collect())
}

fn update(target: &mut [f64], other: &[f64], new: impl Fn(f64, f64) -> f64) {
    for (target, &other) in target.iter_mut().zip(other) {
        *target = new(*target, other);
    }
}

fn plain_dot(rod: &Communicator, x: &[f64], y: &[f64]) -> Result<f64> {
    rod.allreduce_value(x.iter().zip(y).map(|(x, y)| x * y).sum(), Sum)
}
