//! The CUDA driver, for a machine with one GPU.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::Arc;

use crate::card::{CAPACITY, Card, Object, Out, Place, Work, require, text};
use crate::ptx::{Launch, Program};

const INVALID_VALUE: u32 = 1;
const OUT_OF_MEMORY: u32 = 2;
const NOT_INITIALIZED: u32 = 3;
const INVALID_DEVICE: u32 = 101;
const INVALID_CONTEXT: u32 = 201;
const INVALID_PTX: u32 = 218;
const ILLEGAL_STATE: u32 = 401;
const NOT_FOUND: u32 = 500;
const NOT_READY: u32 = 600;

const HOST_ALLOC_DEVICE_MAP: u32 = 2;

thread_local! {
    static CURRENT_CONTEXT: Cell<u64> = const { Cell::new(0) };
}

/// The card, if this thread has made a live context current.
fn current(card: &mut Card) -> Result<&mut Card, u32> {
    require(card.objects.contains_key(&CURRENT_CONTEXT.get()), INVALID_CONTEXT)?;
    Ok(card)
}

fn check(card: &mut Card, place: Place, address: u64, bytes: u64) -> Result<(), u32> {
    require(current(card)?.memory.place(address, bytes) == Some(place), INVALID_VALUE)
}

fn capture(card: &mut Card, stream: u64) -> Result<&mut Option<Vec<Work>>, u32> {
    let Object::Stream { captured } = current(card)?.object(stream) else { panic!("not a stream") };
    Ok(captured)
}

fn graph_work(card: &mut Card, graph: u64) -> Result<Vec<Work>, u32> {
    let Object::Graph(work) = current(card)?.object(graph) else { panic!("not a graph") };
    Ok(work.clone())
}

fn program(card: &mut Card, module: u64) -> Result<Arc<Program>, u32> {
    let Object::Module(program) = current(card)?.object(module) else { panic!("not a module") };
    Ok(Arc::clone(program))
}

