//! What a thread waits for and holds open. Both reads take a lock that a process keeps while it is in `exec`.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use globset::GlobSet;

use super::kernel::text;
use super::processes::{MAX_NAME_BYTES, has_exited};

const MAX_DESCRIPTORS: usize = 100_000;
const MAX_DEVICES: usize = 4_000;

/// How much of one pod's limits has been used.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    descriptors: usize,
    devices: usize,
}

impl Room {
    pub fn gap(self) -> Option<String> {
        (self.descriptors > MAX_DESCRIPTORS || self.devices > MAX_DEVICES)
            .then(|| format!("more than {MAX_DESCRIPTORS} open files or {MAX_DEVICES} open devices"))
    }
}

pub(super) struct Details {
    pub wait_channel: Option<String>,
    pub devices: Option<BTreeSet<String>>,
    pub room: Room,
}

/// `thread` is its directory in `/proc`.
pub(super) fn of(thread: &Path, device_files: &GlobSet, mut room: Room) -> Details {
    let channel = std::fs::read_to_string(thread.join("wchan")).unwrap_or_default();
    // The kernel writes 0 for a task that runs, and to a reader that may not know.
    let wait_channel = Some(text(channel.trim(), MAX_NAME_BYTES)).filter(|channel| !matches!(&**channel, "" | "0"));
    Details { wait_channel, devices: devices(thread, device_files, &mut room).ok(), room }
}

/// Reads each link and never follows it, since its target may lie on a wedged mount.
fn devices(thread: &Path, device_files: &GlobSet, room: &mut Room) -> io::Result<BTreeSet<String>> {
    let mut devices = BTreeSet::new();
    for descriptor in std::fs::read_dir(thread.join("fd"))? {
        room.descriptors += 1;
        if room.gap().is_some() {
            break;
        }
        let target = match std::fs::read_link(descriptor?.path()) {
            Err(error) if has_exited(&error) => continue,
            target => target?,
        };
        let target = target.to_string_lossy();
        let path = target.trim_end_matches(" (deleted)");
        if device_files.is_match(path) && devices.insert(text(path, MAX_NAME_BYTES)) {
            room.devices += 1;
        }
    }
    Ok(devices)
}
