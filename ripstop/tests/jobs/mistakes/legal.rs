use std::mem::MaybeUninit;
use std::process::{self, Command};

use ripstop::raw::{Blocks, Constructor, Datatype, Element};

use super::*;
use crate::harness::{SHM, case, fixed_jobs, together};
use crate::slices::{SUM, user};

#[test]
fn right_programs_pass_in_silence() {
    together(usual_jobs(), |job| {
        let ending = job.pass(|world| {
            waits_that_somebody_can_still_end_are_not_accused(world);
            other_threads_and_a_debugger_are_not_accused(world);
            legal_differences_pass_even_when_they_are_looked_into(world);
        });
        assert_eq!(ending.stderr, "", "{job:?}");
    });
}

/// Rank 0 waits for a message, somehow, and the others for rank 0.
fn behind_rank_0(on: &Communicator, wait: impl FnOnce()) {
    if on.rank() == 0 {
        wait();
    }
    barrier(on).unwrap();
}

fn wake_rank_0(on: &Communicator) {
    send(on, 0, 0, SendMode::Standard).unwrap();
}

fn waits_that_somebody_can_still_end_are_not_accused(world: &Communicator) {
    // A wildcard, whose only possible sender is busy.
    if is_odd_one(world) {
        compute();
        wake_rank_0(world);
    }
    behind_rank_0(world, || _ = start_receive(world, Source::Any, 0).wait().unwrap());

    // A rank that only tests and probes may give up at any time.
    if is_odd_one(world) {
        let mut pending = start_receive(world, Source::Rank(0), 9);
        for _ in 0..250 {
            assert!(
                pending.test().unwrap().or(world.try_probe(Source::Any, None).unwrap()).is_none()
            );
            thread::sleep(Duration::from_millis(10));
        }
        pending.cancel().unwrap();
        pending.wait().unwrap();
    }
    barrier(world).unwrap();

    // Ranks 0 and 1 seem to wait for each other, but 1 has a barrier going in the background.
    if is_odd_one(world) {
        compute();
    }
    let mut background = start_barrier(world);
    match world.rank() {
        0 => background.wait().and_then(|_| send(world, 1, 0, SendMode::Standard)).unwrap(),
        1 => receive(world, 0, 0).unwrap(),
        _ => {}
    }
    background.wait().unwrap();
}

fn other_threads_and_a_debugger_are_not_accused(world: &Communicator) {
    let last = world.size() - 1;
    // Every rank is waiting in a cycle, and one has a thread that will send.
    thread::scope(|scope| {
        if is_odd_one(world) {
            scope.spawn(|| (compute(), wake_rank_0(world)));
        }
        behind_rank_0(world, || receive(world, last, 0).unwrap());
    });

    behind_rank_0(world, || {
        let (mut request, completer) = Request::external(world.engine());
        thread::spawn(move || (compute(), completer.complete()));
        request.wait().unwrap();
    });

    // Stopped inside ripstop, with the message that it waits for already sent.
    let stop = format!("kill -STOP {0}; sleep 3; kill -CONT {0}", process::id());
    let debugger = is_odd_one(world).then(|| Command::new("sh").args(["-c", &stop]).spawn());
    for _ in 0..100 {
        thread::sleep(Duration::from_millis(5));
        allreduce::<u32>(world, 10, SUM).unwrap();
    }
    assert!(debugger.is_none_or(|shell| shell.unwrap().wait().unwrap().success()));
}

