//! vllm-gaudi's rules for buckets, as tables for the optimiser.
//!
//! A bucket has three axes but never needs more than two, so a plan is up to three flat *sheets*.
//! First fit never crosses from one to another, because each covers all its own shapes.

use snugfit_bucketing::{Limits, Phase, Shape};

use super::problem::Currency;
use super::{Planner, speculation};
use crate::PlanError;
use crate::optimiser::{Rules, axis};

/// With merged prefill the engine rounds context up to this many blocks, whatever the bucket says.
const MERGED_CONTEXT_STEP: u32 = 32;

/// The most rows times columns, over all sheets.
const MOST_CANDIDATES: usize = 1 << 19;

/// A family of buckets that vary on two axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sheet {
    /// One prompt row: a row for each query, a column for each context.
    Lone,
    /// Several prompts, which never have context: a row for each batch, a column for each query.
    Group,
    /// A row for each batch, a column for each number of blocks.
    Decode,
}

impl Sheet {
    /// The sheets that a server with these limits needs.
    fn all(limits: &Limits) -> Vec<Self> {
        let grouped = Self::Group.last_row(limits) > 1;
        [Self::Lone, Self::Decode].into_iter().chain(grouped.then_some(Self::Group)).collect()
    }

    /// The sheet that a shape belongs to, and its row and column there.
    pub(super) fn locate(phase: Phase, shape: Shape) -> (Self, u32, u32) {
        match phase {
            Phase::Prompt if shape.batch <= 1 => (Self::Lone, shape.query, shape.blocks),
            Phase::Prompt => (Self::Group, shape.batch, shape.query),
            Phase::Decode => (Self::Decode, shape.batch, shape.blocks),
        }
    }

    pub(super) fn bucket(self, row: u32, column: u32) -> (Phase, Shape) {
        match self {
            Self::Lone => (Phase::Prompt, Shape::new(1, row, column)),
            Self::Group => (Phase::Prompt, Shape::new(row, column, 0)),
            Self::Decode => (Phase::Decode, Shape::new(row, 1, column)),
        }
    }

    pub(super) fn last_row(self, limits: &Limits) -> u32 {
        match self {
            Self::Lone => limits.longest_query(1),
            Self::Group => limits.largest_batch(Phase::Prompt),
            Self::Decode => limits.largest_batch(Phase::Decode),
        }
    }

    /// The first and last column that the engine keeps, unchanged, in this row.
    pub(super) fn columns(self, limits: &Limits, row: u32) -> (u32, u32) {
        match self {
            Self::Lone if limits.merged_prefill => {
                let prompts = limits.max_num_seqs;
                let each = limits.max_model_len.saturating_sub(row / prompts) / limits.block_size;
                let useful =
                    axis::align_up(limits.most_prompt_blocks(1), MERGED_CONTEXT_STEP, u32::MAX);
                (0, each.saturating_mul(prompts).min(useful))
            }
            Self::Lone => (0, limits.most_prompt_blocks(1)),
            Self::Group => (2, limits.longest_query(row)),
            Self::Decode if limits.contiguous_pa => (1, limits.most_decode_blocks(row)),
            Self::Decode => (row, limits.most_decode_blocks(row)),
        }
    }

    /// Whether the engine keeps a bucket in this row and column, unchanged.
    pub(super) fn keeps(self, limits: &Limits, row: u32, column: u32) -> bool {
        let (first, last) = self.columns(limits, row);
        (self.first_row(limits)..=self.last_row(limits)).contains(&row)
            && (first..=last).contains(&column)
    }

    /// Whether a higher bucket can follow this one in its row and still be warmed.
    ///
    /// Warm-up shortens a prompt's context until the sequence fits the model. All the buckets of a
    /// row from that context up get the same invented step, and only the first is compiled.
    pub(super) fn may_continue(self, limits: &Limits, row: u32, column: u32) -> bool {
        self != Self::Lone
            || limits.merged_prefill
            || column < limits.max_model_len.saturating_sub(row) / limits.block_size
    }

    fn first_row(self, limits: &Limits) -> u32 {
        match self {
            // In a bucket file a query of 1 means decode.
            Self::Lone => limits.mamba_chunk_size.max(2),
            Self::Group => 2,
            Self::Decode => 1,
        }
    }
}

/// The buckets of one sheet that are worth considering: each row with each column.
pub(super) struct Candidates<'a> {
    pub(super) rules: SheetRules<'a>,
    pub(super) rows: Vec<u32>,
    pub(super) columns: Vec<u32>,
}

impl<'a> Candidates<'a> {
    /// Those of every sheet, unless there are too many to search.
    pub(super) fn all(
        planner: &'a Planner<'a>,
        currency: Currency,
        seen: &[((Phase, Shape), f64)],
    ) -> Result<Vec<Self>, PlanError> {
        let of_sheet = |sheet| {
            let rules = SheetRules::new(sheet, planner, currency);
            let (rows, columns) = rules.axes(seen);
            Self { rules, rows, columns }
        };
        let all: Vec<Self> =
            Sheet::all(&planner.entry_limits()).into_iter().map(of_sheet).collect();
        let count = all.iter().map(Self::len).sum();
        let remedy = "pin fewer different sizes, or lower the prefill batch";
        PlanError::check_size("candidate buckets", count, MOST_CANDIDATES, remedy)?;
        Ok(all)
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }
}

