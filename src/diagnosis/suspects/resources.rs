//! Suspects among what the kubelet sets up for a pod and has to take down again: images, volumes and claims.

use super::clues::{PodEvent, VolumeClue};
use super::{Case, Component, Strength, Suspect};
use crate::diagnosis::facts::Phase;

const PULL_ERRORS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "ImageInspectError",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
const MOUNT_FAILURES: [&str; 3] = ["FailedMount", "FailedAttachVolume", "FailedMapVolume"];
const UNMOUNT_FAILURES: [&str; 3] = ["FailedUnMount", "FailedUnmapDevice", "FailedDetachVolume"];
/// The kubelet gets to these only once the pod's volumes and claims are ready.
const PAST_SET_UP: [&str; 4] = ["Pulling", "Pulled", "Created", "Started"];
const LEFT_AFTER_THE_END: &str =
    "The containers have ended, as far as the kubelet can tell, yet it has not finished its clean-up.";

pub(super) fn image_pull(case: &Case) -> Option<Suspect> {
    let (events, containers) = (&case.clues.events, &case.clues.containers);
    let finishes = |pulled: &PodEvent, pulling: &PodEvent| {
        let differ = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        pulled.reason == "Pulled"
            && pulled.second >= pulling.second
            && !differ(&pulled.container, &pulling.container)
            && !differ(quoted_image(&pulled.raw), quoted_image(&pulling.raw))
    };
    // Events get lost and expire, so a `Pulling` says nothing once every container has started.
    let is_starting = case.pod.phase == Phase::Pending || containers.iter().any(|one| !one.waiting_reason.is_empty());
    let is_open = |event: &&PodEvent| {
        is_starting && event.reason == "Pulling" && !events.iter().any(|other| finishes(other, event))
    };
    let failing = containers.iter().find(|container| PULL_ERRORS.contains(&&*container.waiting_reason));
    let pulling = events.iter().rfind(is_open);
    let evidence = match (failing, pulling) {
        (Some(one), _) => format!("Container {} waits with {} for image {}.", one.name, one.waiting_reason, one.image),
        (None, Some(event)) => {
            let waiting = containers.iter().filter(|one| !one.running).map(|one| &*one.image);
            let named = Some(quoted_image(&event.message)).filter(|image| !image.is_empty());
            let image = named.map_or_else(|| waiting.collect::<Vec<_>>().join(", "), Into::into);
            format!("The pull of image {image} began, and no event says that it ended.")
        }
        (None, None) => return None,
    };
    let strength = pulling.map_or(Strength::State, |event| Strength::Event(event.second));
    let advice = "Deletion does not cancel a pull. Wait for it, and check the image registry if it does not end.";
    Some(with_events(case, Suspect::new(Component::ImagePull, strength, evidence, advice)))
}

/// The kubelet writes `Pulling image "NAME"` and `Successfully pulled image "NAME" in ...`.
fn quoted_image(message: &str) -> &str {
    message.split('"').nth(1).unwrap_or_default()
}

pub(super) fn volume(case: &Case) -> Option<Suspect> {
    let all = &case.clues.volumes;
    let failure = case.latest_event(&UNMOUNT_FAILURES).or(open_failure(case, &MOUNT_FAILURES));
    let (strength, sign) = sign(case, failure, !all.is_empty())?;
    let is_named = |volume: &&VolumeClue| {
        let words = || failure.iter().flat_map(|event| event.raw.split(['"', '[', ']', ' ', ',']));
        [Some(&volume.name), volume.claim.as_ref(), volume.persistent_volume.as_ref()]
            .into_iter()
            .any(|name| name.is_some_and(|name| words().any(|word| word == name)))
    };
    // A failure that names another volume, such as a ConfigMap, says nothing against these.
    let names_one = failure.is_some_and(|event| event.raw.contains("volume \""));
    let mut volumes: Vec<&VolumeClue> = all.iter().filter(is_named).collect();
    if volumes.is_empty() && !names_one {
        volumes.extend(all);
    }
    volumes.sort_by_key(|volume| volume.driver_on_node != Some(false));
    let absent =
        volumes.first().filter(|one| one.driver_on_node == Some(false)).and_then(|one| one.csi_driver.as_ref());
    let advice = match absent {
        Some(driver) => format!("Bring the node plugin of {driver} back to {}.", case.node_name()),
        None if failure.is_some_and(names_a_missing_object) => {
            "Create the Secret or ConfigMap that the event names; an empty one will do for the deletion.".into()
        }
        None if failure.is_some() => "Repair the volume, its driver or its server.".into(),
        None if volumes.iter().any(|one| one.may_hold_a_mount) => {
            format!("On {}, unmount what is left in /var/lib/kubelet/pods/{}.", case.node_name(), case.pod.uid)
        }
        None => "Look for UnmountVolume in the kubelet's log, and repair the volume's driver or server.".into(),
    };
    let evidence: Vec<String> = volumes.iter().map(|volume| describe(volume)).chain([sign]).collect();
    let strength = if absent.is_some() { strength.max(Strength::State) } else { strength };
    let suspect =
        Suspect::new(Component::Volume, strength, evidence.join(" "), advice + " The kubelet retries by itself.");
    Some(match failure {
        Some(_) => with_events(case, suspect),
        None if volumes.iter().all(|one| one.nfs_server.is_some()) => suspect,
        None => with_pods_on_node(case, suspect),
    })
}

