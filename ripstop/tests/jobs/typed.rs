//! The safe API.

use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};

use ripstop::{
    And, Any, Axis, Call, Communicator, Complex, ErrorKind, Layout, Located, Max, MaxLoc, MinLoc,
    Or, Product, Request, Result, Root, Sum, UserOperation, World, bf16, f16,
};

use crate::harness::{BOTH, INTENDED_PANIC, SHM, Transport, fixed_jobs, jobs};

pub fn on(ranks: &[usize], transports: &[Transport], body: fn(&Communicator) -> Result<()>) {
    for job in jobs(ranks, transports) {
        job.run(|_| body(&world()).unwrap());
    }
}

fn on_fixed(ranks: usize, transports: &[Transport], body: fn(&Communicator) -> Result<()>) {
    for job in fixed_jobs(&[ranks], transports) {
        job.run(|_| body(&world()).unwrap());
    }
}

/// Inside a rank: its typed world, which is never dropped because the harness leaves the job.
pub fn world() -> ManuallyDrop<World> {
    ManuallyDrop::new(ripstop::init().unwrap())
}

pub fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// The output of a call, which must be the same whether it is run, started or prepared.
fn each_way<'a>(
    world: &Communicator,
    input: Vec<usize>,
    output: Vec<usize>,
    call: impl for<'d> Fn(&'d [usize], &'d mut [usize]) -> Call<'d, 'a, usize>,
) -> Result<Vec<usize>> {
    let (mut run, mut started) = (output.clone(), output.clone());
    world.run(call(&input, &mut run))?;
    ripstop::scope(|scope| world.start(scope, call(&input, &mut started)).map(drop))?;
    assert_eq!(started, run);
    let mut prepared = world.prepare(input, output.clone(), call)?;
    for _ in 0..2 {
        prepared.output_mut().copy_from_slice(&output);
        prepared.run()?;
        assert_eq!(prepared.output(), run);
    }
    Ok(run)
}

#[test]
fn reductions_agree_in_every_mode() {
    on(&[1, 3], BOTH, |world| {
        let (rank, size, root) = (world.rank(), world.size(), world.size() - 1);
        let mine = || vec![rank + 1, 10];
        let over = |ranks: usize| vec![ranks * (ranks + 1) / 2, 10 * ranks];
        let zeros = || vec![0; 2];

        assert_eq!(
            each_way(world, mine(), zeros(), |i, o| Call::allreduce(i, o, Sum))?,
            over(size)
        );
        let got = each_way(world, vec![], mine(), |_, d| Call::allreduce_in_place(d, Sum))?;
        assert_eq!(got, over(size));
        assert_eq!(each_way(world, mine(), zeros(), |i, o| Call::scan(i, o, Sum))?, over(rank + 1));
        let got = each_way(world, vec![], mine(), |_, d| Call::scan_in_place(d, Sum))?;
        assert_eq!(got, over(rank + 1));
        assert_eq!(each_way(world, mine(), zeros(), |i, o| Call::exscan(i, o, Sum))?, over(rank));
        let got = each_way(world, vec![], mine(), |_, d| Call::exscan_in_place(d, Sum))?;
        assert_eq!(got, if rank == 0 { mine() } else { over(rank) });

        let output = if rank == root { zeros() } else { vec![] };
        let got = each_way(world, mine(), output, |i, o| Call::reduce(i, o, Sum, root))?;
        assert_eq!(got, if rank == root { over(size) } else { vec![] });
        let got = each_way(world, vec![], mine(), |_, d| Call::reduce_in_place(d, Sum, root))?;
        assert_eq!(got, if rank == root { over(size) } else { mine() });

        let all = Vec::from_iter(0..2 * size);
        let shard = [2 * rank * size, (2 * rank + 1) * size];
        assert_eq!(
            each_way(world, all.clone(), zeros(), |i, o| Call::reduce_scatter(i, o, Sum))?,
            shard
        );
        let mut data = all;
        world.run(Call::reduce_scatter_in_place(&mut data, Sum))?;
        assert_eq!(data[..2], shard);
        let counts = Vec::from_iter(0..size);
        let got = each_way(world, owners(&counts), vec![9; rank], |i, o| {
            Call::reduce_scatter(i, o, Sum).send_counts(&counts)
        })?;
        assert_eq!(got, vec![rank * size; rank]);
        Ok(())
    });
}

