//! The structs, table slots and constants of the PJRT C API that this crate uses.
//!
//! Fields keep their C names, so that a test can compare every offset with the plugin's header.

use std::ffi::c_void;

/// A pointer to an object that the plugin owns.
pub(super) type Handle = *mut c_void;

/// The start of the table that `GetPjrtApi` returns. Function pointers follow it.
#[repr(C)]
pub(super) struct TableHead {
    pub struct_size: usize,
    pub extension_start: Handle,
    pub version: Versioned<Version>,
}

/// The prefix that every PJRT struct starts with, then its own fields.
#[repr(C)]
pub(super) struct Versioned<T> {
    struct_size: usize,
    extension_start: Handle,
    pub fields: T,
}

impl<T> Versioned<T> {
    pub(super) fn new(fields: T) -> Self {
        Self { struct_size: size_of::<Self>(), extension_start: Handle::default(), fields }
    }
}

/// Fields followed by zeros. Later versions of the API append fields for which zero means "as
/// before", and a plugin refuses a struct that is shorter than its own.
#[repr(C)]
pub(super) struct Roomy<T>(pub T, [usize; 16]);

impl<T> Roomy<T> {
    pub(super) fn new(fields: T) -> Versioned<Self> {
        Versioned::new(Self(fields, [0; 16]))
    }
}

/// The arguments of one function of the table.
pub(super) trait Call {
    const SLOT: usize;
    const NAME: &'static str;
}

/// Declares structs, and for those with `= slot` the function that takes them.
macro_rules! declare {
    ($($rust:ident $c:literal $(= $slot:literal)? { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Default)]
            pub(super) struct $rust { $(pub $field: $type),* }

            $(impl Call for $rust {
                const SLOT: usize = $slot;
                const NAME: &'static str = $c;
            })?
        )*

        #[cfg(test)]
        const DECLARED: &[tests::Declared] = &[$(tests::Declared {
            name: $c,
            slot: &[$($slot)?],
            size: size_of::<Versioned<Roomy<$rust>>>(),
            fields: &[$((
                stringify!($field),
                std::mem::offset_of!(Versioned<$rust>, fields.$field),
                size_of::<$type>(),
            )),*],
        }),*];
    };
}

