//! The disk cache.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use snugfit_pjrt::device::Device;
use snugfit_pjrt::{Error, OptionValue, Pjrt, PjrtOptions};
use tempfile::TempDir;

use crate::{library, plugin, run_times};

struct Cache {
    plugin: PathBuf,
    parent: TempDir,
}

impl Cache {
    fn new() -> Option<Self> {
        Some(Self { plugin: plugin()?, parent: tempfile::tempdir().unwrap() })
    }

    fn folder(&self) -> PathBuf {
        self.parent.path().join("new/cache")
    }

    fn open_with(&self, options: PjrtOptions) -> Result<Device<Pjrt>, Error> {
        options.cache(self.folder()).open(&self.plugin)
    }

    fn open(&self) -> Device<Pjrt> {
        self.open_with(PjrtOptions::default()).unwrap()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.folder().read_dir().unwrap().map(|file| file.unwrap().path()).collect()
    }
}

#[test]
fn a_program_is_found_again_only_with_the_same_text_and_options() {
    let Some(cache) = Cache::new() else { return };
    assert!(!run_times(&cache.open(), 2));
    assert!(run_times(&cache.open(), 2));
    assert!(run_times(&cache.open_with(PjrtOptions::default().device(1)).unwrap(), 2));

    assert!(!run_times(&cache.open(), 3));
    let other = PjrtOptions::default().set("cpu_device_count", OptionValue::Integer(1));
    assert!(!run_times(&cache.open_with(other).unwrap(), 2));
}

#[test]
fn a_damaged_entry_is_compiled_again_and_replaced() {
    let Some(cache) = Cache::new() else { return };
    let device = cache.open();
    run_times(&device, 3);
    let path = cache.files().remove(0);
    let another_programs = fs::read(&path).unwrap();
    fs::remove_file(path).unwrap();

    run_times(&device, 2);
    let path = cache.files().remove(0);
    let intact = fs::read(&path).unwrap();
    let mut flipped = intact.clone();
    flipped[intact.len() / 2] ^= 1;
    for damaged in
        [&[][..], &intact[..10], &intact[..intact.len() - 1], &flipped, &another_programs]
    {
        fs::write(&path, damaged).unwrap();
        assert!(!run_times(&device, 2));
        assert!(run_times(&device, 2));
    }
}

#[test]
fn nothing_that_another_user_could_write_is_run() {
    let Some(cache) = Cache::new() else { return };
    let device = cache.open();
    run_times(&device, 2);
    let entry = cache.files().remove(0);
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&cache.folder()), mode(&entry)), (0o700, 0o600));

    fs::set_permissions(&entry, Permissions::from_mode(0o606)).unwrap();
    assert!(!run_times(&device, 2));

    fs::set_permissions(cache.folder(), Permissions::from_mode(0o770)).unwrap();
    let refused = cache.open_with(PjrtOptions::default());
    assert!(matches!(refused, Err(Error::SharedCache(_))), "{refused:?}");
}

#[test]
fn a_folder_that_goes_missing_costs_only_time_but_cannot_be_opened() {
    let Some(cache) = Cache::new() else { return };
    let device = cache.open();
    fs::remove_dir(cache.folder()).unwrap();
    fs::write(cache.folder(), "a file in its place").unwrap();
    assert!(!run_times(&device, 2));
    assert!(matches!(cache.open_with(PjrtOptions::default()), Err(Error::Cache { .. })));
}

#[test]
fn the_least_recently_used_entries_go_first_and_other_files_stay() {
    let Some(cache) = Cache::new() else { return };
    let device = cache.open();
    run_times(&device, 5);
    run_times(&device, 7);
    let mut both = 0;
    for path in cache.files() {
        File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        both += path.metadata().unwrap().len();
    }
    assert!(run_times(&device, 5));
    let notes = cache.folder().join("notes.txt");
    fs::write(&notes, vec![b'x'; both as usize]).unwrap();

    let device = cache.open_with(PjrtOptions::default().cache_limit(both - 1)).unwrap();
    assert_eq!([5, 7].map(|factor| run_times(&device, factor)), [true, false]);
    assert!(notes.exists());
}

const CHILD_FOLDER: &str = "SNUGFIT_TEST_CHILD_CACHE";
const FACTORS: [i32; 3] = [2, 3, 4];

/// A process that runs [`FACTORS`] through the cache.
fn child(cache: &Cache) -> Command {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "cache::processes_fill_one_cache_at_once"]);
    child.env(CHILD_FOLDER, cache.folder()).stdout(Stdio::null());
    child
}

#[test]
fn processes_fill_one_cache_at_once() {
    let Some(cache) = Cache::new() else { return };
    if let Some(folder) = std::env::var_os(CHILD_FOLDER) {
        let device = PjrtOptions::default().cache(folder).open(&cache.plugin).unwrap();
        for factor in FACTORS {
            run_times(&device, factor);
        }
        return;
    }

    for mut child in [(); 3].map(|()| child(&cache).spawn().unwrap()) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(cache.files().len(), FACTORS.len());
    let device = cache.open();
    assert_eq!(FACTORS.map(|factor| run_times(&device, factor)), [true; 3]);
}

#[test]
fn programs_compiled_under_other_xla_flags_are_not_used() {
    let Some(cache) = Cache::new() else { return };
    let flags = "--xla_cpu_enable_fast_math=true";
    assert!(child(&cache).env("XLA_FLAGS", flags).status().unwrap().success());
    assert_eq!(cache.files().len(), FACTORS.len());
    assert!(!run_times(&cache.open(), FACTORS[0]));
}

#[test]
fn programs_compiled_by_another_plugin_are_not_used() {
    let Some(cache) = Cache::new() else { return };
    run_times(&cache.open(), 2);
    let source = format!(
        r#"#include <dlfcn.h>
           void* GetPjrtApi(void) {{
             return ((void* (*)(void)) dlsym(dlopen({:?}, RTLD_LAZY), "GetPjrtApi"))();
           }}"#,
        cache.plugin
    );
    let other = Cache { plugin: library(cache.parent.path(), &source), ..cache };
    assert!(!run_times(&other.open(), 2));
    assert!(run_times(&other.open(), 2));
}
