//! The checker rejects plans that were broken on purpose, each for the right reason.

use ripstop_coll::checker::{Part, Problem, check};
use ripstop_coll::{
    Collective, Layout, Link, Operand, Region, Root, SCRATCH_LIMIT, Space, Step, Tuning,
};

use crate::support::{self, ELEMENT, vector};

/// Sound parts of the named candidate.
fn parts(name: &str, call: Collective, ranks: usize) -> Vec<Part> {
    let (layout, tuning) = (Layout::regular(ranks, 1), Tuning::default());
    let candidate = support::candidate(name, &call, &layout, Link::TCP);
    let parts = support::parts(&candidate, &vec![call; ranks], false, &layout);
    assert_eq!(check(&parts, &tuning), Ok(()));
    parts
}

/// An allreduce in which each round is a receive, a send and a reduce.
fn doubling(ranks: usize, count: usize, commutative: bool) -> Vec<Part> {
    let call = Collective::Allreduce { vector: vector(count, commutative) };
    parts("recursive-doubling (radix 2)", call, ranks)
}

fn problem(parts: &[Part]) -> Problem {
    check(parts, &Tuning::default()).unwrap_err().problem
}

fn steps(part: &mut Part) -> impl Iterator<Item = &mut Step> {
    part.segments.iter_mut().flatten().flatten()
}

fn regions(step: &mut Step) -> Vec<&mut Region> {
    match step {
        Step::Send { data: only, .. } | Step::Receive { into: only, .. } => vec![only],
        Step::Reduce { into, left, right } => vec![into, left, right],
        Step::Copy { into, from } => vec![into, from],
        Step::Post { data: only, .. }
        | Step::Read { into: only, .. }
        | Step::Fold { into: only }
        | Step::Operand(Operand::Own(only)) => vec![only],
        Step::Stage { .. } | Step::Operand(Operand::Posted { .. }) => vec![],
    }
}

fn swap_operands(part: &mut Part) {
    for step in steps(part) {
        if let Step::Reduce { left, right, .. } = step {
            std::mem::swap(left, right);
        }
    }
}

#[test]
fn sends_that_count_on_buffering() {
    let mut parts = doubling(2, 4, true);
    for part in &mut parts {
        let send = part.segments[0][0].remove(1);
        part.segments[0].insert(0, vec![send]);
    }
    assert!(matches!(problem(&parts), Problem::Deadlock(Step::Send { .. })));
}

#[test]
fn a_contribution_left_out() {
    let mut parts = doubling(4, 4, true);
    parts.iter_mut().for_each(|part| part.segments[0].truncate(1));
    let message = check(&parts, &Tuning::default()).unwrap_err().to_string();
    assert!(
        message.contains("with (0+1) from") && message.contains("not ((0+1)+(2+3))"),
        "{message}"
    );
}

#[test]
fn a_contribution_counted_twice() {
    let mut parts = doubling(4, 4, true);
    for rounds in parts.iter_mut().map(|part| &mut part.segments[0]) {
        rounds.push(rounds[1].clone());
    }
    assert!(matches!(problem(&parts), Problem::WrongResult { .. }));
}

#[test]
fn swapped_operands_matter_only_if_the_operation_is_not_commutative() {
    for commutative in [false, true] {
        let mut parts = doubling(4, 4, commutative);
        parts.iter_mut().for_each(swap_operands);
        assert_eq!(check(&parts, &Tuning::default()).is_ok(), commutative);
    }
}

#[test]
fn ranks_that_end_with_different_expressions() {
    let mut parts = doubling(2, 4, true);
    swap_operands(&mut parts[1]);
    assert_eq!(problem(&parts), Problem::Disagrees(0));
}

#[test]
fn another_tree_than_the_canonical_one() {
    let reproducible = Tuning { reproducible: true, ..Tuning::default() };
    let flaw = check(&doubling(5, 4, true), &reproducible).unwrap_err();
    assert!(flaw.to_string().contains("not (((0+1)+(2+3))+4)"), "{flaw}");
}

#[test]
fn a_receive_into_what_is_being_sent() {
    let mut parts = doubling(4, 4, true);
    regions(&mut parts[0].segments[0][1][0])[0].space = Space::Output;
    assert!(matches!(problem(&parts), Problem::Overlap(..)));
}

#[test]
fn lanes_that_share_output() {
    let mut parts = doubling(2, 120_000, true);
    // One after the other, the repeated segment would be harmless.
    for part in &mut parts {
        part.segments.insert(1, part.segments[0].clone());
    }
    assert!(matches!(problem(&parts), Problem::Overlap(..)));
    parts.iter_mut().for_each(|part| part.lanes = 1);
    assert_eq!(check(&parts, &Tuning::default()), Ok(()));
}

#[test]
fn writes_out_of_bounds() {
    let mut parts = doubling(2, 4, true);
    parts[1].scratch_bytes -= 1;
    assert!(matches!(problem(&parts), Problem::OutOfBounds(Region { space: Space::Scratch, .. })));
    parts[1].scratch_bytes = SCRATCH_LIMIT + 1;
    assert_eq!(problem(&parts), Problem::TooMuchScratch(SCRATCH_LIMIT + 1));
    regions(&mut parts[0].segments[0][0][2])[0].space = Space::Input;
    assert!(matches!(problem(&parts), Problem::OutOfBounds(Region { space: Space::Input, .. })));
}

