//! The two values that a mask is made of.

/// What a mask holds where attention may look, and where it may not.
///
/// Any element type works, so a bias can be written in the model's own type:
/// `MaskValues { visible: bf16::ZERO, hidden: bf16::NEG_INFINITY }`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MaskValues<T> {
    /// Marks a real token that may be attended to.
    pub visible: T,
    /// Marks everything else.
    pub hidden: T,
}

impl MaskValues<bool> {
    /// `true` where visible.
    pub const BOOL: Self = Self { visible: true, hidden: false };
}

impl MaskValues<f32> {
    /// A bias to add to attention scores: 0 where visible, −∞ elsewhere.
    pub const BIAS: Self = Self { visible: 0.0, hidden: f32::NEG_INFINITY };
}

impl<T: From<bool>> MaskValues<T> {
    /// 1 where visible and 0 elsewhere, as tokenizers write an `attention_mask`.
    pub fn binary() -> Self {
        Self { visible: true.into(), hidden: false.into() }
    }
}
