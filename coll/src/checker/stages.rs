//! What can be told of a rank's stages without running them.

use rustc_hash::FxHashMap;

use super::flaw::Problem;
use super::hazards::{overlap, read, written};
use super::world::Part;
use crate::{POST_BYTES, Region, Step};

/// `neighbour` is a rank of the same host.
pub(super) fn check(part: &Part, neighbour: (usize, &Part)) -> Result<(), Problem> {
    let (other, theirs) = neighbour;
    let counts_agree =
        (part.segments.iter().zip(&part.stage_positions)).all(|(rounds, positions)| {
            rounds.iter().filter_map(|it| opening(it)).count() == positions.len()
        });
    if !counts_agree
        || part.stage_positions != theirs.stage_positions
        || !turns(part).eq(turns(theirs))
    {
        return Err(Problem::OutOfTurn(other));
    }
    for round in part.segments.iter().flatten() {
        let is_stage = opening(round).is_some();
        let is_misplaced = |step: &&Step| match step {
            Step::Stage { .. } => true,
            Step::Send { .. } | Step::Receive { .. } => is_stage,
            Step::Reduce { .. } | Step::Copy { .. } => false,
            _ => !is_stage,
        };
        let steps = &round[usize::from(is_stage)..];
        if let Some(&step) = steps.iter().find(is_misplaced) {
            return Err(Problem::Malformed(step));
        }
        if let Some((turns, piece)) = opening(round) {
            check_slots(steps, piece)?;
            check_pieces(steps, turns * piece)?;
        }
    }
    Ok(())
}

/// A stage's turns and piece; `None` for another round.
pub(super) fn opening(round: &[Step]) -> Option<(usize, usize)> {
    match round.first() {
        Some(&Step::Stage { turns, piece }) => Some((turns, piece)),
        _ => None,
    }
}

fn turns(part: &Part) -> impl Iterator<Item = (usize, usize)> {
    part.segments.iter().flatten().filter_map(|round| opening(round))
}

/// A slot holds one region for the whole stage, and a turn has room for all slots.
fn check_slots(steps: &[Step], piece: usize) -> Result<(), Problem> {
    let mut slots = FxHashMap::default();
    let (mut count, mut longest) = (0, 0);
    for &step in steps {
        let Step::Post { to, slot, data, declared } = step else { continue };
        let &mut (reader, held) = slots.entry(slot).or_insert((to, (data, declared)));
        if held != (data, declared) {
            return Err(Problem::SlotReusedEarly(reader));
        }
        (count, longest) = (count.max(slot + 1), longest.max(data.len.min(piece)));
    }
    if count * longest > POST_BYTES { Err(Problem::PostTooLong(count * longest)) } else { Ok(()) }
}

/// The turns cover every region. They work piece by piece, so regions that overlap must keep step.
fn check_pieces(steps: &[Step], covered: usize) -> Result<(), Problem> {
    let mut regions: Vec<(Region, bool)> = Vec::new();
    for &step in steps {
        let before = regions.len();
        regions.extend(read(step).map(|it| (it, false)).chain(written(step).map(|it| (it, true))));
        if regions[before..].iter().any(|(region, _)| region.len > covered) {
            return Err(Problem::Malformed(step));
        }
    }
    regions.retain(|(region, _)| region.len > 0);
    regions.sort_unstable_by_key(|(region, _)| (region.space as u8, region.offset, region.len));
    regions.dedup();
    for (index, &(first, writes)) in regions.iter().enumerate() {
        let mut later = regions[index + 1..].iter().take_while(|(it, _)| overlap(first, *it));
        if let Some(&(second, _)) = later.find(|it| (writes || it.1) && it.0.offset != first.offset)
        {
            return Err(Problem::Overlap(first, second));
        }
    }
    Ok(())
}
