//! A fault on purpose, by which `ci/long/asan` shows that AddressSanitizer watches the engine.

use std::slice;

use crate::harness::SHM;
use crate::typed;

#[test]
#[ignore = "it corrupts memory, unless a sanitizer stops it"]
fn the_engine_runs_past_a_buffer_that_is_shorter_than_it_was_told() {
    typed::on(&[2], SHM, |world| {
        let mut vector = vec![1u32; 1000];
        // SAFETY: it is not safe, which is the point. Only the engine touches the extra element.
        let too_long = unsafe { slice::from_raw_parts_mut(vector.as_mut_ptr(), 1001) };
        world.allreduce_in_place(too_long, ripstop::Sum)
    });
}
