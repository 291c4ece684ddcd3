//! Environment variables, cache transfer and dotted paths.

use serde_json::{Value, json};
use snugfit_device::settings::{
    CompileSettings, DeviceKind, Installed, KvLibrary, KvTransfer, PathError, Platform, Settings,
    SettingsError, get_path, get_path_or, set_path,
};

fn read(name: &str, value: &str) -> Result<Settings, SettingsError> {
    Settings::from_vars([("PATH", "/bin"), (name, value)])
}

#[test]
fn the_default_is_a_real_card_compiled_by_regions() {
    let settings = read("vllm_use_fake_hpu", "1").unwrap();
    assert_eq!(settings, Settings::default());
    assert_eq!((settings.device.name(), settings.device.collective()), ("hpu", "hccl"));
    let CompileSettings { fullgraph, dynamic, regional, .. } = settings.compile;
    assert_eq!((fullgraph, dynamic, regional), (false, true, true));
}

#[test]
fn the_fake_device_is_chosen_only_on_purpose() {
    assert_eq!(read("VLLM_USE_FAKE_HPU", "0").unwrap().device, DeviceKind::Hpu);
    for value in ["1", "True", " yes "] {
        assert_eq!(read("VLLM_USE_FAKE_HPU", value).unwrap().device, DeviceKind::FakeHpu);
    }
    for value in ["false", "", "0 ", "ture"] {
        let message = read("VLLM_USE_FAKE_HPU", value).unwrap_err().to_string();
        assert!(message.contains(&format!("={value:?} would make vllm-gaudi run on the CPU")));
    }
}

#[test]
fn switches_take_every_spelling_and_refuse_typos() {
    for value in ["true", "T", "1", "Yes", "y", "ON", " true "] {
        assert!(read("VLLM_T_COMPILE_FULLGRAPH", value).unwrap().compile.fullgraph, "{value}");
    }
    for value in ["false", "F", "0", "no", "N", "off"] {
        assert!(!read("VLLM_T_COMPILE_DYNAMIC_SHAPES", value).unwrap().compile.dynamic, "{value}");
    }
    assert!(!read("VLLM_T_COMPILE_REGIONAL_COMPILATION", "0").unwrap().compile.regional);
    assert!(read("VLLM_T_COMPILE_DYNAMIC_SHAPES", "").unwrap().compile.dynamic);

    let message = read("VLLM_T_COMPILE_FULLGRAPH", "ture").unwrap_err().to_string();
    assert!(message.starts_with("VLLM_T_COMPILE_FULLGRAPH=\"ture\" is neither"), "{message}");
}

#[cfg(unix)]
#[test]
fn a_variable_that_is_not_text_is_no_obstacle() {
    use std::os::unix::ffi::OsStrExt;
    let bytes = std::ffi::OsStr::from_bytes(b"caf\xe9");
    let settings = Settings::from_vars([(bytes, bytes), ("QUANT_CONFIG".as_ref(), bytes)]);
    assert!(settings.unwrap().quant_config_set);
}

#[test]
fn overrides_win_and_arguments_follow_the_settings() {
    let arguments = |settings: CompileSettings| serde_json::to_value(settings.arguments()).unwrap();
    let compile = read("VLLM_T_COMPILE_FULLGRAPH", "1").unwrap().compile;
    assert_eq!(
        arguments(compile),
        json!({"backend": "hpu_backend", "fullgraph": true, "options": {"force_static_compile": true}})
    );
    assert_eq!(
        arguments(compile.with_fullgraph(false).with_dynamic(false)),
        json!({"backend": "hpu_backend", "fullgraph": false, "dynamic": false})
    );
    assert_eq!(serde_json::from_str::<CompileSettings>(r#"{"fullgraph": true}"#).unwrap(), compile);
}

#[test]
fn quantisation_comes_from_the_model_or_the_variable() {
    let unset = Settings::default();
    assert!(unset.has_quant_config(Some("inc")));
    assert!(![None, Some("INC"), Some("fp8")].into_iter().any(|name| unset.has_quant_config(name)));
    assert!(read("QUANT_CONFIG", "").unwrap().has_quant_config(None));
}

#[test]
fn gaudi_takes_nixl_and_never_falls_back_to_rixl() {
    let only_rixl =
        |library| if library == KvLibrary::Rixl { Installed::WithTelemetry } else { Installed::No };
    let amd = KvTransfer::select(Platform::Rocm, only_rixl).unwrap();
    assert_eq!((amd.library, amd.telemetry), (KvLibrary::Rixl, true));
    for platform in [Platform::Hpu, Platform::Cuda] {
        assert_eq!(KvTransfer::select(platform, only_rixl).unwrap_err().library, KvLibrary::Nixl);
    }
}

#[test]
fn paths_name_the_field_that_fails() {
    let mut config = json!({"a": {"b": null, "list": [1]}});
    let before = config.clone();
    assert_eq!(get_path_or(&config, "a.b", &json!(7)), &Value::Null);
    assert_eq!(get_path_or(&config, "a.x.y", &json!(7)), 7);

    let missing = PathError::Missing { path: "a.x.y".into(), field: "x".into() };
    assert_eq!(get_path(&config, "a.x.y"), Err(missing.clone()));
    assert_eq!(set_path(&mut config, "a.x.y", json!(1)), Err(missing));
    let indexed = PathError::NotAnObject { path: "a.list.0".into(), field: "0".into() };
    assert_eq!(get_path(&config, "a.list.0"), Err(indexed.clone()));
    assert_eq!(set_path(&mut config, "a.list.0", json!(1)), Err(indexed));
    assert_eq!(config, before);

    assert_eq!(set_path(&mut config, "a.b", json!(2)), Ok(Some(Value::Null)));
    assert_eq!(set_path(&mut config, "c", json!(3)), Ok(None));
    assert_eq!(config, json!({"a": {"b": 2, "list": [1]}, "c": 3}));
}
