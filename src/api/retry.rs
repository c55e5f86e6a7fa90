//! Which failed requests a command sends again. The long-running programs pace their own retries.

use std::time::Duration;

use http::Method;

use super::error::ApiError;

/// As many as kubectl makes.
const INVITED_RETRIES: u32 = 10;
const UNINVITED_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// How long to wait before the next try, or `None` to give up. `retries` were made already.
///
/// kubectl repeats any request after a 429 or 5xx that has `Retry-After`. Without that header, a write that ended in a
/// 5xx may have been carried out, so only reads and throttled writes are repeated.
pub(super) fn pause(method: &Method, error: &ApiError, retries: u32) -> Option<Duration> {
    let ApiError::Status { code: code @ (429 | 500..), retry_after, .. } = error else { return None };
    match retry_after {
        Some(asked) => (retries < INVITED_RETRIES).then_some(*asked),
        None if method.is_safe() || *code == 429 => (retries < UNINVITED_RETRIES).then(|| FIRST_PAUSE * (1 << retries)),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_repeated_if_the_server_invites_it_or_it_cannot_have_changed_anything() {
        for (method, code, retry_after, expected_millis) in [
            (Method::GET, 429, Some(2), vec![2000; 10]),
            (Method::DELETE, 503, Some(1), vec![1000; 10]),
            (Method::GET, 502, None, vec![250, 500, 1000]),
            (Method::PATCH, 429, None, vec![250, 500, 1000]),
            (Method::PATCH, 500, None, vec![]),
            (Method::GET, 403, Some(1), vec![]),
        ] {
            let (reason, message) = Default::default();
            let error = ApiError::Status { code, reason, message, retry_after: retry_after.map(Duration::from_secs) };
            let pauses = (0..).map_while(|retries| pause(&method, &error, retries));
            assert_eq!(pauses.map(|pause| pause.as_millis()).collect::<Vec<_>>(), expected_millis, "{method} {code}");
        }
    }
}
