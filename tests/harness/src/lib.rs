//! A real control plane on loopback, for the tests, the demo and the benchmark.
//!
//! Every program starts with an empty environment, so nothing can fall back to an ambient cluster.
//! Everything panics on failure.

pub mod cases;
pub mod certificates;
pub mod daemon;
pub mod demo;
pub mod http;
pub mod kubelet;
pub mod load;
pub mod machine;
pub mod metrics;
pub mod objects;
pub mod plane;
mod pool;
pub mod process;
pub mod prometheus;
pub mod proxy;
pub mod script;
pub mod servers;
pub mod tunnel;
pub mod wait;
