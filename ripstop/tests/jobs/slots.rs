//! Shared slots serve every call and every communicator, in bounded memory.

use std::sync::Arc;

use ripstop::raw::{
    Block, Blocks, Buffer, Collective, Communicator, Constructor, Datatype, DistGraph, Edge,
    Operation, Operator, Reduction, Root, Source, Topology, UserFunction,
};

use crate::harness::{SHM, fixed_jobs};
use crate::resources::status;
use crate::slices::*;

fn duplicates(world: &Communicator, count: usize) -> Vec<Communicator> {
    (0..count).map(|_| world.duplicate().unwrap()).collect()
}

fn is_on_slots(on: &Communicator, collective: Collective<'_>) -> bool {
    on.algorithm(collective).unwrap().starts_with("slots-")
}

#[test]
fn v_forms_scans_user_operations_and_derived_types_run_on_slots() {
    for job in fixed_jobs(&[2, 5], SHM) {
        job.run(|world| {
            let item = u32::datatype().clone();
            let spaced = Datatype::new(Constructor::Resized { lower_bound: 0, extent: 8, item });
            let (spaced, compose) = (spaced.unwrap(), user(false, 2, compose));
            for count in [1, 10_000] {
                let block = Buffer { count, datatype: &spaced, ..Buffer::unused() };
                let (each, counts) = (vec![block; world.size()], vec![count; world.size()]);
                let (blocks, root) = (Blocks::Varying(&each), Root::Rank(1));
                let Buffer { address: receive, datatype, .. } = block;
                let send = Some(receive.cast_const());
                let data = Reduction { send, receive, count, datatype, operation: &compose };
                let calls = [
                    Collective::Gather { send: Some(block), receive: blocks, root },
                    Collective::Scatter { send: blocks, receive: Some(block), root },
                    Collective::Allgather { send: Some(block), receive: blocks },
                    Collective::Alltoall { send: Some(blocks), receive: blocks },
                    Collective::Alltoall { send: None, receive: blocks },
                    Collective::ReduceScatter { data, counts: Some(&counts) },
                    Collective::Reduce { data, root },
                    Collective::Allreduce(data),
                    Collective::Scan(data),
                    Collective::Exscan(data),
                ];
                for (index, call) in calls.into_iter().enumerate() {
                    assert!(is_on_slots(world, call), "call {index} of {count} items");
                }
            }
        });
    }
}

#[test]
fn a_thousand_communicators_share_a_few_rings() {
    for job in fixed_jobs(&[3], SHM) {
        job.run(|world| {
            let mut vector = vec![0; 50_000];
            for (index, on) in duplicates(world, 1000).iter().enumerate() {
                vector.fill((index + world.rank()) as u32);
                let (buffer, root) = (buffer_mut(&mut vector), Root::Rank(index % 2));
                assert!(is_on_slots(on, Collective::Bcast { buffer, root }));
                call(on, Mode::Blocking, Collective::Bcast { buffer, root });
                call(on, Mode::Blocking, Collective::Allreduce(reduction(None, &mut vector, SUM)));
                assert_each(&vector, |_| ((index + index % 2) * world.size()) as u32, index);
            }
            // All that this rank has touched, its readers' and posters' parts too.
            let kib_for_each_rank = status("RssShmem") / world.size();
            assert!(kib_for_each_rank < 16 << 10, "{kib_for_each_rank} KiB");
        });
    }
}

