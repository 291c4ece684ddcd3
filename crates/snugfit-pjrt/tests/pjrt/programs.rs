//! Compiling and running.

use std::thread;

use snugfit_pjrt::device::{self, ArraySpec, Backend, DType};
use snugfit_pjrt::{Error, Executable, Input, tensor_type};

use crate::{device, run_times, times};

fn identity(of: &str) -> String {
    format!("func.func @main(%x: {of}) -> {of} {{ return %x : {of} }}")
}

#[test]
fn the_signature_is_the_programs_own_for_every_element_type() {
    use DType::*;
    let Some(device) = device() else { return };
    let dtypes = [I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
    let dims = [&[][..], &[0], &[2, 3], &[1, 2, 3, 4]].into_iter().cycle();
    let specs: Vec<_> =
        dtypes.into_iter().zip(dims).map(|(t, dims)| ArraySpec::new(t, dims).unwrap()).collect();
    let list = |item: &dyn Fn(usize, String) -> String| {
        let types = specs.iter().map(|spec| tensor_type(spec).unwrap().to_string());
        types.enumerate().map(|(i, of)| item(i, of)).collect::<Vec<_>>().join(", ")
    };
    let arguments = list(&|i, of| format!("%x{i}: {of}"));
    let (names, types) = (list(&|i, _| format!("%x{i}")), list(&|_, of| of));
    let program =
        format!("func.func @main({arguments}) -> ({types}) {{ return {names} : {types} }}");

    let executable = Executable::compile(&device, program).unwrap();
    assert_eq!(executable.inputs(), specs);
    assert_eq!(executable.outputs(), specs);
    let outputs = executable.execute(specs.iter().map(|&spec| device.allocate(spec).unwrap()));
    assert_eq!(outputs.unwrap().iter().map(|output| *output.spec()).collect::<Vec<_>>(), specs);
    device.synchronize().unwrap();
}

#[test]
fn inputs_of_the_right_size_but_the_wrong_kind_are_refused() {
    let (Some(device), Some(other)) = (device(), device()) else { return };
    let executable = Executable::compile(&device, times(2)).unwrap();
    let right = device.upload_slice(&[4], &[0_i32; 4]).unwrap();
    let square = device.upload_slice(&[2, 2], &[0_i32; 4]).unwrap();
    let floats = device.upload_slice(&[4], &[0_f32; 4]).unwrap();
    let mislabelled =
        device.adopt(device.backend().allocate(floats.spec()).unwrap(), *right.spec());
    let foreign = other.upload_slice(&[4], &[0_i32; 4]).unwrap();

    let refusal = |input| match executable.execute([input]) {
        Err(Error::Input { index: 0, source }) => source,
        other => panic!("{other:?}"),
    };
    for wrong in [&square, &floats, &mislabelled] {
        assert!(matches!(refusal(wrong), device::Error::Mismatch { .. }));
    }
    assert!(matches!(refusal(&foreign), device::Error::ForeignDevice { .. }));
    let two = executable.execute([&right, &right]);
    assert!(matches!(two, Err(Error::InputCount { expected: 1, found: 2 })), "{two:?}");
}

#[test]
fn faulty_programs_are_errors_and_leave_the_device_usable() {
    let Some(device) = device() else { return };
    let no_main = times(1).replace("@main", "@other");
    for program in ["", "func.func @main(", "\0\u{1}", &no_main, &identity("tensor<?xf32>")] {
        let refused = Executable::compile(&device, program);
        assert!(matches!(refused, Err(Error::Compile(_))), "{program}: {refused:?}");
    }
    for of in ["tensor<4xi1>", "tensor<complex<f32>>", "tensor<1x1x1x1x1x1x1x1x1xf32>"] {
        let message = Executable::compile(&device, identity(of)).unwrap_err().to_string();
        assert!(message.contains("input 0"), "{of}: {message}");
    }
    run_times(&device, 3);
}

#[test]
fn a_result_beyond_all_memory_is_an_error() {
    let Some(device) = device() else { return };
    let huge = format!("tensor<{}xi8>", 1_u64 << 50);
    let program = format!(
        "func.func @main(%x: tensor<i8>) -> {huge} {{
           %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i8>) -> {huge}
           return %y : {huge}
         }}"
    );
    let input = device.upload_slice(&[], &[1_i8]).unwrap();
    let queued = Executable::compile(&device, program).unwrap().execute([&input]);
    assert!(queued.is_err() || device.synchronize().is_err());
    run_times(&device, 3);
    device.synchronize().unwrap();
}

#[test]
fn only_a_buffer_passed_by_value_is_donated() {
    let Some(device) = device() else { return };
    let program =
        times(2).replacen("tensor<4xi32>", "tensor<4xi32> {tf.aliasing_output = 0 : i32}", 1);
    let executable = Executable::compile(&device, program).unwrap();
    let input = device.upload_slice(&[4], &[1_i32, 2, 3, 4]).unwrap();

    let doubled = executable.execute([Input::Borrowed(&input)]).unwrap();
    let quadrupled = executable.execute(doubled).unwrap();
    assert_eq!(device.download::<i32>(&input).unwrap(), [1, 2, 3, 4]);
    assert_eq!(device.download::<i32>(&quadrupled[0]).unwrap(), [4, 8, 12, 16]);
}

#[test]
fn a_column_major_input_or_output_is_refused_rather_than_transposed() {
    let Some(device) = device() else { return };
    let (plain, odd) = ("tensor<2x3xi32>", r#"tensor<2x3xi32> {mhlo.layout_mode = "{0,1}"}"#);
    for (input, output) in [(plain, odd), (odd, plain)] {
        let program =
            format!("func.func @main(%x: {input}) -> ({output}) {{ return %x : {plain} }}");
        let message = Executable::compile(&device, program).unwrap_err().to_string();
        assert!(message.contains("row-major"), "{message}");
    }
}

#[test]
fn a_run_outlives_its_program_and_inputs() {
    const SIDE: usize = 256;
    let Some(device) = device() else { return };
    let of = format!("tensor<{SIDE}x{SIDE}xf32>");
    let program = format!(
        "func.func @main(%x: {of}) -> {of} {{
           %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({of}, {of}) -> {of}
           return %y : {of}
         }}"
    );
    let ones = device.upload_slice(&[SIDE, SIDE], &vec![1_f32; SIDE * SIDE]).unwrap();
    let output = Executable::compile(&device, program).unwrap().execute([ones]).unwrap();
    assert!(device.download::<f32>(&output[0]).unwrap().iter().all(|&sum| sum == SIDE as f32));
}

#[test]
fn threads_compile_fail_and_run_at_once() {
    let Some(device) = device() else { return };
    let shared = Executable::compile(&device, times(-1)).unwrap();
    let work = |id: i32| {
        run_times(&device, id);
        let mut value = device.upload_slice(&[4], &[id; 4]).unwrap();
        for step in 0..201 {
            value = shared.execute([value]).unwrap().remove(0);
            if step % 50 == 0 {
                Executable::compile(&device, "nonsense").unwrap_err();
                device.synchronize().unwrap();
            }
        }
        assert_eq!(device.download::<i32>(&value).unwrap(), [-id; 4]);
    };
    thread::scope(|scope| (1..=6).for_each(|id| drop(scope.spawn(move || work(id)))));
    assert_eq!(device.memory_stats().unwrap().in_use, 0);
}
