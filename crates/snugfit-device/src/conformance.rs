//! The behaviour that every back end must show, as a suite to call from its tests.

use std::fmt::Debug;
use std::thread;

use crate::{ArraySpec, Backend, Device, Element, Error, bf16, f16};

type Outcome = Result<(), Error>;

/// Runs every check on `device`. It needs about 16 MiB of device memory.
///
/// ```
/// snugfit_device::conformance::run(&snugfit_device::Host::open()?);
/// # Ok::<(), snugfit_device::Error>(())
/// ```
///
/// # Panics
///
/// At the first check that fails, as a test does.
pub fn run<B: Backend>(device: &Device<B>) {
    macro_rules! run {
        ($($check:ident),* $(,)?) => {$(
            if let Err(error) = $check(device) {
                panic!("{} failed `{}`: {error}", device.name(), stringify!($check));
            }
        )*};
    }
    run!(
        new_memory_is_zero,
        every_element_type_survives_a_round_trip,
        scalars_and_empty_arrays_are_arrays,
        the_last_upload_wins,
        one_buffer_serves_smaller_arrays,
        row_updates_change_only_their_rows,
        row_updates_and_uploads_keep_their_order,
        refused_calls_change_nothing,
        rewriting_staging_does_not_reach_a_copy_in_flight,
        memory_can_be_dropped_in_flight,
        synchronizing_ends_every_copy,
        memory_figures_count_a_buffer,
        threads_share_the_device,
    );
}

/// Enough `u32` values that a copy outlasts the call that queues it.
const LARGE: usize = 1 << 18;

fn new_memory_is_zero<B: Backend>(device: &Device<B>) -> Outcome {
    // Leave other values behind for an allocator to hand out again.
    drop(device.upload_slice(&[3, 5], &[-1_i32; 15])?);
    let buffer = device.allocate(ArraySpec::of::<i32>(&[3, 5])?)?;
    assert_eq!(device.download::<i32>(&buffer)?, [0; 15]);
    assert_eq!(device.staging(60)?.write::<i32>(&[3, 5])?, [0; 15]);
    Ok(())
}

fn every_element_type_survives_a_round_trip<B: Backend>(device: &Device<B>) -> Outcome {
    fn check<B: Backend, T>(device: &Device<B>, values: [T; 3]) -> Outcome
    where
        T: Element + PartialEq + Debug,
    {
        let mut buffer = device.upload_slice(&[3], &values)?;
        assert_eq!(device.download::<T>(&buffer)?, values);

        let mut staging = device.staging(size_of_val(&values))?;
        staging.write(&[3])?.fill(values[0]);
        device.update_rows(&mut buffer, &mut staging, &[2])?;
        assert_eq!(device.download::<T>(&buffer)?, [values[0], values[1], values[0]]);
        Ok(())
    }
    macro_rules! check {
        ($($element:ty),*) => {$(
            check(device, [<$element>::MAX, <$element>::from(1_u8), <$element>::MIN])?;
        )*};
    }
    check(device, [i8::MAX, 1, i8::MIN])?;
    check!(i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64);
    Ok(())
}

fn scalars_and_empty_arrays_are_arrays<B: Backend>(device: &Device<B>) -> Outcome {
    assert_eq!(device.download::<f32>(&device.upload_slice(&[], &[1.5_f32])?)?, [1.5]);

    let mut empty = device.allocate(ArraySpec::of::<i32>(&[4, 0])?)?;
    let mut staging = device.staging(0)?;
    staging.write::<i32>(&[4, 0])?;
    device.upload_into(&mut empty, &mut staging)?;
    device.update_rows(&mut empty, &mut staging, &[3])?;
    assert_eq!(device.download::<i32>(&empty)?, [0; 0]);
    assert_eq!(device.download::<i32>(&device.upload(&mut staging)?)?, [0; 0]);
    Ok(())
}

fn the_last_upload_wins<B: Backend>(device: &Device<B>) -> Outcome {
    let mut buffer = device.allocate(ArraySpec::of::<u32>(&[LARGE])?)?;
    let mut areas = [device.staging(4 * LARGE)?, device.staging(4 * LARGE)?];
    for round in 1..=6 {
        let staging = &mut areas[round as usize % 2];
        staging.write::<u32>(&[LARGE])?.fill(round);
        device.upload_into(&mut buffer, staging)?;
    }
    assert!(device.download::<u32>(&buffer)? == vec![6; LARGE], "an earlier upload won");
    Ok(())
}

fn one_buffer_serves_smaller_arrays<B: Backend>(device: &Device<B>) -> Outcome {
    let mut buffer = device.allocate(ArraySpec::of::<i32>(&[4, 6])?)?;
    let mut staging = device.staging(buffer.spec().bytes())?;
    for (value, dims) in (1..).zip([&[2, 3][..], &[24], &[0], &[1, 1, 5]]) {
        staging.write::<i32>(dims)?.fill(value);
        device.upload_reshaping(&mut buffer, &mut staging)?;
        assert_eq!(buffer.spec().dims(), dims);
        assert_eq!(device.download::<i32>(&buffer)?, vec![value; dims.iter().product()]);
    }
    Ok(())
}

fn row_updates_change_only_their_rows<B: Backend>(device: &Device<B>) -> Outcome {
    let table: Vec<i32> = (1..=40 * 6).collect();
    let mut staging = device.staging(4 * table.len())?;
    staging.write(&[40, 2, 3])?.copy_from_slice(&table);

    let backwards: Vec<usize> = (0..40).rev().collect();
    for rows in [&[][..], &[39], &[2, 0], &[7, 8, 9, 3, 4], &[5; 50], &backwards] {
        let mut buffer = device.allocate(ArraySpec::of::<i32>(&[40, 2, 3])?)?;
        device.update_rows(&mut buffer, &mut staging, rows)?;
        let expected: Vec<i32> = (table.iter().enumerate())
            .map(|(index, &value)| if rows.contains(&(index / 6)) { value } else { 0 })
            .collect();
        assert_eq!(device.download::<i32>(&buffer)?, expected, "rows {rows:?}");
    }
    Ok(())
}

