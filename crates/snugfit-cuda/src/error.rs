//! What can go wrong with a GPU or its driver.

/// A failure to load the CUDA driver, to open a GPU, or of a call to the driver.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver's library could not be loaded.
    #[error(
        "cannot load the CUDA driver: looked for libcuda.so and libcuda.so.1 in LD_LIBRARY_PATH \
         and the system's library folders; install NVIDIA's driver, or start the container with \
         `--gpus all`"
    )]
    DriverNotFound,
    /// The driver lacks calls that this crate makes.
    #[error("the driver supports CUDA {major}.{minor}, and 11.4 is needed; install a newer one")]
    DriverTooOld {
        /// The driver's major version.
        major: i32,
        /// Its minor version.
        minor: i32,
    },
    /// The driver sees no GPU with this number.
    #[error(
        "there is no GPU {ordinal}: the driver sees {count}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    )]
    NoGpu {
        /// The number asked for.
        ordinal: u32,
        /// How many there are.
        count: u32,
    },
    /// A graph was launched for a buffer that it does not use.
    #[error(
        "the graph was captured over other buffers than input {index}; upload into the buffers that it was captured over"
    )]
    NotCaptured {
        /// The buffer's place among the inputs.
        index: usize,
    },
    /// A command reaches beyond a buffer's end.
    #[error(
        "{needed} elements are needed of a buffer with room for {capacity}; allocate it for the largest bucket"
    )]
    OutOfBounds {
        /// The number of elements that the command would use.
        needed: usize,
        /// The number that the buffer was created with.
        capacity: usize,
    },
    /// A kernel's image is binary.
    #[error("the kernel's image is not PTX text; compile it with `nvcc --ptx`")]
    NotPtx,
    /// A call failed.
    #[error("{function} failed with status {status} ({description})")]
    Call {
        /// The function.
        function: &'static str,
        /// The `CUresult`.
        status: u32,
        /// What the driver says it means.
        description: String,
    },
}

impl From<Error> for snugfit_device::Error {
    fn from(error: Error) -> Self {
        Self::Backend(Box::new(error))
    }
}
