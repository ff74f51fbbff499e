//! The admin API: HTTP on a private socket, and with tokens over TCP.

mod caller;
mod exchange;
mod handlers;
mod routes;
mod tokens;

pub use caller::{Caller, Peer};

use crate::api::Refusal;
use crate::node::Node;
use crate::ports::{self, Owner};
use crate::registry;
use anyhow::Context;
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use weir_config::{Admin, FromNode};
use weir_net::{self as net, Connection, Tls};
use weir_store::Store;

const MOST_CONNECTIONS: usize = 512;
/// How long a caller that is still sending has to notice its answer.
const LINGER: Duration = Duration::from_secs(2);

/// What the API is about: a data folder, and its node if that is running.
pub struct Target {
    pub store: Store,
    pub node: Option<Arc<Node>>,
    calls: caller::Calls,
    /// Held while dead letters or queues are being moved.
    moving: tokio::sync::Mutex<()>,
}

impl Target {
    pub fn new(store: Store, node: Option<Arc<Node>>) -> Arc<Target> {
        Arc::new(Target { store, node, calls: Default::default(), moving: Default::default() })
    }

    pub fn running(&self) -> Result<&Arc<Node>, Refusal> {
        self.node.as_ref().ok_or_else(|| Refusal::new(503, "this needs a running node"))
    }
}

/// Checks how the API is served over TCP, and returns its TLS.
pub fn tls(settings: &Admin) -> weir_config::Result<Option<Tls>> {
    let tls = settings.tls.as_ref().map(Tls::from_node).transpose()?;
    if let Some(listen) = &settings.listen
        && !net::address(listen)?.ip().is_loopback()
        && tls.is_none()
    {
        let error = listen.place().error("the admin API needs TLS on any address but loopback");
        return Err(error.help("add tls { cert \"server.pem\"; key \"server.key\" }"));
    }
    Ok(tls)
}

/// Opens the socket now. The future serves until it is dropped.
pub fn serve(node: Arc<Node>) -> anyhow::Result<impl Future<Output = ()>> {
    let (socket, registration) =
        registry::register(node.store.path()).context("cannot open the admin socket")?;
    let target = Target::new(node.store.clone(), Some(node.clone()));
    Ok(async move {
        let (_registration, slots) = (registration, Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        let serve_tcp = |listener| serve_tcp(&node, &target, &slots, listener);
        let remote = ports::serve(node.ports.subscribe(), Owner::Admin, serve_tcp);
        tokio::join!(serve_socket(&target, socket), remote);
    })
}

async fn serve_socket(target: &Arc<Target>, socket: UnixListener) {
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        // The socket's mode is set after it is made, so that is not the only check.
        let user = stream.peer_cred().map(|peer| peer.uid());
        if let Some(user) =
            user.ok().filter(|user| [0, rustix::process::geteuid().as_raw()].contains(user))
        {
            tokio::spawn(answer(target.clone(), Box::pin(stream), Peer::Local(user)));
        }
    }
}

async fn serve_tcp(
    node: &Node,
    target: &Arc<Target>,
    slots: &Arc<Semaphore>,
    listener: TcpListener,
) {
    let Ok(own) = listener.local_addr() else { return };
    tracing::info!("admin: listening on {own}");
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let ((stream, address), target) = (net::accept(&listener).await, target.clone());
        let tls = node.graph().admin_tls.clone();
        // A reload has just moved the API to loopback.
        if tls.is_none() && !own.ip().is_loopback() {
            continue;
        }
        tokio::spawn(async move {
            if let Ok((connection, _)) = net::open(tls.as_ref(), stream).await {
                answer(target, connection, Peer::Remote(address.ip())).await;
            }
            drop(slot);
        });
    }
}

/// Serves one call. Connections are not kept, so that nobody can hold one without a token.
pub async fn answer(target: Arc<Target>, mut connection: Pin<Box<dyn Connection>>, peer: Peer) {
    // A call is under way until its answer has been read.
    let held = OnceLock::new();
    let service = service_fn(|request: Request<Incoming>| {
        let caller = Caller::identify(target.clone(), peer, bearer(&request));
        let caller = caller.map(|caller| held.get_or_init(|| caller).clone());
        async move {
            Ok::<_, Infallible>(match caller {
                Ok(caller) => routes::respond(caller, request).await,
                Err(refusal) => refusal.into_response(),
            })
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(Duration::from_secs(5))
        .keep_alive(false)
        .max_buf_size(64 << 10);
    let served = builder.serve_connection(TokioIo::new(&mut connection), service).await;
    drop(held);
    // Closing on an upload that is still coming resets the connection, and the refusal is lost.
    if served.is_ok() {
        let mut rest = tokio::io::sink();
        let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut connection, &mut rest)).await;
    }
}

/// Credentials of any other form give a token that nobody has.
fn bearer(request: &Request<Incoming>) -> Option<&str> {
    let text = request.headers().get(header::AUTHORIZATION)?.to_str().unwrap_or_default();
    let parts = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    Some(parts.map_or("", |(_, token)| token.trim()))
}
