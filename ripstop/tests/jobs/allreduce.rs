//! Every allreduce algorithm gives exact results, at every size and rank count.

use ripstop::Locality;
use ripstop::raw::{Collective, Communicator};
use ripstop_coll::AllreduceAlgorithm;
use ripstop_topology::{Host, bind_thread};

use crate::harness::{BOTH, Job, SHM, at_most, case, each_size, jobs, longest_or};
use crate::slices::{MODES, Mode, SUM, assert_each, call, reduction};

/// Every protocol switches at a power of two bytes, or within a header of one; the multiples of
/// three and seven fall between them.
fn counts() -> impl Iterator<Item = usize> {
    let edges = (3..=17).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    let between = (2..=15).step_by(3).flat_map(|power| [(3 << power) + 1, (7 << power) - 1]);
    let inline = [10, 11, 25, 26, 27];
    (0..7)
        .chain(inline)
        .chain(edges)
        .chain(between)
        .filter(|&count| at_most(4 * count) == 4 * count)
}

fn check(world: &Communicator, count: usize, in_place: bool, mode: Mode) {
    // Cheap to sum by formula, yet different in every rank and element.
    let element =
        |index: usize| (index as u32).wrapping_mul(0x9e37_79b1).wrapping_add(count as u32);
    let weight = |rank: usize| 3u32.wrapping_pow(rank as u32);
    let mine = weight(world.rank());
    let mut output: Vec<_> = (0..=count).map(|index| element(index).wrapping_mul(mine)).collect();
    let (input, guard) = ((!in_place).then(|| output.clone()), output[count]);

    call(
        world,
        mode,
        Collective::Allreduce(reduction(input.as_deref(), &mut output[..count], SUM)),
    );

    let all = (0..world.size()).map(weight).fold(0, u32::wrapping_add);
    assert_each(&output[..count], |index| element(index).wrapping_mul(all), (in_place, mode));
    assert_eq!(output[count], guard, "the element after {count} was written");
    let input = input.unwrap_or_default();
    assert_each(&input, |index| element(index).wrapping_mul(mine), "the input");
}

fn sweep(world: &Communicator) {
    for (index, count) in counts().enumerate() {
        check(world, count, false, MODES[index % 3]);
        check(world, count, true, MODES[(index + 1) % 3]);
    }
}

fn on_each_size(jobs: Vec<Job>, algorithm: &str) {
    for job in jobs {
        job.set("RIPSTOP_ALLREDUCE", algorithm).run(|world| {
            each_size(world, &[1, 2, 3, 5], |on| {
                sweep(on);
                // Even the shorter is more than a plan's scratch memory.
                let bytes = longest_or(if on.size() == 2 { 64 << 20 } else { 9 << 20 });
                check(on, bytes / 4, on.size() != 3, Mode::Blocking);
            });
        });
    }
}

fn algorithm(name: &str) {
    on_each_size(jobs(&[8], BOTH), name);
}

#[test]
fn chosen_automatically() {
    // Two ranks by themselves may have a CPU each, and then wait in another way.
    on_each_size(jobs(&[2, 8], BOTH), "auto");
}

#[test]
fn recursive_doubling() {
    algorithm("recursive-doubling");
}

#[test]
fn ring() {
    algorithm("ring");
}

#[test]
fn circulant() {
    algorithm("circulant");
}

#[test]
fn tree() {
    algorithm("tree");
}

#[test]
fn in_stages_on_many_ranks() {
    for job in jobs(&[17, 35], SHM) {
        job.run(|world| {
            for count in [1, 2, 26, 27, 60, 61, 500, 70_001] {
                check(world, count, count % 2 == 0, Mode::Blocking);
                call(world, Mode::Nonblocking, Collective::Barrier);
            }
        });
    }
}

/// Ranks can be bound only to real CPUs, so the machine's first CPUs are numbered across its
/// sockets and NUMA nodes, and the ranks take those in turn.
#[test]
fn every_algorithm_on_a_large_synthetic_machine() {
    const MACHINE: &str = "package:2 numa:4 l3:2(size=32MB) l2:12(size=1MB) l1d:1(size=32KB) \
                           core:1 pu:1(indexes=96*2:24*4:12*2:1*12)";
    const NUMA_NODES: usize = 8;
    let cpu_of = |rank: usize| -> usize {
        case().split(' ').cycle().nth(rank).and_then(|cpu| cpu.parse().ok()).unwrap()
    };
    if let Ok(rank) = std::env::var("RIPSTOP_JOB_RANK") {
        bind_thread(&[cpu_of(rank.parse().unwrap())]).unwrap();
    }
    let host = Host::discover().unwrap();
    let cpus: Vec<_> = host.bound_cpus().iter().map(usize::to_string).collect();
    for job in jobs(&[6], SHM) {
        let job = job.set("HWLOC_SYNTHETIC", MACHINE).case(cpus.join(" "));
        for name in AllreduceAlgorithm::names() {
            job.set("RIPSTOP_ALLREDUCE", name).run(|world| {
                let node = |rank| cpu_of(rank) % NUMA_NODES;
                let alike = (0..world.size()).filter(|&rank| node(rank) == node(world.rank()));
                let neighbours = world.split_by(Some(Locality::Numa), 0).unwrap().unwrap();
                assert!(neighbours.size() <= alike.count());
                for (index, count) in [1, 5, 1000, 70_001, 1_200_001].into_iter().enumerate() {
                    check(world, at_most(4 * count) / 4, index % 2 == 0, MODES[index % 3]);
                }
            });
        }
    }
}