#[test]
fn a_message_of_another_length() {
    let mut parts = doubling(2, 4, true);
    regions(&mut parts[0].segments[0][0][1])[0].len -= ELEMENT;
    assert!(matches!(problem(&parts), Problem::LengthMismatch(_, 36)));
}

#[test]
fn a_reduction_of_half_an_element() {
    let mut parts = doubling(2, 4, true);
    regions(&mut parts[0].segments[0][0][2]).into_iter().for_each(|region| region.len -= 6);
    assert!(matches!(problem(&parts), Problem::Malformed(Step::Reduce { .. })));
}

#[test]
fn ranks_that_disagree_on_lanes() {
    let mut parts = doubling(2, 120_000, true);
    parts[1].lanes = 1;
    assert_eq!(problem(&parts), Problem::Segmenting);
}

#[test]
fn a_barrier_whose_rounds_do_not_wait_for_each_other() {
    let mut parts = parts("dissemination (radix 2)", Collective::Barrier, 4);
    parts.iter_mut().for_each(|part| part.segments[0] = vec![part.segments[0].concat()]);
    assert!(matches!(problem(&parts), Problem::LeavesEarly(_)));
}

#[test]
fn any_step_removed_or_any_region_moved() {
    for name in
        ["ring", "circulant", "tree (halving)", "tree (direct)", "recursive-doubling (radix 2)"]
    {
        let sound = parts(name, Collective::Allreduce { vector: vector(11, true) }, 5);
        for (rank, part) in sound.iter().enumerate() {
            for (index, round) in part.segments[0].iter().enumerate() {
                for (position, mut step) in round.iter().copied().enumerate() {
                    let mut parts = sound.clone();
                    parts[rank].segments[0][index].remove(position);
                    assert!(check(&parts, &Tuning::default()).is_err(), "{name} without {step:?}");
                    regions(&mut step)[0].offset += ELEMENT;
                    parts[rank].segments[0][index].insert(position, step);
                    assert!(check(&parts, &Tuning::default()).is_err(), "{name} with {step:?}");
                }
            }
        }
    }
}

/// Sound parts of the named candidate on two hosts of three ranks.
fn staged(name: &str, call: Collective) -> Vec<Part> {
    let layout = Layout::regular(2, 3);
    let candidate = support::candidate(name, &call, &layout, Link::TCP);
    let parts = support::parts(&candidate, &vec![call; 6], false, &layout);
    assert_eq!(check(&parts, &Tuning::default()), Ok(()));
    parts
}

fn slices(count: usize) -> Vec<Part> {
    staged("slices (scattering, rails 3)", Collective::Allreduce { vector: vector(count, true) })
}

#[test]
fn a_slot_filled_again_before_its_reader_has_read_it() {
    let mut parts = slices(30);
    for step in parts.iter_mut().flat_map(steps) {
        if let Step::Post { slot, .. } | Step::Operand(Operand::Posted { slot, .. }) = step {
            *slot = 0;
        }
    }
    assert_eq!(problem(&parts), Problem::SlotReusedEarly(1));
}

/// A root waits for nobody, so its next call could overwrite what a slow rank has yet to read.
#[test]
fn slots_taken_as_free_without_hearing_from_their_readers() {
    let mut parts =
        staged("knomial (radix 2)", Collective::Bcast { bytes: 8, root: Root::Rank(0) });
    parts[0].hears_whole_host = true;
    assert_eq!(problem(&parts), Problem::SlotReusedEarly(1));
}

#[test]
fn a_rank_that_takes_a_turn_more_than_its_host() {
    let mut parts = slices(30);
    let Step::Stage { turns, .. } = &mut parts[4].segments[0][0][0] else { panic!() };
    *turns += 1;
    assert_eq!(problem(&parts), Problem::OutOfTurn(3));
}

#[test]
fn a_piece_too_long_for_a_turn() {
    let mut parts = slices(60_000);
    for step in parts.iter_mut().flat_map(steps) {
        if let Step::Stage { piece, .. } = step {
            *piece *= 2;
        }
    }
    assert!(matches!(problem(&parts), Problem::PostTooLong(_)));
}

#[test]
fn stages_in_an_order_that_the_lanes_cannot_keep() {
    let mut parts = slices(2_000_000);
    let lanes = parts[0].lanes;
    // The lane's second segment is due before its first has ended.
    for positions in parts.iter_mut().map(|part| &mut part.stage_positions) {
        (positions[0][1], positions[lanes][0]) = (positions[lanes][0], positions[0][1]);
    }
    assert!(matches!(problem(&parts), Problem::Deadlock(Step::Stage { .. })));
}

#[test]
fn any_step_of_a_stage_removed_or_moved() {
    let sound = slices(30);
    for (index, round) in sound[1].segments[0].iter().enumerate() {
        for (position, mut step) in round.iter().copied().enumerate() {
            let mut parts = sound.clone();
            parts[1].segments[0][index].remove(position);
            assert!(check(&parts, &Tuning::default()).is_err(), "without {step:?}");
            if let Some(region) = regions(&mut step).into_iter().next() {
                region.offset += ELEMENT;
                parts[1].segments[0][index].insert(position, step);
                assert!(check(&parts, &Tuning::default()).is_err(), "with {step:?}");
            }
        }
    }
}
