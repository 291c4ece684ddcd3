//! A program loaded on the device: compiling, saving, restoring and running it.

use std::sync::Arc;

use super::abi::{self, Handle, Roomy};
use super::client::Client;
use super::event::Event;
use super::memory::Memory;
use super::plugin::{Plugin, array, text};
use crate::signature::Signature;
use crate::{CallError, Error};

/// A `CompileOptionsProto`. Its build options ask for one replica and one partition, without which
/// a plugin aborts the process. The last two bytes make the program portable between the plugin's
/// devices; it would otherwise be tied to the first.
pub(crate) const COMPILE_OPTIONS: [u8; 8] = [0x1a, 0x04, 0x20, 0x01, 0x28, 0x01, 0x20, 0x01];

/// A program whose inputs and outputs are known.
#[derive(Debug)]
pub(crate) struct Program {
    loaded: Loaded,
    signature: Signature,
}

#[derive(Debug)]
struct Loaded {
    client: Arc<Client>,
    handle: Handle,
}

// SAFETY: PJRT executables are immutable, and may be run from any number of threads.
unsafe impl Send for Loaded {}
// SAFETY: As above.
unsafe impl Sync for Loaded {}

/// The part of a loaded program that can be inspected and saved.
struct Compiled {
    plugin: Plugin,
    handle: Handle,
}

impl Program {
    /// Compiles StableHLO, as text or bytecode.
    pub(crate) fn compile(client: &Arc<Client>, code: &[u8]) -> Result<Self, Error> {
        const FORMAT: &str = "mlir";
        let program = Roomy::new(abi::Program {
            code: code.as_ptr().cast_mut(),
            code_size: code.len(),
            format: FORMAT.as_ptr(),
            format_size: FORMAT.len(),
        });
        let args = abi::Compile {
            client: client.handle,
            program: &raw const program,
            compile_options: COMPILE_OPTIONS.as_ptr(),
            compile_options_size: COMPILE_OPTIONS.len(),
            ..Default::default()
        };
        // SAFETY: The client is live. The program and options outlive the call, which reads them.
        let handle = unsafe { client.plugin.call(args) }.map_err(Error::Compile)?.executable;
        Self::new(Loaded { client: Arc::clone(client), handle })
    }

    /// Loads what [`save`](Self::save) gave.
    ///
    /// # Safety
    ///
    /// `saved` is native code. It must be unchanged, and from the same plugin and kind of machine.
    pub(crate) unsafe fn restore(client: &Arc<Client>, saved: &[u8]) -> Result<Self, Error> {
        let args = abi::Deserialize {
            client: client.handle,
            serialized_executable: saved.as_ptr(),
            serialized_executable_size: saved.len(),
            ..Default::default()
        };
        // SAFETY: The client is live, the bytes outlive the call, and the caller vouches for them.
        let handle = unsafe { client.plugin.call(args) }?.loaded_executable;
        Self::new(Loaded { client: Arc::clone(client), handle })
    }

    fn new(loaded: Loaded) -> Result<Self, Error> {
        let compiled = loaded.compiled()?;
        let signature = Signature::of_module(&compiled.module()?)?;
        // `run` sizes the list that the plugin fills by the signature.
        if compiled.outputs()? != signature.outputs.len() {
            return Err(Error::Signature("its results are nested".to_owned()));
        }
        // The CPU plugin ignores layouts when it copies and runs, and so would transpose silently.
        // On a TPU other orders are the compiler's own choice, and copies convert them.
        if !signature.row_major && loaded.client.platform()? != "tpu" {
            return Err(Error::Signature("it asks for a layout other than row-major".to_owned()));
        }
        Ok(Self { loaded, signature })
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.signature
    }

    pub(crate) fn save(&self) -> Result<Vec<u8>, CallError> {
        let compiled = self.loaded.compiled()?;
        let args = abi::Serialize { executable: compiled.handle, ..Default::default() };
        // SAFETY: The executable is live. The bytes are copied before their owner is freed, once.
        unsafe {
            let saved = compiled.plugin.call(args)?;
            let bytes = array(saved.serialized_bytes, saved.serialized_bytes_size).to_vec();
            if let Some(free) = saved.serialized_executable_deleter {
                free(saved.serialized_executable);
            }
            Ok(bytes)
        }
    }

