//! Downloads the model's files from the Hugging Face hub.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Downloads whichever files are not yet in the user's cache, and returns their folder.
pub(crate) fn fetch() -> Result<PathBuf> {
    let home = env::home_dir().context("there is no home folder to download to; pass --model")?;
    let folder = home.join(".cache/snugfit/models").join(MODEL);
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());

    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        if folder.join(file).exists() {
            continue;
        }
        let url = format!("{}/{MODEL}/resolve/main/{file}", hub.trim_end_matches('/'));
        eprintln!("Downloading {url}");
        let download = || {
            fs::create_dir_all(&folder)?;
            let mut partial = NamedTempFile::new_in(&folder)?;
            io::copy(&mut agent().get(&url).call()?.into_body().into_reader(), &mut partial)?;
            partial.as_file().sync_all()?;
            anyhow::Ok(partial.persist(folder.join(file))?)
        };
        download().with_context(|| {
            format!("cannot download {url} to {}; pass --model to use a folder", folder.display())
        })?;
    }
    Ok(folder)
}

#[allow(deprecated, reason = "ring lacks post-quantum secrecy, which public files do not need")]
fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_global(Some(Duration::from_secs(1800)))
        .build()
        .into()
}
