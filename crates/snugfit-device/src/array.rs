//! Element types, and the description of an array that every copy is checked against.

use std::fmt;

use half::{bf16, f16};

use crate::Error;

/// A Rust type that an array on a device can hold. Masks travel as `u8`.
pub trait Element: bytemuck::Pod + Send + Sync + sealed::Sealed {
    /// The run-time name of this type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! element_types {
    ($($variant:ident: $rust:ident),*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($rust), "`")] $variant),*
        }

        impl DType {
            /// The size of one element in bytes.
            #[inline]
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$rust>()),*
                }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => stringify!($rust)),*
                })
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

element_types! {
    I8: i8, I16: i16, I32: i32, I64: i64,
    U8: u8, U16: u16, U32: u32, U64: u64,
    F16: f16, BF16: bf16, F32: f32, F64: f64
}

/// The element type and dimensions of a dense, row-major array. It lives on the stack.
///
/// ```
/// use snugfit_device::{ArraySpec, bf16};
///
/// let spec = ArraySpec::of::<bf16>(&[4, 128])?;
/// assert_eq!((spec.to_string().as_str(), spec.bytes()), ("bf16[4, 128]", 1024));
/// # Ok::<(), snugfit_device::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ArraySpec {
    dtype: DType,
    rank: u8,
    /// Zero beyond `rank`, so that the derived comparison is right.
    dims: [usize; Self::MAX_RANK],
    bytes: usize,
}

impl ArraySpec {
    /// The most dimensions that an array can have.
    pub const MAX_RANK: usize = 8;

    /// Describes an array. No dimensions make a scalar, and a dimension may be zero.
    ///
    /// # Errors
    ///
    /// If there are more than [`MAX_RANK`](Self::MAX_RANK) dimensions, or their product is more
    /// than `isize::MAX` bytes.
    #[inline]
    pub fn new(dtype: DType, dims: &[usize]) -> Result<Self, Error> {
        if dims.len() > Self::MAX_RANK {
            return Err(Error::TooManyDimensions { rank: dims.len() });
        }
        // Zeros are left out, so that no part of the product can overflow later either.
        let bytes = dims
            .iter()
            .try_fold(dtype.size(), |bytes, &dim| bytes.checked_mul(dim.max(1)))
            .filter(|&bytes| isize::try_from(bytes).is_ok())
            .ok_or_else(|| Error::TooLarge { dtype, dims: dims.to_vec() })?;
        Ok(Self {
            dtype,
            rank: dims.len() as u8,
            dims: std::array::from_fn(|axis| dims.get(axis).copied().unwrap_or(0)),
            bytes: if dims.contains(&0) { 0 } else { bytes },
        })
    }

    /// Describes an array of `T`.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    #[inline]
    pub fn of<T: Element>(dims: &[usize]) -> Result<Self, Error> {
        Self::new(T::DTYPE, dims)
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, outermost first.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        &self.dims[..usize::from(self.rank)]
    }

    /// The number of elements.
    #[inline]
    pub fn elements(&self) -> usize {
        self.dims().iter().product()
    }

    /// The size of the array in bytes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The size in bytes of one row, which is one index of the first dimension.
    #[inline]
    pub fn row_bytes(&self) -> usize {
        self.dims().iter().skip(1).product::<usize>() * self.dtype.size()
    }

    /// Checks that `found` is the same kind of array as this one.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`] if the element type or any dimension differs.
    #[inline]
    pub fn check_same(&self, found: &Self) -> Result<(), Error> {
        if self == found {
            return Ok(());
        }
        Err(Error::Mismatch { expected: Box::new(*self), found: Box::new(*found) })
    }

    #[inline]
    pub(crate) fn check_dtype(&self, found: DType) -> Result<(), Error> {
        if self.dtype == found {
            return Ok(());
        }
        Err(Error::WrongType { expected: self.dtype, found })
    }

    pub(crate) fn check_slice<T: Element>(&self, values: &[T]) -> Result<(), Error> {
        self.check_dtype(T::DTYPE)?;
        if self.elements() == values.len() {
            return Ok(());
        }
        Err(Error::WrongLength { spec: Box::new(*self), found: values.len() })
    }
}

impl fmt::Display for ArraySpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.dims())
    }
}

impl fmt::Debug for ArraySpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
