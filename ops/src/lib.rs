//! Reduction kernels for every element type, operation and instruction set.