/// Blocks of these lengths, each filled with its own number.
fn owners(counts: &[usize]) -> Vec<usize> {
    counts.iter().enumerate().flat_map(|(block, &count)| vec![block; count]).collect()
}

#[test]
fn blocks_even_and_uneven_reach_their_places_in_every_mode() {
    on(&[1, 3], BOTH, |world| {
        let (rank, size, root) = (world.rank(), world.size(), world.size() / 2);
        assert_eq!(each_way(world, vec![], vec![rank], |_, d| Call::bcast(d, root))?, [root]);

        let even = owners(&vec![2; size]);
        let blank = |like: &[usize]| vec![99; like.len()];
        let at_root = |all: &[usize]| if rank == root { all.to_vec() } else { vec![] };
        let got = each_way(world, vec![rank; 2], at_root(&blank(&even)), |i, o| {
            Call::gather(i, o, root)
        })?;
        assert_eq!(got, at_root(&even));
        let got = each_way(world, at_root(&even), vec![99; 2], |i, o| Call::scatter(i, o, root))?;
        assert_eq!(got, [rank; 2]);
        assert_eq!(
            each_way(world, vec![rank; 2], blank(&even), |i, o| Call::allgather(i, o))?,
            even
        );
        let got = each_way(world, even.clone(), blank(&even), |i, o| Call::alltoall(i, o))?;
        assert_eq!(got, vec![rank; 2 * size]);
        assert_eq!(each_way(world, vec![], got, |_, d| Call::alltoall_in_place(d))?, even);

        let counts = Vec::from_iter((0..size).map(|rank| 2 * rank));
        let (all, mine) = (owners(&counts), vec![rank; 2 * rank]);
        let only_mine = || all.iter().map(|&it| if it == rank { it } else { 99 }).collect();
        let got = each_way(world, mine.clone(), at_root(&blank(&all)), |i, o| {
            Call::gather(i, o, root).receive_counts(&counts)
        })?;
        assert_eq!(got, at_root(&all));
        let data = if rank == root { only_mine() } else { mine.clone() };
        let gathered = each_way(world, vec![], data, |_, d| {
            Call::gather_in_place(d, root).receive_counts(&counts)
        })?;
        assert_eq!(&gathered, if rank == root { &all } else { &mine });
        let data = if rank == root { all.clone() } else { blank(&mine) };
        let got = each_way(world, vec![], data, |_, d| {
            Call::scatter_in_place(d, root).send_counts(&counts)
        })?;
        assert_eq!(got, gathered);
        let got = each_way(world, vec![], only_mine(), |_, d| {
            Call::allgather_in_place(d).receive_counts(&counts)
        })?;
        assert_eq!(got, all);
        let incoming = vec![2 * rank; size];
        let got = each_way(world, all, vec![99; 2 * rank * size], |i, o| {
            Call::alltoall(i, o).send_counts(&counts).receive_counts(&incoming)
        })?;
        assert_eq!(got, vec![rank; 2 * rank * size]);
        Ok(())
    });
}

