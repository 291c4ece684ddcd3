//! Tables with one shape in each row: histograms, and measured times.

use snugfit_bucketing::{Phase, Shape};

use super::columns::Names;
use super::row::{BadCell, Cells, Layout, Row};
use super::{Format, Input};
use crate::histogram_file::{self, Kind};
use crate::{Column, Fault, MAX_ENTRIES, ReadError, Skipped, Traffic};

/// How many of a shape's columns are among these names. One alone is taken for chance.
pub(super) fn score(names: &Names) -> usize {
    let columns = [Column::Phase, Column::Batch, Column::Query, Column::Blocks];
    let found = columns.into_iter().filter(|&column| names.offers(column, None)).count();
    if found > 1 { found } else { 0 }
}

#[derive(Debug)]
struct ShapeColumns {
    phase: Option<usize>,
    batch: usize,
    query: usize,
    blocks: Option<usize>,
}

impl ShapeColumns {
    fn new(names: &Names) -> Result<Self, ReadError> {
        // An encoder's table has neither. Blocks mean nothing without their phase.
        let blocks = names.find(Column::Blocks, None)?;
        if blocks.is_some() {
            names.require(Column::Phase, None)?;
        }
        Ok(Self {
            phase: names.find(Column::Phase, None)?,
            batch: names.require(Column::Batch, None)?,
            query: names.require(Column::Query, None)?,
            blocks,
        })
    }

    fn parse(&self, row: &mut Row<'_, impl Cells>) -> Result<(Kind, Shape), BadCell> {
        let kind = self.phase.map_or(Ok(Kind::Prompt), |index| {
            Kind::from_name(row.text(index)?).ok_or(BadCell { index, fault: Fault::NotPhase })
        })?;
        let batch = row.size(self.batch, 1)?;
        let longest = if kind == Kind::Decode { 1 } else { u32::MAX };
        let query = row.count(self.query, 1, longest.into())? as u32;
        let blocks = self.blocks.map_or(Ok(0), |index| row.size(index, 0))?;
        Ok((kind, Shape::new(batch, query, blocks)))
    }
}

#[derive(Debug)]
pub(super) struct Shapes {
    shape: ShapeColumns,
    count: usize,
    traffic: Traffic,
}

impl Shapes {
    pub(super) fn new(names: &Names) -> Result<Self, ReadError> {
        names.require(Column::Phase, None)?;
        names.require(Column::Blocks, None)?;
        let count = names.require(Column::Count, None)?;
        Ok(Self { shape: ShapeColumns::new(names)?, count, traffic: Traffic::default() })
    }

    pub(super) fn finish(self, skipped: Skipped) -> Input {
        Input::of_steps(Format::Shapes, Traffic { skipped, ..self.traffic })
    }
}

impl Layout for Shapes {
    type Item = (Kind, Shape, u64);

    fn parse(&self, row: &mut Row<'_, impl Cells>) -> Result<Self::Item, BadCell> {
        let (kind, shape) = self.shape.parse(row)?;
        Ok((kind, shape, row.count(self.count, 0, u64::MAX)?))
    }

    fn keep(&mut self, (kind, shape, count): Self::Item, _: &mut Skipped) -> Result<(), ReadError> {
        histogram_file::add(&mut self.traffic, kind, shape, count)
    }
}

#[derive(Debug)]
pub(super) struct Timings {
    shape: ShapeColumns,
    seconds: usize,
    pub(super) rows: Vec<(Phase, Shape, f64)>,
}

impl Timings {
    pub(super) fn new(names: &Names) -> Result<Self, ReadError> {
        let seconds = names.require(Column::Seconds, None)?;
        Ok(Self { shape: ShapeColumns::new(names)?, seconds, rows: Vec::new() })
    }
}

impl Layout for Timings {
    type Item = (Phase, Shape, f64);

    fn parse(&self, row: &mut Row<'_, impl Cells>) -> Result<Self::Item, BadCell> {
        let (kind, shape) = self.shape.parse(row)?;
        let not_phase = BadCell { index: self.shape.phase.unwrap_or(0), fault: Fault::NotPhase };
        Ok((kind.phase().ok_or(not_phase)?, shape, row.real(self.seconds)?))
    }

    fn keep(&mut self, timing: Self::Item, _: &mut Skipped) -> Result<(), ReadError> {
        if self.rows.len() == MAX_ENTRIES {
            return Err(ReadError::too_many("timings"));
        }
        self.rows.push(timing);
        Ok(())
    }
}
