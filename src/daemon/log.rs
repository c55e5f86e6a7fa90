//! Writes the log on a thread of its own, so that a standard error that nobody reads stops nothing else.

use std::io::{self, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

const QUEUE_BYTES: usize = 64 << 10;
/// A burst waits this long for a reader that is merely slower. After that, lines are dropped until it reads again.
const TIMEOUT: Duration = Duration::from_millis(250);
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(1);

struct Queue {
    lines: Vec<u8>,
    writing: bool,
    stalled: bool,
    dropped: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), writing: false, stalled: false, dropped: 0 });
static CHANGED: Condvar = Condvar::new();

/// Each write is one whole line.
pub(super) struct Lines;

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn push(line: &[u8]) {
    let mut queue = QUEUE.lock();
    CHANGED.wait_while_for(&mut queue, |queue| !queue.stalled && queue.lines.len() >= QUEUE_BYTES, TIMEOUT);
    queue.stalled = queue.lines.len() >= QUEUE_BYTES;
    if queue.stalled {
        queue.dropped += 1;
    } else {
        queue.lines.extend_from_slice(line);
        CHANGED.notify_all();
    }
}

pub(super) fn start() {
    std::thread::spawn(|| {
        let mut queue = QUEUE.lock();
        loop {
            CHANGED.wait_while(&mut queue, |queue| queue.lines.is_empty());
            let lines = std::mem::take(&mut queue.lines);
            (queue.writing, queue.stalled) = (true, false);
            CHANGED.notify_all();
            if MutexGuard::unlocked(&mut queue, || io::stderr().write_all(&lines)).is_err() {
                queue.dropped += lines.split_inclusive(|byte| *byte == b'\n').count();
            }
            queue.writing = false;
            CHANGED.notify_all();
        }
    });
}

/// Gives the last lines a moment to get out.
pub(super) fn drain() {
    CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| queue.writing || !queue.lines.is_empty(), PATIENCE_AT_EXIT);
}

pub(super) fn dropped() -> usize {
    QUEUE.lock().dropped
}
