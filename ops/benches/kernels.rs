//! `cargo bench -p ripstop-ops --features criterion [FILTER]`

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use ripstop_ops::{Element, ExactSum, Isa, Kernels, Machine, Operator, Stores};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    sizes(&mut criterion);
    operations(&mut criterion);
    stores(&mut criterion);
    exact_sums(&mut criterion);
    criterion.final_summary();
}

/// An `f32` sum in place, as `MPI_Reduce_local` does it.
fn sizes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sizes");
    for kernels in all_kernels() {
        let sum = kernels.get(Element::F32, Operator::Sum).unwrap();
        for bytes in (3..=24).step_by(3).map(|shift| 1 << shift) {
            let (a, mut out) = (operand(bytes), operand(bytes));
            let (a, out) = (a.as_ptr(), out.as_mut_ptr());
            group.throughput(Throughput::Bytes(bytes as u64));
            group.bench_function(BenchmarkId::new(kernels.isa().name(), bytes), |bencher| {
                // SAFETY: two separate buffers of `bytes`.
                bencher.iter(|| unsafe {
                    kernels.reduce_local(sum, out, a, out, black_box(bytes / 4))
                });
            });
        }
    }
}

/// Every kernel, on data in L1.
fn operations(criterion: &mut Criterion) {
    const BYTES: usize = 8 << 10;
    let (a, b, mut out) = (operand(BYTES), operand(BYTES), operand(BYTES));
    let (a, b, out) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr());
    let mut group = criterion.benchmark_group("operations");
    group.throughput(Throughput::Bytes(BYTES as u64));
    for kernels in all_kernels() {
        for (element, operator) in Element::ALL.iter().flat_map(|&e| Operator::ALL.map(|o| (e, o)))
        {
            let Some(kernel) = kernels.get(element, operator) else { continue };
            group.bench_function(format!("{}/{element}/{operator}", kernels.isa()), |bencher| {
                // SAFETY: three separate buffers of `BYTES`.
                bencher.iter(|| unsafe { kernel.apply(out, a, b, BYTES / element.bytes()) });
            });
        }
    }
}

/// Where streaming starts to pay.
fn stores(criterion: &mut Criterion) {
    let kernels = all_kernels().last().unwrap();
    let sum = kernels.get(Element::F32, Operator::Sum).unwrap();
    let mut group = criterion.benchmark_group("stores");
    for bytes in [1 << 20, 4 << 20, 16 << 20, 64 << 20] {
        let (a, b, mut out) = (operand(bytes), operand(bytes), operand(bytes));
        let (a, b, out) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr());
        group.throughput(Throughput::Bytes(bytes as u64));
        for stores in [Stores::Cached, Stores::Streaming] {
            group.bench_function(format!("sum/{stores:?}/{bytes}"), |bencher| {
                // SAFETY: three separate buffers of `bytes`.
                bencher.iter(|| unsafe { sum.apply_with(stores, out, a, b, bytes / 4) });
            });
            group.bench_function(format!("copy/{stores:?}/{bytes}"), |bencher| {
                // SAFETY: two separate buffers of `bytes`.
                bencher.iter(|| unsafe { kernels.copy(out, a, bytes, stores) });
            });
        }
    }
}

/// A million doubles, whose sizes span more and more powers of two, against a rounding loop.
fn exact_sums(criterion: &mut Criterion) {
    const COUNT: usize = 1_000_000;
    let mut group = criterion.benchmark_group("exact");
    group.throughput(Throughput::Elements(COUNT as u64));
    for span in [1, 100, 300, 1000] {
        let mut rng = fastrand::Rng::with_seed(1);
        let sample = |_| (rng.f64() - 0.5) * 2.0_f64.powi(rng.i32(0..span) - span / 2);
        let x: Vec<f64> = (0..COUNT).map(sample).collect();
        group.bench_function(BenchmarkId::new("plain loop", span), |bencher| {
            bencher.iter(|| black_box(&x).iter().sum::<f64>());
        });
        for isa in available() {
            let mut sum = ExactSum::with_isa(isa).unwrap();
            group.bench_function(format!("sum/{isa}/{span}"), |b| b.iter(|| sum.add_f64s(&x)));
            group.bench_function(format!("dot/{isa}/{span}"), |bencher| {
                bencher.iter(|| sum.add_products_f64(&x, &x));
            });
        }
    }
}

fn available() -> impl Iterator<Item = Isa> {
    Isa::ALL.into_iter().filter(|isa| isa.is_available())
}

fn all_kernels() -> impl Iterator<Item = Kernels> {
    let machine = Machine { l1: 32 << 10, l2: 512 << 10, last_level_share: 16 << 20, cpus: vec![] };
    available().map(move |isa| Kernels::new(isa, machine.clone()).unwrap())
}

/// Bytes that read as a normal number in every floating-point format.
fn operand(bytes: usize) -> Vec<u8> {
    vec![0xbf; bytes]
}
