//! Serves `docs/runbook.md`, so that the page, the dashboard and the alerts have something to link to.

use askama::Template;
use axum::routing::MethodRouter;
use http::StatusCode;
use pulldown_cmark::{Event, Options, Parser, Tag, html};

use crate::daemon::server::rendering;

const MARKDOWN: &str = include_str!("../../docs/runbook.md");

#[derive(Template)]
#[template(path = "runbook.html")]
struct Page {
    body: String,
}

pub(super) fn route() -> MethodRouter {
    rendering::route("text/html; charset=utf-8", |out| Page { body: body() }.write_into(out).map(|()| StatusCode::OK))
}

/// Headings get the anchors that Git hosts give them, so one link works on both.
fn body() -> String {
    let events = Parser::new_ext(MARKDOWN, Options::ENABLE_TABLES).into_offset_iter().map(|(mut event, range)| {
        if let Event::Start(Tag::Heading { id, .. }) = &mut event {
            *id =
                Some(MARKDOWN[range].trim_matches(['#', '`', ' ', '\n', '\r']).to_lowercase().replace(' ', "-").into());
        }
        event
    });
    let mut body = String::new();
    html::push_html(&mut body, events);
    body
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use crate::diagnosis::cause::Cause;
    use crate::diagnosis::classification::Classification;

    #[test]
    fn every_classification_and_cause_has_a_full_section() {
        let body = super::body();
        let classes = Classification::VARIANTS.iter().map(ToString::to_string);
        for name in classes.chain(Cause::VARIANTS.iter().map(ToString::to_string)) {
            let section = body.split_once(&format!("id=\"{name}\"")).expect(&name).1.split("<h").next().unwrap();
            assert!(["Confirm", "Do:", "Do not"].iter().all(|part| section.contains(part)), "{name}");
        }
    }
}
