//! Times the fabric alone between two pinned processes, in microseconds a message.
//!
//! ```text
//! cargo run --release -p ripstop-fabric --example pair -- shm|network [BYTES...]
//! ```
//!
//! `latency` is half a round trip, `stream` has 32 messages in flight, and `exchange` has one
//! going each way. Each is the median of seven batches.

#[path = "../tests/jobs/launcher.rs"]
mod launcher;

use std::env;
use std::error::Error;
use std::time::Instant;

use launcher::{Member, launch};
use ripstop_fabric::{
    Backoff, BusinessCards, Config, Context, Envelope, Fabric, Mode, OutOfBand, Pattern, Span,
    Transfer,
};
use ripstop_topology::{Host, bind_thread};

const WINDOW: usize = 32;
const BATCH_SECONDS: f64 = 0.004;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let Some((transport, sizes)) = arguments.split_first() else {
        return Err("usage: pair shm|network [BYTES...]".into());
    };
    let mut sizes = sizes.iter().map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    if sizes.is_empty() {
        sizes.extend((1..=8).map(|power| 1 << (3 * power)));
    }
    let Some(member) = Member::join() else {
        let ended = launch(2, |command| _ = command.args(&arguments));
        return if ended.iter().all(|rank| rank.success()) { Ok(()) } else { Err("failed".into()) };
    };

    let (host, me) = (Host::discover()?, member.rank());
    bind_thread(host.bound_cpus().get(me..=me).ok_or("it takes two CPUs")?)?;
    let libfabric = env::var_os("RIPSTOP_TEST_LIBFABRIC").map(Into::into);
    let config = Config { shared_memory: transport == "shm", libfabric, ..Config::default() };
    let longest = sizes.iter().copied().fold(8, usize::max);
    let cards = BusinessCards::exchange(&member, &host, &config, &[])?;
    let fabric = Fabric::open(cards, &member, &host, &config)?;
    let mut end = End { fabric, me, input: vec![1; longest], output: vec![0; longest * WINDOW] };

    let print = |row: String| (me == 0).then(|| println!("{row}"));
    print(format!("{:>9}    latency     stream   exchange", "bytes"));
    for len in sizes {
        let latency = end.time(|end| end.round_trip(len)) / 2.0;
        let stream = end.time(|end| end.stream(len)) / WINDOW as f64;
        let exchange = end.time(|end| end.exchange(len));
        print(format!("{len:9} {latency:10.3} {stream:10.3} {exchange:10.3}"));
    }
    let idle = end.time(|end| _ = end.fabric.progress());
    print(format!("idle progress: {idle:.4}"));
    member.barrier(|| _ = end.fabric.progress());
    Ok(())
}

struct End {
    fabric: Fabric,
    me: usize,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl End {
    fn round_trip(&mut self, len: usize) {
        for turn in 0..2 {
            let transfer = if turn == self.me { self.send(len) } else { self.receive(0, len) };
            self.wait(transfer);
        }
    }

    fn stream(&mut self, len: usize) {
        let start = |slot| if self.me == 0 { self.send(len) } else { self.receive(slot, len) };
        std::array::from_fn::<_, WINDOW, _>(start).into_iter().for_each(|one| self.wait(one));
        let answer = if self.me == 0 { self.receive(0, 0) } else { self.send(0) };
        self.wait(answer);
    }

    fn exchange(&mut self, len: usize) {
        [self.receive(0, len), self.send(len)].into_iter().for_each(|one| self.wait(one));
    }

    /// The microseconds that `call` takes.
    fn time(&mut self, mut call: impl FnMut(&mut End)) -> f64 {
        let mut batch = |end: &mut End, calls: u32| {
            let start = Instant::now();
            (0..calls).for_each(|_| call(end));
            end.slower(start.elapsed().as_secs_f64())
        };
        batch(self, 1);
        let mut calls = 1;
        while batch(self, calls) < BATCH_SECONDS {
            calls *= 2;
        }
        let mut batches = [(); 7].map(|()| batch(self, calls));
        batches.sort_by(f64::total_cmp);
        batches[3] * 1e6 / f64::from(calls)
    }

    fn slower(&mut self, mine: f64) -> f64 {
        self.input[..8].copy_from_slice(&mine.to_ne_bytes());
        self.exchange(8);
        mine.max(bytemuck::pod_read_unaligned(&self.output[..8]))
    }

    fn send(&mut self, len: usize) -> Transfer {
        let envelope = Envelope { context: Context::BOOTSTRAP, source: 0, tag: 0, stamp: 0 };
        let span = Span::Contiguous { address: self.input.as_mut_ptr(), len };
        // SAFETY: every transfer is waited for before its buffer is used otherwise.
        unsafe { self.fabric.send(1 - self.me, &envelope, span, Mode::Standard) }
    }

    fn receive(&mut self, slot: usize, len: usize) -> Transfer {
        let (context, peer) = (Context::BOOTSTRAP, Some(1 - self.me));
        let pattern = Pattern { context, source: Some(0), tag: Some(0), peer };
        let span = Span::Contiguous { address: self.output[slot * len..].as_mut_ptr(), len };
        // SAFETY: as for `send`.
        unsafe { self.fabric.receive(&pattern, span) }
    }

    fn wait(&mut self, transfer: Transfer) {
        let mut backoff = Backoff::new(false);
        while self.fabric.take(transfer).is_none() {
            if self.fabric.progress().unwrap() { backoff.reset() } else { backoff.pause() }
        }
    }
}
