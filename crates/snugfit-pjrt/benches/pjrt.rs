//! Copies, row updates, runs and compiles on the plugin that `SNUGFIT_PJRT_PLUGIN` names.
#![allow(clippy::unwrap_used, clippy::print_stderr, missing_docs, reason = "a benchmark")]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use snugfit_pjrt::device::{ArraySpec, Device};
use snugfit_pjrt::{Executable, PLUGIN_VARIABLE, Pjrt, PjrtOptions, tensor_type};

/// A step's inputs, and a table of 8 MiB.
const SIZES: [[usize; 2]; 2] = [[8, 128], [1024, 2048]];

fn label([rows, width]: [usize; 2]) -> String {
    format!("{rows}x{width}")
}

fn doubling(dims: [usize; 2]) -> String {
    let of = tensor_type(&ArraySpec::of::<i32>(&dims).unwrap()).unwrap();
    format!(
        "func.func @main(%x: {of}) -> {of} {{
           %y = stablehlo.add %x, %x : {of}
           return %y : {of}
         }}"
    )
}

fn copies(c: &mut Criterion, device: &Device<Pjrt>, dims: [usize; 2]) {
    // Two allocations could lie at a distance that slows the copy, and so raise the floor.
    let mut both = vec![1_i32; 2 * dims[0] * dims[1]];
    let (values, out) = both.split_at_mut(dims[0] * dims[1]);
    let values = &*values;
    let mut buffer = device.upload_slice(&dims, values).unwrap();
    let mut staging = device.staging(buffer.spec().bytes()).unwrap();
    staging.write(&dims).unwrap().copy_from_slice(values);
    let id = |name| BenchmarkId::new(name, label(dims));

    let mut group = c.benchmark_group("pjrt upload");
    group.bench_function(id("snugfit"), |b| {
        b.iter(|| {
            device.upload_into(&mut buffer, &mut staging).unwrap();
            device.synchronize().unwrap();
        });
    });
    group.bench_function(id("floor: copy"), |b| {
        b.iter(|| black_box(&mut *out).copy_from_slice(values))
    });
    group.finish();

    let mut group = c.benchmark_group("pjrt download");
    group.bench_function(id("snugfit"), |b| b.iter(|| device.download_into(&buffer, out).unwrap()));
    group.bench_function(id("floor: copy"), |b| {
        b.iter(|| black_box(&mut *out).copy_from_slice(values))
    });
    group.finish();

    let executable = Executable::compile(device, doubling(dims)).unwrap();
    let mut group = c.benchmark_group("pjrt execute");
    group.bench_function(id("snugfit"), |b| {
        b.iter(|| (executable.execute([&buffer]).unwrap(), device.synchronize().unwrap()));
    });
    group.bench_function(id("floor: the same loop in Rust"), |b| {
        b.iter(|| black_box(&mut *out).iter_mut().zip(values).for_each(|(y, x)| *y = x + x));
    });
}

fn row_updates(c: &mut Criterion, device: &Device<Pjrt>, dims: [usize; 2]) {
    let mut table = device.allocate(ArraySpec::of::<i32>(&dims).unwrap()).unwrap();
    let mut staging = device.staging(table.spec().bytes()).unwrap();
    staging.write(&dims).unwrap().fill(1);
    let id = |name| BenchmarkId::new(name, format!("3 of {}", label(dims)));

    let mut group = c.benchmark_group("pjrt update rows");
    group.bench_function(id("snugfit"), |b| {
        b.iter(|| {
            device.update_rows(&mut table, &mut staging, &[6, 1, 3]).unwrap();
            device.synchronize().unwrap();
        });
    });
    group.bench_function(id("upload the whole table"), |b| {
        b.iter(|| {
            device.upload_into(&mut table, &mut staging).unwrap();
            device.synchronize().unwrap();
        });
    });
}

fn compiles(c: &mut Criterion, plain: &Device<Pjrt>, cached: &Device<Pjrt>, dims: [usize; 2]) {
    let program = doubling(dims);
    Executable::compile(cached, &program).unwrap();
    let mut group = c.benchmark_group("pjrt compile");
    for (name, device) in [("snugfit", cached), ("without the disk cache", plain)] {
        group.bench_function(BenchmarkId::new(name, label(dims)), |b| {
            b.iter(|| Executable::compile(device, &program).unwrap());
        });
    }
}

fn all(c: &mut Criterion) {
    let Some(plugin) = std::env::var_os(PLUGIN_VARIABLE) else {
        return eprintln!("SKIPPED: the PJRT benchmarks, because {PLUGIN_VARIABLE} is not set");
    };
    let folder = tempfile::tempdir().unwrap();
    let device = Pjrt::open(&plugin).unwrap();
    let cached = PjrtOptions::default().cache(folder.path().join("cache")).open(&plugin).unwrap();
    for dims in SIZES {
        copies(c, &device, dims);
        row_updates(c, &device, dims);
        compiles(c, &device, &cached, dims);
    }
}

criterion_group!(benches, all);
criterion_main!(benches);
