//! From a path to the files in it. An archive is read as a stream, and nothing is unpacked to disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::Saved;
use super::folder::Folder;

pub(super) const MAX_MIB: u64 = 256;
/// A tar file has no index, so the logs in it are unpacked too, to get past them.
const MAX_TAR_GIB: u64 = 16;
/// A zip file has its index at the end, so one that is not on disk is held in memory.
const MAX_PIPED_ZIP_MIB: u64 = 128;
/// Enough for a compressed file in a compressed tar file in a zip file.
const MAX_NESTING: usize = 4;
const TAR_MAGIC: std::ops::Range<usize> = 257..262;
const UNSUPPORTED: [(&[u8], &str); 4] =
    [(b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"BZh", "bzip2"), (b"7z\xbc\xaf", "7-Zip")];

#[derive(Debug, thiserror::Error)]
#[error("the input is over {MAX_MIB} MiB in all, once unpacked; save one namespace, or use kubectl stuck dump")]
pub(super) struct TooLarge;

/// How many more bytes of text may be read. `None` once there were too many.
pub(super) struct Allowance(pub Cell<Option<u64>>);

impl Allowance {
    pub fn new() -> Self {
        super::memory::reset();
        Self(Some(MAX_MIB << 20).into())
    }

    pub fn covers(&self, bytes: u64) -> bool {
        self.0.get().is_some_and(|left| bytes <= left)
    }
}

struct Limited<'a>(&'a mut dyn Read, &'a Allowance);

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, Allowance(left)) = (self.0.read(buffer)?, self.1);
        left.set(left.get().and_then(|left| left.checked_sub(length as u64)));
        left.get().map(|_| length).ok_or_else(|| io::Error::other(TooLarge))
    }
}

/// A file or a folder, on disk or in an archive.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub name: &'a str,
    pub allowance: &'a Allowance,
    pub nesting: usize,
}

impl Input<'_> {
    pub fn path(self, path: &Path) -> anyhow::Result<Saved> {
        if path.is_dir() {
            return self.directory(path);
        }
        let mut file = File::open(path)?;
        let (metadata, start) = (file.metadata()?, start_of(&mut file)?);
        if start.starts_with(b"PK") && metadata.is_file() {
            return self.zip(file);
        }
        self.stream(&mut Cursor::new(start).chain(file), metadata.len())
    }

    /// `size` is 0 if it is unknown.
    pub fn stream(self, input: &mut dyn Read, size: u64) -> anyhow::Result<Saved> {
        ensure!(self.nesting <= MAX_NESTING, "it is packed more than {MAX_NESTING} times over");
        let start = start_of(input)?;
        let mut input = start.as_slice().chain(input);
        if let Some((_, packer)) = UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
            bail!("it is compressed with {packer}; unpack it, or pipe it to -f -");
        } else if start.starts_with(b"\x1f\x8b") {
            let inner = Self { nesting: self.nesting + 1, ..self };
            inner.stream(&mut flate2::read::MultiGzDecoder::new(input), 0).context("in its gzip stream")
        } else if start.starts_with(b"PK") {
            let mut bytes = Vec::new();
            let whole = (input.take(MAX_PIPED_ZIP_MIB << 20).read_to_end(&mut bytes)? as u64) < MAX_PIPED_ZIP_MIB << 20;
            ensure!(whole, "a zip file of over {MAX_PIPED_ZIP_MIB} MiB must be given by its own path");
            self.zip(Cursor::new(bytes))
        } else if start.get(TAR_MAGIC) == Some(b"ustar") && start.contains(&0) {
            self.tar(&mut input)
        } else {
            Saved::of_text(self.text(&mut input, size)?, self.name)
        }
    }

    pub fn text<'a>(&'a self, input: &'a mut dyn Read, size: u64) -> anyhow::Result<impl Read + 'a> {
        if !self.allowance.covers(size) {
            self.allowance.0.set(None);
            bail!(TooLarge);
        }
        Ok(Limited(input, self.allowance))
    }

    fn directory(self, path: &Path) -> anyhow::Result<Saved> {
        // The layout of a bundle is also recognised from within it.
        let walk = walkdir::WalkDir::new(std::path::absolute(path)?).follow_links(true).sort_by_file_name();
        let name = |path: &Path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let entries: Vec<_> = walk.into_iter().collect();
        let mut folder = Folder::new(self, entries.iter().flatten().map(|entry| name(entry.path())));
        for entry in entries {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    folder.offer(&name(entry.path()), entry.metadata()?.len(), || Ok(File::open(entry.path())?))?;
                }
                Ok(_) => {}
                Err(error) => folder.note_failure(name(error.path().unwrap_or(path)), error.into()),
            }
        }
        folder.finish()
    }

    fn zip(self, input: impl Read + Seek) -> anyhow::Result<Saved> {
        let mut archive = zip::ZipArchive::new(input).context("it is not a whole zip file")?;
        let names: Vec<String> = archive.file_names().map(|name| self.member(name)).collect();
        let mut folder = Folder::new(self, names.iter().cloned());
        for (index, name) in names.iter().enumerate() {
            let size = archive.by_index_raw(index).map(|entry| entry.is_file().then(|| entry.size()))?;
            let archive = &mut archive;
            size.map(|size| folder.offer(name, size, move || Ok(archive.by_index(index)?))).transpose()?;
        }
        folder.finish()
    }

    fn tar(self, input: &mut dyn Read) -> anyhow::Result<Saved> {
        const CUT: &str = "the tar file is damaged or was cut short";
        let (mut archive, mut folder) = (tar::Archive::new(input), Folder::new(self, []));
        for entry in archive.entries()? {
            let entry = entry.context(CUT)?;
            let end = entry.raw_file_position().saturating_add(entry.size());
            ensure!(end <= MAX_TAR_GIB << 30, "it unpacks to over {MAX_TAR_GIB} GiB; unpack it, and pass the folder");
            if entry.header().entry_type().is_file() {
                let name = self.member(&String::from_utf8_lossy(&entry.path_bytes()));
                folder.offer(&name, entry.size(), || Ok(entry))?;
            }
        }
        // The second of the two blocks that end it is still to come, and after it gzip's checksum.
        let padding = io::copy(&mut archive.into_inner().take(MAX_MIB << 20), &mut io::sink()).context(CUT)?;
        ensure!(padding > 0, CUT);
        folder.finish()
    }

    fn member(self, name: &str) -> String {
        format!("{}/{}", self.name, name.replace('\\', "/").trim_start_matches("./"))
    }
}

fn start_of(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(TAR_MAGIC.end as u64).read_to_end(&mut start).map(|_| start)
}