#[test]
fn every_family_of_types_is_reduced_as_itself() {
    on_fixed(3, SHM, |world| {
        let rank = world.rank();
        macro_rules! sums_and_maxima {
            ($($type:ty),*) => {$(
                assert_eq!(world.allreduce_value(rank as $type + 1 as $type, Sum)?, 6 as $type);
                let mine = [<$type>::MIN, <$type>::MAX, 1 as $type][rank];
                assert_eq!(world.allreduce_value(mine, Max)?, <$type>::MAX);
            )*};
        }
        sums_and_maxima!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize, f32, f64);
        assert_eq!(world.allreduce_value(f16::from_f32(1.5), Sum)?.to_f32(), 4.5);
        assert_eq!(world.allreduce_value(bf16::from_f32(1.5), Sum)?.to_f32(), 4.5);
        assert_eq!(world.allreduce_value(Complex::new(0.0_f32, 1.0), Product)?, -Complex::i());
        assert_eq!(world.allreduce_value(Complex::new(0.0_f64, 1.0), Product)?, -Complex::i());
        assert!(world.allreduce_value(rank == 1, Or)? && !world.allreduce_value(rank == 1, And)?);

        let mut pairs = [Located::new([5.0, -1.0, -1.0][rank], rank as i32); 3];
        let mut all = [Located::new(0.0_f64, 0); 9];
        world.allgather(&pairs, &mut all)?;
        assert_eq!(all[8], Located::new(-1.0, 2));
        world.allreduce_in_place(&mut pairs, MinLoc)?;
        assert_eq!(pairs, [Located::new(-1.0, 1); 3]);
        let highest = world.allreduce_value(Located::new(rank as i32, 7 - rank as i32), MaxLoc)?;
        assert_eq!(highest, Located::new(2, 5));

        let terms = [vec![1e300, 0.25], vec![], vec![-1e300]];
        assert_eq!(world.sum_exact(&terms[rank])?, 0.25);
        assert_eq!(
            world.dot_exact(&[[1e30_f32, 3.0, -1e30][rank]], &[[1e30, 2.0, 1e30][rank]])?,
            6.0
        );
        Ok(())
    });
}

#[test]
fn closures_keep_rank_order_and_their_panics_are_errors() {
    #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Digits {
        value: u32,
        scale: u32,
    }

    on_fixed(5, BOTH, |world| {
        let append = UserOperation::ordered(|a: Digits, b: Digits| Digits {
            value: a.value * b.scale + b.value,
            scale: a.scale * b.scale,
        });
        let mut digits = vec![Digits { value: world.rank() as u32 + 1, scale: 10 }; 20_001];
        world.allreduce_in_place(&mut digits, &append)?;
        assert!(digits.iter().all(|it| it.value == 12345));

        let (mut later, earlier) = ([Digits { value: 2, scale: 10 }], [digits[0]]);
        world.reduce_local(&earlier, &mut later, &append)?;
        assert_eq!(later[0].value, 123452);

        let pair = world.split(world.rank() as u32 / 2, 0)?;
        let broken = UserOperation::commutative(|_: u8, _| panic::panic_any(INTENDED_PANIC));
        if pair.size() == 2 {
            let failure = kind(pair.reduce(&[1], &mut [0], &broken, 0));
            assert!(pair.rank() != 0 || failure == Some(ErrorKind::Operation));
        }
        Ok(())
    });
}

