//! Objects other than pods that are stuck terminating.

pub(crate) mod cause;
pub(crate) mod chain;
pub(crate) mod facts;
pub(crate) mod finalizers;
pub(crate) mod item;
pub(crate) mod kind;
