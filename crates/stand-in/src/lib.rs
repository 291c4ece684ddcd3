//! Stand-ins for `libSynapse.so`, `libhlml.so` and `libcuda.so`, and a harness that puts them
//! where the dynamic loader looks.
//!
//! Behind them is one simulated card, which does nothing until someone waits for it. It answers a
//! broken rule with the driver's own status where one is documented, and otherwise aborts the
//! process. It tests order, lifetimes and error handling. It was written from the same
//! documentation as the back ends, so it cannot confirm that they match the real libraries.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, reason = "it implements and calls C interfaces")]

/// Exports C functions that return a status. Each body gets the card, and can fail with `?`.
macro_rules! export {
    ($(fn $name:ident($card:pat $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            $crate::card::call(stringify!($name), |$card| {
                $body;
                Ok(())
            })
        }
    )*};
}

mod card;
mod cuda;
mod harness;
mod ptx;
mod synapse;

pub use crate::harness::{Driver, isolated, library_folder};
