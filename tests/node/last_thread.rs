//! A workload that wedges as one does in a GPU driver's `close`: in its last thread, on the way out.
//!
//! The kernel leaves such a process out of `cgroup.procs`. `scripts/build-guest.sh` builds this on its own.

use std::ffi::c_long;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// Ends the calling thread alone, on x86-64.
const EXIT: c_long = 60;

fn main() {
    // The last close of a deleted file writes to its file system, which will be frozen by then.
    let _held = std::fs::File::create("/frozen/deleted").unwrap();
    std::fs::remove_file("/frozen/deleted").unwrap();
    std::thread::spawn(|| std::thread::sleep(std::time::Duration::MAX));
    // SAFETY: it does not return, and the other thread borrows nothing from this one.
    unsafe { syscall(EXIT, 0) };
}