/// The root's first posts hold all its rings until the others have read its last. It gives the
/// extra ones back afterwards, or the job times out.
#[test]
fn posts_that_nobody_reads_yet_hold_up_no_other_communicator() {
    for job in fixed_jobs(&[3], SHM) {
        job.run(|world| {
            let all = duplicates(world, 60);
            let fill = |call| vec![if world.rank() == 0 { pattern(0, call) } else { 0 }; 200_000];
            let mut vectors: Vec<_> = (0..all.len()).map(fill).collect();
            let start = |(on, vector): (&Communicator, &mut Vec<u32>)| {
                let bcast = Collective::Bcast { buffer: buffer_mut(vector), root: Root::Rank(0) };
                // SAFETY: the vectors outlive the waits below.
                unsafe { on.start(bcast) }.unwrap()
            };
            let calls = all.iter().zip(&mut vectors);
            if world.rank() == 0 {
                let requests: Vec<_> = calls.map(start).collect();
                requests.into_iter().for_each(|mut it| it.wait().map(drop).unwrap());
            } else {
                calls.rev().map(start).for_each(|mut it| it.wait().map(drop).unwrap());
            }
            for (call, vector) in vectors.iter().enumerate() {
                assert_each(vector, |_| pattern(0, call), call);
            }
            call(world, Mode::Blocking, Collective::Barrier);
            while world.rank() == 0 && status("RssShmem") > 16 << 10 {
                world.try_probe(Source::Any, None).unwrap();
            }
        });
    }
}

#[test]
fn past_the_limit_on_teams_calls_use_messages_and_say_so() {
    for job in fixed_jobs(&[2], SHM) {
        let ending = job.pass(|world| {
            let all = duplicates(world, 16_500);
            let last = all.last().unwrap();
            assert!(is_on_slots(&all[16_000], Collective::Barrier));
            assert!(!is_on_slots(last, Collective::Barrier));
            assert_eq!(total(last, 3), 3 * world.size());
        });
        assert_eq!(ending.stderr.matches("in place of shared slots").count(), 1);
    }
}

/// A call is known by its arguments, so none that differs may be taken for an earlier one.
#[test]
fn calls_that_differ_in_one_argument_are_not_confused() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|world| {
            let max = Operation::Predefined(Operator::Max);
            // More than a communicator remembers, twice over.
            for count in (1..700).chain(1..700) {
                let input = vec![world.rank() as u32 + 2; count];
                for (operation, want) in [(SUM, 5), (&max, 3)] {
                    let mut output = vec![0; count];
                    let data = reduction(Some(&input), &mut output, operation);
                    call(world, Mode::Blocking, Collective::Allreduce(data));
                    assert_each(&output, |_| want, count);
                    output.fill(want - 2 + world.rank() as u32);
                    let data = reduction(None, &mut output, operation);
                    call(world, Mode::Blocking, Collective::Allreduce(data));
                    assert_each(&output, |_| if want == 5 { 7 } else { 2 }, count);
                }
            }
            // Each type is freed before the next is made, which may well take its address.
            for skipped in 0..20 {
                let (item, displacement) = (u32::datatype().clone(), 4 * skipped as isize);
                let fields = vec![(Block { length: 1, displacement }, item)];
                let datatype = &Datatype::new(Constructor::Struct { fields }).unwrap();
                let mut data = [world.rank() as u32; 20];
                let buffer = Buffer { count: 1, datatype, ..buffer_mut(&mut data) };
                call(world, Mode::Blocking, Collective::Bcast { buffer, root: Root::Rank(0) });
                assert_each(&data, |at| u32::from(at != skipped && world.rank() == 1), skipped);
            }
        });
    }
}

#[test]
fn a_freed_communicator_gives_up_its_ring_while_others_keep_theirs() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|world| {
            let (mut vector, mut kept) = (vec![1u32; 100_000], Vec::new());
            for on in duplicates(world, 100) {
                let (buffer, root) = (buffer_mut(&mut vector), Root::Rank(0));
                call(&on, Mode::Blocking, Collective::Bcast { buffer, root });
                call(world, Mode::Blocking, Collective::Barrier);
                kept.extend((world.rank() == 1).then_some(on));
            }
            assert!(status("RssShmem") < 16 << 10, "{} KiB", status("RssShmem"));
        });
    }
}

#[test]
fn a_users_function_may_write_to_its_left_operand() {
    struct SumByWayOfLeft;

    impl UserFunction for SumByWayOfLeft {
        unsafe fn apply(&self, left: *const u8, right: *mut u8, count: usize) {
            let (left, right) = (left.cast::<u32>().cast_mut(), right.cast::<u32>());
            for at in 0..count {
                // SAFETY: both hold `count` items, and no caller's constant data lies in either.
                unsafe {
                    *left.add(at) += *right.add(at);
                    *right.add(at) = *left.add(at);
                }
            }
        }
    }
    for job in fixed_jobs(&[2, 4], SHM) {
        job.run(|world| {
            let sum = Operation::User { function: Arc::new(SumByWayOfLeft), commutative: true };
            for count in [1, 100, 100_000].repeat(10) {
                let mut vector = vec![1 << world.rank(); count];
                let data = reduction(None, &mut vector, &sum);
                call(world, Mode::Blocking, Collective::Allreduce(data));
                assert_each(&vector, |_| (1 << world.size()) - 1, count);
            }
        });
    }
}

