//! The listener for metrics and health checks. It takes no token, so it tells nothing that could
//! quote an event: of a problem, only that there is one.

mod families;
mod page;
mod process;

use crate::node::Node;
use crate::status;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;
use weir_config::Config;

/// One more closes the oldest, so clients that say nothing cannot keep a health check out.
const MOST_CONNECTIONS: usize = 64;
/// For a request and its answer together.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where the configuration wants the listener, if it wants one.
pub fn address(config: &Config) -> weir_config::Result<Option<SocketAddr>> {
    config.metrics.listen.as_ref().map(weir_net::address).transpose()
}

/// Serves until it is dropped, which also closes its connections.
pub async fn serve(node: Arc<Node>, listener: TcpListener) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!("metrics: listening on {address}");
    }
    let server = Arc::new(Server { node, rendering: Arc::default() });
    let mut connections = VecDeque::<AbortOnDropHandle<()>>::new();
    loop {
        let (stream, _) = weir_net::accept(&listener).await;
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS {
            connections.pop_front();
        }
        connections.push_back(AbortOnDropHandle::new(tokio::spawn(server.clone().answer(stream))));
        // A request that is there already is read before a crowd behind it can displace it.
        tokio::task::yield_now().await;
    }
}

struct Server {
    node: Arc<Node>,
    /// Scrapes take turns, so that any number of them use one core at most.
    rendering: Arc<Mutex<()>>,
}

impl Server {
    async fn answer(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request: Request<Incoming>| {
            let server = self.clone();
            async move {
                let (head, _) = request.into_parts();
                Ok::<_, Infallible>(server.respond(&head.method, head.uri.path()).await)
            }
        });
        let mut builder = http1::Builder::new();
        builder.keep_alive(false).half_close(true).max_buf_size(16 << 10);
        let served = builder.serve_connection(TokioIo::new(stream), service);
        let _ = tokio::time::timeout(PATIENCE, served).await;
    }

    async fn respond(&self, method: &Method, path: &str) -> Response {
        match path {
            _ if method != Method::GET && method != Method::HEAD => {
                (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")]).into_response()
            }
            "/metrics" => self.scrape().await,
            "/healthz" => "alive\n".into_response(),
            "/readyz" if status::is_ready(&self.node) => "ready\n".into_response(),
            "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n").into_response(),
            _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n").into_response(),
        }
    }

    async fn scrape(&self) -> Response {
        let (node, turn) = (self.node.clone(), self.rendering.clone().lock_owned().await);
        let render = move || {
            let _turn = turn;
            page::render(status::of(&node, None))
        };
        match tokio::task::spawn_blocking(render).await {
            Ok(text) => ([(header::CONTENT_TYPE, page::CONTENT_TYPE)], text).into_response(),
            Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}
