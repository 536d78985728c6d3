//! What can be told from one rank's plan alone: bounds, overlaps and the form of each step.

use super::flaw::Problem;
use super::meaning::Meaning;
use super::world::Part;
use crate::{Operand, Region, SCRATCH_LIMIT, Space, Step};

pub(super) fn check(part: &Part, first: &Part, meaning: &Meaning) -> Result<(), Problem> {
    if (part.segments.len(), part.lanes) != (first.segments.len(), first.lanes) || part.lanes == 0 {
        return Err(Problem::Segmenting);
    }
    let scratch = part.lanes * part.scratch_bytes;
    if scratch > SCRATCH_LIMIT.max(3 * meaning.element_bytes) {
        return Err(Problem::TooMuchScratch(scratch));
    }
    for round in part.segments.iter().flatten() {
        for step in round {
            check_bounds(*step, part, meaning)?;
            check_operands(*step)?;
        }
        check_transfers(round)?;
    }
    if part.lanes > 1 { check_lanes(part) } else { Ok(()) }
}

fn check_bounds(step: Step, part: &Part, meaning: &Meaning) -> Result<(), Problem> {
    let Some(into) = written(step).filter(|into| into.len > 0) else { return Ok(()) };
    let limit = match into.space {
        Space::Input => 0,
        Space::Output => meaning.writable,
        Space::Scratch => part.scratch_bytes,
    };
    if into.end() > limit { Err(Problem::OutOfBounds(into)) } else { Ok(()) }
}

fn check_operands(step: Step) -> Result<(), Problem> {
    let (Step::Reduce { into, .. } | Step::Copy { into, .. }) = step else { return Ok(()) };
    for operand in read(step) {
        if operand.len != into.len || into.len == 0 {
            return Err(Problem::Malformed(step));
        }
        if operand != into || matches!(step, Step::Copy { .. }) {
            disjoint(into, operand)?;
        }
    }
    Ok(())
}

/// A round's messages move in any order, so nothing else may touch what a receive writes.
fn check_transfers(round: &[Step]) -> Result<(), Problem> {
    let transfers = round.iter().filter_map(|step| match *step {
        Step::Send { data, .. } => Some(Access { region: data, actor: 0, writes: false }),
        Step::Receive { into, .. } => Some(Access { region: into, actor: 0, writes: true }),
        _ => None,
    });
    check_races(transfers.enumerate().map(|(actor, access)| Access { actor, ..access }).collect())
}

/// Lanes run at any relative speed, and share nothing writable but `Output`.
fn check_lanes(part: &Part) -> Result<(), Problem> {
    let mut accesses = Vec::new();
    for (segment, rounds) in part.segments.iter().enumerate() {
        let access = |writes| move |region| Access { region, actor: segment % part.lanes, writes };
        for &step in rounds.iter().flatten() {
            accesses.extend(read(step).map(access(false)).chain(written(step).map(access(true))));
        }
    }
    accesses.retain(|access| access.region.space == Space::Output);
    check_races(accesses)
}

#[derive(Clone, Copy)]
struct Access {
    region: Region,
    /// Accesses by one actor happen in order.
    actor: usize,
    writes: bool,
}

fn check_races(mut accesses: Vec<Access>) -> Result<(), Problem> {
    accesses.retain(|access| access.region.len > 0 && access.region.space != Space::Input);
    accesses.sort_unstable_by_key(|access| (access.region.space as u8, access.region.offset));
    for (index, first) in accesses.iter().enumerate() {
        let later = accesses[index + 1..].iter();
        let race = later
            .take_while(|second| overlap(first.region, second.region))
            .find(|second| first.actor != second.actor && (first.writes || second.writes));
        if let Some(second) = race {
            return Err(Problem::Overlap(first.region, second.region));
        }
    }
    Ok(())
}

pub(super) fn read(step: Step) -> impl Iterator<Item = Region> {
    let regions = match step {
        Step::Send { data: from, .. }
        | Step::Post { data: from, .. }
        | Step::Copy { from, .. }
        | Step::Operand(Operand::Own(from)) => [Some(from), None],
        Step::Reduce { left, right, .. } => [Some(left), Some(right)],
        _ => [None, None],
    };
    regions.into_iter().flatten()
}

pub(super) fn written(step: Step) -> Option<Region> {
    match step {
        Step::Receive { into, .. }
        | Step::Reduce { into, .. }
        | Step::Copy { into, .. }
        | Step::Read { into, .. }
        | Step::Fold { into } => Some(into),
        _ => None,
    }
}

pub(super) fn overlap(a: Region, b: Region) -> bool {
    a.space == b.space && a.offset.max(b.offset) < a.end().min(b.end())
}

fn disjoint(a: Region, b: Region) -> Result<(), Problem> {
    if overlap(a, b) { Err(Problem::Overlap(a, b)) } else { Ok(()) }
}
