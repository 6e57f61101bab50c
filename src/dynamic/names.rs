//! Ports by the names of their services. Each is a file that only its user can read, in a folder that
//! the hosts share. Its publisher holds a lock on it, so one that a killed job has left is known.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use shrimpi_core::{Result, above_streams, digest, ensure, error, lock};

use super::family;
use crate::start::Process;

/// What this process has published, by path.
static PUBLISHED: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

/// The folder, and there the file of this job and those that it is related to by spawning. Others differ in
/// their extension.
fn place(process: &Process, service: &[u8]) -> (PathBuf, PathBuf) {
    let usual = || std::env::home_dir().unwrap_or_default().join(".cache/shrimpi/names");
    let folder = process.settings.names.clone().unwrap_or_else(usual);
    (folder.join(""), folder.join(format!("{:016x}.{}", digest(service), family(process))))
}

/// The port in the file, if its publisher lives.
fn read(path: &Path) -> Option<Vec<u8>> {
    if !lock(&PUBLISHED).contains_key(path) && File::open(path).ok()?.try_lock_shared().is_ok() {
        let _ = fs::remove_file(path);
        return None;
    }
    fs::read(path).ok()
}

/// Publishes `port` as that of `service`, until it is withdrawn or this process ends.
pub fn publish(process: &Process, service: &[u8], port: &[u8]) -> Result<()> {
    let (folder, path) = place(process, service);

    ensure!(read(&path).is_none(), Service, "\"{}\" has been published already", service.escape_ascii());
    let mut published = lock(&PUBLISHED);
    let write = || -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        // Where there are no locks, nobody can take it for a dead job's either.
        let _ = draft.as_file().try_lock();
        draft.write_all(port)?;
        draft.as_file().sync_data()?;
        Ok(draft.persist(&path)?)
    };
    let file = above_streams(write).map_err(|cause| {
        let folder = folder.display();
        error!(Service, "cannot publish in {folder}: {cause}; SHRIMPI_NAMES chooses another folder")
    })?;
    published.insert(path, file);
    Ok(())
}

/// The port of `service`: that of this job or a relative, or else that of any job of this user.
pub fn look_up(process: &Process, service: &[u8]) -> Result<Vec<u8>> {
    let (folder, path) = place(process, service);
    let others = || {
        let files = fs::read_dir(&folder).ok()?.flatten().map(|it| it.path());
        files.filter(|it| it.file_stem() == path.file_stem()).find_map(|it| read(&it))
    };
    read(&path).or_else(others).ok_or_else(|| {
        let (service, folder) = (service.escape_ascii(), folder.display());
        error!(Name, "no running job has published \"{service}\" in {folder}, which the hosts must share (SHRIMPI_NAMES)")
    })
}

/// Withdraws what this job or a relative has published.
pub fn withdraw(process: &Process, service: &[u8]) -> Result<()> {
    let (_, path) = place(process, service);
    let _file = lock(&PUBLISHED).remove(&path);
    fs::remove_file(path).map_err(|cause| {
        error!(Service, "\"{}\" is not published by this job: {cause}", service.escape_ascii())
    })
}

pub(super) fn withdraw_all() {
    std::mem::take(&mut *lock(&PUBLISHED)).keys().for_each(|path| _ = fs::remove_file(path));
}
