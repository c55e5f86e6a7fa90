//! Writes the log on a thread of its own, so that a standard error that nobody reads stops nothing else.

use std::io::{BufWriter, stderr};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};

/// Holds a burst, and takes under 2 MiB when nobody reads. The default could take 40 MiB.
const QUEUE_LINES: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

pub(super) fn start() -> (NonBlocking, WorkerGuard) {
    let queue = NonBlockingBuilder::default().buffered_lines_limit(QUEUE_LINES);
    let (writer, guard) = queue.finish(BufWriter::new(stderr()));
    DROPPED.get_or_init(|| writer.error_counter());
    (writer, guard)
}

/// Gives the last lines a moment to get out.
pub(super) fn flush(guard: WorkerGuard) {
    // A guard that finds the queue full says so on standard output, which may be the same unread pipe.
    let (alive, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || drop((guard, alive)));
    _ = ended.recv_timeout(FLUSH_TIMEOUT);
}

pub(super) fn dropped() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}
