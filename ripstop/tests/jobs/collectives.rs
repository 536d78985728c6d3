//! Every collective, in every mode, in place or not, on plain and strided buffers.

use ripstop::ErrorKind;
use ripstop::raw::{
    Blocks, Buffer, Collective, Communicator, Constructor, Datatype, Operation, Reduction, Root,
};

use crate::harness::{BOTH, INTENDED_PANIC, SHM, at_most, each_size, fixed_jobs, jobs};
use crate::slices::*;
use crate::typed;

/// What lies in the gaps of a strided buffer, and in an output before the call.
const FILLER: u32 = 0xdead_beef;

/// One combination of arguments, on one rank.
#[derive(Debug)]
struct Trial {
    me: usize,
    size: usize,
    count: usize,
    root: usize,
    mode: Mode,
    in_place: bool,
    stride: usize,
    datatype: Datatype,
}

impl Trial {
    fn fill(&self, items: usize, value: impl Fn(usize) -> u32) -> Vec<u32> {
        let mut memory = vec![FILLER; items * self.stride];
        (0..items).for_each(|index| memory[index * self.stride] = value(index));
        memory
    }

    fn buffer(&self, memory: &mut [u32], first: usize, count: usize) -> Buffer<'_> {
        let address = memory.as_mut_ptr().wrapping_add(first * self.stride).cast();
        Buffer { address, count, datatype: &self.datatype }
    }

    fn expect(&self, memory: &[u32], name: &str, value: impl Fn(usize) -> u32) {
        let want = |at: usize| {
            if at.is_multiple_of(self.stride) { value(at / self.stride) } else { FILLER }
        };
        assert_each(memory, want, (name, self));
    }

    /// Blocks of the given lengths, stored last to first if they vary.
    fn with_blocks<R>(
        &self,
        memory: &mut [u32],
        lengths: &Lengths,
        then: impl FnOnce(Blocks<'_>) -> R,
    ) -> R {
        if !lengths.varying {
            return then(Blocks::Uniform(self.buffer(memory, 0, self.count)));
        }
        let each = |rank| self.buffer(memory, lengths.start(rank), lengths.each[rank]);
        then(Blocks::Varying(&(0..self.size).map(each).collect::<Vec<_>>()))
    }

    fn lengths(&self, varying: bool, salt: usize) -> Lengths {
        let length =
            |rank: usize| if varying { self.count * ((rank + salt) % 3) } else { self.count };
        Lengths { varying, each: (0..self.size).map(length).collect() }
    }
}

struct Lengths {
    varying: bool,
    each: Vec<usize>,
}

impl Lengths {
    fn total(&self) -> usize {
        self.each.iter().sum()
    }

    fn start(&self, rank: usize) -> usize {
        if self.varying { &self.each[rank + 1..] } else { &self.each[..rank] }.iter().sum()
    }

    /// Each item's value, from the rank whose block it is in and its index there.
    fn values(&self, value: impl Fn(usize, usize) -> u32) -> impl Fn(usize) -> u32 {
        let mut values = vec![0; self.total()];
        for (rank, &length) in self.each.iter().enumerate() {
            let block = &mut values[self.start(rank)..][..length];
            (0..length).for_each(|index| block[index] = value(rank, index));
        }
        move |index| values[index]
    }
}

fn trials(world: &Communicator, mut each: impl FnMut(&Trial)) {
    let counts = [0, 1, 3, 27, 1000, at_most(160_004) / 4];
    for (number, count) in counts.into_iter().flat_map(|count| [count; 4]).enumerate() {
        // Ranks lay the same data out differently.
        let stride = if number % 4 < 2 { 1 } else { 1 + (world.rank() + 1) % 2 };
        let item = u32::datatype().clone();
        let spaced = Constructor::Resized { lower_bound: 0, extent: 8, item: item.clone() };
        each(&Trial {
            me: world.rank(),
            size: world.size(),
            count,
            root: number % world.size(),
            mode: MODES[number % 3],
            in_place: number % 2 == 1,
            stride,
            datatype: if stride == 1 { item } else { Datatype::new(spaced).unwrap() },
        });
    }
}

