//! The back end against the stand-in library, through the real loader, and against a real card.

#![cfg(target_os = "linux")]

mod copies;
mod opening;

use snugfit_hpu::Hpu;
use snugfit_hpu::device::conformance;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn check_everything() -> Outcome {
    let device = Hpu::open()?;
    conformance::run(&device);

    // Two chunks and a part of one.
    let values: Vec<u64> = (0..(1 << 20) + 3).collect();
    assert!(device.download::<u64>(&device.upload_slice(&[values.len()], &values)?)? == values);
    Ok(())
}

#[test]
fn the_stand_in_conforms() {
    stand_in::isolated(|driver| check_everything().map(|()| assert_eq!(driver.live(), 0)));
}

#[test]
#[ignore = "needs a Gaudi card"]
fn a_real_card_conforms() -> Outcome {
    check_everything()
}
