//! What XLA calls each element type, in its three vocabularies.

use std::fmt;

use snugfit_device::{ArraySpec, DType};

use crate::Error;
use crate::sys::buffer_type;

pub(crate) struct ElementType {
    dtype: DType,
    stablehlo: &'static str,
    /// `PJRT_Buffer_Type`, in the C API.
    pub buffer_type: u32,
    /// `PrimitiveType`, in a compiled module.
    primitive_type: i32,
}

const ELEMENT_TYPES: [ElementType; 12] = {
    const fn row(dtype: DType, stablehlo: &'static str, c: u32, proto: i32) -> ElementType {
        ElementType { dtype, stablehlo, buffer_type: c, primitive_type: proto }
    }
    [
        row(DType::I8, "i8", buffer_type::S8, 2),
        row(DType::I16, "i16", buffer_type::S16, 3),
        row(DType::I32, "i32", buffer_type::S32, 4),
        row(DType::I64, "i64", buffer_type::S64, 5),
        row(DType::U8, "ui8", buffer_type::U8, 6),
        row(DType::U16, "ui16", buffer_type::U16, 7),
        row(DType::U32, "ui32", buffer_type::U32, 8),
        row(DType::U64, "ui64", buffer_type::U64, 9),
        row(DType::F16, "f16", buffer_type::F16, 10),
        row(DType::F32, "f32", buffer_type::F32, 11),
        row(DType::F64, "f64", buffer_type::F64, 12),
        row(DType::BF16, "bf16", buffer_type::BF16, 16),
    ]
};

impl ElementType {
    pub(crate) fn of(dtype: DType) -> Result<&'static Self, Error> {
        ELEMENT_TYPES.iter().find(|row| row.dtype == dtype).ok_or(Error::ElementType(dtype))
    }

    pub(crate) fn dtype_of_primitive(primitive_type: i32) -> Option<DType> {
        ELEMENT_TYPES.iter().find(|row| row.primitive_type == primitive_type).map(|row| row.dtype)
    }
}

/// An array's type as StableHLO spells it, for writing programs.
///
/// ```
/// use snugfit_pjrt::device::ArraySpec;
///
/// let spec = ArraySpec::of::<u8>(&[4, 128])?;
/// assert_eq!(snugfit_pjrt::tensor_type(&spec)?.to_string(), "tensor<4x128xui8>");
/// # Ok::<(), snugfit_pjrt::Error>(())
/// ```
///
/// # Errors
///
/// If XLA has no such element type.
pub fn tensor_type(spec: &ArraySpec) -> Result<impl fmt::Display + use<>, Error> {
    let (spec, element) = (*spec, ElementType::of(spec.dtype())?.stablehlo);
    Ok(fmt::from_fn(move |f| {
        f.write_str("tensor<")?;
        spec.dims().iter().try_for_each(|dim| write!(f, "{dim}x"))?;
        write!(f, "{element}>")
    }))
}