export! {
    fn cuInit(card, _flags: u32) {
        card.initialised = true
    }
    fn cuDriverGetVersion(_, version: Out<i32>) {
        version.write(13_000)
    }
    fn cuGetErrorString(_, _status: u32, description: Out<*const c_char>) {
        description.write(c"stand-in failure".as_ptr())
    }
    fn cuDeviceGetCount(card, count: Out<i32>) {
        require(card.initialised, NOT_INITIALIZED)?;
        count.write(1)
    }
    fn cuDeviceGet(_, device: Out<i32>, ordinal: i32) {
        require(ordinal == 0, INVALID_DEVICE)?;
        device.write(0)
    }
    fn cuDevicePrimaryCtxRetain(card, context: Out<u64>, _device: i32) {
        context.write(card.create(Object::Context))
    }
    fn cuDevicePrimaryCtxRelease_v2(card, _device: i32) {
        card.release_context(CURRENT_CONTEXT.get())
    }
    fn cuCtxSetCurrent(_, context: u64) {
        CURRENT_CONTEXT.set(context)
    }

    fn cuMemGetInfo_v2(card, free: Out<u64>, total: Out<u64>) {
        free.write(CAPACITY - current(card)?.memory.used(Place::Device));
        total.write(CAPACITY)
    }
    fn cuMemAlloc_v2(card, address: Out<u64>, bytes: u64) {
        address.write(current(card)?.memory.allocate(Place::Device, bytes).ok_or(OUT_OF_MEMORY)?)
    }
    fn cuMemFree_v2(card, address: u64) {
        current(card)?.free(Place::Device, address)
    }
    fn cuMemHostAlloc(card, address: Out<u64>, bytes: u64, flags: u32) {
        require(flags == HOST_ALLOC_DEVICE_MAP, INVALID_VALUE)?;
        address.write(current(card)?.memory.allocate(Place::Pinned, bytes).ok_or(OUT_OF_MEMORY)?)
    }
    fn cuMemHostGetDevicePointer_v2(card, address: Out<u64>, host: u64, _flags: u32) {
        check(card, Place::Pinned, host, 1)?;
        address.write(host)
    }
    fn cuMemFreeHost(card, address: u64) {
        current(card)?.free(Place::Pinned, address)
    }

    fn cuStreamCreate(card, stream: Out<u64>, _flags: u32) {
        stream.write(current(card)?.create(Object::Stream { captured: None }))
    }
    fn cuStreamSynchronize(card, stream: u64) {
        current(card)?.run_stream(stream)
    }
    fn cuStreamQuery(card, stream: u64) {
        require(current(card)?.is_idle(stream), NOT_READY)?
    }
    fn cuStreamDestroy_v2(card, stream: u64) {
        assert!(capture(card, stream)?.is_none(), "a stream was destroyed while capturing");
        card.destroy(stream)
    }
    fn cuEventCreate(card, event: Out<u64>, _flags: u32) {
        event.write(current(card)?.create(Object::Event(0)))
    }
    fn cuEventRecord(card, event: u64, stream: u64) {
        current(card)?.record(event, stream)
    }
    fn cuEventQuery(card, event: u64) {
        require(current(card)?.has_reached(event), NOT_READY)?
    }
    fn cuEventSynchronize(card, event: u64) {
        current(card)?.run_to_event(event)
    }
    fn cuEventDestroy_v2(card, event: u64) {
        current(card)?.destroy(event)
    }

    fn cuMemsetD8Async(card, to: u64, value: u8, bytes: u64, stream: u64) {
        check(card, Place::Device, to, bytes)?;
        card.enqueue(stream, Work::Fill { to, value, bytes })
    }
    fn cuMemcpyHtoDAsync_v2(card, to: u64, from: u64, bytes: u64, stream: u64) {
        check(card, Place::Pinned, from, bytes)?;
        check(card, Place::Device, to, bytes)?;
        card.enqueue(stream, Work::Copy { from, to, bytes })
    }
    fn cuMemcpyDtoDAsync_v2(card, to: u64, from: u64, bytes: u64, stream: u64) {
        check(card, Place::Device, from, bytes)?;
        check(card, Place::Device, to, bytes)?;
        card.enqueue(stream, Work::Copy { from, to, bytes })
    }
    // The target is pageable memory, for which the driver does not return early.
    fn cuMemcpyDtoHAsync_v2(card, to: *mut u8, from: u64, bytes: u64, stream: u64) {
        check(card, Place::Device, from, bytes)?;
        card.run_stream(stream);
        // SAFETY: the interface requires `bytes` writable bytes.
        unsafe { to.copy_from(card.memory.bytes(from, bytes).as_ptr(), bytes as usize) }
    }

    // A module holds one kernel, and shares its handle.
    fn cuModuleLoadData(card, module: Out<u64>, image: *const c_char) {
        let program = Program::parse(&text(image)).ok_or(INVALID_PTX)?;
        module.write(current(card)?.create(Object::Module(Arc::new(program))))
    }
    fn cuModuleGetFunction(card, function: Out<u64>, module: u64, name: *const c_char) {
        require(program(card, module)?.name == text(name), NOT_FOUND)?;
        function.write(module)
    }
    fn cuModuleUnload(card, module: u64) {
        current(card)?.destroy(module)
    }
    fn cuLaunchKernel(
        card, module: u64, blocks: u32, blocks_y: u32, blocks_z: u32, threads: u32, threads_y: u32,
        threads_z: u32, _shared_bytes: u32, stream: u64, arguments: *const *const u8, _extra: u64
    ) {
        assert_eq!([blocks_y, blocks_z, threads_y, threads_z], [1; 4], "only one axis is simulated");
        require(blocks > 0 && (1..=1024).contains(&threads), INVALID_VALUE)?;
        let program = program(card, module)?;
        let parameters = (program.parameter_sizes.iter().enumerate())
            // SAFETY: the interface requires a pointer to each of the kernel's parameters.
            .flat_map(|(index, &size)| unsafe { std::slice::from_raw_parts(*arguments.add(index), size) })
            .copied()
            .collect();
        card.enqueue(stream, Work::Kernel(Launch { module, program, blocks, threads, parameters }))
    }

    fn cuStreamBeginCapture_v2(card, stream: u64, _mode: u32) {
        require(capture(card, stream)?.replace(Vec::new()).is_none(), ILLEGAL_STATE)?
    }
    fn cuStreamEndCapture(card, stream: u64, graph: Out<u64>) {
        let work = capture(card, stream)?.take().ok_or(ILLEGAL_STATE)?;
        graph.write(card.create(Object::Graph(work)))
    }
    fn cuGraphInstantiateWithFlags(card, executable: Out<u64>, graph: u64, _flags: u64) {
        let work = graph_work(card, graph)?;
        executable.write(card.create(Object::Graph(work)))
    }
    fn cuGraphUpload(card, executable: u64, _stream: u64) {
        graph_work(card, executable)?
    }
    fn cuGraphLaunch(card, executable: u64, stream: u64) {
        graph_work(card, executable)?.into_iter().for_each(|work| card.enqueue(stream, work))
    }
    fn cuGraphDestroy(card, graph: u64) {
        current(card)?.destroy(graph)
    }
    fn cuGraphExecDestroy(card, executable: u64) {
        current(card)?.destroy(executable)
    }
}
