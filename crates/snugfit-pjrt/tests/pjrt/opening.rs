//! Finding a plugin and its device.

use snugfit_pjrt::{Error, OptionValue, Pjrt, PjrtOptions};

use crate::{library, plugin, run_times};

/// Opens a plugin that states a version and has no functions.
fn open_version(major: i32, minor: i32) -> Error {
    let folder = tempfile::tempdir().unwrap();
    let source = format!(
        "struct {{ long size, extension, version_size, version_extension; int major, minor; }}
             api = {{ 40, 0, 24, 0, {major}, {minor} }};
         void* GetPjrtApi(void) {{ return &api; }}"
    );
    Pjrt::open(library(folder.path(), &source)).unwrap_err()
}

#[test]
fn a_file_that_is_no_plugin_is_named_with_the_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let text = folder.path().join("notes.txt");
    std::fs::write(&text, "not a library").unwrap();
    let other = library(folder.path(), "int answer(void) { return 42; }");

    for path in [&folder.path().join("absent.so"), folder.path(), &text, &other] {
        let message = Pjrt::open(path).unwrap_err().to_string();
        assert!(message.contains(path.to_str().unwrap()), "{message}");
        assert!(message.contains("xla_cpu_pjrt.so"), "{message}");
    }
    assert!(Pjrt::open(other).unwrap_err().to_string().contains("does not export GetPjrtApi"));
}

#[test]
fn a_bare_name_is_looked_for_only_in_the_working_folder() {
    // The system's loader would find this one.
    let message = Pjrt::open("libc.so.6").unwrap_err().to_string();
    let here = std::env::current_dir().unwrap().join("libc.so.6");
    assert!(message.contains(&format!("{}: No such file", here.display())), "{message}");
}

#[test]
fn other_versions_of_the_api_are_refused() {
    assert!(matches!(open_version(0, 80), Error::Version { major: 0, minor: 80, .. }));
    assert!(matches!(open_version(1, 90), Error::Version { major: 1, minor: 90, .. }));
}

#[test]
fn a_function_beyond_the_plugins_table_is_an_error() {
    let error = open_version(0, 81);
    assert!(
        matches!(&error, Error::Start { source, .. } if source.function == "PJRT_Plugin_Initialize")
    );
}

#[test]
fn options_reach_the_plugin_and_any_of_its_devices_runs_programs() {
    let Some(plugin) = plugin() else { return };
    let options = PjrtOptions::default().set("cpu_device_count", OptionValue::Integer(3));

    let last = options.clone().device(2).open(&plugin).unwrap();
    assert_eq!(last.name(), "pjrt-cpu:2");
    run_times(&last, 2);

    let beyond = options.device(3).open(&plugin);
    assert!(matches!(beyond, Err(Error::NoDevice { index: 3, count: 3 })), "{beyond:?}");
}
