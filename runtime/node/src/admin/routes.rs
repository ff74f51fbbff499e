//! Every route, with who may call it.

use super::exchange::{Answer, Query, Who};
use super::{Caller, handlers};
use crate::api::{self, Refusal};
use crate::tenant::attend;
use axum::extract::Request;
use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{MethodRouter, on};
use axum::{Extension, Json, Router};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use std::sync::LazyLock;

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
        route(Method::GET, "/v1/status", ALL, handlers::status),
        route(Method::GET, "/v1/graph", ALL, handlers::graph),
        route(Method::GET, "/v1/tap", TENANTS, handlers::tap),
        route(Method::POST, "/v1/reload", ADMINS, handlers::reload),
        route(Method::GET, "/v1/modules", ALL, handlers::modules),
        route(Method::GET, "/v1/modules/{name}", ALL, handlers::history),
        route(Method::PUT, "/v1/modules/{name}", TENANTS, handlers::push),
        route(Method::POST, "/v1/modules/{name}/rollback", TENANTS, handlers::rollback),
        route(Method::GET, "/v1/modules/{name}/logs", TENANTS, handlers::logs),
        route(Method::GET, "/v1/dead-letters", TENANTS, handlers::letters),
        route(Method::GET, "/v1/dead-letters/summary", ALL, handlers::summary),
        route(Method::POST, "/v1/dead-letters/replay", ADMINS, handlers::replay),
        route(Method::POST, "/v1/dead-letters/purge", ADMINS, handlers::purge),
        route(Method::GET, "/v1/queues", READERS, handlers::list_queues),
        route(Method::POST, "/v1/queues/adopt", ADMINS, handlers::adopt),
        route(Method::POST, "/v1/queues/drop", ADMINS, handlers::drop_queue),
        route(Method::GET, "/v1/tokens", READERS, handlers::list_tokens),
        route(Method::POST, "/v1/tokens", ADMINS, handlers::create_token),
        route(Method::DELETE, "/v1/tokens/{id}", ADMINS, handlers::revoke_token),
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

async fn routes(
    Extension(caller): Who,
    Query(scope): Query<api::Scope>,
) -> Answer<Vec<api::Route>> {
    caller.scope(scope.tenant)?;
    Ok(Json(table().into_iter().map(|(route, _)| route).collect()))
}
