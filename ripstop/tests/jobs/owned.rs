//! Requests that own their buffers.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use ripstop::{Any, Call, ErrorKind, Sum};

use crate::harness::{BOTH, SHM};
use crate::typed::{kind, on};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// It polls only when it is woken, and makes no other call.
fn block_on<F: Future + Unpin>(mut future: F) -> F::Output {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match Pin::new(&mut future).poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

fn is_pending(future: &mut (impl Future + Unpin)) -> bool {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn futures_end_in_any_order_on_any_thread() {
    on(&[3], BOTH, |world| {
        let (rank, size) = (world.rank(), world.size());
        let mut letter = world.start_owned([0_u8; 8], |it| Call::receive(it, Any, Any))?;
        assert!(is_pending(&mut letter));
        for round in 0..20 {
            let start =
                |len| world.start_owned(vec![round; len], |it| Call::allreduce_in_place(it, Sum));
            let requests = [start(1)?, start(50_000)?, start(100)?, start(0)?];
            let waiters = requests.map(|request| {
                thread::spawn(
                    move || if round % 2 == 0 { block_on(request) } else { request.wait() },
                )
            });
            for (waiter, len) in waiters.into_iter().zip([1, 50_000, 100, 0]) {
                assert_eq!(waiter.join().unwrap()?, vec![round * size; len]);
            }
        }
        assert!(!letter.wait_while(|| false));
        world.barrier()?;
        world.send(b"dear", (rank + 1) % size, 5)?;
        assert_eq!(&block_on(&mut letter)?, b"dear\0\0\0\0");
        let status = letter.status().unwrap();
        assert_eq!((status.source, status.tag, status.len), ((rank + size - 1) % size, 5, 4));
        Ok(())
    });
}

#[test]
fn a_dropped_request_keeps_its_buffers_until_the_call_has_ended() {
    on(&[2], SHM, |world| {
        // The channel closes when the buffers are dropped.
        let (held, freed) = mpsc::channel::<()>();
        let start = |held| {
            world.start_owned((vec![1_usize; 1 << 16], held), |it| {
                Call::allreduce_in_place(&mut it.0, Sum)
            })
        };
        if world.rank() == 0 {
            drop(start(held)?);
            assert_eq!(freed.try_recv(), Err(mpsc::TryRecvError::Empty));
            (1..world.size()).try_for_each(|rank| world.send(&[0_u8], rank, 0))?;
        } else {
            world.receive(&mut [0_u8], 0, 0)?;
            assert_eq!(start(held)?.wait()?.0, vec![world.size(); 1 << 16]);
        }
        assert!(freed.recv().is_err());

        for is_polled in [false, true] {
            let (held, freed) = mpsc::channel::<()>();
            let mut request =
                world.start_owned(([0_u8], held), |it| Call::receive(&mut it.0, Any, 1))?;
            assert!(!is_polled || is_pending(&mut request) && !request.wait_while(|| false));
            drop(request);
            assert!(freed.recv().is_err());
        }

        let doomed = world.duplicate()?;
        let mut request = doomed.start_owned([0_u8], |it| Call::receive(it, Any, 1))?;
        assert!(is_pending(&mut request));
        world.barrier()?;
        doomed.revoke()?;
        assert_eq!(kind(block_on(request)), Some(ErrorKind::Revoked));
        Ok(())
    });
}
