//! A file with credentials for a child process, which must not outlive this one.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempPath};

use crate::daemon;

pub(crate) struct PrivateFile {
    pub path: PathBuf,
    _file: File,
    _name: Option<TempPath>,
}

impl PrivateFile {
    /// On Linux it has no name, so nothing stays however this process ends. Elsewhere a signal removes it.
    pub fn with(content: &[u8]) -> io::Result<Self> {
        let (mut file, name) = NamedTempFile::with_prefix(prefix())?.into_parts();
        #[cfg(target_os = "linux")]
        let (path, name) = {
            name.close()?;
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
            (format!("/proc/{}/fd/{descriptor}", std::process::id()).into(), None)
        };
        #[cfg(not(target_os = "linux"))]
        let (path, name) = (name.to_path_buf(), Some(name));
        if name.is_some() {
            static WATCHER: std::sync::Once = std::sync::Once::new();
            // A prompt blocks the main thread.
            WATCHER.call_once(|| drop(std::thread::spawn(remove_all_on_a_signal)));
        }
        file.write_all(content)?;
        Ok(Self { path, _file: file, _name: name })
    }
}

fn prefix() -> String {
    format!("kubectl-stuck-{}-", std::process::id())
}

fn remove_all_on_a_signal() -> anyhow::Result<()> {
    daemon::runtime()?.block_on(daemon::stop_signal())?;
    for entry in std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix()) {
            drop(std::fs::remove_file(entry.path()));
        }
    }
    std::process::exit(130)
}
