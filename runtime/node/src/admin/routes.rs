//! Every route, with who may call it.

use super::{Caller, Peer, Target, tokens};
use crate::api::{self, Refusal};
use crate::letters::Choice;
use crate::{queues, status};
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;

type Answer<T> = Result<Json<T>, Refusal>;
type Here = State<Arc<Target>>;
type Who = Extension<Caller>;

pub fn router(target: Arc<Target>, peer: Peer) -> Router {
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/modules", get(modules))
        .route("/v1/modules/{name}", get(history).put(push))
        .route("/v1/modules/{name}/rollback", post(rollback))
        .route("/v1/modules/{name}/logs", get(logs))
        .route("/v1/dead-letters", get(letters))
        .route("/v1/dead-letters/summary", get(summary))
        .route("/v1/dead-letters/replay", post(replay))
        .route("/v1/dead-letters/purge", post(purge))
        .route("/v1/queues", get(list_queues))
        .route("/v1/queues/adopt", post(adopt))
        .route("/v1/queues/drop", post(drop_queue))
        .route("/v1/tokens", get(list_tokens).post(create_token))
        .route("/v1/tokens/{id}", delete(revoke_token))
        .fallback(async || Refusal::new(404, "there is no such route"))
        .layer(middleware::from_fn_with_state((target.clone(), peer), identify))
        .with_state(target)
}

/// Runs before every route, known or not.
async fn identify(
    State((target, peer)): State<(Arc<Target>, Peer)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let credentials = request
        .headers()
        .get(header::AUTHORIZATION)
        .map(|value| value.to_str().unwrap_or_default());
    let token = credentials.map(|text| {
        text.split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim())
    });
    let caller = Caller::identify(&target, peer, token)?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = (self.status == 401).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(self)).into_response()
    }
}

/// A query string, refused in the API's own form.
struct Query<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        serde_urlencoded::from_str(parts.uri.query().unwrap_or_default())
            .map(Query)
            .map_err(|error| Refusal::new(400, error))
    }
}

/// An answer of JSON lines, which a task of its own sends.
fn stream<F: Future<Output = ()> + Send + 'static>(
    produce: impl FnOnce(mpsc::Sender<Vec<u8>>) -> F,
) -> Response {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(produce(sender));
    let lines = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|lines| lines.map(Ok::<_, Infallible>))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}

/// Runs a change to its end, even if the caller hangs up.
async fn whole<T: Send + 'static>(
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Answer<T> {
    tokio::spawn(change).await.map_err(|error| Refusal::new(500, error))?.map(Json)
}

