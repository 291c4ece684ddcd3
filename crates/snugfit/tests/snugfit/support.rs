//! A model that shows what reached the device, and batches to feed it.

use snugfit::bucketing::{Limits, Phase, Plan, Shape};
use snugfit::device::{Device, Host};
use snugfit::metrics::{Format, Metrics, Registry};
use snugfit::padding::Sequence;
use snugfit::{BoxError, Bucket, Error, Inputs, Model, Outcome, Runner};

pub(crate) type Compiled = Result<(), BoxError>;

/// Returns the sum of the real tokens on the device, and calls its closure for each compile.
pub(crate) struct SumTokens<F>(pub(crate) F);

impl<F: Fn(Bucket) -> Compiled + Sync> Model<Host> for SumTokens<F> {
    type Executable = Bucket;
    type Output = i32;

    fn compile(&self, inputs: Inputs<'_, Host>) -> Result<Bucket, BoxError> {
        self.0(inputs.bucket).map(|()| inputs.bucket)
    }

    fn execute(&self, compiled: &Bucket, inputs: Inputs<'_, Host>) -> Result<i32, BoxError> {
        assert_eq!(*compiled, inputs.bucket);
        self.execute_eagerly(inputs)
    }

    fn execute_eagerly(&self, inputs: Inputs<'_, Host>) -> Result<i32, BoxError> {
        for (buffer, spec) in inputs.buffers.each_ref().zip(inputs.specs.each_ref()) {
            assert_eq!(buffer.spec(), spec);
        }
        let Shape { batch, query, .. } = inputs.bucket.shape;
        let tokens = inputs.buffers.tokens.read::<i32>()?;
        assert_eq!(tokens.len() as u32, batch * query);
        Ok(tokens.iter().filter(|&&token| token > 0).sum())
    }
}

pub(crate) fn limits() -> Limits {
    Limits {
        max_num_seqs: 16,
        max_num_batched_tokens: 512,
        max_model_len: 2048,
        block_size: 16,
        num_blocks: 2048,
        ..Limits::default()
    }
}

/// A runner with the device and the metrics page that it uses.
pub(crate) struct Rig<F: Fn(Bucket) -> Compiled + Sync> {
    pub(crate) runner: Runner<Host, SumTokens<F>>,
    pub(crate) device: Device<Host>,
    pub(crate) registry: Registry,
    pub(crate) limits: Limits,
}

impl<F: Fn(Bucket) -> Compiled + Sync> Rig<F> {
    pub(crate) fn new(limits: Limits, on_compile: F) -> Self {
        let (device, mut registry) = (Host::open().expect("a thread"), Registry::default());
        let runner = Runner::new(device.clone(), SumTokens(on_compile), limits)
            .expect("valid limits")
            .metrics(Metrics::register(&mut registry).model("test"));
        Self { runner, device, registry, limits }
    }

    /// Runs `rows` sequences, each with `new` tokens of value 1 on `computed` cached ones.
    pub(crate) fn step(
        &self,
        phase: Phase,
        rows: u32,
        new: u32,
        computed: u32,
    ) -> Result<Outcome<i32>, Error> {
        let each = self.limits.blocks_for(phase, computed + new);
        let ids: Vec<_> =
            (0..self.limits.cache_blocks(phase)).cycle().take((rows * each) as usize).collect();
        let tokens = &vec![1; new as usize];
        let batch: Vec<_> = ids
            .chunks(each as usize)
            .map(|block_table| Sequence { tokens, computed, block_table })
            .collect();
        self.runner.step(phase, &batch)
    }

    /// The sum of the series called `name`.
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let page = Format::Text.encode(&self.registry).expect("a page");
        let series = page.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{'));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}

pub(crate) fn plan(prompt: &[[u32; 3]], decode: &[[u32; 3]]) -> Plan {
    Plan::new(prompt.iter().map(|&b| b.into()), decode.iter().map(|&b| b.into()))
}
