//! The host device's copies beside a plain copy of the same bytes.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use snugfit_device::{ArraySpec, Buffer, Device, Error, Host, Staging};

/// A step's tokens, a long prompt's, and a mask that goes through the queue.
const ARRAYS: [(&str, [usize; 2]); 3] =
    [("1 KiB", [2, 128]), ("32 KiB", [1, 8192]), ("16 MiB", [2048, 2048])];

fn staged(device: &Device<Host>, dims: &[usize]) -> Result<(Buffer<Host>, Staging<Host>), Error> {
    let mut staging = device.staging(ArraySpec::of::<i32>(dims)?.bytes())?;
    staging.write::<i32>(dims)?.fill(1);
    Ok((device.upload(&mut staging)?, staging))
}

/// A source and a target, written once so that no page is first touched under the clock. Two
/// allocations could lie at a distance that slows the copy, and so raise the floor.
fn plain(dims: [usize; 2]) -> (&'static [i32], &'static mut [i32]) {
    let elements = dims[0] * dims[1];
    let (from, to) = vec![1; 2 * elements].leak().split_at_mut(elements);
    (from, to)
}

fn whole_arrays(c: &mut Criterion, device: &Device<Host>) -> Result<(), Error> {
    for (size, dims) in ARRAYS {
        let (mut buffer, mut staging) = staged(device, &dims)?;
        let (from, to) = plain(dims);

        let mut group = c.benchmark_group("upload and wait");
        group.bench_function(BenchmarkId::new("snugfit", size), |b| {
            b.iter(|| {
                device.upload_into(&mut buffer, &mut staging).expect("a valid upload");
                staging.wait().expect("the host cannot fail to wait");
            });
        });
        group.bench_function(BenchmarkId::new("floor: copy", size), |b| {
            b.iter(|| black_box(&mut *to).copy_from_slice(black_box(from)));
        });
        group.finish();

        let mut group = c.benchmark_group("download");
        group.bench_function(BenchmarkId::new("snugfit", size), |b| {
            b.iter(|| {
                device.download_into(&buffer, black_box(&mut *to)).expect("a valid download")
            });
        });
        group.bench_function(BenchmarkId::new("floor: copy", size), |b| {
            b.iter(|| black_box(&mut *to).copy_from_slice(black_box(from)));
        });
    }
    Ok(())
}

fn row_updates(c: &mut Criterion, device: &Device<Host>) -> Result<(), Error> {
    let mut group = c.benchmark_group("update rows and wait");
    for (count, dims) in [(8, [256, 128]), (64, [256, 1024]), (1024, [4096, 1024])] {
        let size = format!("{count} of {}x{}", dims[0], dims[1]);
        let mut rows: Vec<usize> = (0..dims[0]).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut rows);
        rows.truncate(count);
        let (mut buffer, mut staging) = staged(device, &dims)?;
        let (from, to) = plain(dims);

        group.bench_function(BenchmarkId::new("snugfit", &size), |b| {
            b.iter(|| {
                device.update_rows(&mut buffer, &mut staging, &rows).expect("a valid update");
                staging.wait().expect("the host cannot fail to wait");
            });
        });
        group.bench_function(BenchmarkId::new("floor: copy each row", &size), |b| {
            b.iter(|| {
                let (to, width) = black_box((&mut *to, dims[1]));
                for row in &rows {
                    let range = row * width..(row + 1) * width;
                    to[range.clone()].copy_from_slice(&from[range]);
                }
            });
        });
    }
    Ok(())
}

fn allocations(c: &mut Criterion, device: &Device<Host>) -> Result<(), Error> {
    let mut group = c.benchmark_group("allocate buffer");
    for (size, dims) in ARRAYS {
        let spec = ArraySpec::of::<i32>(&dims)?;
        group.bench_function(BenchmarkId::new("snugfit", size), |b| {
            b.iter(|| device.allocate(spec).expect("room for a buffer"));
        });
        group.bench_function(BenchmarkId::new("floor: zeroed Vec", size), |b| {
            b.iter(|| vec![0_i32; black_box(spec.elements())]);
        });
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    let mut criterion = Criterion::default().configure_from_args();
    let device = Host::open()?;
    whole_arrays(&mut criterion, &device)?;
    row_updates(&mut criterion, &device)?;
    allocations(&mut criterion, &device)?;
    criterion.final_summary();
    Ok(())
}
