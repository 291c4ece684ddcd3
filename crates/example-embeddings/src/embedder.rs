//! The serving loop: look up a bucket, pad to it, upload, and run the program cached for it.

use std::time::Duration;

use anyhow::Result;
use snugfit::device::{ArraySpec, Staging};
use snugfit::monitor::{LatePolicy, ShapeCache};
use snugfit::padding::{MaskValues, Padding, Width};
use snugfit::pjrt::{Executable, Pjrt};
use snugfit::planner::Grid;

use crate::model::{Model, Shape};

pub(crate) struct Embedder<'m> {
    model: &'m Model,
    pub grid: Grid,
    pub programs: ShapeCache<Shape, Executable>,
    /// How long it took to compile or load the grid's programs.
    pub warm_up: Duration,
    tokens: Staging<Pjrt>,
    mask: Staging<Pjrt>,
}

impl<'m> Embedder<'m> {
    /// Prepares for batches of up to `limits`, and compiles a program for each bucket of `grid`.
    pub(crate) fn warm_up(model: &'m Model, grid: Grid, limits: Shape) -> Result<Self> {
        let programs = ShapeCache::new();
        let warm_up = programs.warm_up(grid.iter()).run(|&bucket| model.compile(bucket))?.elapsed;
        programs.seal(LatePolicy::Warn);

        let largest = ArraySpec::of::<u32>(&[limits.0 as usize, limits.1 as usize])?;
        let staging = || model.device.staging(largest.bytes());
        Ok(Self { model, grid, programs, warm_up, tokens: staging()?, mask: staging()? })
    }

    /// One vector for each row of token ids.
    pub(crate) fn embed(&mut self, rows: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let Model { device, config, weights, .. } = self.model;
        let bucket = bucket(&self.grid, rows);
        let program = self.programs.get_or_compile(&bucket, |&late| self.model.compile(late))?;

        let dims @ [batch, length] = [bucket.0 as usize, bucket.1 as usize];
        let padding = Padding::new(0).batch(batch).width(Width::Exact(length));
        padding.pad_into(rows, self.tokens.write(&dims)?)?;
        padding.mask_into(rows, MaskValues::<f32>::binary(), self.mask.write(&dims)?)?;
        let inputs = [device.upload(&mut self.tokens)?, device.upload(&mut self.mask)?];

        let outputs = program.execute(inputs.iter().chain(weights))?;
        let vectors = device.download::<f32>(&outputs[0])?;
        Ok(vectors.chunks(config.hidden_size).take(rows.len()).map(Vec::from).collect())
    }
}

/// The smallest shape that holds the rows.
pub(crate) fn shape(rows: &[Vec<u32>]) -> Shape {
    (rows.len() as u32, rows.iter().map(Vec::len).max().unwrap_or(0) as u32)
}

/// The shape that the rows run at. Outside the grid that is their own, at the price of a compile.
pub(crate) fn bucket(grid: &Grid, rows: &[Vec<u32>]) -> Shape {
    let (batch, length) = shape(rows);
    grid.fit(batch, length).unwrap_or((batch, length))
}

/// Every pair of a power of two of rows and one of tokens, from 16 tokens up to the limits.
pub(crate) fn powers_of_two((max_batch, max_length): Shape) -> Grid {
    let doubling = |first: u32, last: u32| {
        let next = move |&size: &u32| (size < last).then(|| last.min(2 * size));
        std::iter::successors(Some(first.min(last)), next)
    };
    (doubling(1, max_batch))
        .flat_map(|batch| doubling(16, max_length).map(move |length| (batch, length)))
        .collect()
}
