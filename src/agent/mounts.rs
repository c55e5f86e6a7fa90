//! Finds pods' volumes in the host's mount table, without touching a mount.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::kernel::text;
use crate::diagnosis::node_report::Mount;

pub(super) const MAX_MOUNTS: usize = 250;
const MAX_PATH_BYTES: usize = 512;

/// The mounts of each of `ids`, and one more than the limit where that is exceeded.
pub(super) fn of(proc_root: &Path, ids: &HashSet<String>) -> io::Result<HashMap<String, Vec<Mount>>> {
    let mut found: HashMap<String, Vec<Mount>> = HashMap::new();
    for line in BufReader::new(File::open(proc_root.join("1/mountinfo"))?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split(' ');
        let path = fields.nth(4).unwrap_or_default();
        // The kubelet's directory can be anywhere, and a block volume is mounted outside the pod's.
        let Some(id) = path.split('/').find_map(|part| ids.get(part)) else { continue };
        let filesystem = fields.skip_while(|field| *field != "-").nth(1).unwrap_or_default();
        let mounts = found.entry(id.clone()).or_default();
        if mounts.len() <= MAX_MOUNTS {
            mounts.push(Mount { path: text(&unescape(path), MAX_PATH_BYTES), filesystem: text(filesystem, 64) });
        }
    }
    Ok(found)
}

fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", "\\")
}
