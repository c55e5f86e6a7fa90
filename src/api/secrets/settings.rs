//! Hides what is shaped like a setting or a credential, whoever it belongs to.

use std::sync::LazyLock;

use regex::Regex;

use super::REDACTED;

/// Their values name a component or an error, and are the evidence.
const SAFE_KEYS: [&str; 21] = [
    "Kind",
    "Resource",
    "addr",
    "code",
    "container",
    "device",
    "driver",
    "err",
    "errno",
    "error",
    "name",
    "namespace",
    "path",
    "pid",
    "pod",
    "reason",
    "state",
    "status",
    "timeout",
    "type",
    "vers",
];

/// A key with what joins it to its value.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\\*["'])?([\w.-]+)((?:\\*["'\]])?(?: = |=|: ?)| )"#).expect("the pattern is valid")
});

/// Whether the key says that a credential follows. A plain word before a colon or a space is only part of a sentence.
fn announces_a_credential(key: &str, sign: &str) -> bool {
    let name = key.to_ascii_lowercase();
    let is_prose = match sign {
        " " => !key.starts_with('-'),
        ": " => key.chars().all(|c| c.is_ascii_lowercase()) && key != "password",
        _ => false,
    };
    !is_prose && ["pass", "secret", "token", "key", "credential"].iter().any(|word| name.contains(word))
}

/// Each value in `line` that follows such a key.
pub(super) fn credentials(line: &str) -> impl Iterator<Item = &str> {
    KEY.captures_iter(line).filter(|found| announces_a_credential(&found[2], &found[3])).map(|found| {
        let rest = &line[found.get_match().end()..];
        &rest[value_in(rest, None)]
    })
}

/// `message` without the value of each `key=value`, of a credential's key, of a login in a URL, or of a bearer token.
///
/// `variables` are names from a pod's environment. None of them is safe, and their values may also follow a colon.
pub(super) fn masked(message: &str, variables: &[&str]) -> String {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(://)(?:[^/\s]+|[^/\s:]+:[^\d\s]\S*)(@)|\b((?:[Bb]earer|Basic) )[\w.~+/=-]{8,}")
            .expect("the pattern is valid")
    });

    let message = LOGIN.replace_all(message, format!("${{1}}${{3}}{REDACTED}${{2}}"));
    let (mut out, mut rest) = (String::new(), &*message);
    while let Some(found) = KEY.captures(rest) {
        let (start, key, sign) = (found.get_match().end(), &found[2], &found[3]);
        let is_secret = variables.contains(&key) && sign != " "
            || sign == "=" && !SAFE_KEYS.contains(&key)
            || announces_a_credential(key, sign)
            || ["token", "password"].contains(&key) && rest[start..].starts_with(['"', '\\']);
        let around_both = found.get(1).map(|quote| quote.as_str()).filter(|_| sign == "=");
        let value = if is_secret { value_in(&rest[start..], around_both) } else { 0..0 };
        out += &rest[..start + value.start];
        out += if value.is_empty() { "" } else { REDACTED };
        rest = &rest[start + value.end..];
    }
    out + rest
}

/// Where the value lies in `text`, which follows its key. `around_both` is a quote that opened before the key.
fn value_in(text: &str, around_both: Option<&str>) -> std::ops::Range<usize> {
    static END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\s|[,;&][\w.-]+=").expect("the pattern is valid"));
    let slashes = text.len() - text.trim_start_matches('\\').len();
    let own_quote = text[slashes..].starts_with(['"', '\'']).then(|| &text[..=slashes]);
    match (around_both, own_quote) {
        (Some(quote), _) => 0..closing(text, quote),
        (None, Some(quote)) => quote.len()..quote.len() + closing(&text[quote.len()..], quote),
        (None, None) => {
            let value = &text[..END.find(text).map_or(text.len(), |end| end.start())];
            let bare = value.trim_end_matches([',', ';', ':', '.', ')', ']', '"', '\'', '\\']);
            0..if REDACTED.strip_suffix(']') == Some(bare) { value.len().min(REDACTED.len()) } else { bare.len() }
        }
    }
}

/// Where `quote` comes again with no more escapes than it has itself, or the end.
fn closing(text: &str, quote: &str) -> usize {
    text.match_indices(quote).map(|(at, _)| at).find(|&at| !text[..at].ends_with('\\')).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_goes_whole_and_the_words_around_it_stay() {
        for (message, expected) in [
            (
                "-o vers=3.0,username=me,password=a,b;c //srv/x",
                "-o vers=3.0,username=[redacted],password=[redacted] //srv/x",
            ),
            ("[run --api-key=abc]: failed", "[run --api-key=[redacted]]: failed"),
            (r#"invalid variable "TOKEN=two words\n": bad"#, r#"invalid variable "TOKEN=[redacted]": bad"#),
            (r#"got \"K=a \\\"b\\\" c\" here"#, r#"got \"K=[redacted]\" here"#),
            (r#"secret="a b" next"#, r#"secret="[redacted]" next"#),
            (r#"token "abc" has expired"#, r#"token "[redacted]" has expired"#),
            ("secret='never closed", "secret='[redacted]"),
            ("https://me:pw@host/x?sig=1&se=2 x", "https://[redacted]@host/x?sig=[redacted]&se=[redacted] x"),
            ("Authorization: Bearer abc.def.ghi was refused", "Authorization: Bearer [redacted] was refused"),
            (r#"{"FROM_SECRET":"a b","other":"c"}"#, r#"{"FROM_SECRET":"[redacted]","other":"c"}"#),
            ("FROM_SECRET: abc is bad, and name=x", "FROM_SECRET: [redacted] is bad, and name=[redacted]"),
            (r#"err="login with pw=abc failed""#, r#"err="login with pw=[redacted] failed""#),
            (
                r#"code = Unknown desc = plugin type=\"calico\" failed"#,
                r#"code = Unknown desc = plugin type=\"calico\" failed"#,
            ),
            (
                r#"{"password":"x y"} map[token:x] o[key]=x"#,
                r#"{"password":"[redacted]"} map[token:[redacted]] o[key]=[redacted]"#,
            ),
            (
                "HF_TOKEN: x FROM_SECRET = x --api-key x",
                "HF_TOKEN: [redacted] FROM_SECRET = [redacted] --api-key [redacted]",
            ),
            ("bearer abcdefgh at https://me:p/w@host", "bearer [redacted] at https://[redacted]@host"),
            ("no token: secret \"a\" not found, status=32", "no token: secret \"a\" not found, status=32"),
            ("https://host:5000/image@sha256:ab", "https://host:5000/image@sha256:ab"),
            ("é=ü empty= end=", "é=[redacted] empty= end="),
        ] {
            let variables = ["FROM_SECRET", "name"];
            assert_eq!(masked(message, &variables), expected);
            assert_eq!(masked(expected, &variables), expected, "a dump is redacted again when it is read");
        }
    }
}
