//! Waiting for conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(100);

/// Generous, for a busy machine. Tests that show a promised delay use [`within`].
const PATIENCE: u64 = 90;

/// Fails only if a check that *began* after the limit is false, so a slow check cannot fail a test.
#[track_caller]
pub fn within<T: Debug>(seconds: u64, mut observe: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let late = start.elapsed() > Duration::from_secs(seconds);
        let seen = observe();
        if accept(&seen) {
            return seen;
        }
        assert!(!late, "not as expected after {seconds} s: {:.6000}", format!("{seen:?}"));
        sleep(POLL);
    }
}

#[track_caller]
pub fn until<T: Debug>(observe: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    within(PATIENCE, observe, accept)
}

#[track_caller]
pub fn eventually(condition: impl FnMut() -> bool) {
    until(condition, |holds| *holds);
}

#[track_caller]
pub fn equal_within<T: Debug + PartialEq<U>, U>(seconds: u64, observe: impl FnMut() -> T, expected: U) {
    within(seconds, observe, |seen| *seen == expected);
}

#[track_caller]
pub fn equal<T: Debug + PartialEq<U>, U>(observe: impl FnMut() -> T, expected: U) {
    equal_within(PATIENCE, observe, expected);
}

/// For showing that something does not happen.
pub fn throughout(seconds: u64, mut check: impl FnMut()) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        check();
        sleep(POLL);
    }
}
