//! Every route, with who may call it.

use super::{Caller, tokens};
use crate::api::{self, Refusal};
use crate::letters::Choice;
use crate::ports::Owner;
use crate::reload::{Record, ReloadOrder, Reloaded};
use crate::tap::{Session, TapOrder};
use crate::tenant::{Tenant, attend};
use crate::topology::Topology;
use crate::{queues, status};
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Request};
use axum::handler::Handler;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, on};
use axum::{Extension, Json, Router};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::sync::mpsc;

type Answer<T> = Result<Json<T>, Refusal>;
type Who = Extension<Caller>;

/// Which tokens a route is open to, apart from an admin's. One that is open to tenants must take
/// what it is about from [`Caller::scope`].
#[derive(Clone, Copy)]
struct Open {
    tenants: bool,
    read_only: bool,
}

const ALL: Open = Open { tenants: true, read_only: true };
const TENANTS: Open = Open { tenants: true, read_only: false };
const READERS: Open = Open { tenants: false, read_only: true };
const ADMINS: Open = Open { tenants: false, read_only: false };

/// The router and `GET /v1/routes` are both made from this, and the tests try all that that lists.
fn table() -> Vec<(api::Route, MethodRouter)> {
    vec![
        route(Method::GET, "/v1/routes", ALL, routes),
        route(Method::GET, "/v1/status", ALL, status),
        route(Method::GET, "/v1/graph", ALL, graph),
        route(Method::GET, "/v1/tap", TENANTS, tap),
        route(Method::POST, "/v1/reload", ADMINS, reload),
        route(Method::GET, "/v1/modules", ALL, modules),
        route(Method::GET, "/v1/modules/{name}", ALL, history),
        route(Method::PUT, "/v1/modules/{name}", TENANTS, push),
        route(Method::POST, "/v1/modules/{name}/rollback", TENANTS, rollback),
        route(Method::GET, "/v1/modules/{name}/logs", TENANTS, logs),
        route(Method::GET, "/v1/dead-letters", TENANTS, letters),
        route(Method::GET, "/v1/dead-letters/summary", ALL, summary),
        route(Method::POST, "/v1/dead-letters/replay", ADMINS, replay),
        route(Method::POST, "/v1/dead-letters/purge", ADMINS, purge),
        route(Method::GET, "/v1/queues", READERS, list_queues),
        route(Method::POST, "/v1/queues/adopt", ADMINS, adopt),
        route(Method::POST, "/v1/queues/drop", ADMINS, drop_queue),
        route(Method::GET, "/v1/tokens", READERS, list_tokens),
        route(Method::POST, "/v1/tokens", ADMINS, create_token),
        route(Method::DELETE, "/v1/tokens/{id}", ADMINS, revoke_token),
    ]
}

fn route<T: 'static>(
    method: Method,
    path: &str,
    Open { tenants, read_only }: Open,
    handler: impl Handler<T, ()>,
) -> (api::Route, MethodRouter) {
    let guard = move |Extension(caller): Who, request: Request, next: Next| async move {
        if caller.tenant.is_some() && !tenants {
            return Err(Refusal::new(403, "this needs an admin token"));
        } else if !read_only {
            caller.trusted()?;
        }
        Ok(next.run(request).await)
    };
    let entry = api::Route { method: method.to_string(), path: path.into(), tenants, read_only };
    let handler = on(method.try_into().expect("the method is a usual one"), handler);
    (entry, handler.route_layer(middleware::from_fn(guard)))
}

/// Answers a call whose maker is known.
pub async fn respond(caller: Caller, mut request: Request<Incoming>) -> Response {
    static ROUTER: LazyLock<TowerToHyperService<Router>> = LazyLock::new(|| {
        let router = table()
            .into_iter()
            .fold(Router::new(), |router, (route, handler)| router.route(&route.path, handler))
            .fallback(async || Refusal::new(404, "there is no such route: see GET /v1/routes"))
            .method_not_allowed_fallback(async || {
                Refusal::new(405, "this route takes another method: see GET /v1/routes")
            });
        TowerToHyperService::new(router)
    });
    let payer = caller.payer();
    request.extensions_mut().insert(caller);
    let Ok(response) = attend(payer, ROUTER.call(request)).await;
    response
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

/// The one variable part of a route's path, refused in the API's own form.
struct Name(String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Name(name)).map_err(|error| Refusal::new(400, error.body_text()))
    }
}

