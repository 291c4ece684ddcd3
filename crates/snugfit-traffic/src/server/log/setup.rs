//! The limits and buckets of one start, pieced together from its messages.

use snugfit_bucketing::{BucketSet, Limits, LimitsBuilder, Phase, Shape};

use super::message::Config;

#[derive(Debug, Default)]
pub(super) struct Setup {
    stated: LimitsBuilder,
    configs: [Option<Config>; 2],
    lists: [Option<BucketSet>; 2],
}

impl Setup {
    pub(super) fn state(&mut self, limits: LimitsBuilder) {
        self.stated = limits.or(self.stated);
    }

    pub(super) fn configure(&mut self, phase: Phase, config: Config) {
        self.configs[phase as usize] = Some(config);
    }

    /// Replaces the buckets of a phase, which were written with `axes` numbers each.
    pub(super) fn list(&mut self, phase: Phase, mut buckets: Vec<Shape>, axes: usize) -> BucketSet {
        let by_length = self.configs[phase as usize].is_some_and(|config| config.by_length);
        if phase == Phase::Decode && axes == 2 && by_length {
            let block_size = self.block_size();
            for bucket in &mut buckets {
                bucket.blocks = bucket.batch.saturating_mul(bucket.blocks.div_ceil(block_size));
            }
        }
        self.lists[phase as usize].insert(BucketSet::new(buckets)).clone()
    }

    pub(super) fn buckets(&self, phase: Phase) -> Option<&BucketSet> {
        self.lists[phase as usize].as_ref()
    }

    /// What was stated and, for the rest, what the strategy's axes imply.
    ///
    /// A bucket file implies nothing: taking limits from it would hide its holes.
    pub(super) fn limits(&self) -> LimitsBuilder {
        let [prompt, decode] = self.configs;
        let query = prompt.and_then(|config| config.query);
        self.stated.or(LimitsBuilder {
            max_num_seqs: decode.map(|config| config.largest_batch),
            max_num_prefill_seqs: prompt.map(|config| config.largest_batch).filter(|&n| n > 1),
            max_num_batched_tokens: query.map(|(_, longest)| longest),
            block_size: self.implied_block_size(),
            max_model_len: query.and_then(|_| self.implied_model_len()),
            ..LimitsBuilder::default()
        })
    }

    /// The prompt configuration, unless merged prefill has rescaled it.
    fn plain_prompt_config(&self) -> Option<Config> {
        self.configs[Phase::Prompt as usize].filter(|_| self.stated.merged_prefill != Some(true))
    }

    /// The exponential strategy steps its queries by the block size, and no variable changes that.
    fn implied_block_size(&self) -> Option<u32> {
        let config = self.plain_prompt_config().filter(|config| config.exponential)?;
        config.query.map(|(step, _)| step)
    }

    /// Every strategy lets its shortest query reach the end of the context window.
    fn implied_model_len(&self) -> Option<u32> {
        self.plain_prompt_config()?;
        let last = self.buckets(Phase::Prompt)?.rows().next()?.last()?;
        last.blocks.checked_mul(self.block_size())?.checked_add(last.query)
    }

    fn block_size(&self) -> u32 {
        let known = self.stated.block_size.or_else(|| self.implied_block_size());
        known.unwrap_or(Limits::default().block_size).max(1)
    }
}
