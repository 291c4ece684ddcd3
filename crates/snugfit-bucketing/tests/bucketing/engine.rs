//! Holds the lint to a model of vllm-gaudi's runner, which warms up and then tries every step.

use std::collections::BTreeSet;

use proptest::{collection::btree_set, prelude::*};
use snugfit_bucketing::{BucketSet, Limits, Phase, Plan, Shape, lint};

use crate::support::seeded;

/// The runner with one prompt to a row, no speculation and no sliding window.
struct Engine<'a> {
    plan: &'a Plan,
    limits: Limits,
}

fn first_fit(set: &BucketSet, shape: Shape) -> Option<Shape> {
    set.iter().find(|bucket| bucket.holds(shape))
}

/// The size that the engine makes up when nothing fits.
fn made_up(value: u32, step: u32) -> u32 {
    let root = (1..).find(|root: &u32| root.pow(3) >= value).expect("a cube root");
    if value <= 1 { value } else { value.next_multiple_of(step * root) }
}

impl Engine<'_> {
    fn prompt(&self, shape: Shape) -> Shape {
        first_fit(&self.plan.prompt, shape).unwrap_or(Shape {
            batch: made_up(shape.batch, 2).min(self.limits.max_num_seqs),
            query: made_up(shape.query, 32).min(self.limits.max_num_batched_tokens),
            // No warmed shape has this, so a made-up context never passes for one by chance.
            blocks: u32::MAX,
        })
    }

    fn accepts_group(&self, bucket: Shape) -> bool {
        bucket.batch <= self.limits.max_num_prefill_seqs
            && bucket.batch * bucket.query <= self.limits.max_num_batched_tokens
    }

    /// The batch comes from a look-up of the blocks `held`, and the blocks from one of `span`.
    fn decode(&self, rows: u32, held: u32, span: u32) -> Option<Shape> {
        let batch = first_fit(&self.plan.decode, Shape::new(rows, 1, held))?.batch;
        let blocks = first_fit(&self.plan.decode, Shape::new(batch, 1, span))?.blocks;
        Some(Shape::new(batch, 1, blocks))
    }

    fn warmed(&self) -> BTreeSet<Shape> {
        let Limits { max_model_len, block_size, .. } = self.limits;
        let can_form = |b: &Shape| b.batch == 1 || (b.blocks == 0 && self.accepts_group(*b));
        let prompts = self.plan.prompt.iter().filter(can_form).map(|bucket| {
            let room = (max_model_len - bucket.query) / block_size;
            self.prompt(Shape { blocks: bucket.blocks.min(room), ..bucket })
        });
        prompts.chain(&self.plan.decode).collect()
    }

    /// What runs for each step that can occur; `None` for a decode step that nothing holds.
    fn steps(&self) -> Vec<Option<Shape>> {
        let Limits { max_model_len: length, block_size, num_blocks: cache, .. } = self.limits;
        let sequences = self.limits.max_num_seqs;
        let mut steps = Vec::new();
        for query in 1..=length.min(self.limits.max_num_batched_tokens) {
            let contexts = 0..=(length - query).div_ceil(block_size);
            steps.extend(contexts.map(|blocks| Some(self.prompt(Shape::new(1, query, blocks)))));
            // A row of one token would be a decode step.
            let rows = (2..=sequences.min(self.limits.max_num_prefill_seqs)).filter(|_| query > 1);
            let trials = rows.map(|rows| self.prompt(Shape::new(rows, query, 0)));
            steps.extend(trials.filter(|&trial| self.accepts_group(trial)).map(Some));
        }
        for rows in 1..=sequences {
            if self.limits.contiguous_pa {
                steps.extend((rows..=cache).map(|highest| self.decode(rows, rows, highest)));
            } else {
                let most = (rows * length.div_ceil(block_size)).min(3 * cache);
                steps.extend((rows..=most).map(|held| self.decode(rows, held, held)));
            }
        }
        steps
    }

    fn compiles_while_serving(&self) -> bool {
        let warmed = self.warmed();
        self.steps().iter().any(|step| step.is_none_or(|shape| !warmed.contains(&shape)))
    }
}

prop_compose! {
    /// A plan made by the recipe that leaves no shape unwarmed.
    fn sound_plan()(
        (max_num_seqs, max_num_batched_tokens, max_model_len) in (1..9u32, 8..300u32, 60..200u32),
        (num_blocks, contiguous_pa) in (9..40u32, any::<bool>()),
        queries in btree_set(2..300u32, 0..4),
        batches in btree_set(1..9u32, 0..3),
        blocks in btree_set(0..14u32, 0..4),
    ) -> (Plan, Limits) {
        let limits = Limits {
            max_num_seqs,
            max_num_batched_tokens,
            max_model_len,
            block_size: 16,
            num_blocks,
            contiguous_pa,
            ..Limits::default()
        };
        let (mut prompt, mut decode, mut previous) = (Vec::new(), Vec::new(), 0);
        let longest = max_model_len.min(max_num_batched_tokens);
        for &query in queries.range(..longest).chain([&longest]) {
            let end = (max_model_len - previous - 1).div_ceil(16);
            let row = blocks.range(..(max_model_len - query) / 16).chain([&end]);
            prompt.extend(row.map(|&blocks| Shape::new(1, query, blocks)));
            previous = query;
        }
        for &batch in batches.range(..max_num_seqs).chain([&max_num_seqs]) {
            let paged_end = (batch * max_model_len.div_ceil(16)).min(3 * num_blocks);
            let end = if contiguous_pa { num_blocks } else { paged_end };
            let row = blocks.range(batch..end).chain([&end]);
            decode.extend(row.map(|&blocks| Shape::new(batch, 1, blocks)));
        }
        (Plan::new(prompt, decode), limits)
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_sound_plan_has_no_fault_and_compiles_nothing_while_serving((plan, limits) in sound_plan()) {
        let report = lint::check_plan(&plan, &limits).unwrap();
        prop_assert_eq!(report.faults().next(), None);
        let engine = Engine { plan: &report.plan, limits };
        prop_assert!(!engine.compiles_while_serving());
    }

    #[test]
    fn a_missing_bucket_is_a_fault_if_the_engine_would_compile_for_it(
        (plan, limits) in sound_plan(),
    ) {
        for lost in plan.iter() {
            let rest: Plan = plan.iter().filter(|&bucket| bucket != lost).collect();
            let report = lint::check_plan(&rest, &limits).unwrap();
            let compiles = Engine { plan: &report.plan, limits }.compiles_while_serving();
            prop_assert_eq!(report.has_faults(), compiles, "{:?}: {:?}", lost, report.findings);
        }
    }

    #[test]
    fn added_prompt_buckets_and_batches_pass_only_if_nothing_compiles(
        (plan, limits) in sound_plan(),
        max_num_prefill_seqs in 1..9u32,
        more in btree_set((1..9u32, 2..80u32, prop_oneof![Just(0), 0..14u32]), 0..3),
    ) {
        let limits = Limits { max_num_prefill_seqs, ..limits };
        let more = more.into_iter().map(|bucket| (Phase::Prompt, <[u32; 3]>::from(bucket).into()));
        let report = lint::check_plan(&plan.iter().chain(more).collect(), &limits).unwrap();
        let compiles = Engine { plan: &report.plan, limits }.compiles_while_serving();
        prop_assert!(report.has_faults() || !compiles);
    }
}
