//! One-sided access, through the safe API and on every kind of window.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{ptr, thread};

use ripstop::ErrorKind::{Deadlock, Epoch, Mismatch, NotShared, OutOfMemory, Range, RankFailed};
use ripstop::raw::{
    self, Buffer, Constructor, Datatype, Element, Operator, Sharing, Storage, Target, Update,
};
use ripstop::{Communicator, Locality, Located, Lock, MaxLoc, Result, Sum};
use rustix::process::{Signal, getpid, kill_process};

use crate::harness::{BOTH, at_most, fixed_jobs, jobs, together};
use crate::mistakes::assert_fails;
use crate::typed::{kind, on, world};

/// A window of `u64`s, which are zero at first, on the untyped layer.
struct Words {
    window: raw::Window,
    /// The displacement of each rank's first word, in bytes.
    starts: Vec<isize>,
    own: *const AtomicU64,
    _lent: Vec<AtomicU64>,
}

/// Gives `body` a created, an allocated and a dynamic window in turn.
fn each_kind(
    on: &raw::Communicator,
    world: &Communicator,
    len: usize,
    body: impl Fn(&Words) -> Result<()>,
) -> Result<()> {
    for kind in 0..3 {
        let lent = Vec::from_iter((0..len).map(|_| AtomicU64::new(0)));
        let base = lent.as_ptr().cast_mut().cast();
        let storage = [Storage::Lent(base), Storage::Allocated, Storage::Dynamic][kind];
        // SAFETY: the vector outlives the window.
        let window = unsafe { on.window(storage, 8 * len, 1) }?;
        let (mut start, mut own) = (0, window.part(on.rank())?.0.unwrap());
        if matches!(storage, Storage::Dynamic) {
            // SAFETY: likewise.
            unsafe { window.attach(base, 8 * len) }?;
            (start, own) = (base as isize, base);
        }
        let mut starts = vec![0; on.size()];
        world.allgather(&[start], &mut starts)?;
        let words = Words { window, starts, own: own.cast(), _lent: lent };
        body(&words)?;
        // SAFETY: it is not used again.
        unsafe { words.window.free() }?;
    }
    Ok(())
}

fn word() -> Datatype {
    Datatype::basic(Element::U64, "u64")
}

fn every_other(count: usize) -> Datatype {
    Datatype::new(Constructor::Vector { count, length: 1, stride: 2, item: word() }).unwrap()
}

fn items<'a>(values: *const [u64], count: usize, datatype: &'a Datatype) -> Buffer<'a> {
    Buffer { address: values.cast_mut().cast(), count, datatype }
}

impl Words {
    fn at<'a>(
        &self,
        rank: usize,
        index: usize,
        count: usize,
        datatype: &'a Datatype,
    ) -> Target<'a> {
        Target { rank, displacement: self.starts[rank] + 8 * index as isize, count, datatype }
    }

    fn own(&self, len: usize) -> Vec<u64> {
        // SAFETY: the part has that many words.
        unsafe { std::slice::from_raw_parts(self.own, len) }
            .iter()
            .map(|it| it.load(Relaxed))
            .collect()
    }
}

#[test]
fn data_of_every_length_and_layout_arrives() {
    for job in jobs(&[1, 3], BOTH) {
        job.run(|on| {
            let (world, longest) = (world(), at_most(3 << 20) / 16);
            let (me, next) = (on.rank(), (on.rank() + 1) % on.size());
            let before = (me + on.size() - 1) % on.size();
            let lengths = [1, 7, 4096, 4097, 7681, longest].map(|len| len.min(longest));
            each_kind(on, &world, 2 * longest, |words @ Words { window, .. }| {
                for (len, is_strided) in
                    lengths.into_iter().flat_map(|it| [(it, false), (it, true)])
                {
                    let (dense, strided, step) =
                        (word(), every_other(len), 1 + usize::from(is_strided));
                    let target = match is_strided {
                        true => words.at(next, 0, 1, &strided),
                        false => words.at(next, 0, len, &dense),
                    };
                    let of = |rank, factor| {
                        (0..len).map(move |at| (factor * (len + 3 * at + rank)) as u64)
                    };
                    let (mine, untouched) = (Vec::from_iter(of(me, 1)), words.own(2 * len));
                    let (mut fetched, mut got) = (vec![0; 2 * len], vec![0; len]);
                    let (operand, sum) =
                        (items(&mine[..], len, &dense), Update::Reduce(Operator::Sum));
                    window.fence(false)?;
                    // SAFETY: each buffer is left alone until the next fence.
                    unsafe {
                        window.put(operand, target)?;
                        window.fence(false)?;
                        window.update(sum, operand, None, target)?;
                        window.update(
                            sum,
                            operand,
                            Some(items(&raw mut fetched[..], 1, &strided)),
                            target,
                        )?;
                        window.fence(false)?;
                        window.get(items(&raw mut got[..], len, &dense), target)?;
                        window.fence(true)?;
                    }
                    assert!(fetched.into_iter().eq(of(me, 2).flat_map(|it| [it, 0])));
                    assert!(got.into_iter().eq(of(me, 3)));
                    let mut expected = untouched;
                    expected
                        .iter_mut()
                        .step_by(step)
                        .zip(of(before, 3))
                        .for_each(|(it, new)| *it = new);
                    assert!(words.own(2 * len) == expected, "{len} words, strided: {is_strided}");
                }
                Ok(())
            })
            .unwrap();
        });
    }
}

