//! SynapseAI and HLML, for a machine whose one card is module 3.

use std::ffi::{CStr, CString, c_char};

use crate::card::{CAPACITY, Card, Object, Out, Place, Work, require, text, write_text};

const INVALID_ARGUMENT: u32 = 1;
const OUT_OF_HOST_MEMORY: u32 = 3;
const OUT_OF_DEVICE_MEMORY: u32 = 4;
const NO_DEVICE: u32 = 8;
const ALREADY_ACQUIRED: u32 = 20;
const BUSY: u32 = 22;
const UNINITIALISED: u32 = 28;
const ALREADY_INITIALISED: u32 = 29;
const MAPPING_NOT_FOUND: u32 = 34;
const HLML_NOT_FOUND: u32 = 6;

const MODULE: u32 = 3;
const PCI_ADDRESS: &CStr = c"0000:b3:00.0";
const HLML_HANDLE: u64 = 0x41;

fn acquire(card: &mut Card, id: Out<u32>) -> Result<(), u32> {
    require(card.initialised, UNINITIALISED)?;
    require(card.objects.is_empty(), ALREADY_ACQUIRED)?;
    id.write(card.create(Object::Context) as u32);
    Ok(())
}

fn check(card: &mut Card, id: u32, flags: u32) -> Result<(), u32> {
    let acquired = matches!(card.objects.get(&id.into()), Some(Object::Context));
    require(acquired && flags == 0, INVALID_ARGUMENT)
}

fn copy(card: &mut Card, stream: u64, [from, bytes, to]: [u64; 3], way: u32) -> Result<(), u32> {
    let (host, device) = match way {
        0 => (from, to),
        1 => (to, from),
        _ => return Err(INVALID_ARGUMENT),
    };
    require(bytes > 0, INVALID_ARGUMENT)?;
    require(card.memory.place(host, bytes) == Some(Place::Pinned), MAPPING_NOT_FOUND)?;
    require(card.memory.place(device, bytes) == Some(Place::Device), INVALID_ARGUMENT)?;
    card.enqueue(stream, Work::Copy { from, to, bytes });
    Ok(())
}

export! {
    fn synInitialize(card) {
        require(!std::mem::replace(&mut card.initialised, true), ALREADY_INITIALISED)?
    }
    fn synStatusGetBriefDescription(_, status: u32, out: *mut c_char, room: usize) {
        write_text(&CString::new(format!("stand-in {status}")).expect("no NUL"), out, room)
    }
    fn synDeviceAcquire(card, id: Out<u32>, address: *const c_char) {
        require(address.is_null(), NO_DEVICE)?;
        acquire(card, id)?
    }
    fn synDeviceAcquireByModuleId(card, id: Out<u32>, module: u32) {
        require(module == MODULE, NO_DEVICE)?;
        acquire(card, id)?
    }
    fn synDeviceRelease(card, id: u32) {
        card.release_context(id.into())
    }
    fn synDeviceGetPCIBusId(card, out: *mut c_char, room: i32, id: u32) {
        check(card, id, 0)?;
        write_text(PCI_ADDRESS, out, room as usize)
    }

    fn synDeviceMalloc(card, id: u32, bytes: u64, _hint: u64, flags: u32, address: Out<u64>) {
        check(card, id, flags)?;
        address.write(card.memory.allocate(Place::Device, bytes).ok_or(OUT_OF_DEVICE_MEMORY)?)
    }
    fn synDeviceFree(card, id: u32, address: u64, flags: u32) {
        check(card, id, flags)?;
        card.free(Place::Device, address)
    }
    fn synHostMalloc(card, id: u32, bytes: u64, flags: u32, address: Out<u64>) {
        check(card, id, flags)?;
        address.write(card.memory.allocate(Place::Pinned, bytes).ok_or(OUT_OF_HOST_MEMORY)?)
    }
    fn synHostFree(card, id: u32, address: u64, flags: u32) {
        check(card, id, flags)?;
        card.free(Place::Pinned, address)
    }

    fn synStreamCreateGeneric(card, stream: Out<u64>, id: u32, flags: u32) {
        check(card, id, flags)?;
        stream.write(card.create(Object::Stream { captured: None }))
    }
    fn synStreamSynchronize(card, stream: u64) {
        card.run_stream(stream)
    }
    fn synStreamQuery(card, stream: u64) {
        require(card.is_idle(stream), BUSY)?
    }
    fn synStreamDestroy(card, stream: u64) {
        card.destroy(stream)
    }
    fn synEventCreate(card, event: Out<u64>, id: u32, flags: u32) {
        check(card, id, flags)?;
        event.write(card.create(Object::Event(0)))
    }
    fn synEventRecord(card, event: u64, stream: u64) {
        card.record(event, stream)
    }
    fn synEventQuery(card, event: u64) {
        require(card.has_reached(event), BUSY)?
    }
    fn synEventSynchronize(card, event: u64) {
        card.run_to_event(event)
    }
    fn synEventDestroy(card, event: u64) {
        card.destroy(event)
    }

    fn synMemsetD8Async(card, to: u64, value: u8, bytes: u64, stream: u64) {
        require(card.memory.place(to, bytes) == Some(Place::Device), INVALID_ARGUMENT)?;
        card.enqueue(stream, Work::Fill { to, value, bytes })
    }
    fn synMemCopyAsync(card, stream: u64, from: u64, bytes: u64, to: u64, way: u32) {
        copy(card, stream, [from, bytes, to], way)?
    }
    fn synMemCopyAsyncMultiple(
        card, stream: u64, from: *const u64, bytes: *const u64, to: *const u64, way: u32, count: u64
    ) {
        for index in 0..count as usize {
            // SAFETY: the interface requires three arrays of `count` values.
            copy(card, stream, [from, bytes, to].map(|array| unsafe { *array.add(index) }), way)?;
        }
    }

    fn hlml_init(_) {}
    fn hlml_device_get_handle_by_pci_bus_id(_, address: *const c_char, handle: Out<u64>) {
        require(text(address) == PCI_ADDRESS.to_string_lossy(), HLML_NOT_FOUND)?;
        handle.write(HLML_HANDLE)
    }
    fn hlml_device_get_memory_info(card, handle: u64, free_total_used: Out<[u64; 3]>) {
        require(handle == HLML_HANDLE, HLML_NOT_FOUND)?;
        let used = card.memory.used(Place::Device);
        free_total_used.write([CAPACITY - used, CAPACITY, used])
    }
}
