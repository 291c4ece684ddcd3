//! How a vllm-gaudi server chooses its device, compiles, quantises and moves its cache.
//!
//! ```
//! use snugfit_device::settings::{DeviceKind, Settings};
//!
//! let settings = Settings::from_vars([("VLLM_USE_FAKE_HPU", "1")])?;
//! assert_eq!(settings.device, DeviceKind::FakeHpu);
//! assert_eq!((settings.device.name(), settings.device.collective()), ("cpu", "gloo"));
//! assert_eq!(
//!     serde_json::to_string(&settings.compile.with_dynamic(false).arguments())?,
//!     r#"{"backend":"hpu_backend","fullgraph":false,"dynamic":false}"#,
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compile;
mod environment;
mod kv_transfer;
mod path;

pub use self::compile::{CompileArguments, CompileSettings};
pub use self::environment::{DeviceKind, Settings, SettingsError};
pub use self::kv_transfer::{Installed, KvLibrary, KvTransfer, MissingKvLibrary, Platform};
pub use self::path::{PathError, get_path, get_path_or, set_path};
