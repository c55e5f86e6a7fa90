//! The series and JSON of the other stuck objects.

use std::fmt;

use axum::routing::MethodRouter;
use http::StatusCode;
use jiff::Timestamp;
use serde::Serialize;

use crate::daemon::server::metrics::Families;
use crate::daemon::server::rendering;
use crate::diagnosis::objects::item::ObjectItem;
use crate::index::objects::ObjectSnapshot;
use crate::index::view::SharedView;

fn identity(item: &ObjectItem) -> [(&'static str, &str); 5] {
    let object = &item.object;
    [
        ("kind", object.kind.into()),
        ("namespace", &object.namespace),
        ("name", &object.name),
        ("uid", &object.uid),
        ("cause", item.cause.into()),
    ]
}

pub(super) fn encode(
    out: &mut Families,
    ObjectSnapshot { items, omitted, totals, .. }: &ObjectSnapshot,
) -> fmt::Result {
    let totals = totals.iter().map(|(kind, count)| ([("kind", <&str>::from(kind))], *count));
    out.gauges("stuck_objects", "Stuck objects of --kinds.", totals)?;
    out.gauges(
        "stuck_object_overdue_seconds",
        "Time since the object was deleted.",
        items.iter().filter_map(|(item, _)| Some((identity(item), item.overdue_seconds?))),
    )?;
    out.gauges(
        "stuck_object_stuck_pods",
        "Stuck pods among those that hold the object, if there are any.",
        items.iter().filter(|(_, pods)| *pods > 0).map(|(item, pods)| (identity(item), *pods)),
    )?;
    out.gauge("stuck_pod_exporter_omitted_objects", "Stuck objects beyond --max-pods.", Some(*omitted))
}

pub(super) fn json_route(view: SharedView) -> MethodRouter {
    #[derive(Serialize)]
    struct StuckObjects<'a> {
        synced: bool,
        unread_kinds: Vec<&'static str>,
        omitted: usize,
        /// Absent while nothing can be read, so that a script that ignores the status cannot read "nothing is stuck".
        #[serde(skip_serializing_if = "Option::is_none")]
        items: Option<Vec<&'a ObjectItem>>,
    }
    rendering::route("application/json", move |out| {
        let ObjectSnapshot { items, omitted, totals, unread } = ObjectSnapshot::take(&view.lock(), Timestamp::now());
        let blind = totals.is_empty() && !unread.is_empty();
        let answer = StuckObjects {
            synced: unread.is_empty(),
            unread_kinds: unread.iter().map(Into::into).collect(),
            omitted,
            items: (!blind).then(|| items.iter().map(|(item, _)| item).collect()),
        };
        serde_json::to_writer(out, &answer)?;
        Ok(if blind { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
    })
}
