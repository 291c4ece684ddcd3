//! The simulated card: its memory, its handles and its one lazy queue.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use crate::ptx::{Launch, Program};

/// The size of each kind of memory.
pub(crate) const CAPACITY: u64 = 1 << 30;

/// A C function's output parameter.
pub(crate) type Out<'a, T> = &'a mut MaybeUninit<T>;

/// A driver is the process's own, so its state is too.
fn card() -> MutexGuard<'static, Card> {
    static CARD: LazyLock<Mutex<Card>> = LazyLock::new(Mutex::default);
    CARD.lock().expect("a panic in a C function aborts")
}

/// Runs the body of an exported function, unless a test has asked for it to fail.
pub(crate) fn call(name: &'static str, body: impl FnOnce(&mut Card) -> Result<(), u32>) -> u32 {
    let mut card = card();
    *card.calls.entry(name).or_default() += 1;
    card.failures.remove(name).or_else(|| body(&mut card).err()).unwrap_or(0)
}

pub(crate) fn require(condition: bool, otherwise: u32) -> Result<(), u32> {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// Reads a C string that the caller of an exported function passed.
pub(crate) fn text(pointer: *const c_char) -> String {
    // SAFETY: each interface requires a terminated string wherever this is used.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// Writes a C string to the `room` bytes that the caller of an exported function passed.
pub(crate) fn write_text(text: &CStr, out: *mut c_char, room: usize) {
    assert!(text.count_bytes() < room, "no room for {text:?}");
    // SAFETY: each interface requires `room` writable bytes, and the text is shorter.
    unsafe { out.copy_from_nonoverlapping(text.as_ptr(), text.count_bytes() + 1) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Device,
    Pinned,
}

#[derive(Clone)]
pub(crate) enum Work {
    Copy { from: u64, to: u64, bytes: u64 },
    Fill { to: u64, value: u8, bytes: u64 },
    Kernel(Launch),
}

impl Work {
    fn addresses(&self) -> Vec<u64> {
        match self {
            Self::Copy { from, to, .. } => vec![*from, *to],
            Self::Fill { to, .. } => vec![*to],
            Self::Kernel(launch) => launch.words().collect(),
        }
    }
}

pub(crate) enum Object {
    Context,
    Stream {
        captured: Option<Vec<Work>>,
    },
    /// Reached once this much work is done.
    Event(u64),
    Graph(Vec<Work>),
    Module(Arc<Program>),
}

#[derive(Default)]
pub(crate) struct Card {
    pub(crate) initialised: bool,
    pub(crate) memory: Memory,
    pub(crate) objects: BTreeMap<u64, Object>,
    handles: u64,
    queue: VecDeque<Work>,
    done: u64,
    calls: BTreeMap<&'static str, u64>,
    failures: BTreeMap<String, u32>,
}

impl Card {
    pub(crate) fn create(&mut self, object: Object) -> u64 {
        self.handles += 1;
        self.objects.insert(self.handles, object);
        self.handles
    }

    pub(crate) fn object(&mut self, handle: u64) -> &mut Object {
        self.objects.get_mut(&handle).expect("a live handle")
    }

    pub(crate) fn destroy(&mut self, handle: u64) {
        let object = self.objects.remove(&handle).expect("a live handle");
        if let Object::Module(_) = object {
            let runs =
                |work: &Work| matches!(work, Work::Kernel(launch) if launch.module == handle);
            assert!(!self.queue.iter().any(runs), "a module was unloaded under its kernel");
        }
    }

    pub(crate) fn release_context(&mut self, context: u64) {
        self.destroy(context);
        let last = !self.objects.values().any(|object| matches!(object, Object::Context));
        assert!(!last || self.live() == 0, "the card was released before what was made on it");
    }

    fn live(&self) -> usize {
        self.objects.len() + self.memory.0.len()
    }

    pub(crate) fn free(&mut self, place: Place, address: u64) {
        let block = self.memory.0.remove(&address).expect("a live allocation");
        assert_eq!(block.place, place, "freed as the wrong kind of memory");
        let mut used = self.queue.iter().flat_map(Work::addresses);
        let freed = address..address + block.bytes;
        assert!(!used.any(|used| freed.contains(&used)), "memory was freed under queued work");
    }

    pub(crate) fn enqueue(&mut self, stream: u64, work: Work) {
        match self.object(stream) {
            Object::Stream { captured: Some(captured) } => captured.push(work),
            Object::Stream { captured: None } => self.queue.push_back(work),
            _ => panic!("not a stream"),
        }
    }

    /// Whether the queue is empty. To ask that of a capturing stream is an error.
    pub(crate) fn is_idle(&mut self, stream: u64) -> bool {
        self.end_of(stream) == self.done
    }

    fn end_of(&mut self, stream: u64) -> u64 {
        let running = matches!(self.object(stream), Object::Stream { captured: None });
        assert!(running, "not a stream that runs its work");
        self.done + self.queue.len() as u64
    }

    fn position(&mut self, event: u64) -> &mut u64 {
        let Object::Event(position) = self.object(event) else { panic!("not an event") };
        position
    }

    pub(crate) fn record(&mut self, event: u64, stream: u64) {
        *self.position(event) = self.end_of(stream);
    }

    pub(crate) fn has_reached(&mut self, event: u64) -> bool {
        *self.position(event) <= self.done
    }

    pub(crate) fn run_to_event(&mut self, event: u64) {
        let position = *self.position(event);
        self.run_until(position);
    }

    pub(crate) fn run_stream(&mut self, stream: u64) {
        let end = self.end_of(stream);
        self.run_until(end);
    }

    fn run_until(&mut self, position: u64) {
        while self.done < position {
            match self.queue.pop_front().expect("a position within the queue") {
                Work::Copy { from, to, bytes } => {
                    let values = self.memory.bytes(from, bytes).to_vec();
                    self.memory.bytes(to, bytes).copy_from_slice(&values);
                }
                Work::Fill { to, value, bytes } => self.memory.bytes(to, bytes).fill(value),
                Work::Kernel(launch) => {
                    assert!(self.objects.contains_key(&launch.module), "an unloaded kernel ran");
                    launch.run(&mut self.memory);
                }
            }
            self.done += 1;
        }
    }
}

struct Block {
    place: Place,
    bytes: u64,
    _owner: Vec<u64>,
}

/// Allocations by address. Both kinds are on the heap, where valgrind watches them too.
#[derive(Default)]
pub(crate) struct Memory(BTreeMap<u64, Block>);

impl Memory {
    /// New memory is not zero.
    pub(crate) fn allocate(&mut self, place: Place, bytes: u64) -> Option<u64> {
        assert!(bytes > 0, "an allocation of no bytes");
        (bytes <= CAPACITY - self.used(place)).then(|| {
            let mut owner = vec![0xA5A5_A5A5_A5A5_A5A5_u64; bytes.div_ceil(8) as usize];
            let address = owner.as_mut_ptr() as u64;
            self.0.insert(address, Block { place, bytes, _owner: owner });
            address
        })
    }

    pub(crate) fn used(&self, place: Place) -> u64 {
        self.0.values().filter(|block| block.place == place).map(|block| block.bytes).sum()
    }

    /// The kind of the one allocation that holds all of these bytes, if there is one.
    pub(crate) fn place(&self, address: u64, bytes: u64) -> Option<Place> {
        let (start, block) = self.0.range(..=address).next_back()?;
        (address + bytes <= start + block.bytes).then_some(block.place)
    }

    pub(crate) fn bytes(&mut self, address: u64, bytes: u64) -> &mut [u8] {
        assert!(self.place(address, bytes).is_some(), "{bytes} bytes at {address:#x} are unmapped");
        // SAFETY: they lie in a live block, which the code under test leaves alone while work that
        // uses it is queued.
        unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes as usize) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_fail_once(function: *const c_char, status: u32) {
    card().failures.insert(text(function), status);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_calls(function: *const c_char) -> u64 {
    card().calls.get(text(function).as_str()).copied().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_live() -> usize {
    card().live()
}
