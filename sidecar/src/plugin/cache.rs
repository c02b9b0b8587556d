//! Compiled plugins on disk.
//!
//! An entry is native code that is run unchecked, so one is used only if nobody but this user or root could have
//! written it. Its name holds a checksum, and it is never changed once it has that name.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{cmp, env};

const VARIABLE: &str = "PILLION_COMPILE_CACHE";
const SUFFIX: &str = ".pillion-code";
/// Beyond this the entries that were used longest ago are removed. One for Python takes about 40 MB.
const MAX_BYTES: u64 = 512 << 20;

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn from_env() -> io::Result<Self> {
        let named = env::var_os(VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = named.or_else(|| Some(dirs::cache_dir()?.join("pillion/compiled")));
        Ok(Self { folder: folder.ok_or_else(|| io::Error::other(format!("there is no home folder; set {VARIABLE}")))? })
    }

    /// An entry that is trusted and whole. One that is damaged is removed.
    pub fn find(&self, key: &str) -> Option<PathBuf> {
        trust(&fs::metadata(&self.folder).ok()?).ok()?;
        let is_sound = |path: &Path| -> io::Result<bool> {
            let file = File::open(path)?;
            trust(&file.metadata()?)?;
            if self.path(key, checksum(&file)?) != path {
                return fs::remove_file(path).map(|()| false);
            }
            // A cache in an image is read-only.
            let _ = file.set_modified(SystemTime::now());
            Ok(true)
        };
        self.entries(key).map(|(path, _)| path).find(|path| is_sound(path).unwrap_or(false))
    }

    pub fn store(&self, key: &str, code: &[u8]) -> io::Result<PathBuf> {
        let path = self.path(key, crc32fast::hash(code));
        self.write(&path, code).map_err(|error| {
            io::Error::other(format!("cannot use {}: {error}; set {VARIABLE} to another", self.folder.display()))
        })?;
        self.evict(&path);
        Ok(path)
    }

    fn write(&self, path: &Path, code: &[u8]) -> io::Result<()> {
        // Readable by all, since an image is often built by another user than the one that runs it.
        DirBuilder::new().recursive(true).mode(0o755).create(&self.folder)?;
        trust(&fs::metadata(&self.folder)?)?;
        let mut partial = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        partial.write_all(code)?;
        partial.as_file().set_permissions(Permissions::from_mode(0o644))?;
        partial.persist(path)?;
        Ok(())
    }

    fn evict(&self, kept: &Path) {
        let mut entries = Vec::from_iter(self.entries(""));
        entries.sort_by_key(|(_, metadata)| cmp::Reverse(metadata.modified().ok()));
        let mut bytes = 0;
        for (path, metadata) in entries {
            bytes += metadata.len();
            if bytes > MAX_BYTES && path != kept {
                // A process that has it mapped keeps its pages.
                let _ = fs::remove_file(path);
            }
        }
    }

    fn path(&self, key: &str, checksum: u32) -> PathBuf {
        self.folder.join(format!("{key}-{checksum:08x}{SUFFIX}"))
    }

    fn entries(&self, prefix: &str) -> impl Iterator<Item = (PathBuf, Metadata)> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(move |entry| {
            entry.file_name().to_str().filter(|name| name.starts_with(prefix) && name.ends_with(SUFFIX))?;
            Some((entry.path(), entry.metadata().ok().filter(Metadata::is_file)?))
        })
    }
}

fn trust(metadata: &Metadata) -> io::Result<()> {
    let owned = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
    if owned && metadata.mode() & 0o022 == 0 { Ok(()) } else { Err(io::Error::other("other users may write to it")) }
}

fn checksum(file: &File) -> io::Result<u32> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(64 << 10, file), crc32fast::Hasher::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let length = chunk.len();
        hasher.update(chunk);
        reader.consume(length);
    }
    Ok(hasher.finalize())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().join("cache") };
        let [used, unused, large] = ["used", "unused", "large"].map(|key| cache.store(key, b"code").unwrap());
        let foreign = cache.folder.join("notes.txt");
        File::options().write(true).open(&large).unwrap().set_len(MAX_BYTES - 8).unwrap();
        File::create(&foreign).unwrap();
        for (age, path) in [(1, &large), (2, &unused), (3, &used), (4, &foreign)] {
            File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age * 60)).unwrap();
        }
        assert_eq!(cache.find("used").as_ref(), Some(&used));
        let new = cache.store("new", b"code").unwrap();
        assert_eq!([new, used, large, unused, foreign].map(|path| path.exists()), [true, true, true, false, true]);
    }
}
