//! Asks the API server whether a bearer token may get `/metrics`. Any doubt is a refusal.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use k8s_openapi::api::authentication::v1::TokenReviewStatus;
use k8s_openapi::api::authorization::v1::SubjectAccessReviewStatus;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::connections::Peer;
use crate::api::client::Api;
use crate::api::error::ApiError;
use crate::api::resource::Resource;
use crate::api::wire::{Raw, Typed};

const TOKEN_REVIEWS: Resource = Resource::cluster_wide("/apis/authentication.k8s.io/v1", "tokenreviews", "TokenReview");
const ACCESS_REVIEWS: Resource =
    Resource::cluster_wide("/apis/authorization.k8s.io/v1", "subjectaccessreviews", "SubjectAccessReview");

/// Guards every route, since all show the same pods. Asking about the requested path would leave the JSON open: by
/// default every authenticated user may get `/api/*`.
const PERMISSION: &str = "/metrics";

const ALLOWED_FOR: Duration = Duration::from_secs(30);
const REFUSED_FOR: Duration = Duration::from_secs(5);
/// Of each kind, so that a flood of bad tokens cannot push out a good one.
const MAX_REMEMBERED: usize = 256;
/// Each of the slots starts at most one review in this time, which bounds the load that strangers put on the server.
const SLOT_TIME: Duration = Duration::from_millis(100);
const SLOTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Decision {
    Allowed,
    Unauthenticated,
    Forbidden,
}

struct AuthFilter {
    api: Api,
    /// By token, with the time at which each expires.
    decisions: Mutex<HashMap<String, (Decision, Instant)>>,
    /// An address queues for a slot with one request at a time, so that a flood from it holds up no other address.
    turns: Mutex<HashMap<Peer, Weak<tokio::sync::Mutex<()>>>>,
    slots: Arc<Semaphore>,
    warned: Mutex<Option<Instant>>,
}

pub(super) fn protect(routes: Router, api: Api) -> Router {
    let (decisions, turns, warned) = Default::default();
    let filter = AuthFilter { api, decisions, turns, slots: Semaphore::new(SLOTS).into(), warned };
    routes.route_layer(from_fn_with_state(Arc::new(filter), guard))
}

async fn guard(
    State(filter): State<Arc<AuthFilter>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let decision = match credentials {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty() => {
            filter.decide(peer, token.trim()).await
        }
        _ => Ok(Decision::Unauthenticated),
    };
    match decision {
        Ok(Decision::Allowed) => next.run(request).await,
        Ok(Decision::Unauthenticated) => {
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], "a valid bearer token is required\n")
                .into_response()
        }
        Ok(Decision::Forbidden) => {
            (StatusCode::FORBIDDEN, "grant get on the nonResourceURL /metrics\n").into_response()
        }
        Err(error) => {
            filter.warn(&error);
            (StatusCode::SERVICE_UNAVAILABLE, "the token cannot be checked now\n").into_response()
        }
    }
}

impl AuthFilter {
    fn remembered(&self, token: &str) -> Option<Decision> {
        self.decisions.lock().get(token).filter(|(_, expiry)| *expiry > Instant::now()).map(|(decision, _)| *decision)
    }

    fn remember(&self, token: &str, decision: Decision) {
        let (mut decisions, now, allowed) = (self.decisions.lock(), Instant::now(), decision == Decision::Allowed);
        decisions.retain(|_, (_, expiry)| *expiry > now);
        if decisions.values().filter(|(known, _)| (*known == Decision::Allowed) == allowed).count() < MAX_REMEMBERED {
            decisions.insert(token.into(), (decision, now + if allowed { ALLOWED_FOR } else { REFUSED_FOR }));
        }
    }

    fn turn(&self, peer: Peer) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&peer).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(peer, Arc::downgrade(&turn));
        turn
    }

    async fn decide(&self, peer: Peer, token: &str) -> Result<Decision, ApiError> {
        if let Some(decision) = self.remembered(token) {
            return Ok(decision);
        }
        let _turn = self.turn(peer).lock_owned().await;
        if let Some(decision) = self.remembered(token) {
            return Ok(decision);
        }
        // The slot outlives a client that hangs up.
        let slot = Arc::new(self.slots.clone().acquire_owned().await);
        let held = slot.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SLOT_TIME).await;
            drop(held);
        });
        let decision = self.review(token).await?;
        self.remember(token, decision);
        Ok(decision)
    }

    async fn review(&self, token: &str) -> Result<Decision, ApiError> {
        let identity: TokenReviewStatus = self.ask(TOKEN_REVIEWS, json!({"token": token})).await?;
        let Some(user) = identity.user.filter(|_| identity.authenticated == Some(true)) else {
            return Ok(Decision::Unauthenticated);
        };
        let question = json!({
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
            "nonResourceAttributes": {"verb": "get", "path": PERMISSION},
        });
        let access: SubjectAccessReviewStatus = self.ask(ACCESS_REVIEWS, question).await?;
        Ok(if access.allowed { Decision::Allowed } else { Decision::Forbidden })
    }

    /// Returns the review's status.
    async fn ask<T: Default + DeserializeOwned>(&self, resource: Resource, spec: Value) -> Result<T, ApiError> {
        let (url, review) = (resource.within(None).path(), json!({"spec": spec}));
        let answer = self.api.write(resource, Method::POST, &url, &review).await?;
        Ok(Raw::Parsed(&answer["status"]).decode::<Typed<T>>()?.0)
    }

    /// Only the kind of failure is logged: the server's message could quote the token.
    fn warn(&self, error: &ApiError) {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() > Duration::from_mins(5)) {
            *warned = Some(Instant::now());
            let outcome = error.outcome();
            tracing::warn!(
                "cannot check tokens ({outcome}); this needs create on tokenreviews and subjectaccessreviews"
            );
        }
    }
}