/// One sheet of a planner's problem.
pub(super) struct SheetRules<'a> {
    pub(super) sheet: Sheet,
    planner: &'a Planner<'a>,
    /// The limits without speculation, under which a bucket file is written.
    limits: Limits,
    currency: Currency,
    row_step: u32,
    column_step: u32,
}

impl<'a> SheetRules<'a> {
    fn new(sheet: Sheet, planner: &'a Planner<'a>, currency: Currency) -> Self {
        let (limits, alignment) = (planner.entry_limits(), planner.alignment);
        let query = alignment.query.unwrap_or(limits.block_size);
        let query = common_multiple(query, limits.mamba_chunk_size.max(1));
        let merged = if limits.merged_prefill { MERGED_CONTEXT_STEP } else { 1 };
        let (row_step, column_step) = match sheet {
            Sheet::Lone => (query, common_multiple(alignment.prompt_blocks, merged)),
            Sheet::Group => (1, query),
            Sheet::Decode => (alignment.decode_batch, alignment.decode_blocks),
        };
        Self { sheet, planner, limits, currency, row_step, column_step }
    }

    fn axes(&self, seen: &[((Phase, Shape), f64)]) -> (Vec<u32>, Vec<u32>) {
        let Self { sheet, limits, .. } = self;
        let pins = || self.planner.pinned.iter().filter_map(|&pin| self.place(pin));
        let seen = || seen.iter().filter_map(|&(step, count)| Some((self.place(step)?, count)));

        let last_row = sheet.last_row(limits);
        let seen_rows = seen().map(|((row, _), count)| (row, count));
        let mut rows =
            axis::candidates(sheet.first_row(limits), last_row, self.row_step, seen_rows);
        rows.extend(pins().map(|(row, _)| row));
        if *sheet == Sheet::Group {
            // No larger batch can have so long a query, so each of these needs a bucket of its own.
            let longest = |batch| limits.longest_query(batch);
            rows.extend((2..last_row).filter(|&batch| longest(batch) > longest(batch + 1)));
        }
        let rows = axis::sorted(rows);

        let ends = || rows.iter().map(|&row| sheet.columns(limits, row).1);
        let (first, last) = (sheet.columns(limits, rows[0]).0, ends().max().unwrap_or(0));
        let seen_columns = seen().map(|((_, column), count)| (column, count));
        let mut columns = axis::candidates(first, last, self.column_step, seen_columns);
        columns.extend(pins().map(|(_, column)| column));
        if *sheet == Sheet::Lone {
            // Merged prefill may keep no bucket this high. That is then found as a hole.
            columns.push(last.max(limits.most_prompt_blocks(1)));
        }
        // A long decode row can end a little short and let the rest fall through.
        let is_short = |end: &u32| end / self.column_step < axis::SPACING;
        columns.extend(ends().filter(|end| *sheet != Sheet::Decode || is_short(end)));
        (rows, axis::sorted(columns))
    }

    /// The row and column of a shape, if it belongs to this sheet.
    pub(super) fn place(&self, (phase, shape): (Phase, Shape)) -> Option<(u32, u32)> {
        let (sheet, row, column) = Sheet::locate(phase, shape);
        (sheet == self.sheet).then_some((row, column))
    }

    fn is_aligned(&self, row: u32, column: u32) -> bool {
        let (last_row, last_column) =
            (self.sheet.last_row(&self.limits), self.sheet.columns(&self.limits, row).1);
        (row.is_multiple_of(self.row_step) || row == last_row)
            && (column.is_multiple_of(self.column_step) || column == last_column)
    }

    /// Contiguous decode takes the batch from one look-up and the blocks from another. If a row
    /// ended early, the two could come from different buckets.
    fn required_end(&self) -> Option<u32> {
        let contiguous = self.sheet == Sheet::Decode && self.limits.contiguous_pa;
        contiguous.then(|| self.limits.cache_blocks(Phase::Decode))
    }
}

impl Rules for SheetRules<'_> {
    fn reach(&self, first: u32, last: u32) -> u32 {
        match self.sheet {
            Sheet::Lone => self.limits.most_prompt_blocks(first.max(1)),
            Sheet::Group | Sheet::Decode => self.sheet.columns(&self.limits, last).1,
        }
    }

    fn cost(&self, row: u32, column: u32) -> f64 {
        self.planner.step_micros(self.sheet.bucket(row, column))
    }

    fn spend(&self, row: u32, column: u32) -> Option<f64> {
        let (phase, entry) = self.sheet.bucket(row, column);
        let wanted = self.is_aligned(row, column)
            || self.is_pinned(row, column)
            || self.required_end() == Some(column);
        if !wanted || !self.sheet.keeps(&self.limits, row, column) {
            return None;
        }
        let spend = |bucket| {
            let allowed = !self.planner.forbidden.contains(&(phase, bucket));
            allowed.then(|| self.currency.spend(self.planner.cost, bucket))
        };
        speculation::compiled(&self.planner.limits, phase, entry).map(spend).sum()
    }

    fn is_pinned(&self, row: u32, column: u32) -> bool {
        self.planner.pinned.contains(&self.sheet.bucket(row, column))
    }

    fn may_end(&self, _row: u32, column: u32) -> bool {
        self.required_end().is_none_or(|end| column == end)
    }

    fn may_continue(&self, row: u32, column: u32) -> bool {
        self.sheet.may_continue(&self.limits, row, column)
    }
}

/// The least common multiple, or `u32::MAX` if that is less.
fn common_multiple(a: u32, b: u32) -> u32 {
    let (mut divisor, mut rest) = (a, b);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}