/// Each even rank and the next are each other's only neighbours.
fn in_pairs(world: &Communicator) -> Communicator {
    let edges = vec![Edge { rank: Some(world.rank() ^ 1), weight: 1 }];
    let graph = DistGraph { sources: edges.clone(), destinations: edges, weighted: false };
    world.with_topology(Topology::DistGraph(graph), false).unwrap().unwrap()
}

fn swap<T: Item>(on: &Communicator, mode: Mode, mine: T) -> T {
    let (mine, mut theirs) = ([mine], [mine]);
    let (send, receive) = (buffer(&mine), Blocks::Uniform(buffer_mut(&mut theirs)));
    assert!(is_on_slots(on, Collective::NeighbourAllgather { send, receive }));
    call(on, mode, Collective::NeighbourAllgather { send, receive });
    theirs[0]
}

#[test]
fn ranks_that_are_not_neighbours_may_send_different_types() {
    for job in fixed_jobs(&[4], SHM) {
        job.run(|world| {
            let (on, rank) = (in_pairs(world), world.rank());
            for mode in [Mode::Blocking, Mode::Nonblocking, Mode::Persistent] {
                match rank {
                    0 | 1 => assert_eq!(swap(&on, mode, rank as u32), rank as u32 ^ 1),
                    _ => assert_eq!(swap(&on, mode, rank as f32), (rank ^ 1) as f32),
                }
            }
        });
    }
}

/// The second pair joins the barrier only once the first has had its exchange.
#[test]
fn a_halo_exchange_does_not_wait_for_an_earlier_nonblocking_call() {
    for job in fixed_jobs(&[4], SHM) {
        job.run(|world| {
            let (on, rank) = (in_pairs(world).duplicate().unwrap(), world.rank() as u32);
            if rank >= 2 {
                call(world, Mode::Blocking, Collective::Barrier);
            }
            // SAFETY: a barrier has no buffers.
            let mut barrier = unsafe { on.start(Collective::Barrier) }.unwrap();
            assert_eq!(swap(&on, Mode::Blocking, rank), rank ^ 1);
            if rank < 2 {
                call(world, Mode::Blocking, Collective::Barrier);
            }
            barrier.wait().unwrap();
        });
    }
}

#[test]
fn an_edge_that_only_one_end_lists_keeps_neighbours_off_the_slots() {
    for job in fixed_jobs(&[3], SHM) {
        job.run(|world| {
            let edge = |rank| vec![Edge { rank: Some(rank), weight: 1 }];
            let (sources, destinations) = match world.rank() {
                0 => (Vec::new(), edge(2)),
                _ => (edge(0), Vec::new()),
            };
            let graph = Topology::DistGraph(DistGraph { sources, destinations, weighted: false });
            let on = world.with_topology(graph, false).unwrap().unwrap();
            let (send, receive) = (buffer(&[0u32]), Blocks::Uniform(buffer(&[0u32])));
            assert!(!is_on_slots(&on, Collective::NeighbourAllgather { send, receive }));
            assert!(is_on_slots(&on, Collective::Barrier));
        });
    }
}

#[test]
fn one_buffer_passed_twice_is_taken_to_mean_in_place() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|world| {
            for count in [30, 100_000] {
                let mut all = vec![world.rank() as u32; 2 * count];
                let receive = Blocks::Uniform(Buffer { count, ..buffer_mut(&mut all) });
                let send = Some(buffer(&all[world.rank() * count..][..count]));
                call(world, Mode::Blocking, Collective::Allgather { send, receive });
                assert_each(&all, |at| (at / count) as u32, count);
            }
        });
    }
}