fn bcast(world: &Communicator, t: &Trial) {
    let mut data = t.fill(t.count, |index| pattern(t.me, index));
    let buffer = t.buffer(&mut data, 0, t.count);
    call(world, t.mode, Collective::Bcast { buffer, root: Root::Rank(t.root) });
    t.expect(&data, "bcast", |index| pattern(t.root, index));
}

fn gathers(world: &Communicator, t: &Trial, varying: bool, root: Option<usize>) {
    let (lengths, collects) = (t.lengths(varying, 1), root.is_none_or(|root| root == t.me));
    let (own, in_place) = (lengths.each[t.me], t.in_place && collects);
    let mut input = t.fill(own, |index| pattern(t.me, index));
    let before = |rank, index| if in_place && rank == t.me { pattern(rank, index) } else { FILLER };
    let mut output = t.fill(lengths.total(), lengths.values(before));
    let send = (!in_place).then(|| t.buffer(&mut input, 0, own));
    t.with_blocks(&mut output, &lengths, |receive| match root {
        Some(root) => {
            call(world, t.mode, Collective::Gather { send, receive, root: Root::Rank(root) })
        }
        None => call(world, t.mode, Collective::Allgather { send, receive }),
    });
    let after = |rank, index| if collects { pattern(rank, index) } else { FILLER };
    t.expect(&output, "gather", lengths.values(after));
}

fn scatter(world: &Communicator, t: &Trial, varying: bool) {
    let lengths = t.lengths(varying, 2);
    let (own, in_place) = (lengths.each[t.me], t.in_place && t.me == t.root);
    let mut input =
        t.fill(lengths.total(), lengths.values(|rank, index| pattern(rank + t.me, index)));
    let mut output = t.fill(own, |_| FILLER);
    let receive = (!in_place).then(|| t.buffer(&mut output, 0, own));
    t.with_blocks(&mut input, &lengths, |send| {
        call(world, t.mode, Collective::Scatter { send, receive, root: Root::Rank(t.root) });
    });
    t.expect(
        &output,
        "scatter",
        |index| if in_place { FILLER } else { pattern(t.me + t.root, index) },
    );
}

fn alltoall(world: &Communicator, t: &Trial, varying: bool) {
    let lengths = t.lengths(varying, t.me);
    let between = |from: usize, to: usize, index| pattern(from * t.size + to, index);
    let mut input = t.fill(lengths.total(), lengths.values(|to, index| between(t.me, to, index)));
    let mut output = if t.in_place { input.clone() } else { t.fill(lengths.total(), |_| FILLER) };
    t.with_blocks(&mut input, &lengths, |send| {
        t.with_blocks(&mut output, &lengths, |receive| {
            call(
                world,
                t.mode,
                Collective::Alltoall { send: (!t.in_place).then_some(send), receive },
            );
        });
    });
    t.expect(&output, "alltoall", lengths.values(|from, index| between(from, t.me, index)));
}

