//! Objects other than pods that are stuck terminating.

pub(crate) mod kind;
