//! Capturing, caching and replaying graphs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use snugfit_cuda::device::{ArraySpec, Buffer, Device, Error};
use snugfit_cuda::{Checksum, Commands, Cuda, Graph, Kernel};
use snugfit_monitor::{LatePolicy, ShapeCache};

use crate::{Outcome, on_both};

on_both!(
    each_bucket_replays_its_graph_from_the_cache,
    capturing_runs_nothing_and_running_needs_no_graph,
    a_graph_outlives_what_it_was_captured_over,
    commands_are_checked,
    an_abandoned_capture_leaves_the_device_usable,
    one_thread_captures_while_others_replay,
);

fn checksum(values: &[i32]) -> i32 {
    let terms = values.iter().zip((1..).step_by(2)).map(|(value, odd)| value.wrapping_mul(odd));
    terms.fold(0, i32::wrapping_add)
}

fn zeros(device: &Device<Cuda>, count: usize) -> Result<Buffer<Cuda>, Error> {
    device.allocate(ArraySpec::of::<i32>(&[count])?)
}

fn each_bucket_replays_its_graph_from_the_cache(device: &Device<Cuda>) -> Outcome {
    let (mut tokens, sums) = (zeros(device, 600)?, zeros(device, 2)?);
    let mut staging = device.staging(tokens.spec().bytes())?;
    let kernel = Checksum::load(device)?;

    let cache = ShapeCache::<usize, Graph>::new();
    for bucket in [600, 256, 3, 0] {
        cache.get_or_compile(&bucket, |&count| {
            Graph::capture(device, |commands| kernel.record(commands, &tokens, count, &sums, 1))
                .map_err(Box::<dyn std::error::Error>::from)
        })?;
    }
    cache.seal(LatePolicy::Fail);

    for (step, bucket) in (1..).zip([3, 600, 0, 256, 3]) {
        let values = staging.write::<i32>(&[bucket])?;
        values
            .iter_mut()
            .zip(0..)
            .for_each(|(value, i)| *value = i32::MAX / step - 7_000_003 * (i % 300));
        let expected = checksum(values);
        device.upload_reshaping(&mut tokens, &mut staging)?;
        cache.get(&bucket).ok_or("not warmed")?.launch([&tokens])?;
        assert_eq!(device.download::<i32>(&sums)?, [0, expected], "bucket {bucket}");
    }
    Ok(())
}

fn capturing_runs_nothing_and_running_needs_no_graph(device: &Device<Cuda>) -> Outcome {
    let (from, to) = (device.upload_slice(&[3], &[1, 2, 3])?, zeros(device, 3)?);
    let graph = Graph::capture(device, |commands| commands.copy(&from, &to, 3))?;
    Commands::run(device, |commands| commands.copy(&from, &to, 1))?;
    assert_eq!(device.download::<i32>(&to)?, [1, 0, 0]);
    graph.launch([&from])?;
    assert_eq!(device.download::<i32>(&to)?, [1, 2, 3]);
    Ok(())
}

fn a_graph_outlives_what_it_was_captured_over(device: &Device<Cuda>) -> Outcome {
    let sums = zeros(device, 1)?;
    let graph = Graph::capture(device, |commands| {
        let values = device.upload_slice(&[2], &[5, -1])?;
        Checksum::load(device)?.record(commands, &values, 2, &sums, 0)
    })?;
    graph.launch([])?;
    drop(graph);
    assert_eq!(device.download::<i32>(&sums)?, [2]);
    Ok(())
}

fn commands_are_checked(device: &Device<Cuda>) -> Outcome {
    #[track_caller]
    fn check<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
        let message = result.expect_err("it should be refused").to_string();
        assert!(message.contains(expected), "{message}");
    }
    let (small, large) = (zeros(device, 2)?, zeros(device, 3)?);
    let floats = device.upload_slice(&[2], &[0.0_f32; 2])?;
    let kernel = Checksum::load(device)?;
    let other = Cuda::open(0)?;
    let (foreign, foreign_kernel) = (zeros(&other, 2)?, Checksum::load(&other)?);

    let graph = Graph::capture(device, |commands| {
        check(
            commands.copy(&large, &small, 3),
            "3 elements are needed of a buffer with room for 2",
        );
        check(commands.copy(&small, &floats, 2), "holds f32, not i32");
        check(commands.copy(&small, &foreign, 2), "buffer belongs to another device");
        check(kernel.record(commands, &large, 3, &small, usize::MAX), "with room for 2");
        check(foreign_kernel.record(commands, &large, 3, &small, 0), "kernel belongs to another");
        commands.copy(&small, &large, 2)
    })?;
    check(graph.launch([&small, &zeros(device, 2)?]), "over other buffers than input 1");

    check(Kernel::load(device, c"\x7fELF", c"main"), "not PTX");
    check(Kernel::load(device, c"nonsense", c"main"), "cuModuleLoadData failed");
    Ok(())
}

fn an_abandoned_capture_leaves_the_device_usable(device: &Device<Cuda>) -> Outcome {
    let (from, to) = (device.upload_slice(&[1], &[4])?, zeros(device, 1)?);
    let failed = Graph::capture(device, |commands| commands.copy(&from, &to, 2));
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        Graph::capture(device, |commands| {
            commands.copy(&from, &to, 1)?;
            resume_unwind(Box::new(()))
        })
    }));
    assert!(failed.is_err() && panicked.is_err());
    assert_eq!(device.download::<i32>(&to)?, [0]);

    Graph::capture(device, |commands| commands.copy(&from, &to, 1))?.launch([&from])?;
    assert_eq!(device.download::<i32>(&to)?, [4]);
    Ok(())
}

fn one_thread_captures_while_others_replay(device: &Device<Cuda>) -> Outcome {
    let (from, to) = (device.upload_slice(&[1], &[4])?, zeros(device, 1)?);
    let warm = Graph::capture(device, |commands| commands.copy(&from, &to, 1))?;
    let serve =
        || (0..20).try_for_each(|_| warm.launch([&from]).and_then(|()| device.synchronize()));
    Graph::capture(device, |commands| {
        thread::scope(|scope| {
            let threads = [scope.spawn(serve), scope.spawn(serve)];
            threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
        })?;
        assert_eq!(device.download::<i32>(&to)?, [4]);
        commands.copy(&to, &from, 1)
    })?;
    Ok(())
}