fn reductions(
    world: &Communicator,
    t: &Trial,
    operation: &Operation,
    combine: fn(u32, u32) -> u32,
) {
    let over =
        |ranks: usize, index| (0..ranks).map(|rank| pattern(rank, index)).reduce(combine).unwrap();
    // Runs a reduction of `items` items, and gives the first `kept` of its output.
    let run = |items, kept: usize, in_place: bool, collective: &dyn Fn(Reduction)| {
        let input = t.fill(items, |index| pattern(t.me, index));
        let mut output = if in_place { input.clone() } else { t.fill(kept, |_| FILLER) };
        let send = (!in_place).then_some(input.as_ptr().cast());
        let receive = output.as_mut_ptr().cast();
        collective(Reduction { send, receive, count: t.count, datatype: &t.datatype, operation });
        output.truncate(kept * t.stride);
        output
    };
    let (n, root) = (t.count, Root::Rank(t.root));

    let output = run(n, n, t.in_place, &|data| call(world, t.mode, Collective::Allreduce(data)));
    t.expect(&output, "allreduce", |index| over(t.size, index));
    let in_place = t.in_place && t.me == t.root;
    let output =
        run(n, n, in_place, &|data| call(world, t.mode, Collective::Reduce { data, root }));
    t.expect(&output, "reduce", |index| if t.me == t.root { over(t.size, index) } else { FILLER });
    let output = run(n, n, t.in_place, &|data| call(world, t.mode, Collective::Scan(data)));
    t.expect(&output, "scan", |index| over(t.me + 1, index));
    let output = run(n, n, t.in_place, &|data| call(world, t.mode, Collective::Exscan(data)));
    if t.me > 0 {
        t.expect(&output, "exscan", |index| over(t.me, index));
    }
    for varying in [false, true] {
        let lengths = t.lengths(varying, 1).each;
        let counts = varying.then_some(&lengths[..]);
        let output = run(lengths.iter().sum(), lengths[t.me], t.in_place, &|data| {
            call(world, t.mode, Collective::ReduceScatter { data, counts });
        });
        let first: usize = lengths[..t.me].iter().sum();
        t.expect(&output, "reduce-scatter", |index| over(t.size, first + index));
    }
}

fn everything(world: &Communicator) {
    trials(world, |t| {
        call(world, t.mode, Collective::Barrier);
        bcast(world, t);
        for varying in [false, true] {
            gathers(world, t, varying, Some(t.root));
            gathers(world, t, varying, None);
            scatter(world, t, varying);
            alltoall(world, t, varying);
        }
        reductions(world, t, &user(false, t.stride, compose), compose);
        let plain = Trial { stride: 1, datatype: u32::datatype().clone(), ..*t };
        reductions(world, &plain, SUM, u32::wrapping_add);
    });
}

#[test]
fn every_collective() {
    // Two ranks by themselves may have a CPU each, and then wait in another way.
    for job in [jobs(&[6], BOTH), jobs(&[2], SHM)].concat() {
        job.run(|world| each_size(world, &[1, 2, 3], everything));
    }
}

#[test]
fn every_collective_without_slots() {
    for job in jobs(&[2, 5], SHM) {
        job.set("RIPSTOP_SLOTS", "off").run(everything);
    }
}

#[test]
fn each_rank_may_start_its_data_anywhere_in_a_line() {
    typed::on(&[2, 3], SHM, |world| {
        let (me, size) = (world.rank(), world.size());
        let byte = |rank, at| (pattern(rank, at) >> 24) as u8;
        for (start, len) in (0..64).zip([4096, 4099, 1 << 16, 70_001, 1 << 17].repeat(13)) {
            let (start, len) = ((start + 29 * me) % 64, (400_000 / size).min(len));
            let mut memory = vec![0; start];
            memory.extend((0..size * len).map(|at| byte(me, at)));
            let (input, mut output) = (&memory[start..], vec![0; size * len]);
            let holds = |output: &[u8], want: &dyn Fn(usize) -> u8| {
                assert!(output.iter().copied().eq((0..size * len).map(want)), "{start}, {len}");
            };
            world.allgather(&input[..len], &mut output)?;
            holds(&output, &|at| byte(at / len, at % len));
            world.alltoall(input, &mut output)?;
            holds(&output, &|at| byte(at / len, me * len + at % len));
            world.allreduce(input, &mut output, ripstop::Max)?;
            holds(&output, &|at| (0..size).map(|rank| byte(rank, at)).max().unwrap());
        }
        Ok(())
    });
}

