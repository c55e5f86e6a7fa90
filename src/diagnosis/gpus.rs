//! Counting a pod's GPUs as the scheduler does.

use std::collections::BTreeMap;

/// KAI and Run:ai hand out parts of GPUs by these, and such a pod asks for no resource.
pub(crate) const SHARE_ANNOTATIONS: [&str; 3] = ["gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"];

/// How many GPUs a pod has a part of.
pub(crate) fn shared(annotations: &BTreeMap<String, String>) -> u32 {
    let [fraction, memory, devices] = SHARE_ANNOTATIONS.map(|key| annotations.get(key).map(|value| value.trim()));
    let is_asked = |amount: &str| amount.parse::<f64>().is_ok_and(|amount| amount > 0.0);
    let count = devices.and_then(|count| count.parse().ok()).unwrap_or(1).max(1);
    if fraction.into_iter().chain(memory).any(is_asked) { count } else { 0 }
}

/// One container's demand for one resource: the larger of its request and its limit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Demand {
    Regular(u32),
    /// A restartable init container, which keeps running beside everything that starts after it.
    Sidecar(u32),
    Init(u32),
}

/// Sums the pod's demand over resources. Each resource's init containers must be in spec order.
pub(crate) fn count<'a>(demands: impl IntoIterator<Item = (&'a str, Demand)>) -> u32 {
    #[derive(Default)]
    struct ResourceDemand {
        regular: u32,
        sidecars: u32,
        init_peak: u32,
    }
    let mut totals: BTreeMap<&str, ResourceDemand> = BTreeMap::new();
    for (resource, demand) in demands {
        let total = totals.entry(resource).or_default();
        match demand {
            Demand::Regular(gpus) => total.regular = total.regular.saturating_add(gpus),
            Demand::Sidecar(gpus) => total.sidecars = total.sidecars.saturating_add(gpus),
            Demand::Init(gpus) => total.init_peak = total.init_peak.max(total.sidecars.saturating_add(gpus)),
        }
    }
    totals.values().map(|t| t.regular.saturating_add(t.sidecars).max(t.init_peak)).fold(0, u32::saturating_add)
}

/// A Kubernetes quantity as a device count: rounded up, saturating, and 0 if it is negative or no quantity.
pub(crate) fn parse_quantity(text: &str) -> u32 {
    let text = text.trim();
    let (number, suffix) =
        text.split_at(text.find(|c| !matches!(c, '0'..='9' | '.' | '+' | '-')).unwrap_or(text.len()));
    let decimal = |exponent: &str| format!("{number}e{exponent}").parse::<f64>();
    let binary = |power: i32| number.parse::<f64>().map(|value| value * 1024_f64.powi(power));
    let value = match suffix {
        "n" => decimal("-9"),
        "u" => decimal("-6"),
        "m" => decimal("-3"),
        "k" => decimal("3"),
        "M" => decimal("6"),
        "G" => decimal("9"),
        "T" => decimal("12"),
        "P" => decimal("15"),
        "E" => decimal("18"),
        "Ki" => binary(1),
        "Mi" => binary(2),
        "Gi" => binary(3),
        "Ti" => binary(4),
        "Pi" => binary(5),
        "Ei" => binary(6),
        "" => decimal("0"),
        _ => decimal(suffix.strip_prefix(['e', 'E']).unwrap_or("no exponent")),
    };
    value.map_or(0, |value| value.ceil() as u32)
}

#[cfg(test)]
mod tests {
    use super::Demand::{Init, Regular, Sidecar};
    use super::*;

    #[test]
    fn init_containers_count_as_the_scheduler_counts_them() {
        for (demands, expected) in [
            (&[Regular(4), Regular(4)][..], 8),
            (&[Init(8), Regular(1)], 8),
            (&[Init(1), Init(2), Regular(4)], 4),
            (&[Sidecar(1), Regular(4)], 5),
            (&[Sidecar(1), Init(8), Regular(1)], 9),
            (&[Init(8), Sidecar(1), Regular(1)], 8),
            (&[Regular(u32::MAX), Regular(1)], u32::MAX),
        ] {
            assert_eq!(count(demands.iter().map(|demand| ("gpu", *demand))), expected, "{demands:?}");
        }
    }

    #[test]
    fn each_resource_has_its_own_peak() {
        assert_eq!(count([("a", Init(2)), ("b", Regular(3))]), 5);
    }

    #[test]
    fn quantities_round_up_and_saturate() {
        let good = [("8", 8), ("8000m", 8), ("1500m", 2), ("1k", 1000), ("1Ki", 1024), ("2e1", 20), ("+1.0", 1)];
        let extreme =
            [("9E", u32::MAX), ("1e999999", u32::MAX), ("-1", 0), ("", 0), ("eight", 0), ("NaN", 0), ("8 GPUs", 0)];
        let small = [("3000000000n", 3), ("3000000u", 3), ("1M", 1_000_000), ("1G", 1_000_000_000), ("1Mi", 1 << 20)];
        let large = ["1T", "1P", "4Gi", "1Ti", "1Pi", "1Ei"].map(|text| (text, u32::MAX));
        for (text, expected) in good.into_iter().chain(extreme).chain(small).chain(large) {
            assert_eq!(parse_quantity(text), expected, "{text}");
        }
    }
}
