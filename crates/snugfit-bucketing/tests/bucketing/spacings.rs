//! The values along one axis.

use snugfit_bucketing::{Spacing, SpacingError};

fn lin(min: u32, step: u32, max: u32) -> Result<Vec<u32>, SpacingError> {
    Spacing::Linear { min, step, max }.values()
}

fn exp(min: u32, step: u32, max: u32, count: u32) -> Result<Vec<u32>, SpacingError> {
    Spacing::Exponential { min, step, max, count, exact_max: false }.values()
}

fn pad(min: u32, step: u32, max: u32, bounds: (u32, u32)) -> Result<Vec<u32>, SpacingError> {
    Spacing::PaddingAware { min, step, max, pad_max: bounds.0, pad_percent: bounds.1 }.values()
}

#[test]
fn linear_values_double_and_then_step_and_may_lack_their_bounds() {
    assert_eq!(lin(3, 16, 50).unwrap(), [3, 6, 12, 16, 32, 48]);
    assert_eq!(lin(0, 4, 9).unwrap(), [0, 4, 8]);
    assert_eq!(lin(0, 0, 0).unwrap(), [0]);
    assert_eq!(lin(200, 128, 250), Ok(vec![]));
}

#[test]
fn exponential_values_keep_the_engines_rounding_noise_and_duplicates() {
    assert_eq!(exp(1, 2, 64, 7).unwrap(), [1, 2, 4, 8, 12, 22, 36, 64]);
    assert_eq!(exp(0, 1, 32, 6).unwrap(), [0, 1, 2, 4, 9, 17, 32]);
    assert_eq!(exp(19, 7, 21, 2).unwrap(), [21, 21]);
    assert_eq!(exp(512, 128, 100, 4).unwrap(), [100, 128, 256, 384]);
    assert_eq!(exp(8, 0, 100, 1).unwrap(), [100]);
}

#[test]
fn padding_aware_values_skip_the_steps_that_the_bounds_allow() {
    let by_share = pad(100, 128, 1000, (0, 25));
    assert_eq!(by_share.unwrap(), [100, 200, 328, 456, 584, 712, 840, 1000]);
    assert_eq!(pad(2, 2, 32, (0, 50)).unwrap(), [2, 4, 10, 22, 32]);
    assert_eq!(pad(2, 2, 32, (8, 50)).unwrap(), [2, 4, 8, 16, 24, 32]);
}

#[test]
fn senseless_spacings_are_refused() {
    assert_eq!(lin(5, 1, 4), Err(SpacingError::MinAboveMax { min: 5, max: 4 }));
    assert_eq!(exp(1, 2, 64, 0), Err(SpacingError::ZeroCount));
    assert_eq!(pad(1, 2, 64, (0, 51)), Err(SpacingError::PadPercent { percent: 51 }));
    for no_step in [lin(1, 0, 4), exp(1, 0, 4, 2), pad(1, 0, 4, (0, 25))] {
        assert_eq!(no_step, Err(SpacingError::ZeroStep));
    }
}

#[test]
fn the_largest_numbers_give_values_or_a_refusal() {
    const MAX: u32 = u32::MAX;
    for single in [lin(MAX, MAX, MAX), exp(MAX, MAX, MAX, 2), pad(MAX, MAX, MAX, (MAX, 50))] {
        assert_eq!(single.unwrap(), [MAX]);
    }
    for endless in [lin(0, 1, MAX), exp(0, 1, MAX, MAX), pad(0, 1, MAX, (0, 50))] {
        assert_eq!(endless, Err(SpacingError::TooManyValues));
    }
}