fn row_updates_and_uploads_keep_their_order<B: Backend>(device: &Device<B>) -> Outcome {
    let (dims, width) = ([64, LARGE / 64], LARGE / 64);
    let [mut ones, mut twos] = [device.staging(4 * LARGE)?, device.staging(4 * LARGE)?];
    ones.write::<u32>(&dims)?.fill(1);
    twos.write::<u32>(&dims)?.fill(2);

    let mut buffer = device.upload(&mut twos)?;
    device.update_rows(&mut buffer, &mut twos, &[0])?;
    device.upload_into(&mut buffer, &mut ones)?;
    device.update_rows(&mut buffer, &mut twos, &[62, 63])?;
    device.update_rows(&mut buffer, &mut ones, &[62])?;

    let mut expected = vec![1; LARGE];
    expected[63 * width..].fill(2);
    assert!(device.download::<u32>(&buffer)? == expected, "copies overtook each other");
    Ok(())
}

fn refused_calls_change_nothing<B: Backend>(device: &Device<B>) -> Outcome {
    let mut buffer = device.upload_slice(&[2, 2], &[1_i32, 2, 3, 4])?;
    let mut staging = device.staging(64)?;

    // Each has the buffer's size in bytes, which is all that some drivers check.
    staging.write::<i32>(&[4])?.fill(9);
    let reshaped = device.upload_into(&mut buffer, &mut staging);
    assert!(matches!(reshaped, Err(Error::Mismatch { .. })), "{reshaped:?}");
    staging.write::<f32>(&[2, 2])?;
    let retyped = device.upload_into(&mut buffer, &mut staging);
    assert!(matches!(retyped, Err(Error::Mismatch { .. })), "{retyped:?}");

    staging.write::<i32>(&[2, 2])?;
    let outside = device.update_rows(&mut buffer, &mut staging, &[0, 2]);
    assert!(matches!(outside, Err(Error::RowOutOfRange { row: 2, rows: 2 })), "{outside:?}");

    assert_eq!(device.download::<i32>(&buffer)?, [1, 2, 3, 4]);
    Ok(())
}

fn rewriting_staging_does_not_reach_a_copy_in_flight<B: Backend>(device: &Device<B>) -> Outcome {
    let mut staging = device.staging(4 * LARGE)?;
    staging.write::<u32>(&[LARGE])?.fill(1);
    let first = device.upload(&mut staging)?;
    let mut second = device.allocate(*first.spec())?;
    device.upload_into(&mut second, &mut staging)?;

    let values = staging.write::<u32>(&[LARGE])?;
    assert!(*values == vec![1; LARGE], "the staging area lost its contents");
    values.fill(2);
    for buffer in [first, second] {
        assert!(device.download::<u32>(&buffer)? == vec![1; LARGE], "a later write was copied");
    }
    Ok(())
}

fn memory_can_be_dropped_in_flight<B: Backend>(device: &Device<B>) -> Outcome {
    let mut staging = device.staging(4 * LARGE)?;
    staging.write::<u32>(&[LARGE])?.fill(3);
    drop(device.upload(&mut staging)?);
    let buffer = device.upload(&mut staging)?;
    drop(staging);
    // Likely to land where the dropped memory was.
    device.staging(4 * LARGE)?.write::<u32>(&[LARGE])?.fill(4);
    assert!(device.download::<u32>(&buffer)? == vec![3; LARGE], "freed memory was copied");
    Ok(())
}

fn synchronizing_ends_every_copy<B: Backend>(device: &Device<B>) -> Outcome {
    let mut staging = device.staging(4 * LARGE)?;
    assert!(!staging.in_flight()?, "in flight before any copy");
    staging.write::<u32>(&[LARGE])?;
    let mut buffer = device.upload(&mut staging)?;
    device.synchronize()?;
    assert!(!staging.in_flight()?, "in flight after synchronising");

    device.upload_into(&mut buffer, &mut staging)?;
    staging.wait()?;
    assert!(!staging.in_flight()?, "in flight after waiting");
    Ok(())
}

fn memory_figures_count_a_buffer<B: Backend>(device: &Device<B>) -> Outcome {
    let buffer = device.allocate(ArraySpec::of::<u32>(&[4, LARGE])?)?;
    device.synchronize()?;
    let stats = device.memory_stats()?;
    assert!(stats.in_use >= buffer.spec().bytes() as u64, "{stats:?}");
    assert!(stats.peak.is_none_or(|peak| peak >= stats.in_use), "{stats:?}");
    assert!(stats.total.is_none_or(|total| total >= stats.in_use), "{stats:?}");
    Ok(())
}

fn threads_share_the_device<B: Backend>(device: &Device<B>) -> Outcome {
    let work = |device: Device<B>, id: u32| {
        let mut buffer = device.allocate(ArraySpec::of::<u32>(&[2, 64])?)?;
        let mut staging = device.staging(buffer.spec().bytes())?;
        for value in id * 100..id * 100 + 20 {
            staging.write(&[2, 64])?.fill(value);
            device.upload_into(&mut buffer, &mut staging)?;
            staging.write(&[2, 64])?.fill(!value);
            device.update_rows(&mut buffer, &mut staging, &[1])?;
            assert_eq!(device.download::<u32>(&buffer)?, [[value; 64], [!value; 64]].concat());
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|id| scope.spawn(move || work(device.clone(), id)));
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
