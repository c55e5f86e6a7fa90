//! Keeps the agent answering if a read blocks after all. Nothing can interrupt such a read, so its thread is left behind.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(super) struct Watchdog {
    /// What each blocked thread was reading. That is not tried again until the thread returns.
    blocked: Mutex<HashMap<String, JoinHandle<()>>>,
}

impl Watchdog {
    pub fn run<T: Send + 'static>(
        &self,
        key: &str,
        timeout: Duration,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        {
            let mut blocked = self.blocked.lock();
            blocked.retain(|_, thread| !thread.is_finished());
            if blocked.contains_key(key) || timeout.is_zero() {
                return None;
            }
        }
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(sender.send(read()))).ok()?;
        let answer = receiver.recv_timeout(timeout).ok();
        if answer.is_some() {
            thread.join().ok()?;
        } else {
            self.blocked.lock().insert(key.into(), thread);
        }
        answer
    }
}