#[test]
fn wrong_lengths_and_layouts_are_refused_before_anything_is_sent() {
    use ErrorKind::{Argument, Buffer, Count, Rank, Topology};

    on_fixed(2, SHM, |world| {
        let (rank, data) = (world.rank(), &mut [7_u32; 4]);
        let line = world.cartesian(&[Axis { side: 2, periodic: false }])?;
        let cell = |at: usize| Layout::strided(at..at + 1, 0, 1);
        let (far, twice) = (Layout::strided(1..2, 3, 2)?, Layout::ranges([0..2, 1..3])?);
        let (front, middle) =
            (Layout::blocks([cell(0)?, cell(1)?]), Layout::blocks([cell(2)?, cell(1)?]));
        let refused = |call: Call<'_, '_, u32>, why| assert_eq!(kind(line.run(call)), Some(why));

        refused(Call::allreduce(&[1; 5], data, Sum), Count);
        refused(Call::reduce(&[1; 5], data, Sum, rank), Count);
        refused(Call::reduce_scatter(&[1; 9], data, Sum), Count);
        refused(Call::reduce_scatter(&[1; 10], data, Sum), Count);
        refused(Call::reduce_scatter(&[1; 4], data, Sum).send_counts(&[2, 2]), Count);
        refused(Call::allgather(&[1; 3], data), ErrorKind::Mismatch);
        refused(Call::gather(&[1], &mut data[..3], rank), Count);
        refused(Call::allgather_in_place(data).receive_counts(&[4]), Count);
        refused(Call::allgather_in_place(data).receive_counts(&[usize::MAX, 5]), Count);
        refused(Call::allgather_in_place(data).receive_layout(&cell(0)?), Count);
        refused(Call::allreduce_in_place(data, Sum).send_layout(&front), Argument);
        refused(Call::send(data, 0, 0).send_counts(&[4]), Argument);
        refused(Call::send(data, 0, 0).send_layout(&far), Buffer);
        refused(Call::receive(data, 0, 0).receive_layout(&far), Buffer);
        refused(Call::receive(data, 0, 0).receive_layout(&twice), Buffer);
        refused(Call::neighbour_alltoall_in_place(data, &front, &middle), Buffer);
        refused(Call::send(data, 2, 0), Rank);
        refused(Call::bcast(data, 2), ErrorKind::Root);
        assert_eq!(kind(world.run(Call::neighbour_allgather(&[1, 1], data))), Some(Topology));
        assert_eq!(kind(world.cartesian(&[Axis { side: 3, periodic: true }])), Some(Topology));
        assert_eq!(kind(world.graph(&[2], &[])), Some(Rank));
        assert_eq!(kind(world.graph_from_edges(&[(0, 2)])), Some(Rank));
        assert_eq!(kind(world.undirected_graph(&[[0]])), Some(Topology));
        assert_eq!(kind(world.undirected_graph(&[[1], [1]])), Some(Topology));
        assert_eq!(kind(world.reduce_local(&[1; 5], data, Sum)), Some(Count));
        assert_eq!(kind(world.dot_exact(&[1.0], &[])), Some(Count));
        assert_eq!(kind(Layout::<u32>::strided(0..1, usize::MAX / 2, 4)), Some(Buffer));
        assert_eq!(kind(Layout::<u32>::strided(0..1, usize::MAX / 4, 2)), Some(Buffer));

        assert_eq!(*data, [7; 4]);
        assert_eq!(line.allreduce_value(1, Sum)?, 2);
        Ok(())
    });
}

