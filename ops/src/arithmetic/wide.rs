//! The kernels of `wide.c`: long double and binary128.

type Out = *mut u8;
type In = *const u8;

unsafe extern "C" {
    pub(crate) fn ripstop_f128_sum(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_f128_product(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_f128_min(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_f128_max(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_f128_complex_product(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_sum(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_product(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_min(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_max(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_complex_product(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_minloc(out: Out, a: In, b: In, bytes: usize);
    pub(crate) fn ripstop_long_double_maxloc(out: Out, a: In, b: In, bytes: usize);
}
