use std::process;

use ripstop::ErrorKind::Mismatch;
use ripstop::raw::{Blocks, Constructor, Datatype, Engine, Operator, Reduction};

use super::*;
use crate::harness::{SHM, case, fixed_jobs, together};
use crate::resources::slow_down_backtraces;
use crate::slices::{SUM, buffer, user};

const MAX: &Operation = &Operation::Predefined(Operator::Max);
const USUAL: &str = "MPI_Allreduce(1000 x MPI_FLOAT, MPI_SUM)";

type Call<'a> = (&'a str, &'a dyn Fn(&Communicator) -> Result<()>);

/// The last rank makes one call and the others another. Every rank must hear of it.
fn differ(world: &Communicator, odd: Call, usual: Call) {
    scene(world, "solver", |on| {
        let (last, others) = (on.size() - 1, the_others(on.size()));
        let call = if is_odd_one(on) { odd.1 } else { usual.1 };
        let mut clauses =
            [format!("rank {last} called {}", odd.0), format!("{others} called {}", usual.0)];
        if last == 1 {
            clauses.reverse();
        }
        let heading = format!("collective 1 on communicator \"solver\" of world ranks 0-{last}:");
        // A rank that has nothing to wait for hears in its next call.
        let result = call(on).and_then(|()| barrier(on));
        assert_fails(result, Mismatch, &[&heading, &clauses.join("; ")]);
        assert_fails(barrier(on), Mismatch, &[&heading]);
    });
}

#[test]
fn each_mismatch_is_told_to_all_and_printed_once() {
    together(usual_jobs(), |job| {
        let ending = job.pass(|world| {
            a_wrong_call_count_type_or_operation(world);
            every_mode_and_form_of_call_is_named(world);
            items_of_another_size(world);
        });
        assert_eq!(ending.stderr.matches("ripstop: mismatch").count(), 14, "{}", ending.stderr);
    });
}

fn a_wrong_call_count_type_or_operation(world: &Communicator) {
    let wrong: [Call; 7] = [
        ("MPI_Bcast(1000 x MPI_FLOAT, root 0)", &|on| bcast::<f32>(on, 1000, 0)),
        ("MPI_Allreduce(999 x MPI_FLOAT, MPI_SUM)", &|on| allreduce::<f32>(on, 999, SUM)),
        ("MPI_Allreduce(400000 x MPI_FLOAT, MPI_SUM)", &|on| allreduce::<f32>(on, 400_000, SUM)),
        ("MPI_Allreduce(0 x MPI_FLOAT, MPI_SUM)", &|on| allreduce::<f32>(on, 0, SUM)),
        ("MPI_Allreduce(1000 x MPI_UINT32_T, MPI_SUM)", &|on| allreduce::<u32>(on, 1000, SUM)),
        ("MPI_Allreduce(1000 x MPI_FLOAT, MPI_MAX)", &|on| allreduce::<f32>(on, 1000, MAX)),
        ("MPI_Comm_dup", &|on| on.duplicate().map(drop)),
    ];
    let usual = |on: &Communicator| {
        let result = allreduce::<f32>(on, 1000, SUM);
        assert!(result.is_err(), "an allreduce succeeded without one of its ranks");
        result
    };
    wrong.into_iter().for_each(|odd| differ(world, odd, (USUAL, &usual)));
}

/// The bytes agree, but the vector would be cut in different places.
fn items_of_another_size(world: &Communicator) {
    let (item, sum) = (u32::datatype().clone(), user(true, 1, u32::wrapping_add));
    let triple = Datatype::new(Constructor::Contiguous { count: 3, item }).unwrap();
    let of_triples = |on: &Communicator| {
        let mut vector = vec![0u32; 30_000];
        let data = reduction(None, &mut vector, &sum);
        let data = Reduction { count: 10_000, datatype: &triple, ..data };
        try_call(on, Mode::Blocking, Collective::Allreduce(data))
    };
    let usual = "MPI_Allreduce(30000 x MPI_UINT32_T, a commutative user operation)";
    let odd = format!(
        "MPI_Allreduce(10000 x {} of 12 bytes, a commutative user operation)",
        triple.name()
    );
    differ(world, (&odd, &of_triples), (usual, &|on| allreduce::<u32>(on, 30_000, &sum)));
}

