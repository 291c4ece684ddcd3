//! A missing driver or GPU, and driver calls that are late or fail.

use snugfit_cuda::device::{ArraySpec, Error as DeviceError, MemoryStats};
use snugfit_cuda::{Checksum, Cuda, Error, Graph};
use stand_in::isolated;

use crate::Outcome;

const UNKNOWN: u32 = 999;

#[test]
fn a_missing_driver_is_named_with_the_places_searched() {
    let Err(error @ Error::DriverNotFound) = Cuda::open(u32::MAX) else {
        return eprintln!("SKIPPED: this machine has a CUDA driver");
    };
    assert!(error.to_string().contains("libcuda.so.1 in LD_LIBRARY_PATH"), "{error}");
}

#[test]
fn a_missing_gpu_is_an_error() {
    isolated(|driver| -> Outcome {
        assert!(matches!(Cuda::open(1), Err(Error::NoGpu { ordinal: 1, count: 1 })));
        driver.fail_once(c"cuInit", 100);
        assert!(matches!(Cuda::open(0), Err(Error::NoGpu { ordinal: 0, count: 0 })));
        assert_eq!(Cuda::open(0)?.name(), "cuda:0");
        Ok(())
    });
}

#[test]
fn any_failed_call_is_reported_and_leaves_nothing_behind() {
    let whole_life = || -> Outcome {
        let device = Cuda::open(0)?;
        let mut staging = device.staging(40)?;
        staging.write::<i32>(&[10])?;
        let mut values = device.upload(&mut staging)?;
        staging.write::<i32>(&[10])?.fill(1);
        device.update_rows(&mut values, &mut staging, &[0, 2, 4, 6, 8])?;

        let (kernel, sums) =
            (Checksum::load(&device)?, device.allocate(ArraySpec::of::<i32>(&[])?)?);
        Graph::capture(&device, |commands| kernel.record(commands, &values, 10, &sums, 0))?
            .launch([&values])?;
        assert_eq!(device.download::<i32>(&sums)?, [1 + 5 + 9 + 13 + 17]);
        Ok(())
    };
    isolated(|driver| -> Outcome {
        for function in [
            c"cuInit",
            c"cuDevicePrimaryCtxRetain",
            c"cuCtxSetCurrent",
            c"cuStreamCreate",
            c"cuModuleLoadData",
            c"cuModuleGetFunction",
            c"cuEventCreate",
            c"cuMemHostAlloc",
            c"cuMemAlloc_v2",
            c"cuMemcpyHtoDAsync_v2",
            c"cuEventRecord",
            c"cuEventSynchronize",
            c"cuMemHostGetDevicePointer_v2",
            c"cuLaunchKernel",
            c"cuMemsetD8Async",
            c"cuStreamBeginCapture_v2",
            c"cuGraphInstantiateWithFlags",
            c"cuGraphUpload",
            c"cuGraphLaunch",
            c"cuMemcpyDtoHAsync_v2",
        ] {
            driver.fail_once(function, UNKNOWN);
            let expected =
                format!("{} failed with status 999 (stand-in failure)", function.to_str()?);
            assert_eq!(whole_life().unwrap_err().to_string(), expected);
            assert_eq!(driver.live(), 0, "{function:?}");
        }
        whole_life()
    });
}

#[test]
fn staging_stays_in_flight_whether_or_not_its_event_was_recorded() {
    isolated(|driver| -> Outcome {
        let device = Cuda::open(0)?;
        let mut staging = device.staging(1)?;
        staging.write::<u8>(&[1])?.fill(1);
        let mut buffer = device.upload(&mut staging)?;
        assert!(staging.in_flight()?);

        staging.write::<u8>(&[1])?.fill(2);
        driver.fail_once(c"cuEventRecord", UNKNOWN);
        assert!(device.upload_into(&mut buffer, &mut staging).is_err() && staging.in_flight()?);
        staging.write::<u8>(&[1])?.fill(3);
        assert_eq!(device.download::<u8>(&buffer)?, [2]);

        // With no way to know that its copy has ended, the memory is leaked.
        device.upload_into(&mut buffer, &mut staging)?;
        driver.fail_once(c"cuEventSynchronize", UNKNOWN);
        drop(staging);
        assert_eq!(driver.calls(c"cuMemFreeHost"), 0);
        assert_eq!(device.download::<u8>(&buffer)?, [3]);
        std::mem::forget(device);
        Ok(())
    });
}

#[test]
fn scattered_rows_take_one_launch_and_adjacent_ones_one_copy() {
    isolated(|driver| -> Outcome {
        let device = Cuda::open(0)?;
        let mut buffer = device.allocate(ArraySpec::of::<i32>(&[128, 2])?)?;
        let mut staging = device.staging(1024)?;
        staging.write::<i32>(&[128, 2])?;
        let calls = || [c"cuLaunchKernel", c"cuMemcpyHtoDAsync_v2"].map(|name| driver.calls(name));
        device.update_rows(&mut buffer, &mut staging, &Vec::from_iter((0..128).step_by(2)))?;
        assert_eq!(calls(), [1, 0]);
        device.update_rows(&mut buffer, &mut staging, &Vec::from_iter(10..100))?;
        assert_eq!(calls(), [1, 1]);
        Ok(())
    });
}

#[test]
fn memory_is_reported_and_runs_out() {
    isolated(|_| -> Outcome {
        let device = Cuda::open(0)?;
        let _buffer = device.allocate(ArraySpec::of::<f32>(&[250])?)?;
        let MemoryStats { in_use, total, .. } = device.memory_stats()?;
        assert_eq!((in_use, total), (1000, Some(1 << 30)));
        let message = device.allocate(ArraySpec::of::<f32>(&[1 << 30])?).unwrap_err().to_string();
        assert!(message.starts_with("cuda:0 has no room for 4294967296 more bytes"), "{message}");
        assert!(matches!(device.staging(1 << 40), Err(DeviceError::OutOfMemory { .. })));
        Ok(())
    });
}
