//! Row updates, as compiled scatters that write into the donated table.
//!
//! The list of rows is itself bucketed: it is padded to a power of two with an index that a scatter
//! ignores, so a table needs a handful of programs and not one for each length.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use snugfit_device::backend::{Pinned, row_ranges};
use snugfit_device::{ArraySpec, DType};

use crate::compiler::Compiler;
use crate::sys::{HostMemory, Memory, Program};
use crate::{Error, tensor_type};

/// The scatter for each kind of table and length of list.
#[derive(Debug, Default)]
pub(crate) struct RowUpdates(RwLock<HashMap<(ArraySpec, usize), Arc<Program>>>);

impl RowUpdates {
    pub(crate) fn warm_up(&self, compiler: &Compiler, table: &ArraySpec) -> Result<usize, Error> {
        let (mut programs, mut length) = (0, 0);
        while table.bytes() > 0 && length < row_count(table) {
            length = bucket(length + 1, table);
            self.scatter(compiler, table, length)?;
            programs += 1;
        }
        Ok(programs)
    }

    /// Replaces `rows` of `target` by the same rows of `source`.
    pub(crate) fn apply(
        &self,
        compiler: &Compiler,
        target: &mut Memory,
        source: &[u8],
        rows: &[usize],
    ) -> Result<(), Error> {
        let table = *target.spec();
        let mut rows = rows.to_vec();
        rows.sort_unstable();
        rows.dedup();
        let length = bucket(rows.len(), &table);
        let scatter = self.scatter(compiler, &table, length)?;
        let [indices_spec, updates_spec] = operands(&table, length)?;

        let mut indices: Vec<i64> = rows.iter().map(|&row| row as i64).collect();
        indices.resize(length, row_count(&table) as i64);
        let mut packed = HostMemory::zeroed(updates_spec.bytes())?;
        let mut free = packed.bytes_mut()?;
        for range in row_ranges(&rows, table.row_bytes()) {
            let (run, rest) = free.split_at_mut(range.len());
            run.copy_from_slice(&source[range]);
            free = rest;
        }

        let client = compiler.client();
        let indices = Memory::copy_of(client, &indices_spec, bytemuck::cast_slice(&indices))?;
        let updates = Memory::copy_of(client, &updates_spec, packed.bytes())?;
        let inputs = [(&*target, true), (&indices, false), (&updates, false)];
        *target = scatter.run(inputs.into_iter())?.swap_remove(0);
        Ok(())
    }

    fn scatter(
        &self,
        compiler: &Compiler,
        table: &ArraySpec,
        length: usize,
    ) -> Result<Arc<Program>, Error> {
        if let Some(program) = self.0.read().get(&(*table, length)) {
            return Ok(Arc::clone(program));
        }
        // No lock is held, so that other tables are served meanwhile.
        tracing::debug!(%table, rows = length, "compiling a row update");
        // XLA's CPU code would scatter `bf16` by way of `f32`, which changes the bits of a NaN.
        let as_integers = table.dtype() == DType::BF16 && compiler.client().platform()? == "cpu";
        let moved_as = if as_integers { DType::U16 } else { table.dtype() };
        let (program, _) = compiler.compile(scatter_text(table, length, moved_as)?.as_bytes())?;
        Ok(Arc::clone(self.0.write().entry((*table, length)).or_insert(Arc::new(program))))
    }
}

fn row_count(table: &ArraySpec) -> usize {
    table.dims().first().copied().unwrap_or(0)
}

/// The length to which a list of distinct rows is padded.
fn bucket(rows: usize, table: &ArraySpec) -> usize {
    rows.next_power_of_two().min(row_count(table))
}

/// The list of rows, and their new contents.
fn operands(table: &ArraySpec, length: usize) -> Result<[ArraySpec; 2], Error> {
    let dims = [&[length], &table.dims()[1..]].concat();
    Ok([ArraySpec::of::<i64>(&[length])?, ArraySpec::new(table.dtype(), &dims)?])
}

/// The compiler removes the bit casts when `moved_as` is the table's own type.
fn scatter_text(table: &ArraySpec, length: usize, moved_as: DType) -> Result<String, Error> {
    let [indices, updates] = operands(table, length)?;
    let as_bits = |dims| tensor_type(&ArraySpec::new(moved_as, dims)?);
    let (table_bits, update_bits) = (as_bits(table.dims())?, as_bits(updates.dims())?);
    let element = as_bits(&[])?;
    let window: Vec<usize> = (1..table.dims().len()).collect();
    let (table, indices, updates) =
        (tensor_type(table)?, tensor_type(&indices)?, tensor_type(&updates)?);
    Ok(format!(
        r#"func.func @main(
  %table: {table} {{tf.aliasing_output = 0 : i32}}, %indices: {indices}, %updates: {updates}
) -> {table} {{
  %table_bits = stablehlo.bitcast_convert %table : ({table}) -> {table_bits}
  %update_bits = stablehlo.bitcast_convert %updates : ({updates}) -> {update_bits}
  %bits = "stablehlo.scatter"(%table_bits, %indices, %update_bits) ({{
    ^bb0(%old: {element}, %new: {element}):
      stablehlo.return %new : {element}
  }}) {{
    scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {window:?},
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>,
    indices_are_sorted = true
  }} : ({table_bits}, {indices}, {update_bits}) -> {table_bits}
  %updated = stablehlo.bitcast_convert %bits : ({table_bits}) -> {table}
  return %updated : {table}
}}"#
    ))
}