fn every_mode_and_form_of_call_is_named(world: &Communicator) {
    let polled: Call = ("MPI_Ibarrier", &|on| poll(start_barrier(on)));
    let polled_bcast = |on: &Communicator| {
        let (mut value, root) = ([0u32], Root::Rank(on.size() - 1));
        // SAFETY: the value outlives the request.
        poll(unsafe { on.start(Collective::Bcast { buffer: buffer_mut(&mut value), root }) }?)
    };
    let words = format!("MPI_Ibcast(1 x MPI_UINT32_T, root {})", world.size() - 1);
    differ(world, polled, (&words, &polled_bcast));
    differ(world, polled, ("MPI_Barrier", &barrier));
    let persistent = |on: &Communicator| try_call(on, Mode::Persistent, Collective::Barrier);
    differ(world, ("MPI_Barrier_init", &persistent), polled);
    differ(
        world,
        ("MPI_Bcast(8 x MPI_UINT32_T, root 0)", &|on| bcast::<u32>(on, 8, 0)),
        ("MPI_Bcast(8 x MPI_FLOAT, root 0)", &|on| bcast::<f32>(on, 8, 0)),
    );
    let words = format!("MPI_Bcast(8 x MPI_FLOAT, root {})", world.size() - 1);
    differ(
        world,
        ("MPI_Bcast(8 x MPI_FLOAT, root 0)", &|on| bcast::<f32>(on, 8, 0)),
        (&words, &|on| bcast::<f32>(on, 8, on.size() - 1)),
    );
    scene(world, "blocks", a_block_of_the_wrong_length);
}

fn a_block_of_the_wrong_length(on: &Communicator) {
    let (mine, mut all) = ([0u32; 3], vec![0u32; 2 * on.size()]);
    let blocks: Vec<_> = all.chunks_mut(2).map(buffer_mut).collect();
    let send = Some(buffer(&mine[..2 + usize::from(is_odd_one(on))]));
    let gather =
        Collective::Gather { send, receive: Blocks::Varying(&blocks), root: Root::Rank(0) };
    let result = blocking(on, gather);
    assert!(on.rank() > 0 || result.is_err());
    let last = on.size() - 1;
    let call = format!("rank {last} called MPI_Gatherv(3 x MPI_UINT32_T, root 0)");
    let lengths = format!("rank {last} sent 12 bytes where rank 0 expected 8");
    assert_fails(result.and_then(|()| barrier(on)), Mismatch, &[&call, &lengths]);
}

#[test]
fn with_a_setting_calls_whose_sizes_agree_draw_one_warning() {
    together(usual_jobs(), |job| {
        let ending = job.set("RIPSTOP_MISMATCH", "warn").pass(|world| {
            let is_odd = is_odd_one(world);
            for count in [1, 1000, 400_000] {
                for turn in [false, true] {
                    allreduce::<f32>(world, count, if is_odd == turn { MAX } else { SUM }).unwrap();
                }
                if is_odd { bcast::<u32>(world, count, 0) } else { bcast::<f32>(world, count, 0) }
                    .unwrap();
            }
            // A long wait has the calls compared, which must not turn them into an error.
            if is_odd {
                compute();
            }
            barrier(world).unwrap();
            scene(world, "widths", |on| {
                let result = if is_odd {
                    allreduce::<u64>(on, 1, SUM)
                } else {
                    allreduce::<f32>(on, 2, SUM)
                };
                assert!(!result.as_ref().unwrap_err().to_string().contains("RIPSTOP_MISMATCH"));
                assert_fails(result, Mismatch, &["1 x MPI_UINT64_T", "2 x MPI_FLOAT"]);
            });
        });
        let warnings = ["warning:", "in MPI_Allreduce:", "MPI_MAX on f32", "data of type u32"];
        let counts = warnings.map(|it| ending.stderr.matches(it).count());
        assert_eq!(counts, [2, 1, 1, 1], "{}", ending.stderr);
    });
}

#[test]
fn the_error_names_the_setting_where_that_would_help() {
    jobs(&[2], SHM)[0].pass(|world| {
        let result = allreduce::<f32>(world, 1, if is_odd_one(world) { MAX } else { SUM });
        assert_fails(result, Mismatch, &["RIPSTOP_MISMATCH=warn"]);
    });
}

