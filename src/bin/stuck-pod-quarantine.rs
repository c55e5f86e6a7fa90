fn main() -> std::process::ExitCode {
    stuck_pod_exporter::run_quarantine()
}