fn names_a_missing_object(event: &PodEvent) -> bool {
    [": secret \"", ": configmap \""].iter().any(|words| event.raw.contains(words)) && event.raw.ends_with("not found")
}

fn describe(volume: &VolumeClue) -> String {
    let claim = volume.claim.as_ref().map(|claim| format!(" (claim {claim})")).unwrap_or_default();
    let backing = match (&volume.csi_driver, &volume.nfs_server, volume.driver_on_node) {
        (Some(driver), _, Some(true)) => format!("uses the CSI driver {driver}, which is registered on the node"),
        (Some(driver), _, Some(false)) => format!("uses the CSI driver {driver}, which is NOT registered on the node"),
        (Some(driver), _, None) => format!("uses the CSI driver {driver}; whether that is on the node is unknown"),
        (None, Some(server), _) => format!("is NFS from {server}"),
        _ if volume.may_hold_a_mount => "has Bidirectional propagation, so a mount in it outlives its container".into(),
        (None, None, _) => "has an unknown driver".into(),
    };
    format!("Volume {}{claim} {backing}.", volume.name)
}

pub(super) fn device_claim(case: &Case) -> Option<Suspect> {
    let failure = open_failure(case, &["FailedPrepareDynamicResources"]);
    let (strength, sign) = sign(case, failure, !case.pod.claims.is_empty())?;
    let names: Vec<&str> = case.pod.claims.iter().map(|claim| &*claim.name).filter(|name| !name.is_empty()).collect();
    let or_unknown = |list: String| if list.is_empty() { "unknown".into() } else { list };
    let (claims, drivers) = (or_unknown(names.join(", ")), or_unknown(case.clues.claim_drivers.join(", ")));
    let suspect = Suspect::new(
        Component::DeviceClaim,
        strength,
        format!("The pod has device claims ({claims}; driver {drivers}). {sign}"),
        format!("Check the driver's kubelet plugin on {}. The kubelet retries by itself.", case.node_name()),
    );
    Some(with_pods_on_node(case, suspect))
}

/// The latest such failure, unless the start has got past it since.
fn open_failure<'a>(case: &'a Case, reasons: &[&str]) -> Option<&'a PodEvent> {
    let progress = case.latest_event(&PAST_SET_UP);
    let has_started = case.pod.containers.work_running || case.pod.phase == Phase::Running;
    case.latest_event(reasons)
        .filter(|failure| !has_started && progress.is_none_or(|progress| progress.second <= failure.second))
}

/// What points at a volume or a claim: a failure, or else that the pod has one when something is left of it.
fn sign(case: &Case, failure: Option<&PodEvent>, has_one: bool) -> Option<(Strength, String)> {
    let guess = || (has_one && case.is_cleaning_up()).then(|| (Strength::Spec, LEFT_AFTER_THE_END.into()));
    failure.map(|event| (Strength::Event(event.second), event.quoted())).or_else(guess)
}

pub(super) fn with_pods_on_node(case: &Case, suspect: Suspect) -> Suspect {
    suspect.look(&["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={}", case.node_name())])
}

pub(super) fn with_events(case: &Case, suspect: Suspect) -> Suspect {
    suspect.look(&["get", "events", "--field-selector", &format!("involvedObject.uid={}", case.pod.uid)])
}
