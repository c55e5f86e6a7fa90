//! Serves `docs/runbook.md`, so that the page, the dashboard and the alerts have something to link to.

use askama::Template;
use axum::routing::MethodRouter;
use http::StatusCode;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, html};

use super::filter::Filter;
use crate::daemon::server::rendering;

const MARKDOWN: &str = include_str!("../../docs/runbook.md");

#[derive(Template)]
#[template(path = "runbook.html")]
struct Page {
    headings: Vec<Heading>,
    body: String,
    /// The search of the status page that led here.
    query: String,
}

struct Heading {
    title: &'static str,
    anchor: String,
    is_part: bool,
}

pub(super) fn route() -> MethodRouter {
    rendering::route_by_query("text/html; charset=utf-8", |query, out| {
        Page { query: Filter::parse(query).query(), ..page() }.write_into(out).map(|()| StatusCode::OK)
    })
}

/// Headings get the anchors that Git hosts give them, so one link works on both.
fn page() -> Page {
    let mut headings = Vec::new();
    let events = Parser::new_ext(MARKDOWN, Options::ENABLE_TABLES).into_offset_iter().map(|(mut event, range)| {
        if let Event::Start(Tag::Heading { id, level, .. }) = &mut event {
            let title = MARKDOWN[range].trim_matches(['#', '`', ' ', '\n', '\r']);
            let anchor = title.to_lowercase().replace(' ', "-");
            *id = Some(anchor.clone().into());
            if *level != HeadingLevel::H1 {
                headings.push(Heading { title, anchor, is_part: *level == HeadingLevel::H2 });
            }
        }
        event
    });
    let mut body = String::new();
    html::push_html(&mut body, events);
    Page { headings, body, query: String::new() }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use crate::diagnosis::cause::Cause;
    use crate::diagnosis::classification::Classification;

    #[test]
    fn every_classification_and_cause_has_a_full_section() {
        let body = super::page().body;
        let classes = Classification::VARIANTS.iter().map(ToString::to_string);
        for name in classes.chain(Cause::VARIANTS.iter().map(ToString::to_string)) {
            let section = body.split_once(&format!("id=\"{name}\"")).expect(&name).1.split("<h").next().unwrap();
            assert!(["Confirm", "Do:", "Do not"].iter().all(|part| section.contains(part)), "{name}");
        }
    }
}
