//! The one collector that a registry holds for this crate.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use crate::memory::{self, Readings};
use crate::model::Model;
use crate::naming::{ModelName, Names};
use crate::page::Page;
use crate::{MemorySamplerBuilder, ModelMetrics, Naming, Registry};
use crate::{compiles, metadata, requests, steps};

/// Choices that shape the metrics page.
///
/// ```
/// use snugfit_metrics::{Format, Metrics, Naming, Options, Registry};
///
/// let mut registry = Registry::default();
/// let options = Options::default().naming(Naming::EasyDel);
/// Metrics::register_with(&mut registry, options).model("llama-3.1").requests();
/// assert!(Format::Text.encode(&registry)?.contains("llama_3_1_model_queue_size"));
/// # Ok::<(), snugfit_metrics::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Options {
    naming: Naming,
    max_bucket_series: usize,
}

impl Options {
    /// Sets what the families are called.
    #[must_use]
    pub const fn naming(mut self, naming: Naming) -> Self {
        self.naming = naming;
        self
    }

    /// Sets how many of a model's buckets have series of their own: 1,024 by default.
    ///
    /// Buckets in use come first, and of those the busiest. The totals count every step.
    #[must_use]
    pub const fn max_bucket_series(mut self, buckets: usize) -> Self {
        self.max_bucket_series = buckets;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { naming: Naming::default(), max_bucket_series: 1024 }
    }
}

/// All of a process's metrics: any number of models, and memory. Clones share them.
///
/// Register once for each registry, then call [`model`](Self::model) for each model.
#[derive(Debug, Clone)]
pub struct Metrics(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    options: Options,
    models: Mutex<Vec<Arc<Model>>>,
    memory: Arc<Mutex<Readings>>,
}

impl Metrics {
    /// Adds the metrics to `registry`, with the default options.
    pub fn register(registry: &mut Registry) -> Self {
        Self::register_with(registry, Options::default())
    }

    /// Adds the metrics to `registry`.
    pub fn register_with(registry: &mut Registry, options: Options) -> Self {
        let shared = Arc::new(Shared { options, models: Mutex::default(), memory: Arc::default() });
        registry.register_collector(Box::new(Arc::clone(&shared)));
        Self(shared)
    }

    /// The metrics of the model called `name`. Asking again gives the same series.
    pub fn model(&self, name: &str) -> ModelMetrics {
        let mut models = self.0.models.lock();
        if let Some(model) = models.iter().find(|model| model.name.given == name) {
            return ModelMetrics(Arc::clone(model));
        }
        let taken = |prefix: &str| models.iter().any(|model| model.name.easydel_prefix == prefix);
        let model = Arc::new(Model::new(ModelName::new(name, taken)));
        models.push(Arc::clone(&model));
        ModelMetrics(model)
    }

    /// Prepares a sampler of the host's memory, and of any devices that are added to it.
    ///
    /// ```
    /// use snugfit_metrics::{DeviceMemory, Format, Metrics, Registry};
    ///
    /// let mut registry = Registry::default();
    /// let probe = || Ok(Some(DeviceMemory { used: 4096, peak: None, total: None }));
    /// let _sampler = Metrics::register(&mut registry).memory_sampler().device("0", probe).start()?;
    /// assert!(Format::Text.encode(&registry)?.contains(r#"{device="0",type="used"} 4096"#));
    /// # Ok::<(), snugfit_metrics::Error>(())
    /// ```
    pub fn memory_sampler(&self) -> MemorySamplerBuilder {
        MemorySamplerBuilder::new(Arc::clone(&self.0.memory))
    }
}

impl Collector for Shared {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        // Copies, so that no lock is held while text is written.
        let models = self.models.lock().clone();
        let readings = self.memory.lock().clone();

        let page = &mut Page(encoder);
        steps::write(page, &models, self.options.max_bucket_series)?;
        compiles::write_warmup(page, &models)?;
        requests::write_load(page, &models)?;
        memory::write_failures(page, &readings)?;

        let mut write_named = |names: Names, models: &[Arc<Model>]| {
            compiles::write_times(page, names, models)?;
            requests::write(page, names, models)?;
            metadata::write(page, names, models)?;
            memory::write(page, names, &readings)
        };
        match self.options.naming {
            Naming::Conventional => write_named(Names::Conventional, &models),
            Naming::EasyDel => models.chunks(1).try_for_each(|one| {
                write_named(Names::EasyDel { prefix: &one[0].name.easydel_prefix }, one)
            }),
        }
    }
}
