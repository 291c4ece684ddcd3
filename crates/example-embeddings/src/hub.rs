//! Downloads the model's files from the Hugging Face hub.
//!
//! `curl` does the work, which spares the build a TLS stack.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// Downloads whichever files are not yet in the user's cache, and returns their folder.
pub(crate) fn fetch() -> Result<PathBuf> {
    let home = env::home_dir().context("there is no home folder to download to; pass --model")?;
    let folder = home.join(".cache/snugfit/models").join(MODEL);
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    complete(&folder, &format!("{}/{MODEL}/resolve/main", hub.trim_end_matches('/')))?;
    Ok(folder)
}

fn complete(folder: &Path, source: &str) -> Result<()> {
    for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{source}/{file}");
        eprintln!("Downloading {url}");
        download(&url, folder, file).with_context(|| {
            format!("cannot download {url} to {}; pass --model to use a folder", folder.display())
        })?;
    }
    Ok(())
}

/// The file appears whole or not at all.
fn download(url: &str, folder: &Path, file: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    let partial = NamedTempFile::new_in(folder)?;
    let curl = Command::new("curl")
        .args(["--silent", "--show-error", "--fail", "--location"])
        .args(["--connect-timeout", "20", "--speed-time", "300", "--url", url])
        .stdout(partial.reopen()?)
        .output()
        .context("cannot run curl")?;
    ensure!(curl.status.success(), "{}", String::from_utf8_lossy(&curl.stderr).trim());
    partial.as_file().sync_all()?;
    partial.persist(folder.join(file))?;
    Ok(())
}

#[test]
fn a_failed_download_leaves_nothing_and_the_next_fetches_only_what_is_missing() {
    let [hub, folder] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (hub, folder) = (hub.path(), folder.path());
    let source = format!("file://{}", hub.display());
    fs::write(hub.join(FILES[0]), "old").unwrap();
    assert!(complete(folder, &source).unwrap_err().to_string().contains(FILES[1]));
    assert_eq!(folder.read_dir().unwrap().count(), 1);

    for file in FILES {
        fs::write(hub.join(file), "new").unwrap();
    }
    complete(folder, &source).unwrap();
    let found = FILES.map(|file| fs::read_to_string(folder.join(file)).unwrap());
    assert_eq!(found, ["old", "new", "new"]);
}
