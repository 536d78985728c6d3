//! The allreduce algorithms. To add one, write a file that defines `FORMS` and name it below.
//!
//! Each file opens with a trace, in which five ranks add up a vector of the elements `a` to `e`. A
//! row is one hop of messages or posts. `ab=012` says that the rank now has the sum of ranks 0, 1
//! and 2 for `a` and `b`, and `*` stands for all five. `tests/plans/traces.rs` writes the traces.

use crate::algorithm::Algorithm;

macro_rules! algorithms {
    ($($file:ident,)*) => {
        $(mod $file;)*

        /// The forms in each file. Files that share a name are neighbours; ties go to the first.
        pub(crate) static ALGORITHMS: &[&[Algorithm]] = &[$($file::FORMS),*];
    };
}

algorithms! {
    tree_doubling,
    tree_halving,
    tree_direct,
    recursive_doubling,
    ring,
    circulant,
    leaders,
    direct,
    slices,
}
