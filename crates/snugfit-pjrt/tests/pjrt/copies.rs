//! Copies, row updates and memory figures.

use snugfit_pjrt::PjrtOptions;
use snugfit_pjrt::device::{ArraySpec, Error, bf16, conformance};

use crate::{device, plugin};

#[test]
fn conforms() {
    let Some(device) = device() else { return };
    conformance::run(&device);
}

#[test]
fn row_updates_of_every_length_need_only_the_warmed_programs() {
    let Some(plugin) = plugin() else { return };
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    let device = PjrtOptions::default().cache(&cache).open(plugin).unwrap();
    let spec = ArraySpec::of::<i32>(&[11, 2]).unwrap();
    // For 1, 2, 4, 8 and 11 rows.
    assert_eq!(device.backend().warm_up_row_updates(&spec).unwrap(), 5);

    let mut staging = device.staging(spec.bytes()).unwrap();
    staging.write(&[11, 2]).unwrap().fill(7);
    for length in 1..=11 {
        let mut table = device.allocate(spec).unwrap();
        device.update_rows(&mut table, &mut staging, &Vec::from_iter(0..length)).unwrap();
        let expected = [vec![7; 2 * length], vec![0; 22 - 2 * length]].concat();
        assert_eq!(device.download::<i32>(&table).unwrap(), expected);
    }
    assert_eq!(cache.read_dir().unwrap().count(), 5);
}

#[test]
fn a_row_update_keeps_every_bit_of_a_float() {
    let Some(device) = device() else { return };
    // Signalling and quiet NaNs with payloads, a subnormal and a negative zero.
    let bits = [0x7f81, 0xffc5, 0x0001, 0x8000];
    let values = bits.map(bf16::from_bits);
    let mut table = device.upload_slice(&[2, 4], [values, [bf16::ONE; 4]].as_flattened()).unwrap();
    let mut staging = device.staging(16).unwrap();
    staging.write(&[2, 4]).unwrap()[4..].copy_from_slice(&values);
    device.update_rows(&mut table, &mut staging, &[1]).unwrap();

    let found: Vec<_> = device.download(&table).unwrap().into_iter().map(bf16::to_bits).collect();
    assert_eq!(found, [bits, bits].as_flattened());
}

#[test]
fn memory_figures_follow_the_buffers() {
    let Some(device) = device() else { return };
    let spec = ArraySpec::of::<u8>(&[1000]).unwrap();
    let [kept, dropped] = [(); 2].map(|()| device.allocate(spec).unwrap());
    drop(dropped);
    let stats = device.memory_stats().unwrap();
    assert_eq!((stats.in_use, stats.peak), (1000, Some(2000)));
    drop(kept);
    assert_eq!(device.memory_stats().unwrap().in_use, 0);
}

#[test]
fn a_row_update_does_not_count_its_table_twice() {
    let Some(device) = device() else { return };
    let mut table = device.allocate(ArraySpec::of::<u8>(&[100, 10]).unwrap()).unwrap();
    let mut staging = device.staging(1000).unwrap();
    staging.write::<u8>(&[100, 10]).unwrap();
    device.update_rows(&mut table, &mut staging, &[3]).unwrap();
    let stats = device.memory_stats().unwrap();
    // The peak also holds one row and its index.
    assert_eq!((stats.in_use, stats.peak), (1000, Some(1000 + 10 + 8)));
}

#[test]
fn an_array_beyond_all_memory_is_an_error() {
    let Some(device) = device() else { return };
    let refused = device.allocate(ArraySpec::of::<u8>(&[1 << 60]).unwrap());
    assert!(matches!(refused, Err(Error::OutOfMemory { .. })), "{refused:?}");
}