fn legal_differences_pass_even_when_they_are_looked_into(world: &Communicator) {
    let (rank, root) = (world.rank(), Root::Rank(0));
    let mut words = [0u32; 8];
    let address = words.as_mut_ptr().cast();
    let item = u32::datatype().clone();
    let strided = Constructor::Vector { count: 4, length: 1, stride: 2, item };
    let layouts = [
        (4, u32::datatype().clone()),
        (1, Datatype::new(strided).unwrap()),
        (16, Datatype::bytes("MPI_PACKED")),
        (4, Datatype::basic(Element::U32, "MPI_UNSIGNED")),
    ];
    for turn in 0..layouts.len() {
        let (count, datatype) = &layouts[(rank + turn) % layouts.len()];
        let buffer = Buffer { address, count: *count, datatype };
        blocking(world, Collective::Bcast { buffer, root }).unwrap();
    }
    // Each rank sends the next a type of its own, and all others nothing of that type.
    let size = world.size();
    let types = [u32::datatype(), f32::datatype()];
    let ring = |address, peer: usize, datatype| {
        let block = |other| Buffer { address, count: usize::from(other == peer % size), datatype };
        Vec::from_iter((0..size).map(block))
    };
    let (previous, mut inbox) = ((rank + size - 1) % size, [0u32]);
    let outgoing = ring(address, rank + 1, types[rank % 2]);
    let incoming = ring(inbox.as_mut_ptr().cast(), previous, types[previous % 2]);
    let (outgoing, incoming) = (Blocks::Varying(&outgoing), Blocks::Varying(&incoming));
    blocking(world, Collective::Alltoall { send: Some(outgoing), receive: incoming }).unwrap();

    let operations = [user(true, 1, |a, b| a | b), user(true, 1, |a, b| b | a)];
    allreduce::<u32>(world, 4, &operations[rank % 2]).unwrap();

    // SAFETY: barriers have no buffers.
    unsafe {
        let mut both = [(); 2].map(|()| world.prepare(Collective::Barrier).unwrap());
        both.rotate_left(rank % 2);
        both.iter_mut().for_each(|request| request.start().unwrap());
        both.iter_mut().for_each(|request| _ = request.wait().unwrap());
    }

    let half = world.split(Some(rank as u32 % 2), 0).unwrap().unwrap();
    let inter = half.connect(0, Some((world, 1 - rank % 2)), 0).unwrap();
    let root = if rank == 0 {
        Root::Here
    } else if rank % 2 == 0 {
        Root::Elsewhere
    } else {
        root
    };
    let count = if root == Root::Elsewhere { 0 } else { 2 };
    let mut received = vec![0u32; 2 * size];
    let (send, receive) = (buffer_mut(&mut words[..count]), buffer_mut(&mut received[..count]));
    blocking(&inter, Collective::Bcast { buffer: send, root }).unwrap();
    let receive = Blocks::Uniform(receive);
    blocking(&inter, Collective::Gather { send: Some(send), receive, root }).unwrap();

    // The others now wait on both communicators, and so compare their latest calls on each.
    if rank == 1 {
        compute();
    }
    let mut pending = start_barrier(&inter);
    barrier(world).unwrap();
    pending.wait().unwrap();
}

#[test]
fn a_thread_that_a_signal_handler_can_wake_is_not_accused() {
    static mut ASKED: MaybeUninit<libc::sem_t> = MaybeUninit::zeroed();
    extern "C" fn ask(_: libc::c_int) {
        // SAFETY: the semaphore is set up before the handler is.
        unsafe { libc::sem_post((&raw mut ASKED).cast()) };
    }
    let signals = [libc::SIGTERM, libc::SIGINT, libc::SIGXCPU];
    together(
        fixed_jobs(&[1], SHM).iter().flat_map(|job| signals.map(|it| job.case(it))).collect(),
        |job| {
            let ending = job.set("RIPSTOP_PATIENCE", 2).pass(|world| {
                let signal = case().parse().unwrap();
                // SAFETY: the handler does only what is safe in one.
                unsafe {
                    libc::sem_init((&raw mut ASKED).cast(), 0, 0);
                    libc::signal(signal, ask as *const () as libc::sighandler_t);
                }
                let later = format!("sleep 5; kill -{signal} {}", process::id());
                let mut sender = Command::new("sh").args(["-c", &later]).spawn().unwrap();
                thread::scope(|scope| {
                    scope.spawn(|| {
                        // SAFETY: the semaphore has been set up.
                        while unsafe { libc::sem_wait((&raw mut ASKED).cast()) } != 0 {}
                        wake_rank_0(world);
                    });
                    receive(world, 0, 0).unwrap();
                });
                sender.wait().unwrap();
            });
            assert!(!ending.stderr.contains("deadlock"), "{}", ending.stderr);
        },
    );
}

/// It is the job's first call, so over a network it is still waiting for a connection.
#[test]
fn a_long_wait_draws_one_notice_and_goes_on() {
    together(usual_jobs(), |job| {
        let ending = job.set("RIPSTOP_PATIENCE", 2).pass(|world| {
            if is_odd_one(world) {
                (0..3).for_each(|_| compute());
            }
            allreduce::<f32>(world, 10, SUM).unwrap();
        });
        let (last, others) = (job.ranks - 1, the_others(job.ranks));
        let parts = [
            "ripstop: ".into(),
            format!("still waiting for rank {last}; the job goes on"),
            format!("{others} called MPI_Allreduce(10 x MPI_FLOAT, MPI_SUM) on MPI_COMM_WORLD"),
            format!("rank {last} gave no answer"),
        ];
        assert_eq!(parts.map(|it| ending.stderr.matches(&it).count()), [1; 4], "{}", ending.stderr);
    });
}

#[test]
fn a_rank_that_is_late_for_an_agreement_is_named() {
    for job in fixed_jobs(&[2], SHM) {
        let ending = job.set("RIPSTOP_PATIENCE", 1).pass(|world| {
            if is_odd_one(world) {
                (0..2).for_each(|_| compute());
            }
            world.agree(&mut 0).unwrap();
        });
        assert!(ending.stderr.contains("rank 0 is still waiting for rank 1"), "{}", ending.stderr);
    }
}
