//! Finds pods' volumes in the host's mount table, without touching a mount.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::kernel::text;
use crate::diagnosis::node_report::Mount;

pub(super) const MAX_MOUNTS: usize = 250;
const TOKEN: &str = "/secrets/kubernetes.io/serviceaccount";
const MAX_PATH_BYTES: usize = 512;

/// The mounts of each of `ids`, and one more than the limit where that is exceeded.
pub(super) fn of(proc_root: &Path, ids: &HashSet<String>) -> io::Result<HashMap<String, Vec<Mount>>> {
    let mut found: HashMap<String, Vec<Mount>> = HashMap::new();
    let mut has_volumes = false;
    for line in BufReader::new(File::open(proc_root.join("1/mountinfo"))?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split(' ');
        let path = fields.nth(4).unwrap_or_default();
        has_volumes |= path.contains("/volumes/kubernetes.io~");
        // The kubelet's directory can be anywhere, and a block volume is mounted outside the pod's.
        let Some(id) = path.split('/').find_map(|part| ids.get(part)) else { continue };
        let filesystem = fields.skip_while(|field| *field != "-").nth(1).unwrap_or_default();
        let mounts = found.entry(id.clone()).or_default();
        if mounts.len() <= MAX_MOUNTS {
            mounts.push(Mount { path: text(&unescape(path), MAX_PATH_BYTES), filesystem: text(filesystem, 64) });
        }
    }
    // The agent's own token is a pod's volume, so a table without any is not the kubelet's.
    let runs_in_a_pod = || {
        std::fs::read(proc_root.join("self/mountinfo"))
            .is_ok_and(|table| String::from_utf8_lossy(&table).contains(TOKEN))
    };
    if !has_volumes && runs_in_a_pod() {
        return Err(io::Error::other("the kubelet has a mount namespace of its own"));
    }
    Ok(found)
}

fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", "\\")
}

#[cfg(test)]
mod tests {
    use harness::machine::Machine;

    use super::*;

    #[test]
    fn a_table_without_even_the_agents_own_token_shows_no_absence() {
        let machine = Machine::default();
        machine.write("proc/self/mountinfo", format!("9 1 0:9 / /run{TOKEN} ro - tmpfs tmpfs rw\n"));
        assert!(of(&machine.path("proc"), &HashSet::new()).is_err());
        machine.mount("agent", "token");
        assert!(of(&machine.path("proc"), &HashSet::new()).is_ok());
    }
}