    /// Queues a run. An input marked `true` is donated: the program may take over its memory, after
    /// which the plugin refuses any use of it.
    pub(crate) fn run<'a>(
        &self,
        inputs: impl ExactSizeIterator<Item = (&'a Memory, bool)>,
    ) -> Result<Vec<Memory>, Error> {
        let Loaded { client, handle } = &self.loaded;
        let Signature { inputs: expected, outputs, .. } = &self.signature;
        if inputs.len() != expected.len() {
            return Err(Error::InputCount { expected: expected.len(), found: inputs.len() });
        }
        let mut arguments = Vec::with_capacity(expected.len());
        let (mut kept, mut given) = (Vec::with_capacity(expected.len()), Vec::new());
        for (index, ((memory, donated), expected)) in inputs.zip(expected).enumerate() {
            // A plugin checks byte sizes at most, and would compute on reinterpreted bits.
            expected.check_same(&memory.spec).map_err(|source| Error::Input { index, source })?;
            if !Arc::ptr_eq(&memory.client, client) {
                let source = snugfit_device::Error::ForeignDevice { holder: "buffer" };
                return Err(Error::Input { index, source });
            }
            arguments.push(memory.handle);
            if donated { given.push(memory) } else { kept.push(index as i64) }
        }

        let mut options = Roomy::new(abi::ExecuteOptions {
            non_donatable_input_indices: kept.as_ptr(),
            num_non_donatable_input_indices: kept.len(),
            ..Default::default()
        });
        let mut results = vec![Handle::default(); outputs.len()];
        let mut ended = Handle::default();
        let (argument_list, result_list) = (arguments.as_ptr(), results.as_mut_ptr());
        let args = abi::Execute {
            executable: *handle,
            options: &raw mut options,
            argument_lists: &raw const argument_list,
            num_devices: 1,
            num_args: arguments.len(),
            output_lists: &raw const result_list,
            device_complete_events: &raw mut ended,
            execute_device: client.device,
        };
        // SAFETY: The inputs are live buffers of this client, of the types that the program takes.
        // There is room for each result and for one device's event. Every list outlives the call,
        // which hands over the event and buffers of the types that the program returns.
        unsafe {
            client.plugin.call(args)?;
            client.pending.push(Event::new(client.plugin, ended));
            // An update in place must not look like a second copy.
            given.into_iter().for_each(Memory::uncount);
            let results = results.into_iter().zip(outputs);
            Ok(results.map(|(handle, spec)| Memory::new(client, handle, *spec)).collect())
        }
    }
}

impl Loaded {
    fn compiled(&self) -> Result<Compiled, CallError> {
        let plugin = self.client.plugin;
        let args = abi::GetExecutable { loaded_executable: self.handle, ..Default::default() };
        // SAFETY: The program is live.
        Ok(Compiled { plugin, handle: unsafe { plugin.call(args) }?.executable })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: The program is ours, and this is its last use. The plugin keeps what runs in
        // flight need.
        unsafe { self.client.plugin.destroy(abi::LoadedDestroy { executable: self.handle }) }
    }
}

impl Compiled {
    fn outputs(&self) -> Result<usize, CallError> {
        let args = abi::NumOutputs { executable: self.handle, num_outputs: 0 };
        // SAFETY: The executable is live.
        Ok(unsafe { self.plugin.call(args) }?.num_outputs)
    }

    /// The compiler's own form of the program, as an `HloModuleProtoWithConfig`.
    fn module(&self) -> Result<Vec<u8>, Error> {
        let fill = |code: *mut u8, code_size| {
            let mut program = Roomy::new(abi::Program { code, code_size, ..Default::default() });
            let args = abi::OptimizedProgram { executable: self.handle, program: &raw mut program };
            // SAFETY: The executable is live. Below, `code` is null, which asks only for the size,
            // or has room for `code_size` bytes.
            unsafe { self.plugin.call(args) }.map(|_| program.fields.0)
        };
        let mut module = vec![0; fill(std::ptr::null_mut(), 0)?.code_size];
        let filled = fill(module.as_mut_ptr(), module.len())?;
        // SAFETY: The plugin owns the name of the format.
        match unsafe { text(filled.format, filled.format_size) }.as_str() {
            "hlo_with_config" => Ok(module),
            other => Err(Error::Signature(format!("the plugin describes it as {other:?}"))),
        }
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        // SAFETY: The executable is ours, and this is its last use.
        unsafe { self.plugin.destroy(abi::ExecutableDestroy { executable: self.handle }) }
    }
}
