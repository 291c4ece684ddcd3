//! The checks in front of every back end, and what they say.

use std::fmt::Debug;

use snugfit_device::{ArraySpec, Buffer, Device, Error, Host, Staging, bf16, f16};

#[track_caller]
fn check(result: Result<impl Debug, Error>, expected: &str) {
    let message = result.expect_err("the call should be refused").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn impossible_arrays_are_refused() -> Result<(), Error> {
    check(ArraySpec::of::<u8>(&[1; 9]), "9 dimensions is beyond the limit of 8");
    for dims in [&[usize::MAX][..], &[1 << 61], &[1 << 40, 1 << 40], &[0, usize::MAX, 2]] {
        check(ArraySpec::of::<i32>(dims), "is beyond the limit of 9223372036854775807 bytes");
    }
    let device = Host::open()?;
    check(device.staging(usize::MAX), "beyond the limit");
    check(device.staging(1 << 62), "no room for 4611686018427387904 more bytes");
    check(device.allocate(ArraySpec::of::<u8>(&[isize::MAX as usize])?), "no room");
    assert_eq!(device.memory_stats()?.peak, Some(0));
    Ok(())
}

#[test]
fn types_of_the_same_size_are_told_apart() -> Result<(), Error> {
    let device = Host::open()?;
    let mut buffer = device.upload_slice(&[2], &[bf16::ONE; 2])?;
    let mut staging = device.staging(4)?;
    staging.write::<f16>(&[2])?;
    check(device.upload_into(&mut buffer, &mut staging), "expected bf16[2] but found f16[2]");
    check(device.update_rows(&mut buffer, &mut staging, &[]), "expected bf16[2] but found f16[2]");
    check(device.upload_reshaping(&mut buffer, &mut staging), "holds bf16, not f16");
    check(device.download::<u16>(&buffer), "holds bf16, not u16");
    Ok(())
}

#[test]
fn sizes_are_checked() -> Result<(), Error> {
    let device = Host::open()?;
    let mut buffer = device.upload_slice(&[3], &[1_u8, 2, 3])?;
    let mut staging = device.staging(5)?;
    check(device.upload(&mut staging), "holds no array");
    check(staging.write::<u8>(&[2, 3]), "u8[2, 3] takes 6 bytes, but the staging area holds 5");
    staging.write::<u8>(&[4])?;
    check(device.upload_reshaping(&mut buffer, &mut staging), "but the buffer holds 3");
    check(device.download_into(&buffer, &mut [0_u8; 4]), "has 3 elements, but the slice has 4");
    check(device.upload_slice(&[2, 2], &[0; 3]), "i32[2, 2] has 4 elements, but the slice has 3");

    staging.write::<u8>(&[3])?;
    check(device.update_rows(&mut buffer, &mut staging, &[usize::MAX, 0]), "buffer of 3 rows");
    staging.write::<u8>(&[])?;
    device.upload_reshaping(&mut buffer, &mut staging)?;
    check(device.update_rows(&mut buffer, &mut staging, &[0]), "row 0 is outside a buffer of 0");
    Ok(())
}

#[test]
fn memory_stays_with_its_device() -> Result<(), Error> {
    let (ours, theirs) = (Host::open()?, Host::open()?);
    let mut buffer = ours.upload_slice(&[1], &[1])?;
    let mut staging = theirs.staging(4)?;
    staging.write::<i32>(&[1])?;
    check(ours.upload_into(&mut buffer, &mut staging), "staging area belongs to another device");
    check(theirs.upload_into(&mut buffer, &mut staging), "buffer belongs to another device");
    check(theirs.download::<i32>(&buffer), "buffer belongs to another device");
    assert_eq!(ours.clone().download::<i32>(&buffer)?, [1]);
    Ok(())
}

#[test]
fn everything_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Device<Host>, Buffer<Host>, Staging<Host>, Error)>();
}
