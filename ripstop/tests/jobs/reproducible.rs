//! The promises about bits.

use ripstop::raw::{Collective, Communicator, Root};

use crate::harness::{BOTH, NETWORK, SHM, at_most, case, each_size, jobs, longest_or};
use crate::slices::*;

/// Terms of either sign and very different sizes, so that every order of adding gives other bits.
fn term(rank: usize, index: usize) -> f32 {
    let bits = pattern(rank, index % 4099).rotate_left(11).wrapping_mul(0x85eb_ca6b);
    f32::from_bits(bits & 0x807f_ffff | (120 + (bits >> 23) % 16) << 23)
}

/// The documented tree, evaluated serially.
fn tree(low: usize, high: usize, index: usize) -> f32 {
    match high - low {
        1 => term(low, index),
        ranks => {
            let middle = low + ranks.next_power_of_two() / 2;
            tree(low, middle, index) + tree(middle, high, index)
        }
    }
}

/// How many results of the four reductions differ from the tree's.
fn deviations(world: &Communicator, count: usize, mode: Mode) -> usize {
    let (me, size) = (world.rank(), world.size());
    let input: Vec<_> = (0..count).map(|index| term(me, index)).collect();
    let mut output = vec![0.0; count];
    let differing = |output: &[f32], ranks, first: usize| {
        let want: Vec<_> =
            (0..4099.min(count)).map(|index| tree(0, ranks, index).to_bits()).collect();
        output
            .iter()
            .zip(first..)
            .filter(|(got, index)| got.to_bits() != want[index % 4099])
            .count()
    };

    call(world, mode, Collective::Allreduce(reduction(Some(&input), &mut output, SUM)));
    let mut found = differing(&output, size, 0);
    let root = count % size;
    call(
        world,
        mode,
        Collective::Reduce {
            data: reduction(Some(&input), &mut output, SUM),
            root: Root::Rank(root),
        },
    );
    found += if me == root { differing(&output, size, 0) } else { 0 };
    call(world, mode, Collective::Scan(reduction(Some(&input), &mut output, SUM)));
    found += differing(&output, me + 1, 0);
    let block = &mut output[..count / size];
    call(
        world,
        mode,
        Collective::ReduceScatter { data: reduction(Some(&input), block, SUM), counts: None },
    );
    found + differing(block, size, me * block.len())
}

fn sweep(world: &Communicator, largest: usize) -> usize {
    let counts = [1, 2, 7, 100, 1001, 20_011, 300_007, largest / 4]
        .map(|count| count.min(at_most(largest) / 4));
    total(
        world,
        counts
            .iter()
            .zip(MODES.iter().cycle())
            .map(|(&count, &mode)| deviations(world, count, mode))
            .sum(),
    )
}

#[test]
fn reproducible_mode_equals_the_serial_tree() {
    for job in jobs(&[9], BOTH) {
        job.set("RIPSTOP_REPRODUCIBLE", "on").run(|world| {
            each_size(world, &[2, 3, 4, 5, 6, 7, 8], |on| {
                let bytes = longest_or(if matches!(on.size(), 2 | 5) { 16 << 20 } else { 2 << 20 });
                assert_eq!(sweep(on, bytes), 0, "on {} ranks", on.size());
            });
        });
    }
}

#[test]
fn the_default_differs_somewhere_until_a_communicator_asks() {
    for job in jobs(&[6], NETWORK) {
        job.run(|world| {
            assert!(sweep(world, 1 << 20) > 0);
            let asked = world.duplicate().unwrap();
            asked.set_reproducible(true);
            assert_eq!(sweep(&asked.duplicate().unwrap(), 1 << 20), 0);
        });
    }
}

#[test]
fn slots_and_instruction_sets_never_change_the_bits() {
    let settings = [("RIPSTOP_SLOTS", "on"), ("RIPSTOP_SLOTS", "off"), ("RIPSTOP_ISA", "portable")];
    for job in jobs(&[7], SHM) {
        let digests = settings.map(|(name, value)| {
            let printed = job.set(name, value).case("digest").run(|world| {
                let mut sums: Vec<_> = (0..70_001).map(|index| term(world.rank(), index)).collect();
                for part in sums.chunks_mut(69_990) {
                    call(world, Mode::Blocking, Collective::Allreduce(reduction(None, part, SUM)));
                }
                let digest = sums
                    .iter()
                    .fold(0u64, |digest, sum| digest.rotate_left(5) ^ u64::from(sum.to_bits()));
                println!("\n{} {digest}", case());
            });
            printed
                .lines()
                .filter(|line| line.starts_with("digest"))
                .map(String::from)
                .collect::<Vec<_>>()
        });
        assert_eq!(digests[0].len(), job.ranks);
        assert!(digests.iter().flatten().all(|digest| *digest == digests[0][0]), "{digests:?}");
    }
}
