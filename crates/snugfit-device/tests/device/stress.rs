//! The host device's queue under many threads and failing copies.

use std::thread;

use snugfit_device::{ArraySpec, Device, Error, Host, HostOptions};

/// Just above the size that is copied on the spot.
const QUEUED: usize = 65 * 1024;

/// Runs steps of mixed sizes, and returns how many failures it injected and how many it saw.
fn steps(device: &Device<Host>, seed: u64) -> Result<(u32, u32), Error> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut buffer = device.allocate(ArraySpec::of::<u32>(&[QUEUED])?)?;
    let mut staging = device.staging(4 * QUEUED)?;
    let (mut injected, mut seen) = (0, 0);
    for _ in 0..500 {
        if random.u8(..10) == 0 {
            device.backend().fail_next_copies(1);
            injected += 1;
        }
        let (length, mark) = ([2, 300, QUEUED][random.usize(..3)], random.u32(..));
        let values = staging.write::<u32>(&[length])?;
        (values[0], values[length - 1]) = (mark, !mark);
        device.upload_reshaping(&mut buffer, &mut staging)?;
        if random.bool() {
            staging.write::<u32>(&[length])?[0] = !mark;
        }
        match buffer.read::<u32>() {
            Ok(values) => assert_eq!((values[0], values[length - 1]), (mark, !mark)),
            Err(Error::CopyFailed) => seen += 1,
            Err(error) => return Err(error),
        }
    }
    Ok((injected, seen))
}

#[test]
fn every_failed_copy_is_seen_once_and_no_other_is_harmed() -> Result<(), Error> {
    for options in [HostOptions::default(), HostOptions::default().deferred()] {
        let device = &options.open()?;
        let counts = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..8).map(|seed| scope.spawn(move || steps(device, seed))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>, _>>()
        })?;
        let injected: u32 = counts.iter().map(|count| count.0).sum();
        assert!(injected > 300);
        assert_eq!(counts.iter().map(|count| count.1).sum::<u32>(), injected);
        assert!(matches!(device.synchronize(), Err(Error::CopyFailed)));
        assert_eq!(device.memory_stats()?.in_use, 0);
        device.synchronize()?;
    }
    Ok(())
}

#[test]
fn a_full_queue_makes_room_and_loses_nothing() -> Result<(), Error> {
    const ROWS: usize = 3000;
    let device = HostOptions::default().deferred().open()?;
    let fill_row_by_row = |value: u32| {
        let mut buffer = device.allocate(ArraySpec::of::<u32>(&[ROWS])?)?;
        let mut staging = device.staging(4 * ROWS)?;
        staging.write(&[ROWS])?.fill(value);
        (0..ROWS).try_for_each(|row| device.update_rows(&mut buffer, &mut staging, &[row]))?;
        device.download::<u32>(&buffer)
    };
    thread::scope(|scope| {
        for value in 1..=4 {
            scope.spawn(move || assert_eq!(fill_row_by_row(value).unwrap(), [value; ROWS]));
        }
    });
    Ok(())
}

#[test]
fn a_program_that_panics_leaves_its_buffer_usable() -> Result<(), Error> {
    let device = Host::open()?;
    let mut buffer = device.upload_slice(&[1], &[1])?;
    let program = || buffer.write::<i32>().map(|_values| std::panic::resume_unwind(Box::new(())));
    assert!(thread::scope(|scope| scope.spawn(program).join()).is_err());
    assert_eq!(device.download::<i32>(&buffer)?, [1]);
    Ok(())
}
