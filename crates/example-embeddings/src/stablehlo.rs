//! Just enough of a StableHLO writer to spell a transformer.

use std::cell::RefCell;

/// The text of a function `main`, written one operation at a time.
#[derive(Default)]
pub(crate) struct Function {
    arguments: RefCell<Vec<String>>,
    body: RefCell<Vec<String>>,
}

/// An argument of a [`Function`], or the result of one of its operations.
#[derive(Clone)]
pub(crate) struct Value<'f> {
    function: &'f Function,
    name: String,
    element: &'static str,
    dims: Vec<usize>,
}

impl Function {
    pub(crate) fn argument(&self, element: &'static str, dims: &[usize]) -> Value<'_> {
        let mut arguments = self.arguments.borrow_mut();
        let name = format!("%arg{}", arguments.len());
        arguments.push(format!("{name}: {}", tensor(element, dims)));
        Value { function: self, name, element, dims: dims.to_vec() }
    }

    pub(crate) fn returning(&self, result: &Value<'_>) -> String {
        let (arguments, body) = (self.arguments.borrow().join(", "), self.body.borrow().join("\n"));
        let (name, of) = (&result.name, result.tensor());
        format!("func.func @main({arguments}) -> {of} {{\n{body}\nreturn {name} : {of}\n}}")
    }

    fn scalar(&self, value: f32) -> Value<'_> {
        self.push(&[], format!("stablehlo.constant dense<{value:.9e}> : tensor<f32>"))
    }

    /// Writes `operation : (operands' types) -> result's type`.
    fn apply(&self, operation: String, operands: &[&Value<'_>], dims: &[usize]) -> Value<'_> {
        let operands = operands.iter().map(|value| value.tensor()).collect::<Vec<_>>().join(", ");
        self.push(dims, format!("{operation} : ({operands}) -> {}", tensor("f32", dims)))
    }

    fn push(&self, dims: &[usize], operation: String) -> Value<'_> {
        let mut body = self.body.borrow_mut();
        let name = format!("%{}", body.len());
        body.push(format!("{name} = {operation}"));
        Value { function: self, name, element: "f32", dims: dims.to_vec() }
    }
}

impl Value<'_> {
    pub(crate) fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// An element-wise operation such as `stablehlo.exponential`.
    pub(crate) fn map(&self, operation: &str) -> Self {
        self.function.apply(format!("\"{operation}\"({})", self.name), &[self], &self.dims)
    }

    /// An element-wise operation such as `add`, with a value of the same dimensions.
    pub(crate) fn with(&self, operation: &str, other: &Self) -> Self {
        let operation = format!("stablehlo.{operation} {}, {}", self.name, other.name);
        self.function.apply(operation, &[self, other], &self.dims)
    }

    /// As [`with`](Self::with), for a value that has only the given `axes` of this one.
    pub(crate) fn with_along(&self, operation: &str, other: &Self, axes: &[usize]) -> Self {
        let broadcast = format!("stablehlo.broadcast_in_dim {}, dims = {axes:?}", other.name);
        self.with(operation, &self.function.apply(broadcast, &[other], &self.dims))
    }

    /// As [`with`](Self::with), for a number.
    pub(crate) fn with_scalar(&self, operation: &str, scalar: f32) -> Self {
        self.with_along(operation, &self.function.scalar(scalar), &[])
    }

    pub(crate) fn sum(&self, axis: usize) -> Self {
        self.reduce("add", 0.0, axis)
    }

    pub(crate) fn max(&self, axis: usize) -> Self {
        self.reduce("maximum", f32::MIN, axis)
    }

    fn reduce(&self, operation: &str, start: f32, axis: usize) -> Self {
        let start = self.function.scalar(start);
        let operation = format!(
            "stablehlo.reduce({} init: {}) applies stablehlo.{operation} across dimensions = [{axis}]",
            self.name, start.name
        );
        self.function.apply(operation, &[self, &start], &self.dims_without(&[axis]))
    }

    /// A matrix product that sums over one axis of each, for every index of the `shared` axes.
    pub(crate) fn dot(&self, other: &Self, shared: &[usize], [ours, theirs]: [usize; 2]) -> Self {
        let mut dims: Vec<_> = shared.iter().map(|&axis| self.dims[axis]).collect();
        dims.extend(self.dims_without(&[shared, &[ours]].concat()));
        dims.extend(other.dims_without(&[shared, &[theirs]].concat()));
        // A GPU or TPU would otherwise multiply with fewer bits.
        let operation = format!(
            "stablehlo.dot_general {}, {}, batching_dims = {shared:?} x {shared:?}, \
             contracting_dims = [{ours}] x [{theirs}], precision = [HIGHEST, HIGHEST]",
            self.name, other.name
        );
        self.function.apply(operation, &[self, other], &dims)
    }

    pub(crate) fn reshape(&self, dims: &[usize]) -> Self {
        self.function.apply(format!("stablehlo.reshape {}", self.name), &[self], dims)
    }

    pub(crate) fn transpose(&self, axes: &[usize]) -> Self {
        let dims: Vec<_> = axes.iter().map(|&axis| self.dims[axis]).collect();
        let operation = format!("stablehlo.transpose {}, dims = {axes:?}", self.name);
        self.function.apply(operation, &[self], &dims)
    }

    /// The first `count` rows of a matrix.
    pub(crate) fn first_rows(&self, count: usize) -> Self {
        let operation = format!("stablehlo.slice {} [0:{count}, 0:{}]", self.name, self.dims[1]);
        self.function.apply(operation, &[self], &[count, self.dims[1]])
    }

    /// The row of a matrix for each of `indices`.
    pub(crate) fn rows_at(&self, indices: &Self) -> Self {
        let (rank, width) = (indices.dims.len(), self.dims[1]);
        let operation = format!(
            "\"stablehlo.gather\"({}, {}) {{slice_sizes = array<i64: 1, {width}>, \
             dimension_numbers = #stablehlo.gather<offset_dims = [{rank}], \
             collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = {rank}>}}",
            self.name, indices.name
        );
        self.function.apply(operation, &[self, indices], &[&indices.dims[..], &[width]].concat())
    }

    fn dims_without(&self, axes: &[usize]) -> Vec<usize> {
        (0..self.dims.len()).filter(|axis| !axes.contains(axis)).map(|a| self.dims[a]).collect()
    }

    fn tensor(&self) -> String {
        tensor(self.element, &self.dims)
    }
}

fn tensor(element: &str, dims: &[usize]) -> String {
    format!("tensor<{}{element}>", dims.iter().map(|dim| format!("{dim}x")).collect::<String>())
}