async fn status(
    State(target): Here,
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<api::Status> {
    let mut status = status::of(target.running()?, caller.scope(scope.tenant)?.as_deref());
    status.admin_address = target.address.map(|address| address.to_string());
    // A problem may quote an event.
    for stage in status.stages.iter_mut().filter(|_| caller.is_read_only()) {
        stage.problem = stage
            .problem
            .take()
            .map(|_| "it has a problem, which a read-only token may not see".into());
    }
    Ok(Json(status))
}

async fn modules(
    State(target): Here,
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<Vec<api::ModuleEntry>> {
    Ok(Json(target.running()?.modules(caller.scope(scope.tenant)?.as_deref())))
}

async fn history(
    State(target): Here,
    Extension(caller): Who,
    Path(name): Path<String>,
    Query(scope): Query<api::Scope>,
) -> Answer<api::ModuleEntry> {
    let slot = target.running()?.slot(caller.scope(scope.tenant)?, name)?;
    Ok(Json(slot.entry()))
}

async fn push(
    State(target): Here,
    Extension(caller): Who,
    Path(name): Path<String>,
    Query(order): Query<api::PushOrder>,
    body: Body,
) -> Answer<api::Pushed> {
    let slot = target.running()?.slot(caller.trusted()?.scope(order.tenant.clone())?, name)?;
    whole(slot.push(body, order, caller.name)).await
}

async fn rollback(
    State(target): Here,
    Extension(caller): Who,
    Path(name): Path<String>,
    Query(order): Query<api::RollbackOrder>,
) -> Answer<api::Pushed> {
    let slot = target.running()?.slot(caller.trusted()?.scope(order.tenant)?, name)?;
    whole(async move { slot.roll_back(order.to.as_deref(), &caller.name).await }).await
}

async fn logs(
    State(target): Here,
    Extension(caller): Who,
    Path(name): Path<String>,
    Query(order): Query<api::LogOrder>,
) -> Result<Response, Refusal> {
    let logs = target.running()?.logs(caller.trusted()?.scope(order.tenant)?.as_deref(), &name)?;
    Ok(stream(async move |out| {
        let mut next = vec![0; logs.len()];
        while caller.is_still_valid(&target) {
            let mut lines = Vec::new();
            for (log, next) in logs.iter().zip(&mut next) {
                let more = log.lines(*next);
                *next = more.last().map_or(*next, |last| last.number + 1);
                lines.extend(more);
            }
            lines.sort_by_key(|line| line.time);
            let text: String = lines
                .iter()
                .map(|line| serde_json::to_string(line).expect("a line is plain data") + "\n")
                .collect();
            if out.send(text.into()).await.is_err() || !order.follow {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }))
}

fn choose(target: &Target, caller: &Caller, selector: api::Selector) -> Result<Choice, Refusal> {
    Choice::new(
        target,
        api::Selector { tenant: caller.scope(selector.tenant.clone())?, ..selector },
    )
}

async fn letters(
    State(target): Here,
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Result<Response, Refusal> {
    let choice = choose(&target, caller.trusted()?, selector)?;
    Ok(stream(async move |out| choice.list(out).await))
}

async fn summary(
    State(target): Here,
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<Vec<api::LetterGroup>> {
    // A tag can be made of an event's fields, and a choice by tag would let them be guessed.
    if selector.tag.is_some() {
        caller.trusted()?;
    }
    let mut groups = choose(&target, &caller, selector)?.summarise().await;
    groups.iter_mut().filter(|_| caller.is_read_only()).for_each(|group| group.reason = None);
    Ok(Json(groups))
}

async fn replay(
    State(target): Here,
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<api::Affected> {
    let choice = choose(&target, caller.trusted()?.operator()?, selector)?;
    whole(async move {
        let _alone = target.moving.lock().await;
        choice.replay(&target).await
    })
    .await
}

async fn purge(
    State(target): Here,
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<api::Affected> {
    let choice = choose(&target, caller.trusted()?.operator()?, selector)?;
    whole(async move {
        let _alone = target.moving.lock().await;
        choice.purge().await
    })
    .await
}

async fn list_queues(State(target): Here, Extension(caller): Who) -> Answer<Vec<api::QueueEntry>> {
    caller.operator()?;
    Ok(Json(queues::list(&target)))
}

async fn adopt(
    State(target): Here,
    Extension(caller): Who,
    Query(order): Query<api::QueueOrder>,
) -> Answer<api::Affected> {
    caller.trusted()?.operator()?;
    // Each of its steps is whole, so it may end when the caller tires of waiting for room.
    let _alone = target.moving.lock().await;
    queues::adopt(&target, order).await.map(Json)
}

async fn drop_queue(
    State(target): Here,
    Extension(caller): Who,
    Query(order): Query<api::QueueOrder>,
) -> Answer<api::Affected> {
    caller.trusted()?.operator()?;
    let _alone = target.moving.lock().await;
    queues::drop(&target, order).await.map(Json)
}

async fn list_tokens(State(target): Here, Extension(caller): Who) -> Answer<Vec<api::Token>> {
    caller.operator()?;
    Ok(Json(tokens::all(&target)))
}

async fn create_token(
    State(target): Here,
    Extension(caller): Who,
    Query(order): Query<api::TokenOrder>,
) -> Answer<api::NewToken> {
    caller.trusted()?.operator()?;
    tokens::create(&target, order).await.map(Json)
}

async fn revoke_token(
    State(target): Here,
    Extension(caller): Who,
    Path(id): Path<String>,
) -> Answer<api::Token> {
    caller.trusted()?.operator()?;
    tokens::revoke(&target, &id).await.map(Json)
}