/// `RIPSTOP_TEST_ADDITIONS` sets how often each rank adds.
#[test]
fn no_addition_to_a_counter_is_lost() {
    on(&[4], BOTH, |world| {
        let additions =
            std::env::var("RIPSTOP_TEST_ADDITIONS").map_or(150, |it| it.parse().unwrap());
        let mut counter = world.window::<u64>(1)?;
        for round in world.rank()..world.rank() + additions {
            match round % 3 {
                0 => counter.lock_all(|epoch| epoch.fetch_and_op(1, Sum, 0, 0).map(drop)),
                1 => counter.lock(0, Lock::Shared, |epoch| {
                    let mut expected = 0;
                    loop {
                        match epoch.compare_and_swap(expected, expected + 1, 0, 0)? {
                            found if found == expected => return Ok(()),
                            found => expected = found,
                        }
                    }
                }),
                _ => counter.lock(0, Lock::Exclusive, |epoch| {
                    let mut value = [0];
                    epoch.read(&mut value, 0, 0)?;
                    epoch.write(&[value[0] + 1], 0, 0)
                }),
            }?;
        }
        let mut total = [0];
        counter.fence(|epoch| epoch.get(&mut total, 0, 0))?;
        assert_eq!(total, [(additions * world.size()) as u64]);
        counter.free()
    });
}

#[test]
fn long_and_short_updates_of_the_same_items_are_atomic() {
    on(&[3], BOTH, |world| {
        let (len, rounds) = (at_most(200_000) / 8, 20);
        let mut sums = world.window::<u64>(len)?;
        sums.lock_all(|epoch| {
            let ones = vec![1; len];
            (0..rounds).try_for_each(|_| {
                epoch.accumulate(&ones, Sum, 0, 0)?;
                (0..len).step_by(len / 16).try_for_each(|at| epoch.accumulate(&[1], Sum, 0, at))
            })
        })?;
        let mut found = vec![0; len];
        sums.fence(|epoch| epoch.get(&mut found, 0, 0))?;
        let each = (rounds * world.size()) as u64;
        assert!(
            found.iter().enumerate().all(|(at, &it)| it == each << u8::from(at % (len / 16) == 0))
        );

        let mut best = world.window::<Located<f64>>(3)?;
        let mine =
            [1.0, -1.0, 0.5].map(|it| Located::new(it * world.rank() as f64, world.rank() as i32));
        best.fence(|epoch| epoch.accumulate(&mine, MaxLoc, 0, 0))?;
        let mut found = mine;
        best.fence(|epoch| epoch.get(&mut found, 0, 0))?;
        let last = world.size() as i32 - 1;
        assert_eq!(found.map(|it| it.index), [last, 0, last]);
        Ok(())
    });
}

#[test]
fn neighbours_meet_without_the_rest() {
    on(&[1, 4], BOTH, |world| {
        let (me, size) = (world.rank(), world.size());
        let (next, before) = ((me + 1) % size, (me + size - 1) % size);
        let [origins, targets] = [before, next].map(|it| world.group().include([it]).unwrap());
        let mut window = world.window::<usize>(1)?;
        for round in 0..50 {
            window.among(&origins, &targets, |epoch| epoch.write(&[round * size + me], next, 0))?;
            let mut value = [0];
            window.lock(me, Lock::Exclusive, |epoch| epoch.get(&mut value, me, 0))?;
            assert_eq!(value, [round * size + before]);
        }
        Ok(())
    });
}

