//! The host device.

use snugfit_device::{ArraySpec, Error, Host, HostOptions, MemoryStats, conformance};

#[test]
fn conforms() -> Result<(), Error> {
    conformance::run(&Host::open()?);
    Ok(())
}

#[test]
fn conforms_when_every_copy_is_as_late_as_possible() -> Result<(), Error> {
    conformance::run(&HostOptions::default().deferred().open()?);
    Ok(())
}

#[test]
fn copies_end_in_the_order_they_were_queued() -> Result<(), Error> {
    let device = HostOptions::default().deferred().open()?;
    let mut areas = [device.staging(4)?, device.staging(4)?, device.staging(4)?];
    let mut buffers = Vec::new();
    for staging in &mut areas {
        staging.write::<i32>(&[1])?[0] = 7;
        buffers.push(device.upload(staging)?);
        assert!(staging.in_flight()?);
    }
    assert_eq!(*buffers[1].read::<i32>()?, [7]);
    assert_eq!(areas.each_ref().map(|area| area.in_flight().unwrap()), [false, false, true]);
    Ok(())
}

#[test]
fn a_large_copy_ends_with_no_one_waiting_for_it() -> Result<(), Error> {
    let device = Host::open()?;
    let mut staging = device.staging(1 << 20)?;
    staging.write::<u8>(&[1 << 20])?;
    let _buffer = device.upload(&mut staging)?;
    let ended = (0..60_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        !staging.in_flight().unwrap()
    });
    assert!(ended);
    Ok(())
}

#[test]
fn a_copy_outlives_a_forgotten_staging_area() -> Result<(), Error> {
    let device = HostOptions::default().deferred().open()?;
    let mut staging = device.staging(8)?;
    staging.write::<i32>(&[2])?.fill(5);
    let buffer = device.upload(&mut staging)?;
    std::mem::forget(staging);
    assert_eq!(device.download::<i32>(&buffer)?, [5, 5]);
    Ok(())
}

#[test]
fn a_program_writes_after_the_copies_before_it() -> Result<(), Error> {
    let device = HostOptions::default().deferred().open()?;
    let mut buffer = device.upload_slice(&[3], &[1_i64, 2, 3])?;
    buffer.write::<i64>()?[1] *= 10;
    assert_eq!(device.download::<i64>(&buffer)?, [1, 20, 3]);
    assert!(matches!(buffer.read::<u64>(), Err(Error::WrongType { .. })));
    Ok(())
}

#[test]
fn a_failed_copy_spoils_its_buffer_until_a_whole_upload() -> Result<(), Error> {
    for options in [HostOptions::default(), HostOptions::default().deferred()] {
        let device = options.open()?;
        let mut buffer = device.upload_slice(&[2], &[1, 1])?;
        let other = device.upload_slice(&[1], &[8])?;
        let mut staging = device.staging(8)?;
        staging.write::<i32>(&[2])?.fill(2);

        device.backend().fail_next_copies(1);
        device.upload_into(&mut buffer, &mut staging)?;
        assert!(matches!(buffer.read::<i32>(), Err(Error::CopyFailed)));
        assert!(matches!(device.synchronize(), Err(Error::CopyFailed)));
        device.synchronize()?;
        assert_eq!(*other.read::<i32>()?, [8]);

        staging.write::<i32>(&[2])?.fill(3);
        device.update_rows(&mut buffer, &mut staging, &[0])?;
        assert!(matches!(device.download::<i32>(&buffer), Err(Error::CopyFailed)));
        device.upload_into(&mut buffer, &mut staging)?;
        assert_eq!(*buffer.read::<i32>()?, [3, 3]);
    }
    Ok(())
}

#[test]
fn memory_is_counted_and_limited() -> Result<(), Error> {
    let device = HostOptions::default().memory_limit(100).open()?;
    let bytes = |count| device.allocate(ArraySpec::of::<u8>(&[count])?);
    let (first, _second) = (bytes(70)?, bytes(30)?);
    assert!(matches!(bytes(1), Err(Error::OutOfMemory { bytes: 1, .. })));
    drop(first);
    let expected = MemoryStats { in_use: 30, peak: Some(100), total: Some(100) };
    assert_eq!(device.memory_stats()?, expected);
    Ok(())
}

#[test]
fn a_warm_step_does_not_allocate() -> Result<(), Error> {
    const LARGEST: usize = 1 << 17;
    for options in [HostOptions::default(), HostOptions::default().deferred()] {
        let device = options.open()?;
        let mut staging = device.staging(4 * LARGEST)?;
        let mut buffer = device.allocate(ArraySpec::of::<i32>(&[LARGEST])?)?;
        let mut steps = || {
            // The largest goes through the queue, and the others do not.
            for length in [8, LARGEST, 100].into_iter().cycle().take(300) {
                staging.write::<i32>(&[length]).unwrap()[length - 1] = 4;
                device.upload_reshaping(&mut buffer, &mut staging).unwrap();
                assert_eq!(buffer.read::<i32>().unwrap()[length - 1], 4);
            }
        };
        steps();
        assert_eq!(allocation_counter::measure(steps).count_total, 0);
    }
    Ok(())
}