#[test]
fn without_observers_all_works_and_nothing_is_explained() {
    together(fixed_jobs(&[2], BOTH), |job| {
        let ending = job.set("RIPSTOP_TEST_UNOBSERVED", 1).pass(|world| {
            let on = world.duplicate().unwrap();
            let mut sent = start_barrier(&on);
            send(&on, 1 - on.rank(), 0, SendMode::Standard).unwrap();
            receive(&on, 1 - on.rank(), 0).and(sent.wait().map(drop)).unwrap();
            let result = allreduce::<f32>(&on, 1, if is_odd_one(&on) { MAX } else { SUM });
            assert_fails(result, Mismatch, &["data has arrived from another call"]);
            barrier(world).and(on.revoke()).unwrap();
            allreduce::<f32>(&on.shrink().unwrap(), 100_000, SUM).unwrap();
        });
        assert_eq!(ending.stderr, "");
    });
}

#[test]
fn ranks_that_all_abort_print_one_message_with_their_source_lines() {
    together(usual_jobs(), |job| {
        let ending = job.attempt(|world| {
            barrier(world).unwrap();
            let result = match is_odd_one(world) {
                true => bcast::<f32>(world, 1000, 0),
                false => allreduce::<f32>(world, 1000, SUM),
            };
            Engine::abort(3, &result.unwrap_err().to_string());
        });
        let count = |text: &str| ending.stderr.matches(text).count();
        let counts =
            [USUAL, "collective 2 on MPI_COMM_WORLD", "because of the error above"].map(count);
        assert_eq!((ending.status, counts), (Some(3), [1; 3]), "{}", ending.stderr);
        let is_site = |line: &&str| line.contains(" is at ") && line.contains("jobs/slices.rs:");
        assert_eq!(ending.stderr.lines().filter(is_site).count(), 2, "{}", ending.stderr);
    });
}

#[test]
fn what_nobody_waited_for_is_found_on_finishing() {
    let cases = [
        ("roots", "rank 1 called MPI_Bcast(1 x MPI_FLOAT, root 1)"),
        ("freed", "called MPI_Allreduce(0 x MPI_FLOAT, MPI_MAX)"),
        ("skipped", "did not get that far"),
    ];
    let each_case = |job: Job| cases.map(|(case, _)| job.case(case));
    together(usual_jobs().into_iter().flat_map(each_case).collect(), |job| {
        let ending = job.attempt(|world| {
            match case().as_str() {
                "roots" => bcast::<f32>(world, 1, world.rank()).unwrap(),
                "freed" => scene(world, "gone", |on| {
                    allreduce::<f32>(on, 0, if is_odd_one(on) { MAX } else { SUM }).unwrap();
                }),
                _ if is_odd_one(world) => {}
                _ => bcast::<f32>(world, 0, 0).unwrap(),
            }
            let (_, words) = cases.into_iter().find(|(name, _)| *name == case()).unwrap();
            assert_fails(world.engine().finish(), Mismatch, &[words, "found in MPI_Finalize"]);
            process::exit(0);
        });
        let printed = ending.stderr.matches("ripstop: mismatch").count();
        assert_eq!((ending.status, printed), (Some(0), 1), "{job:?}: {}", ending.stderr);
    });
}

#[test]
fn a_root_that_has_gone_on_hears_when_it_finishes() {
    together(usual_jobs(), |job| {
        let ending = job.attempt(|world| {
            let words = "rank 0 called MPI_Bcast(1 x MPI_FLOAT, root 0)";
            barrier(world).unwrap();
            if world.rank() == 0 {
                bcast::<f32>(world, 1, 0).unwrap();
                compute();
                assert_fails(world.engine().finish(), Mismatch, &[words]);
            } else {
                assert_fails(bcast::<f32>(world, 2, 0), Mismatch, &[words]);
                world.engine().finish().unwrap();
            }
            process::exit(0);
        });
        let printed = ending.stderr.matches("ripstop: mismatch").count();
        assert_eq!((ending.status, printed), (Some(0), 1), "{job:?}: {}", ending.stderr);
    });
}

#[test]
fn a_slow_witness_still_gives_its_source_line() {
    fixed_jobs(&[3], SHM)[0].pass(|world| {
        barrier(world).unwrap();
        let result = if is_odd_one(world) {
            // Far longer than a rank that might have gone on is waited for.
            slow_down_backtraces(Duration::from_secs(5));
            bcast::<f32>(world, 1000, 0)
        } else {
            allreduce::<f32>(world, 1000, SUM)
        };
        assert_fails(result, Mismatch, &["ranks 0-1 called", "rank 0 is at", "rank 2 is at"]);
        assert!(slow_down_backtraces(Duration::ZERO).is_zero(), "the look-up was not delayed");
    });
}
