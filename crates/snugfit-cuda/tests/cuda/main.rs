//! The back end against the stand-in driver, through the real loader, and against a real GPU.

#![cfg(target_os = "linux")]

mod failures;
mod graphs;

use snugfit_cuda::Cuda;
use snugfit_cuda::device::{ArraySpec, Device, conformance};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Declares each check twice: against the stand-in, and for `--ignored` against GPU 0.
macro_rules! on_both {
    ($($check:ident),* $(,)?) => {
        mod stand_in {
            $(#[test]
            fn $check() {
                ::stand_in::isolated(|driver| {
                    super::$check(&snugfit_cuda::Cuda::open(0)?)?;
                    assert_eq!(driver.live(), 0);
                    $crate::Outcome::Ok(())
                });
            })*
        }
        mod real_gpu {
            $(#[test]
            #[ignore = "needs a GPU"]
            fn $check() -> $crate::Outcome {
                super::$check(&snugfit_cuda::Cuda::open(0)?)
            })*
        }
    };
}
use on_both;

on_both!(conforms, scattered_rows_of_any_width_arrive);

fn conforms(device: &Device<Cuda>) -> Outcome {
    conformance::run(device);
    Ok(())
}

fn scattered_rows_of_any_width_arrive(device: &Device<Cuda>) -> Outcome {
    // More rows than one launch takes, words beyond one block, odd bytes, and long rows.
    for (count, width) in [(601, 4), (12, 2052), (12, 7), (12, 65_540)] {
        let spec = ArraySpec::of::<u8>(&[count, width])?;
        let table: Vec<u8> = (0..count * width).map(|index| (index % 251 + 1) as u8).collect();
        let (mut buffer, mut staging) = (device.allocate(spec)?, device.staging(spec.bytes())?);
        staging.write_bytes(spec)?.copy_from_slice(&table);

        let odd_rows: Vec<usize> = (1..count).step_by(2).rev().collect();
        device.update_rows(&mut buffer, &mut staging, &odd_rows)?;
        staging.write_bytes(spec)?.fill(0);

        let mut expected = table;
        expected.chunks_mut(width).step_by(2).for_each(|row| row.fill(0));
        assert!(device.download::<u8>(&buffer)? == expected, "{spec}");
    }
    Ok(())
}
