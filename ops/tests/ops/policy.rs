//! What the machine decides: pieces, stores and threads.

use ripstop_ops::{Element, Isa, Kernels, Machine, Operator, Stores};

use crate::guarded::{Arena, Position};
use crate::{all_kernels, machine};

fn tuned(machine: Machine) -> Kernels {
    Kernels::new(Isa::best(), machine).unwrap()
}

#[test]
fn pieces_grow_with_the_caches_within_bounds() {
    let piece = |l1, l2| tuned(Machine { l1, l2, ..machine() }).piece_bytes();
    assert_eq!(piece(32 << 10, 256 << 10), 32 << 10);
    assert_eq!(piece(48 << 10, 1280 << 10), 128 << 10);
    assert_eq!(piece(128 << 10, 0), 64 << 10);
    assert_eq!(piece(0, 0), 4 << 10);
    assert_eq!(piece(64 << 10, 64 << 20), 256 << 10);
}

#[test]
fn stores_bypass_a_cache_that_the_result_would_overflow() {
    let stores =
        |last_level_share| tuned(Machine { last_level_share, ..machine() }).stores(8 << 20);
    assert_eq!(stores(2 << 20), Stores::Streaming);
    assert_eq!(stores(32 << 20), Stores::Cached);
}

#[test]
fn copies_are_exact_and_stay_inside_their_buffers() {
    let data: Vec<u8> = (0..400).map(|i| (i % 251) as u8).collect();
    let (mut from, mut to) = (Arena::new(400), Arena::new(400));
    let (first, odd, last) = (Position::After(0), Position::After(13), Position::Last);
    for kernels in all_kernels() {
        for stores in [Stores::Cached, Stores::Streaming] {
            for bytes in 0..=data.len() {
                for (source, target) in [(first, odd), (last, first), (odd, last)] {
                    let source = from.place(&data[..bytes], source);
                    let target = to.place(&vec![0xff; bytes], target);
                    // SAFETY: two separate buffers of `bytes`.
                    unsafe { kernels.copy(target, source, bytes, stores) };
                    assert_eq!(to.contents(), &data[..bytes]);
                }
            }
        }
    }
}

#[test]
fn a_very_large_reduction_is_exact_on_any_number_of_threads() {
    const COUNT: u32 = (1 << 20) + 77;
    let multiples = |of: u32| (0..COUNT).flat_map(|i| (i * of).to_le_bytes()).collect::<Vec<_>>();
    let (once, twice, thrice) = (multiples(1), multiples(2), multiples(3));
    let [mut first, mut second] = [(); 2].map(|()| Arena::new(once.len()));
    for threads in 1..=3 {
        let kernels = tuned(Machine { cpus: (0..threads).collect(), ..machine() });
        let sum = kernels.get(Element::U32, Operator::Sum).unwrap();
        let a = first.place(&once, Position::Last);
        let out = second.place(&thrice, Position::Last);
        // SAFETY: two separate buffers of `COUNT` elements.
        unsafe { kernels.reduce_local(sum, out, a, a, COUNT as usize) };
        assert!(second.contents() == twice, "streamed on {threads} threads");
        // SAFETY: as before, and the output is exactly an operand.
        unsafe { kernels.reduce_local(sum, out, a, out, COUNT as usize) };
        assert!(second.contents() == thrice, "in place on {threads} threads");
    }
}
