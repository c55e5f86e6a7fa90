//! Recording stand-ins for `iris` and `cwic`, which cannot run here.

use std::os::unix::fs::PermissionsExt;

use harness::plane::Plane;

/// Installs a program that records its arguments and then runs `script`, in which `kubectl` reaches the plane.
pub fn install(plane: &Plane, name: &str, script: &str) {
    let (calls, kubeconfig) = (plane.path("calls"), plane.kubeconfig.display());
    let text = format!(
        "#!/bin/sh\nprintf '%s\\0' {name} \"$@\" END >>{}\nGIVEN_KUBECONFIG=$KUBECONFIG\nexport KUBECONFIG={kubeconfig}\n{script}\n",
        calls.display()
    );
    std::fs::set_permissions(plane.write_file(name, text), std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// `iris`, and a `cwic` whose reboot gives the node the boot ID `boot-2`.
pub fn install_working(plane: &Plane) {
    install(plane, "iris", "");
    let patch = r#"'{"status":{"nodeInfo":{"bootID":"boot-2"}}}'"#;
    install(
        plane,
        "cwic",
        &format!(
            "for node; do :; done\n[ \"$2\" != reboot ] || kubectl patch node \"$node\" --subresource=status -p {patch}"
        ),
    );
}

/// Every call so far, in order.
pub fn calls(plane: &Plane) -> Vec<Vec<String>> {
    let log = std::fs::read_to_string(plane.path("calls")).unwrap_or_default();
    log.split_terminator("\0END\0").map(|call| call.split('\0').map(Into::into).collect()).collect()
}

pub fn lines(plane: &Plane) -> Vec<String> {
    calls(plane).iter().map(|call| call.join(" ")).collect()
}