#[test]
fn a_target_serves_from_any_call_that_it_spins_on() {
    for job in fixed_jobs(&[2], BOTH) {
        job.run(|on| {
            let (world, dense) = (world(), word());
            let alone = world.split(world.rank() as u32, 0).unwrap();
            each_kind(on, &world, 1, |words @ Words { window, .. }| {
                let calls: [&dyn Fn() -> Result<()>; 5] = [
                    &|| window.sync(),
                    &|| window.flush(Some(0)),
                    &|| window.flush_local(None),
                    &|| window.request(Some(0))?.wait().map(drop),
                    &|| alone.barrier(),
                ];
                window.lock_all(true)?;
                for (round, call) in (1..).zip(calls) {
                    world.barrier()?;
                    if on.rank() == 1 {
                        thread::sleep(Duration::from_millis(10));
                        // SAFETY: the value lasts until the flush.
                        unsafe {
                            window.put(items(&[round][..], 1, &dense), words.at(0, 0, 1, &dense))
                        }?;
                        window.flush(Some(0))?;
                    }
                    while on.rank() == 0 && words.own(1) != [round] {
                        call()?;
                    }
                }
                window.unlock_all()
            })
            .unwrap();
        });
    }
}

#[test]
fn the_progress_thread_serves_while_the_target_computes() {
    for job in fixed_jobs(&[2], BOTH) {
        job.set("RIPSTOP_PROGRESS", "thread").run(|on| {
            let dense = word();
            each_kind(on, &world(), 1, |words @ Words { window, .. }| {
                while on.rank() == 0 && words.own(1) != [7] {
                    thread::sleep(Duration::from_millis(1));
                }
                window.lock(0, Some(Sharing::Exclusive))?;
                // SAFETY: the value is a constant.
                unsafe { window.put(items(&[7][..], 1, &dense), words.at(0, 0, 1, &dense)) }?;
                window.unlock(0)
            })
            .unwrap();
        });
    }
}

#[test]
fn a_host_shares_one_table() {
    on(&[3], BOTH, |world| {
        let host = world.split_by(Locality::Host)?;
        let table = host.shared_table(host.rank() * 3, |part| part.fill(host.rank() as u16))?;
        let expected = (0..host.size()).flat_map(|rank| vec![rank as u16; rank * 3]);
        assert!(table.iter().copied().eq(expected));
        if host.size() < world.size() {
            assert_fails(
                world.shared_table::<u8>(1, |_| ()),
                NotShared,
                &["split the communicator"],
            );
        }
        let len = if world.rank() == 1 { usize::MAX / 4 } else { 1 };
        assert_eq!(kind(world.window::<u8>(len)), Some(OutOfMemory));
        // Freed memory is used again, and must be zero again.
        for _ in 0..3 {
            host.shared_table(1000, |part: &mut [u8]| {
                assert!(part.iter().all(|&byte| byte == 0));
                part.fill(1);
            })?;
        }
        Ok(())
    });
}

#[test]
fn an_access_outside_the_window_or_an_epoch_writes_nothing() {
    for job in fixed_jobs(&[2], BOTH) {
        job.run(|on| {
            let (world, dense, len) = (world(), word(), 10_000);
            let (me, other) = (on.rank(), 1 - on.rank());
            each_kind(on, &world, len, |words @ Words { window, .. }| {
                window.set_name("grid");
                let (mut ones, who) = (vec![1; len], format!("rank {me} accessed"));
                let (all, whom) = (&raw mut ones[..], format!("of rank {other}"));
                // SAFETY: the vector lasts until the last flush.
                let put = |at, count| unsafe {
                    window.put(items(all, count, &dense), words.at(other, at, count, &dense))
                };
                assert_fails(put(0, 1), Epoch, &[&who, &whom, "no fence", "window \"grid\""]);
                assert_fails(window.unlock(other), Epoch, &["has not called MPI_Win_lock"]);

                window.lock_all(true)?;
                assert_fails(window.fence(false), Epoch, &["MPI_Win_unlock_all"]);
                for (at, count) in [(len, 1), (1, len)] {
                    let (data, target) =
                        (items(all, count, &dense), words.at(other, at, count, &dense));
                    // SAFETY: likewise.
                    let calls: [&dyn Fn() -> Result<()>; 3] = unsafe {
                        [&|| window.put(data, target), &|| window.get(data, target), &|| {
                            window.update(Update::Replace, data, None, target)
                        }]
                    };
                    for call in calls {
                        assert_fails(
                            call().and(window.flush(Some(other))),
                            Range,
                            &[&who, &whom, "window \"grid\""],
                        );
                    }
                }
                world.barrier()?;
                assert!(words.own(len) == vec![0; len] && ones == vec![1; len]);

                if window.detach(words.own.cast()).is_ok() {
                    world.barrier()?;
                    assert_fails(put(0, 1).and(window.flush(None)), Range, &["has not attached"]);
                    assert_eq!(kind(window.detach(ptr::null())), Some(Range));
                }
                window.unlock_all()
            })
            .unwrap();
        });
    }
}

