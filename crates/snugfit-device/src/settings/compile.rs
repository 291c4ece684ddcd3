//! The settings of Gaudi's `torch.compile` back end, and the arguments that they become.

use serde::{Deserialize, Serialize};

/// How a model is compiled. Fields missing from a serialised form take their defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CompileSettings {
    /// Whether a graph break is an error. `VLLM_T_COMPILE_FULLGRAPH`; false by default.
    pub fullgraph: bool,
    /// Whether tracing is shared between shapes, each of which is still compiled statically.
    /// `VLLM_T_COMPILE_DYNAMIC_SHAPES`; true by default.
    pub dynamic: bool,
    /// Whether layers are compiled one by one. That is the caller's to do, so it is not among the
    /// arguments. `VLLM_T_COMPILE_REGIONAL_COMPILATION`; true by default.
    pub regional: bool,
}

impl Default for CompileSettings {
    fn default() -> Self {
        Self { fullgraph: false, dynamic: true, regional: true }
    }
}

impl CompileSettings {
    /// Overrides [`fullgraph`](Self::fullgraph), as for one function of a model.
    #[must_use]
    pub fn with_fullgraph(self, fullgraph: bool) -> Self {
        Self { fullgraph, ..self }
    }

    /// Overrides [`dynamic`](Self::dynamic), as for one function of a model.
    #[must_use]
    pub fn with_dynamic(self, dynamic: bool) -> Self {
        Self { dynamic, ..self }
    }

    /// The keyword arguments of `torch.compile`.
    pub fn arguments(self) -> CompileArguments {
        CompileArguments {
            backend: "hpu_backend",
            fullgraph: self.fullgraph,
            // Left out, PyTorch turns dynamic once it sees a second shape. `true` would mean at once.
            dynamic: (!self.dynamic).then_some(false),
            options: self.dynamic.then_some(Options { force_static_compile: true }),
        }
    }
}

/// The keyword arguments of `torch.compile`, to be serialised as a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct CompileArguments {
    backend: &'static str,
    fullgraph: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    dynamic: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<Options>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
struct Options {
    force_static_compile: bool,
}
