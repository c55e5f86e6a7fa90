//! Flag parsing that the programs share.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use globset::{Glob, GlobSet, GlobSetBuilder};
use strum::VariantArray;

use crate::diagnosis::objects::kind::ObjectKind;
use crate::text;

pub(crate) const DEFAULT_DRILL_NAMESPACE: &str = "stuck-pod-exporter";
pub(crate) const DEFAULT_THRESHOLD: &str = "2m";
pub(crate) const DEFAULT_OBJECT_THRESHOLD: &str = "10m";
/// Whole names, since the same vendors have resources that measure memory or time, such as `nvidia.com/gpumem`.
pub(crate) const DEFAULT_GPU_RESOURCES: &str = "nvidia.com/gpu,nvidia.com/gpu.shared,nvidia.com/pgpu,nvidia.com/mig-*,\
    amd.com/gpu,amd.com/?px_nps*,gpu.intel.com/i915,gpu.intel.com/xe,habana.ai/gaudi,aws.amazon.com/neuron,\
    aws.amazon.com/neuroncore,aws.amazon.com/neurondevice,google.com/tpu,cloud-tpus.google.com/*";
pub(crate) const DEFAULT_GPU_DRIVERS: &str = "gpu.nvidia.com,gpu.amd.com,gpu.intel.com";

/// Parses the command line, or exits with status 2 and one line that names the mistake.
pub(crate) fn parse<T: clap::Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
            error.exit()
        }
        let rendered = error.to_string();
        let lines = rendered.lines().map(str::trim).filter(|line| !line.is_empty());
        let problem: Vec<&str> =
            lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more")).collect();
        eprintln!("{} (see --help)", text::printable(&problem.join(" ")));
        std::process::exit(2)
    })
}

/// Prints a fatal error as one line.
pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    eprint!("{}", error_line(error));
    ExitCode::FAILURE
}

pub(crate) fn error_line(error: &anyhow::Error) -> String {
    format!("error: {}\n", text::printable(&format!("{error:#}")))
}

/// The words of a command line for those of `(name, value, default)` whose value is not the default.
pub(crate) fn spell_changed<'a>(flags: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>) -> Vec<String> {
    let changed = flags.into_iter().filter(|(_, value, default)| value != default);
    changed.flat_map(|(name, value, _)| [format!("--{name}"), value.into()]).collect()
}

/// Parses a variant by its name, for the enums of the pure folders, which know nothing of clap.
pub(crate) fn variant<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Copy + Into<&'static str> + Send + Sync,
{
    PossibleValuesParser::new(T::VARIANTS.iter().map(|&variant| variant.into())).try_map(|name| {
        T::VARIANTS.iter().copied().find(|&variant| name.eq_ignore_ascii_case(variant.into())).ok_or("unknown value")
    })
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 365);
    let text = text.trim();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // To humantime `2M` is two months, which would silence every alert of someone who meant minutes.
        Err(_) if text.contains('M') => return Err("M is ambiguous: write minutes as m".into()),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    match parsed {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err("the longest duration is 365 days".into()),
        None => Err("expected a duration such as 90s, 2m or 1h30m, or a number of seconds".into()),
    }
}

/// The entries of a comma-separated list, without blanks or repeats.
pub(crate) fn entries(text: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty() && seen.insert(*entry)).map(Into::into).collect()
}

pub(crate) fn object_kinds(text: &str) -> Result<Vec<ObjectKind>, String> {
    let mut kinds = BTreeSet::new();
    for word in entries(&text.to_lowercase()) {
        match (&*word, ObjectKind::parse(&word)) {
            ("all", _) => kinds.extend(ObjectKind::VARIANTS),
            ("none", _) => {}
            (_, Some(kind)) => drop(kinds.insert(kind)),
            (_, None) => {
                return Err(format!(
                    "{word:?} is none of namespaces, nodes, persistentvolumeclaims, persistentvolumes, \
                     volumeattachments, resourceclaims and all"
                ));
            }
        }
    }
    Ok(kinds.into_iter().collect())
}

pub(crate) fn globs(text: &str) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in entries(text) {
        if pattern.contains(char::is_whitespace) {
            return Err(format!("{pattern:?} holds a space: separate the entries with commas"));
        }
        set.add(Glob::new(&pattern).map_err(|error| error.to_string())?);
    }
    set.build().map_err(|error| error.to_string())
}

pub(crate) fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    if crate::api::resource::is_object_name(name) && name.len() <= 63 && !name.contains('.') {
        Ok(name.into())
    } else {
        Err(format!("{name:?} is not a namespace name: use lower-case letters, digits and '-', with no wildcard"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, seconds) in
            [("90s", 90), ("2m", 120), ("1h30m", 5400), ("120", 120), (" 2m\n", 120), ("1h 30m", 5400), ("0", 0)]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "-5", "soon", "2M", "NaN", "1e30", "400d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn lists_drop_blanks_and_repeats() {
        assert_eq!(entries(" a, b ,,a,"), ["a", "b"]);
    }
}
