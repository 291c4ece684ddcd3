//! Delayed and failing copies, and memory.

use snugfit_hpu::Hpu;
use snugfit_hpu::device::{ArraySpec, Error, MemoryStats};
use stand_in::isolated;

use crate::Outcome;

const GENERAL_FAILURE: u32 = 26;

#[test]
fn busy_means_in_flight_and_waiting_stops_at_the_own_copy() {
    isolated(|_| -> Outcome {
        let device = Hpu::open()?;
        let (mut first, mut second) = (device.staging(8)?, device.staging(8)?);
        first.write::<i32>(&[2])?;
        second.write::<i32>(&[2])?;
        let _buffers = (device.upload(&mut first)?, device.upload(&mut second)?);
        assert!(first.in_flight()?);
        first.wait()?;
        assert!(!first.in_flight()? && second.in_flight()?);
        Ok(())
    });
}

#[test]
fn scattered_rows_travel_in_one_call() {
    isolated(|driver| -> Outcome {
        let device = Hpu::open()?;
        let mut buffer = device.allocate(ArraySpec::of::<u8>(&[6])?)?;
        let mut staging = device.staging(6)?;
        staging.write::<u8>(&[6])?.fill(1);
        device.update_rows(&mut buffer, &mut staging, &[5, 0, 2, 3])?;
        let calls = [c"synMemCopyAsyncMultiple", c"synMemCopyAsync"].map(|name| driver.calls(name));
        assert_eq!(calls, [1, 0]);
        assert_eq!(device.download::<u8>(&buffer)?, [1, 0, 1, 1, 0, 1]);
        Ok(())
    });
}

#[test]
fn a_step_can_be_repeated_after_any_of_its_calls_fails() {
    isolated(|driver| -> Outcome {
        let device = Hpu::open()?;
        let mut buffer = device.allocate(ArraySpec::of::<i32>(&[2])?)?;
        let mut staging = device.staging(8)?;
        let mut step = |value: i32| {
            staging.write(&[2])?.fill(value);
            device.upload_into(&mut buffer, &mut staging)?;
            staging.write(&[2])?.fill(-value);
            device.update_rows(&mut buffer, &mut staging, &[1])?;
            device.synchronize()?;
            device.download::<i32>(&buffer)
        };
        for (value, function) in (1..).zip([
            c"synMemCopyAsync",
            c"synEventRecord",
            c"synEventSynchronize",
            c"synMemCopyAsyncMultiple",
            c"synStreamSynchronize",
        ]) {
            driver.fail_once(function, GENERAL_FAILURE);
            let message = step(100).unwrap_err().to_string();
            assert!(message.starts_with(&format!("{} failed", function.to_str()?)), "{message}");
            assert_eq!(step(value)?, [value, -value]);
        }
        Ok(())
    });
}

#[test]
fn a_copy_with_no_event_behind_it_still_holds_its_memory() {
    isolated(|driver| -> Outcome {
        let device = Hpu::open()?;
        let mut buffer = device.allocate(ArraySpec::of::<i32>(&[1])?)?;
        let mut staging = device.staging(4)?;
        staging.write::<i32>(&[1])?.fill(1);
        driver.fail_once(c"synEventRecord", GENERAL_FAILURE);
        device.upload_into(&mut buffer, &mut staging).unwrap_err();
        assert!(staging.in_flight()?);
        staging.write::<i32>(&[1])?.fill(2);
        assert_eq!(device.download::<i32>(&buffer)?, [1]);
        Ok(())
    });
}

#[test]
fn memory_that_a_copy_may_be_using_is_leaked_and_not_freed() {
    isolated(|driver| -> Outcome {
        let device = Hpu::open()?;
        let (mut dropped, mut forgotten) = (device.staging(4)?, device.staging(4)?);
        dropped.write::<i32>(&[1])?.fill(1);
        forgotten.write::<i32>(&[1])?.fill(2);
        let (lost, kept) = (device.upload(&mut dropped)?, device.upload(&mut forgotten)?);
        std::mem::forget(forgotten);
        driver.fail_once(c"synEventSynchronize", GENERAL_FAILURE);
        drop(dropped);
        driver.fail_once(c"synStreamSynchronize", GENERAL_FAILURE);
        drop(lost);
        assert_eq!([c"synHostFree", c"synDeviceFree"].map(|name| driver.calls(name)), [0, 0]);
        assert_eq!(device.download::<i32>(&kept)?, [2]);
        Ok(())
    });
}

#[test]
fn memory_is_reported_and_runs_out() {
    isolated(|_| -> Outcome {
        let device = Hpu::open()?;
        let _buffer = device.allocate(ArraySpec::of::<u8>(&[1000])?)?;
        let expected = MemoryStats { in_use: 1000, peak: None, total: Some(1 << 30) };
        assert_eq!(device.memory_stats()?, expected);
        let too_much = device.allocate(ArraySpec::of::<u8>(&[1 << 30])?).unwrap_err();
        assert!(too_much.to_string().starts_with("hpu:0000:b3:00.0 has no room"), "{too_much}");
        assert!(matches!(device.staging(1 << 40), Err(Error::OutOfMemory { .. })));
        Ok(())
    });
}
