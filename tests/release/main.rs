//! What `make dist` wrote, as a platform team would use it. `make test-release` prepares and runs this.

mod image;
mod upgrade;

use std::path::PathBuf;

use harness::process::repository;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn dist(file: &str) -> PathBuf {
    repository("target/dist").join(file)
}
