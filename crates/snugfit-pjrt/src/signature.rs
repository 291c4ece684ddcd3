//! Reads the arrays that a program takes and returns from the compiler's own description of it.

use prost::Message;
use snugfit_device::ArraySpec;

use crate::Error;
use crate::element::ElementType;

#[derive(Debug)]
pub(crate) struct Signature {
    pub inputs: Vec<ArraySpec>,
    pub outputs: Vec<ArraySpec>,
    /// Whether the program lays every one of them out in row-major order.
    pub row_major: bool,
}

impl Signature {
    pub(crate) fn of_module(module: &[u8]) -> Result<Self, Error> {
        let ProgramShape { parameters, result } = ModuleWithConfig::decode(module)
            .map_err(|error| Error::Signature(error.to_string()))?
            .module
            .program_shape;
        let results = if result.element_type == TUPLE { result.tuple_shapes } else { vec![result] };
        Ok(Self {
            inputs: specs("input", &parameters)?,
            outputs: specs("output", &results)?,
            row_major: (parameters.iter().chain(&results))
                .all(|shape| shape.layout.minor_to_major.iter().rev().is_sorted()),
        })
    }
}

fn specs(role: &str, shapes: &[Shape]) -> Result<Vec<ArraySpec>, Error> {
    let spec = |(index, shape): (usize, &Shape)| {
        let refusal = |fault: &str| Error::Signature(format!("{role} {index} {fault}"));
        let dtype = ElementType::dtype_of_primitive(shape.element_type)
            .ok_or_else(|| refusal("is a tuple, or of a type such as i1 that no buffer holds"))?;
        let dims: Option<Vec<_>> = shape.dimensions.iter().map(|&d| d.try_into().ok()).collect();
        match dims {
            Some(dims) if !shape.is_dynamic_dimension.contains(&true) => {
                ArraySpec::new(dtype, &dims)
                    .map_err(|error| refusal(&format!("is refused: {error}")))
            }
            _ => Err(refusal("has a dynamic dimension")),
        }
    };
    shapes.iter().enumerate().map(spec).collect()
}

// The few fields that matter of XLA's `HloModuleProtoWithConfig`, `HloModuleProto`,
// `ProgramShapeProto`, `ShapeProto` and `LayoutProto`.

const TUPLE: i32 = 13;

#[derive(Message)]
struct ModuleWithConfig {
    #[prost(message, required, tag = "1")]
    module: Module,
}

#[derive(Message)]
struct Module {
    #[prost(message, required, tag = "4")]
    program_shape: ProgramShape,
}

#[derive(Message)]
struct ProgramShape {
    #[prost(message, repeated, tag = "1")]
    parameters: Vec<Shape>,
    #[prost(message, required, tag = "2")]
    result: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(int32, tag = "2")]
    element_type: i32,
    #[prost(int64, repeated, tag = "3")]
    dimensions: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    tuple_shapes: Vec<Shape>,
    #[prost(message, required, tag = "5")]
    layout: Layout,
    #[prost(bool, repeated, tag = "6")]
    is_dynamic_dimension: Vec<bool>,
}

#[derive(Message)]
struct Layout {
    #[prost(int64, repeated, tag = "1")]
    minor_to_major: Vec<i64>,
}
