//! The forms of the API's requests and answers.

use super::Caller;
use crate::api::Refusal;
use crate::tenant::{Tenant, attend};
use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::mpsc;

pub type Answer<T> = Result<Json<T>, Refusal>;
pub type Who = Extension<Caller>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = (self.status == 401).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(self)).into_response()
    }
}

/// A query string, refused in the API's own form.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        serde_urlencoded::from_str(parts.uri.query().unwrap_or_default())
            .map(Query)
            .map_err(|error| Refusal::new(400, error))
    }
}

/// The one variable part of a route's path, refused in the API's own form.
pub struct Name(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Name(name)).map_err(|error| Refusal::new(400, error.body_text()))
    }
}

/// An answer of JSON lines, which a task of its own sends.
pub fn stream<F: Future<Output = ()> + Send + 'static>(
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
pub async fn whole<T: Send + 'static>(
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Answer<T> {
    tokio::spawn(change).await.map_err(|error| Refusal::new(500, error))?.map(Json)
}