#[test]
fn many_pending_at_once_and_waited_for_backwards() {
    for job in jobs(&[3], BOTH) {
        job.run(|world| {
            let count = |call: usize| [1, 40, 3000, 50_000][call % 4];
            let fill =
                |call| (0..count(call)).map(|index| pattern(world.rank(), index + call)).collect();
            let mut vectors: Vec<Vec<u32>> = (0..200).map(fill).collect();
            let start = |(call, vector): (usize, &mut Vec<u32>)| {
                let collective = match call % 3 {
                    0 => Collective::Allreduce(reduction(None, vector, SUM)),
                    _ => {
                        Collective::Bcast { buffer: buffer_mut(vector), root: Root::Rank(call % 2) }
                    }
                };
                // SAFETY: the vectors outlive the waits below.
                unsafe { world.start(collective) }.unwrap()
            };
            let mut requests: Vec<_> = vectors.iter_mut().enumerate().map(start).collect();
            assert_eq!(total(world, 1), world.size());
            for request in requests.iter_mut().rev() {
                request.wait().unwrap();
            }
            for (call, vector) in vectors.iter().enumerate() {
                let ranks = if call % 3 == 0 { 0..world.size() } else { call % 2..call % 2 + 1 };
                let terms = |index| ranks.clone().map(move |rank| pattern(rank, index + call));
                assert_each(vector, |index| terms(index).fold(0, u32::wrapping_add), call);
            }
        });
    }
}

#[test]
fn a_root_cannot_run_over_a_slow_reader() {
    for job in jobs(&[3], SHM) {
        job.run(|world| {
            for round in 0..3000 {
                if world.rank() == 2 && round % 500 == 0 {
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
                let count = [1, 100, 9000, 31][round / 100 % 4];
                let mut data: Vec<_> =
                    (0..count).map(|index| pattern(world.rank(), index + round)).collect();
                call(
                    world,
                    Mode::Blocking,
                    Collective::Bcast { buffer: buffer_mut(&mut data), root: Root::Rank(0) },
                );
                assert_each(&data, |index| pattern(0, index + round), round);
            }
        });
    }
}

#[test]
fn persistent_calls_start_in_any_order() {
    for job in jobs(&[3], BOTH) {
        job.run(|world| {
            let mut vectors = vec![[0u32; 5]; 40];
            let prepare = |vector: &mut [u32; 5]| {
                // SAFETY: the vectors outlive the requests, and are only touched between starts.
                unsafe { world.prepare(Collective::Allreduce(reduction(None, vector, SUM))) }
                    .unwrap()
            };
            let mut requests: Vec<_> = vectors.iter_mut().map(prepare).collect();
            for round in 0..3 {
                for turn in 0..requests.len() {
                    let call =
                        (turn * [1, 3, 7][(world.rank() + round) % 3] + round) % requests.len();
                    vectors[call] = [(call + round) as u32; 5];
                    // SAFETY: as above.
                    unsafe { requests[call].start() }.unwrap();
                }
                for (call, request) in requests.iter_mut().enumerate() {
                    request.wait().unwrap();
                    assert_eq!(vectors[call], [((call + round) * world.size()) as u32; 5]);
                }
            }
        });
    }
}

#[test]
fn the_progress_thread_finishes_a_call_while_the_program_sleeps() {
    for job in jobs(&[3], BOTH) {
        job.set("RIPSTOP_PROGRESS", "thread").run(|world| {
            let mut vector = vec![1u32; at_most(4 << 20) / 4];
            // SAFETY: the vector outlives the wait.
            let mut request =
                unsafe { world.start(Collective::Allreduce(reduction(None, &mut vector, SUM))) }
                    .unwrap();
            // `is_complete` moves nothing, so without the thread this would never end.
            while !request.is_complete() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            request.wait().unwrap();
            assert_each(&vector, |_| world.size() as u32, "the sum");
        });
    }
}

#[test]
fn a_panic_in_a_users_operation_is_an_error() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|world| {
            let (copy, operation) = (
                world.duplicate().unwrap(),
                user(true, 1, |_, _| std::panic::panic_any(INTENDED_PANIC)),
            );
            let mut value = [1u32];
            let collective = Collective::Allreduce(reduction(None, &mut value, &operation));
            assert_eq!(
                try_call(&copy, Mode::Blocking, collective).unwrap_err().kind(),
                ErrorKind::Operation
            );
            assert_eq!(total(world, 1), 2);
        });
    }
}
