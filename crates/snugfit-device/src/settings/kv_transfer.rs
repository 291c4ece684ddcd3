//! Chooses the library that moves key-value cache blocks between servers.

use std::fmt;

/// The kind of accelerator that a server runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// NVIDIA.
    Cuda,
    /// Intel Gaudi.
    Hpu,
    /// AMD.
    Rocm,
}

/// A library for moving cache blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KvLibrary {
    /// NIXL, which serves CUDA and Gaudi.
    Nixl,
    /// RIXL, its port to AMD cards.
    Rixl,
}

impl fmt::Display for KvLibrary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nixl => "NIXL",
            Self::Rixl => "RIXL",
        })
    }
}

/// How much of a [`KvLibrary`] a machine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Installed {
    /// None of it.
    No,
    /// A build that cannot report on its transfers.
    WithoutTelemetry,
    /// All of it.
    WithTelemetry,
}

/// The library that a server should use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct KvTransfer {
    /// The library.
    pub library: KvLibrary,
    /// Whether it can report on its transfers.
    pub telemetry: bool,
}

/// The library that a platform needs is not installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("moving the cache on {platform:?} needs {library}; install it, or turn cache transfer off")]
#[non_exhaustive]
pub struct MissingKvLibrary {
    /// The platform.
    pub platform: Platform,
    /// The library that it needs.
    pub library: KvLibrary,
}

impl KvTransfer {
    /// Chooses the library for `platform`, and asks `installed` about it.
    ///
    /// ```
    /// use snugfit_device::settings::{Installed, KvLibrary, KvTransfer, Platform};
    ///
    /// let transfer = KvTransfer::select(Platform::Hpu, |_| Installed::WithoutTelemetry)?;
    /// assert_eq!((transfer.library, transfer.telemetry), (KvLibrary::Nixl, false));
    /// # Ok::<(), snugfit_device::settings::MissingKvLibrary>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is not installed. Another vendor's library never stands in.
    pub fn select(
        platform: Platform,
        installed: impl FnOnce(KvLibrary) -> Installed,
    ) -> Result<Self, MissingKvLibrary> {
        let library = match platform {
            Platform::Cuda | Platform::Hpu => KvLibrary::Nixl,
            Platform::Rocm => KvLibrary::Rixl,
        };
        let telemetry = match installed(library) {
            Installed::No => return Err(MissingKvLibrary { platform, library }),
            Installed::WithoutTelemetry => false,
            Installed::WithTelemetry => true,
        };
        tracing::info!(?platform, %library, telemetry, "chose the cache transfer library");
        Ok(Self { library, telemetry })
    }
}
