//! A solver that loses a rank, shrinks, and still reaches the right answer.
//!
//! Run it with `ripstop run --survive -n 4`. Rank 1 is killed in its tenth sweep.

use ripstop::{Communicator, ErrorKind, Sum};
use rustix::process::{Signal, getpid, kill_process};

const UNKNOWNS: usize = 1000;
const TOLERANCE: f64 = 1e-10;

fn main() -> ripstop::Result<()> {
    let world = ripstop::init()?;
    let (mut team, mut solution) = (Communicator::clone(&world), vec![0.0; UNKNOWNS]);
    let last_sweep = (world.rank() == 1).then_some(10);
    loop {
        let mut solved = match solve(&team, &mut solution, last_sweep) {
            Ok(()) => 1,
            Err(error) if matches!(error.kind(), ErrorKind::RankFailed | ErrorKind::Revoked) => {
                // Others may be waiting for this rank rather than for the dead one.
                team.revoke()?;
                0
            }
            Err(error) => return Err(error),
        };
        // A collective can succeed on some ranks and fail on others. An agreement cannot.
        if team.agree(&mut solved).is_ok() && solved == 1 {
            break;
        }
        team = team.shrink()?;
    }

    if team.rank() == 0 {
        let (first, last) = (solution[0], solution[UNKNOWNS - 1]);
        let total: f64 = solution.iter().sum();
        println!("{} ranks found {first:.6} + ... + {last:.6} = {total:.3}", team.size());
    }
    Ok(())
}

/// Jacobi's method for 4x[i] - x[i-1] - x[i+1] = b[i], whose solution is 1, 2, 3 and so on. The
/// ranks share out the rows, and each keeps the whole iterate, so none takes any of it to its grave.
fn solve(team: &Communicator, x: &mut Vec<f64>, last_sweep: Option<u32>) -> ripstop::Result<()> {
    // A failure may have left the ranks a sweep apart.
    let mut start = x.clone();
    team.bcast(&mut start, 0)?;
    *x = start;
    for sweep in 1.. {
        if Some(sweep) == last_sweep {
            kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
        }
        let mut next = vec![0.0; UNKNOWNS];
        for row in (team.rank()..UNKNOWNS).step_by(team.size()) {
            let neighbours = [row.wrapping_sub(1), row + 1].map(|at| x.get(at).unwrap_or(&0.0));
            next[row] = (right_hand_side(row) + neighbours[0] + neighbours[1]) / 4.0;
        }
        team.allreduce_in_place(&mut next, Sum)?;
        let has_settled = x.iter().zip(&next).all(|(old, new)| (old - new).abs() < TOLERANCE);
        *x = next;
        if has_settled {
            break;
        }
    }
    Ok(())
}

fn right_hand_side(row: usize) -> f64 {
    let missing_neighbour = if row + 1 == UNKNOWNS { UNKNOWNS + 1 } else { 0 };
    (2 * (row + 1) + missing_neighbour) as f64
}
