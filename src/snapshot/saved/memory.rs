//! Estimates the memory that saved objects will take, so that an input is refused before it exhausts the machine.
//!
//! A limit on bytes is not enough: decoded, the 8 bytes of `{"a":0},` take 700.

use std::cell::Cell;

use crate::api::wire::MAX_OBJECT_BYTES;

/// Each costs memory beyond its text.
const MAX_OBJECTS: usize = 1_000_000;
const TOO_MANY: &str = "there are over a million objects; save one namespace, or use kubectl stuck dump";
/// Admits the densest object that fits in etcd's 1.5 MiB, and leaves the program within 512 MiB.
const MAX_BYTES: usize = 416 << 20;
/// What `serde_json` allocates for a map with its first key.
const MAP_BYTES: usize = 660;
const MEMBER_BYTES: usize = 100;
/// An entry of a list becomes a struct, however short it is.
const ENTRY_BYTES: usize = 260;
/// In k8s-openapi's types, that is this large for a volume or a container.
const LARGE_ENTRY_BYTES: usize = 2500;
/// Few objects of a cluster are ever decoded, so one of ordinary size and density counts only with its text.
const ORDINARY_BYTES: usize = 512 << 10;
const ORDINARY_GROWTH: usize = 16;
/// The YAML parser holds the whole of a `<<` value or a complex key, at about 500 bytes for each of these.
const YAML_INDICATORS: &[u8] = b",:-?[{";
const MAX_PENDING_INDICATORS: usize = 600_000;

const TOO_LONG: &str = "an object is larger than 32 MiB, which Kubernetes cannot store";
const TOO_DENSE: &str = "an object has more fields and list entries than Kubernetes can store";
const TOO_MUCH: &str = "the objects would take over 512 MiB of memory; save one namespace, or use kubectl stuck dump";

/// What decoding one object takes, in bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    /// While it is being decoded.
    transient: usize,
    /// For as long as it stays decoded.
    lasting: usize,
}

impl Estimate {
    pub fn add_map(&mut self) {
        self.transient += MAP_BYTES;
    }

    pub fn add_member(&mut self) {
        self.lasting += MEMBER_BYTES;
    }

    /// For each entry of the list that is the value of `key`.
    pub fn of_entry(key: &str) -> Self {
        match key {
            "volumes" | "containers" | "initContainers" | "ephemeralContainers" | "volumeClaimTemplates" => {
                Self { transient: LARGE_ENTRY_BYTES - ENTRY_BYTES, lasting: ENTRY_BYTES }
            }
            // A dump of version 1 has millions of numbers there, and they stay numbers.
            "list" => Self { transient: size_of::<serde_json::Value>(), lasting: 0 },
            _ => Self { transient: 0, lasting: ENTRY_BYTES },
        }
    }

    pub fn add(&mut self, other: Self) {
        self.transient += other.transient;
        self.lasting += other.lasting;
    }

    /// Whether an API server can have stored the object. `length` is that of its compact JSON.
    pub fn check(self, length: usize) -> Result<(), &'static str> {
        if length > MAX_OBJECT_BYTES {
            refuse(TOO_LONG)
        } else if length + self.transient + self.lasting > MAX_BYTES {
            refuse(TOO_DENSE)
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    objects: usize,
    lasting: usize,
    /// Objects are decoded one at a time.
    largest_transient: usize,
}

/// What a parser has read since it last gave a value.
#[derive(Clone, Copy, Default)]
struct Pending {
    bytes: usize,
    indicators: usize,
    refusal: Option<&'static str>,
}

// The YAML parser's stream of documents takes no `DeserializeSeed`, so there is no way to pass these in.
thread_local! {
    static TOTAL: Cell<Total> = Cell::default();
    static PENDING: Cell<Pending> = Cell::default();
}

/// Forgets the objects of earlier inputs.
pub(super) fn reset() {
    TOTAL.take();
}

/// Counts an object that is kept as `length` bytes of JSON. One that is refused does not count.
pub(super) fn reserve(estimate: Estimate, length: usize) -> Result<(), &'static str> {
    let ordinary = ORDINARY_BYTES.min(length * ORDINARY_GROWTH);
    let mut total = TOTAL.get();
    total.objects += 1;
    total.lasting += length + estimate.lasting.saturating_sub(ordinary);
    total.largest_transient = total.largest_transient.max(estimate.transient);
    if total.objects > MAX_OBJECTS {
        refuse(TOO_MANY)
    } else if total.lasting + total.largest_transient > MAX_BYTES {
        refuse(TOO_MUCH)
    } else {
        TOTAL.set(total);
        Ok(())
    }
}

/// Counts text on its way to a parser, which would otherwise buffer a value of any size.
pub(super) fn add_pending(text: &[u8], is_yaml: bool) -> Result<(), &'static str> {
    let mut pending = PENDING.get();
    pending.bytes += text.len();
    if is_yaml {
        pending.indicators += text.iter().filter(|byte| YAML_INDICATORS.contains(byte)).count();
    }
    PENDING.set(pending);
    if let Some(why) = pending.refusal {
        Err(why)
    } else if pending.bytes > MAX_OBJECT_BYTES {
        Err(TOO_LONG)
    } else if pending.indicators > MAX_PENDING_INDICATORS {
        Err("one YAML value is too large to read; save with -o json")
    } else {
        Ok(())
    }
}

/// After an error the YAML parser reads on to the end of its document, so the text must end too, for the same reason.
fn refuse(why: &'static str) -> Result<(), &'static str> {
    PENDING.set(Pending { refusal: Some(why), ..PENDING.get() });
    Err(why)
}

pub(super) fn clear_pending() {
    PENDING.take();
}