/// An answer of JSON lines, which a task of its own sends.
fn stream<F: Future<Output = ()> + Send + 'static>(
    payer: Option<Arc<Tenant>>,
    produce: impl FnOnce(mpsc::Sender<Vec<u8>>) -> F,
) -> Response {
    let (sender, mut receiver) = mpsc::channel(1);
    tokio::spawn(attend(payer, produce(sender)));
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

async fn routes(
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<Vec<api::Route>> {
    caller.scope(scope.tenant)?;
    Ok(Json(table().into_iter().map(|(route, _)| route).collect()))
}

async fn status(Extension(caller): Who, Query(scope): Query<api::Scope>) -> Answer<api::Status> {
    let mut status = status::of(caller.target.running()?, caller.scope(scope.tenant)?.as_deref());
    let port = caller.target.running()?.ports.borrow().get(&Owner::Admin).cloned();
    status.admin_address = port.map(|port| port.address.to_string());
    let refusals = status.problems.iter_mut().filter(|it| it.starts_with(Record::REFUSED));
    refusals.filter(|_| caller.read_only).for_each(|it| it.truncate(Record::REFUSED.len()));
    // A problem may quote an event.
    for stage in status.stages.iter_mut().filter(|_| caller.read_only) {
        stage.problem = stage
            .problem
            .take()
            .map(|_| "it has a problem, which a read-only token may not see".into());
    }
    Ok(Json(status))
}

async fn graph(Extension(caller): Who, Query(scope): Query<api::Scope>) -> Answer<Topology> {
    let (graph, tenant) = (caller.target.running()?.graph(), caller.scope(scope.tenant)?);
    Ok(Json(Topology::of(&graph.config, tenant.as_deref())))
}

async fn tap(Extension(caller): Who, Query(order): Query<TapOrder>) -> Result<Response, Refusal> {
    let (payer, session) = (caller.payer(), Session::new(caller, order)?);
    Ok(stream(payer, |out| session.run(out)))
}

async fn reload(Extension(caller): Who, Query(order): Query<ReloadOrder>) -> Answer<Reloaded> {
    whole(caller.target.running()?.clone().reload(order, caller.name.clone())).await
}

async fn modules(
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<Vec<api::ModuleEntry>> {
    Ok(Json(caller.target.running()?.modules(caller.scope(scope.tenant)?.as_deref())))
}

async fn history(
    Extension(caller): Who,
    Name(name): Name,
    Query(scope): Query<api::Scope>,
) -> Answer<api::ModuleEntry> {
    Ok(Json(caller.target.running()?.slot(caller.scope(scope.tenant)?, name)?.entry()))
}

async fn push(
    Extension(caller): Who,
    Name(name): Name,
    Query(order): Query<api::PushOrder>,
    body: Body,
) -> Answer<api::Pushed> {
    let slot = caller.target.running()?.slot(caller.scope(order.tenant.clone())?, name)?;
    whole(slot.push(body, order, caller)).await
}

async fn rollback(
    Extension(caller): Who,
    Name(name): Name,
    Query(order): Query<api::RollbackOrder>,
) -> Answer<api::Pushed> {
    let slot = caller.target.running()?.slot(caller.scope(order.tenant)?, name)?;
    whole(slot.roll_back(order.to, caller)).await
}

async fn logs(
    Extension(caller): Who,
    Name(name): Name,
    Query(order): Query<api::LogOrder>,
) -> Result<Response, Refusal> {
    let logs = caller.target.running()?.logs(caller.scope(order.tenant)?.as_deref(), &name)?;
    Ok(stream(caller.payer(), async move |out| {
        let mut next = vec![0; logs.len()];
        while caller.check_again().is_ok() {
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
            let _ = tokio::time::timeout(Duration::from_millis(100), out.closed()).await;
        }
    }))
}

fn choose(caller: &Caller, selector: api::Selector) -> Result<Choice, Refusal> {
    let tenant = caller.scope(selector.tenant.clone())?;
    Choice::new(&caller.target, api::Selector { tenant, ..selector })
}

async fn letters(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Result<Response, Refusal> {
    let choice = choose(&caller, selector)?;
    Ok(stream(caller.payer(), async move |out| choice.list(out).await))
}

async fn summary(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<Vec<api::LetterGroup>> {
    // A tag can be made of an event's fields, and a choice by tag would let them be guessed.
    if selector.tag.is_some() {
        caller.trusted()?;
    }
    let mut groups = choose(&caller, selector)?.summarise().await;
    groups.iter_mut().filter(|_| caller.read_only).for_each(|group| group.reason = None);
    Ok(Json(groups))
}

async fn replay(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<api::Affected> {
    let choice = choose(&caller, selector)?;
    whole(async move {
        let _alone = caller.target.moving.lock().await;
        choice.replay(&caller.target).await
    })
    .await
}

async fn purge(
    Extension(caller): Who,
    Query(selector): Query<api::Selector>,
) -> Answer<api::Affected> {
    let choice = choose(&caller, selector)?;
    whole(async move {
        let _alone = caller.target.moving.lock().await;
        choice.purge().await
    })
    .await
}

async fn list_queues(Extension(caller): Who) -> Json<Vec<api::QueueEntry>> {
    Json(queues::list(&caller.target))
}

async fn adopt(
    Extension(caller): Who,
    Query(order): Query<api::QueueOrder>,
) -> Answer<api::Affected> {
    // Each of its steps is whole, so it may end when the caller tires of waiting for room.
    let _alone = caller.target.moving.lock().await;
    queues::adopt(&caller.target, order).await.map(Json)
}

async fn drop_queue(
    Extension(caller): Who,
    Query(order): Query<api::QueueOrder>,
) -> Answer<api::Affected> {
    let _alone = caller.target.moving.lock().await;
    queues::drop(&caller.target, order).await.map(Json)
}

async fn list_tokens(Extension(caller): Who) -> Json<Vec<api::Token>> {
    Json(tokens::all(&caller.target))
}

async fn create_token(
    Extension(caller): Who,
    Query(order): Query<api::TokenOrder>,
) -> Answer<api::NewToken> {
    tokens::create(&caller.target, order).await.map(Json)
}

async fn revoke_token(Extension(caller): Who, Name(id): Name) -> Answer<api::Token> {
    tokens::revoke(&caller.target, &id).await.map(Json)
}
