//! The allreduce algorithms. To add one, write a file that defines `FORMS` and name it below.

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