#[test]
fn received_bytes_never_make_an_invalid_bool() {
    on_fixed(1, SHM, |world| {
        (0..5).try_for_each(|_| world.send(&[1_u8, 2], 0, 0))?;
        let check = |failure, flags: &[bool]| {
            assert_eq!(failure, Some(ErrorKind::Mismatch));
            assert_eq!(bytemuck::cast_slice::<bool, u8>(flags), [1, 0]);
        };
        let mut flags = [[false; 2]; 2];
        check(kind(world.receive(&mut flags[0], 0, 0)), &flags[0]);
        let leaked = ripstop::scope(|scope| {
            world
                .start(scope, Call::receive(&mut flags[1], 0, 0))
                .map(Box::new)
                .map(std::mem::forget)
        });
        check(kind(leaked), &flags[1]);
        let mut prepared = world.prepare_in_place(vec![false; 2], |d| Call::receive(d, 0, 0))?;
        check(kind(prepared.run()), prepared.output());
        assert_eq!(kind(world.receive_vec::<bool>(0, 0)), Some(ErrorKind::Mismatch));
        assert_eq!(kind(world.receive_vec::<u32>(0, 0)), Some(ErrorKind::Mismatch));
        assert_eq!(world.try_probe::<u8>(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn a_receive_is_withdrawn_before_its_buffer_is_given_back() {
    on_fixed(1, SHM, |world| {
        let mut data = [0];
        let unwound = panic::catch_unwind(AssertUnwindSafe(|| {
            ripstop::scope::<()>(|scope| {
                world.start(scope, Call::receive(&mut data, 0, 0))?;
                panic::panic_any(INTENDED_PANIC)
            })
        }));
        assert!(unwound.is_err());
        let failed = ripstop::scope(|scope| {
            world.start(scope, Call::receive(&mut data, 0, 0))?;
            world.send(&[0], 1, 0)
        });
        assert_eq!(kind(failed), Some(ErrorKind::Rank));
        let mut prepared = world.prepare_in_place(vec![0], |d| Call::receive(d, 0, 0))?;
        prepared.start()?;
        assert_eq!(kind(prepared.start()), Some(ErrorKind::Request));
        drop(prepared);

        world.send(&[5], 0, 0)?;
        assert_eq!(world.receive_vec::<i32>(0, 0)?.0, [5]);
        assert_eq!(data, [0]);
        Ok(())
    });
}

#[test]
fn messages_in_each_mode_are_found_by_wildcards() {
    on_fixed(3, BOTH, |world| {
        let rank = world.rank();
        let long = vec![rank as u64; 100_000];
        if rank == 0 {
            assert_eq!(world.probe::<u64>(2, Any)?.len, long.len());
            let mut inboxes = [long.clone(), long];
            ripstop::scope(|scope| {
                let post = |inbox| world.start(scope, Call::receive(inbox, Any, Any));
                let inboxes = inboxes.iter_mut().map(Vec::as_mut_slice);
                let mut pending = inboxes.map(post).collect::<Result<Vec<_>>>()?;
                while let Some(ready) = Request::wait_any(&pending)? {
                    let done = pending.swap_remove(ready).wait()?;
                    let status = done.status.unwrap();
                    assert_eq!(status.tag as usize, 10 + status.source);
                    assert!(done.output.iter().all(|&it| it == status.source as u64));
                }
                Ok(())
            })?;
        } else {
            let send = [Call::send_synchronous, Call::send_buffered][rank - 1];
            world.run(send(&long, 0, 10 + rank as u32))?;
        }
        world.barrier()?;
        let mut token = [[0_u16; 3]; 50_000];
        let status = world.send_receive(
            &vec![[rank as u16; 3]; 40_000],
            (rank + 1) % 3,
            &mut token,
            Any,
            0,
        )?;
        assert_eq!((status.len, token[39_999]), (40_000, [(rank as u16 + 2) % 3; 3]));
        Ok(())
    });
}

#[test]
fn two_groups_use_each_others_sizes_and_roots() {
    on_fixed(3, BOTH, |world| {
        let side = world.rank() % 2;
        let both = world.split(side as u32, 0)?.connect(world, 1 - side, 0)?;
        let root = [Root::Elsewhere, Root::Rank(1), Root::Here][world.rank()];
        let (mut sum, mut gathered) = ([0], [0; 2]);
        both.reduce(&[5], &mut sum, Sum, root)?;
        both.gather(&[6, 7], &mut gathered, root)?;
        assert_eq!((sum, gathered), if root == Root::Here { ([5], [6, 7]) } else { ([0], [0; 2]) });
        let mut theirs = vec![9; 1 + side];
        both.allgather(&[world.rank()], &mut theirs)?;
        assert_eq!(theirs, [vec![1], vec![0, 2]][side]);
        assert_eq!(both.allreduce_value(world.rank() + 1, Sum)?, [2, 1 + 3][side]);
        assert_eq!(both.merge(1 - side as u32)?.rank(), [1, 0, 2][world.rank()]);
        Ok(())
    });
}

#[test]
fn graphs_keep_their_neighbours_through_a_nonblocking_duplicate() {
    on_fixed(3, SHM, |world| {
        let rank = world.rank();
        let path = world.undirected_graph(&[vec![1], vec![2, 0], vec![1]])?;
        let ring = world.graph_from_edges(&[((rank + 1) % 3, (rank + 2) % 3)])?;
        let heard = [[vec![1], vec![2, 0], vec![1]][rank].clone(), vec![(rank + 2) % 3]];
        for (graph, expected) in [path, ring].into_iter().zip(heard) {
            // Rank 0 can only start once the others are known not to be waiting for it.
            if rank == 0 {
                (1..3).try_for_each(|from| world.receive::<u8>(&mut [], from, 0).map(drop))?;
            }
            let coming = graph.start_duplicate()?;
            if rank > 0 {
                assert!(!coming.is_done()?);
                world.send::<u8>(&[], 0, 0)?;
            }
            let (copy, mut ranks) = (coming.wait()?, vec![9; expected.len()]);
            copy.run(Call::neighbour_allgather(&[rank], &mut ranks))?;
            assert_eq!(ranks, expected);
            assert!(copy.sources().into_iter().flatten().eq(expected));
        }
        Ok(())
    });
}