#[test]
fn unmatched_epochs_and_circles_of_locks_are_explained() {
    together(fixed_jobs(&[3], BOTH), |job| {
        job.run(|on| {
            let (world, me) = (world(), on.rank());
            let window = |name| {
                // SAFETY: no memory is lent.
                let window = unsafe { on.window(Storage::Allocated, 8, 1) }.unwrap();
                window.set_name(name);
                window
            };
            let (fenced, locked, posted) = (window("fenced"), window("locked"), window("posted"));
            // SAFETY: it is not used again.
            let result = if me == 2 { unsafe { fenced.free() } } else { fenced.fence(false) };
            assert_fails(
                result,
                Mismatch,
                &["window \"fenced\"", "0-1 called MPI_Win_fence", "2 called MPI_Win_free"],
            );

            // Rank 2 has the lock that rank 0 takes, but is no part of the circle.
            if me < 2 {
                locked.lock(2 - me, Some(Sharing::Exclusive)).unwrap();
            }
            world.barrier().unwrap();
            if me < 2 {
                let parts = [
                    "rank 0 waits for rank 1, which waits for rank 0",
                    "called MPI_Win_lock on window \"locked\"",
                    "rank 0 holds the lock on rank 2",
                ];
                assert_fails(locked.lock(1 + me, Some(Sharing::Shared)), Deadlock, &parts);
            } else {
                // While it runs free it might yet have news of its lock, so nothing is proven.
                assert_fails(
                    world.receive::<u8>(&mut [], 0, 0),
                    Deadlock,
                    &["rank 2 posted a receive"],
                );
            }

            let next = on.group().include([(me + 1) % 3]).unwrap();
            let result = posted.start(&next).and_then(|()| posted.complete());
            assert_fails(result, Deadlock, &["rank 1 has not called MPI_Win_post"]);
        });
    });
}

#[test]
fn a_dead_rank_fails_only_the_calls_that_need_it() {
    together(fixed_jobs(&[3], BOTH), |job| {
        job.survive(1, |_| {
            let world = world();
            let living = world.split((world.rank() == 2).into(), 0).unwrap();
            let (mut locked, mut free) =
                (world.window::<u8>(1).unwrap(), world.window::<u8>(1).unwrap());
            if world.rank() == 2 {
                let _ = locked.lock(0, Lock::Exclusive, |_| {
                    let _ = world.agree(&mut 0);
                    thread::sleep(Duration::from_millis(200));
                    Ok(kill_process(getpid(), Signal::KILL))
                });
            }
            let _ = world.agree(&mut 0);
            assert_fails(locked.lock(0, Lock::Shared, |_| Ok(())), RankFailed, &["rank 2"]);
            let result = free.lock(2, Lock::Shared, |epoch| epoch.write(&[1], 2, 0));
            assert_eq!(kind(result), Some(RankFailed));
            free.lock_all(|epoch| epoch.fetch_and_op(1, Sum, 0, 0)).unwrap();
            living.barrier().unwrap();
            assert_eq!(free.lock_all(|epoch| epoch.fetch_and_op(0, Sum, 0, 0)).unwrap(), 2);
            living.barrier().unwrap();
            assert_eq!(kind(free.fence(|_| Ok(()))), Some(RankFailed));
            assert_eq!(kind(free.free()), Some(RankFailed));
        });
    });
}

#[test]
fn a_target_that_leaves_a_window_after_a_death_strands_no_origin() {
    together(fixed_jobs(&[3], BOTH), |job| {
        job.survive(1, |on| {
            let (world, me) = (world(), on.rank());
            let living = world.split((me == 2).into(), 0).unwrap();
            // SAFETY: no memory is attached.
            let window = || unsafe { on.window(Storage::Dynamic, 0, 1) }.unwrap();
            let (early, late) = (window(), window());
            let _ = world.agree(&mut 0);
            if me == 2 {
                thread::sleep(Duration::from_millis(200));
                kill_process(getpid(), Signal::KILL).unwrap();
            } else if me == 1 {
                for window in [&early, &late] {
                    // SAFETY: it is not used again.
                    assert_fails(unsafe { window.free() }, RankFailed, &["rank 2"]);
                }
            } else {
                // These commands are waiting at the target when it leaves.
                early.start(&on.group().include([1]).unwrap()).unwrap();
                assert_fails(early.complete(), RankFailed, &["rank 2"]);
            }
            living.barrier().unwrap();
            if me == 0 {
                assert_fails(late.lock(1, Some(Sharing::Shared)), RankFailed, &["rank 2"]);
            }
            living.barrier().unwrap();
        });
    });
}