declare! {
    Version "PJRT_Api_Version" { major_version: i32, minor_version: i32 }
    // The value is a union; each of its members fits in these eight bytes.
    NamedValue "PJRT_NamedValue" {
        name: *const u8, name_size: usize, r#type: u32, int64_value: u64, value_size: usize,
    }
    Program "PJRT_Program" { code: *mut u8, code_size: usize, format: *const u8, format_size: usize }
    ExecuteOptions "PJRT_ExecuteOptions" {
        send_callbacks: Handle, recv_callbacks: Handle, num_send_ops: usize, num_recv_ops: usize,
        launch_id: i32,
        non_donatable_input_indices: *const i64, num_non_donatable_input_indices: usize,
    }

    ErrorDestroy "PJRT_Error_Destroy" = 0 { error: Handle }
    ErrorMessage "PJRT_Error_Message" = 1 { error: Handle, message: *const u8, message_size: usize }
    ErrorGetCode "PJRT_Error_GetCode" = 2 { error: Handle, code: i32 }
    PluginInitialize "PJRT_Plugin_Initialize" = 3 {}
    EventDestroy "PJRT_Event_Destroy" = 5 { event: Handle }
    EventIsReady "PJRT_Event_IsReady" = 6 { event: Handle, is_ready: bool }
    EventAwait "PJRT_Event_Await" = 8 { event: Handle }
    ClientCreate "PJRT_Client_Create" = 10 {
        create_options: *const Versioned<NamedValue>, num_options: usize,
        kv_get_callback: Handle, kv_get_user_arg: Handle,
        kv_put_callback: Handle, kv_put_user_arg: Handle,
        client: Handle,
    }
    ClientDestroy "PJRT_Client_Destroy" = 11 { client: Handle }
    PlatformName "PJRT_Client_PlatformName" = 12 {
        client: Handle, platform_name: *const u8, platform_name_size: usize,
    }
    PlatformVersion "PJRT_Client_PlatformVersion" = 14 {
        client: Handle, platform_version: *const u8, platform_version_size: usize,
    }
    AddressableDevices "PJRT_Client_AddressableDevices" = 16 {
        client: Handle, addressable_devices: *const Handle, num_addressable_devices: usize,
    }
    Compile "PJRT_Client_Compile" = 20 {
        client: Handle, program: *const Versioned<Roomy<Program>>,
        compile_options: *const u8, compile_options_size: usize,
        executable: Handle,
    }
    BufferFromHost "PJRT_Client_BufferFromHostBuffer" = 22 {
        client: Handle, data: *const u8, r#type: u32, dims: *const i64, num_dims: usize,
        byte_strides: *const i64, num_byte_strides: usize, host_buffer_semantics: u32,
        device: Handle, memory: Handle, device_layout: Handle,
        done_with_host_buffer: Handle, buffer: Handle,
    }
    DeviceKind "PJRT_DeviceDescription_Kind" = 26 {
        device_description: Handle, device_kind: *const u8, device_kind_size: usize,
    }
    DeviceDescription "PJRT_Device_GetDescription" = 29 {
        device: Handle, device_description: Handle,
    }
    MemoryStats "PJRT_Device_MemoryStats" = 34 {
        device: Handle, bytes_in_use: i64,
        peak_bytes_in_use: i64, peak_bytes_in_use_is_set: bool,
        num_allocs: i64, num_allocs_is_set: bool,
        largest_alloc_size: i64, largest_alloc_size_is_set: bool,
        bytes_limit: i64, bytes_limit_is_set: bool,
    }
    ExecutableDestroy "PJRT_Executable_Destroy" = 40 { executable: Handle }
    NumOutputs "PJRT_Executable_NumOutputs" = 44 { executable: Handle, num_outputs: usize }
    OptimizedProgram "PJRT_Executable_OptimizedProgram" = 48 {
        executable: Handle, program: *mut Versioned<Roomy<Program>>,
    }
    Serialize "PJRT_Executable_Serialize" = 49 {
        executable: Handle, serialized_bytes: *const u8, serialized_bytes_size: usize,
        serialized_executable: Handle,
        serialized_executable_deleter: Option<unsafe extern "C" fn(Handle)>,
    }
    LoadedDestroy "PJRT_LoadedExecutable_Destroy" = 50 { executable: Handle }
    GetExecutable "PJRT_LoadedExecutable_GetExecutable" = 51 {
        loaded_executable: Handle, executable: Handle,
    }
    Execute "PJRT_LoadedExecutable_Execute" = 55 {
        executable: Handle, options: *mut Versioned<Roomy<ExecuteOptions>>,
        argument_lists: *const *const Handle, num_devices: usize, num_args: usize,
        output_lists: *const *mut Handle, device_complete_events: *mut Handle,
        execute_device: Handle,
    }
    Deserialize "PJRT_Executable_DeserializeAndLoad" = 56 {
        client: Handle, serialized_executable: *const u8, serialized_executable_size: usize,
        loaded_executable: Handle,
    }
    BufferDestroy "PJRT_Buffer_Destroy" = 58 { buffer: Handle }
    BufferToHost "PJRT_Buffer_ToHostBuffer" = 70 {
        src: Handle, host_layout: *mut Versioned<Roomy<TiledLayout>>,
        dst: *mut u8, dst_size: usize, event: Handle,
    }
    BufferReadyEvent "PJRT_Buffer_ReadyEvent" = 72 { buffer: Handle, event: Handle }

    Tiles "PJRT_Buffer_MemoryLayout_Tiled" {
        minor_to_major: *const i64, minor_to_major_size: usize,
        tile_dims: *const i64, tile_dim_sizes: *const usize, num_tiles: usize,
    }
    // `tiled` is the largest member of a union.
    TiledLayout "PJRT_Buffer_MemoryLayout" { tiled: Versioned<Tiles>, r#type: u32 }
}

/// Declares a module of constants for each C enum, given the prefix of its names.
macro_rules! enumerate {
    ($($module:ident: $type:ty = $prefix:literal { $($c:ident = $value:literal),* $(,)? })*) => {
        $(
            #[allow(non_upper_case_globals, reason = "these are the C names")]
            pub(crate) mod $module {
                $(pub(crate) const $c: $type = $value;)*
            }
        )*

        #[cfg(test)]
        const ENUMERATED: &[(&str, i32)] = &[$($((concat!($prefix, stringify!($c)), $value),)*)*];
    };
}

enumerate! {
    buffer_type: u32 = "PJRT_Buffer_Type_" {
        S8 = 2, S16 = 3, S32 = 4, S64 = 5, U8 = 6, U16 = 7, U32 = 8, U64 = 9,
        F16 = 10, F32 = 11, F64 = 12, BF16 = 13,
    }
    error_code: i32 = "PJRT_Error_Code_" { UNKNOWN = 2, RESOURCE_EXHAUSTED = 8, UNIMPLEMENTED = 12 }
    layout_type: u32 = "PJRT_Buffer_MemoryLayout_Type_" { Tiled = 0 }
    semantics: u32 = "PJRT_HostBufferSemantics_k" {
        ImmutableOnlyDuringCall = 0, ImmutableUntilTransferCompletes = 1,
    }
    value_type: u32 = "PJRT_NamedValue_k" { String = 0, Int64 = 1, Float = 3, Bool = 4 }
}

impl<T: Default> Default for Versioned<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::path::PathBuf;
    use std::process::Command;

    use super::{DECLARED, ENUMERATED, Handle, TableHead};

    pub(super) struct Declared {
        pub name: &'static str,
        pub slot: &'static [usize],
        /// With the spare room.
        pub size: usize,
        /// Name, offset and size.
        pub fields: &'static [(&'static str, usize, usize)],
    }

    #[test]
    fn every_slot_field_and_constant_matches_the_plugins_header() {
        let header = std::env::var_os(crate::PLUGIN_VARIABLE)
            .map(|plugin| PathBuf::from(plugin).with_file_name("include").join("pjrt_c_api.h"));
        let Some(header) = header.filter(|header| header.exists()) else {
            let why = "no include/pjrt_c_api.h beside the plugin in SNUGFIT_PJRT_PLUGIN";
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{why}");
            std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("SKIPPED: {why}\n"))
                .unwrap();
            return;
        };

        let mut source = String::new();
        let mut claim = |claim| writeln!(source, "static_assert({claim}, \"{claim}\");").unwrap();
        for (name, value) in ENUMERATED {
            claim(format!("{name} == {value}"));
        }
        for Declared { name, slot, size, fields } in DECLARED {
            let mut c_struct = name.to_string();
            if let [slot] = slot {
                let offset = size_of::<TableHead>() + slot * size_of::<Handle>();
                claim(format!("offsetof(PJRT_Api, {name}) == {offset}"));
                c_struct += "_Args";
            }
            claim(format!("sizeof({c_struct}) <= {size}"));
            for (field, offset, size) in *fields {
                let field = field.trim_start_matches("r#");
                claim(format!("offsetof({c_struct}, {field}) == {offset}"));
                claim(format!("sizeof((({c_struct}*)0)->{field}) == {size}"));
            }
        }
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("layouts.c");
        std::fs::write(&file, format!("#include <assert.h>\n{source}")).unwrap();
        let mut cc = Command::new("cc");
        let output = cc.arg("-fsyntax-only").arg("-include").args([header, file]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
