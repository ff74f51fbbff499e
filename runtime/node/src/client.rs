//! The other end of the admin API. For a stopped node, it opens the data folder and serves itself.

use crate::admin::{self, Target};
use crate::api::Refusal;
use crate::registry;
use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Uri, header};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use weir_net::{ClientTls, Connection};
use weir_store::Store;

/// The data folder of the packaged service, whose user has a list of nodes of its own.
const SERVICE: &str = "/var/lib/weir";

/// How to reach a node.
#[derive(Clone, Default)]
pub struct Access {
    /// A data folder, a configuration file or a URL. Without one, this user's one running node.
    pub node: Option<String>,
    pub token: Option<String>,
    /// The certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
}

enum Way {
    Socket(PathBuf),
    Url(Uri),
    Stopped(Arc<Target>),
}

pub struct Client {
    way: Way,
    access: Access,
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Way::Stopped(target) = &self.way {
            // Every change has been committed before its answer.
            let _ = target.store.close();
        }
    }
}

impl Client {
    /// A client of a running node or, if `or_stopped`, of a stopped one's folder.
    pub async fn new(access: Access, or_stopped: bool) -> Result<Client> {
        let folder = match &access.node {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => {
                return Ok(Client {
                    way: Way::Url(url.parse().with_context(|| format!("`{url}` is not a URL"))?),
                    access,
                });
            }
            Some(file) if Path::new(file).is_file() => {
                weir_config::Config::load(Path::new(file))?.data_dir
            }
            Some(folder) => folder.into(),
            None => match &registry::running().await[..] {
                [folder] => folder.clone(),
                [] if or_stopped && Store::exists(Path::new("weir-data")) => "weir-data".into(),
                [] if Store::exists(Path::new(SERVICE)) => SERVICE.into(),
                [] if std::fs::read_dir(SERVICE)
                    .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) =>
                {
                    bail!(
                        "this user is running no node: use sudo to reach the service in {SERVICE}, or name a data folder or a URL with --node"
                    )
                }
                [] => bail!(
                    "no node is running: start one with `weir run`, or name a data folder or a URL with --node"
                ),
                all => bail!(
                    "several nodes are running: choose with --node {}",
                    all.iter()
                        .map(|folder| folder.to_string_lossy())
                        .collect::<Vec<_>>()
                        .join(" or ")
                ),
            },
        };
        if !Store::exists(&folder) {
            bail!(
                "{} is not a data folder that this user can read, nor a URL that starts with http:// or https://",
                folder.display()
            );
        }
        // A node that is starting or stopping has the lock, and no socket.
        for _ in 0..200 {
            if !or_stopped || registry::connect(&folder).await.is_ok() {
                return Ok(Client { way: Way::Socket(folder), access });
            }
            // Opening it may write files, which its owner must be able to read.
            let owner = std::fs::metadata(folder.join("format"))?.uid();
            if owner != rustix::process::geteuid().as_raw() {
                bail!(
                    "the node in {} is stopped, and its folder belongs to user {owner}: run this as that user",
                    folder.display()
                );
            }
            match Store::open(&folder) {
                Err(weir_store::Error::Locked(_)) => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                store => {
                    return Ok(Client { way: Way::Stopped(Target::new(store?, None)), access });
                }
            }
        }
        Err(weir_store::Error::Locked(folder).into())
    }

    async fn connect(&self) -> Result<Pin<Box<dyn Connection>>> {
        match &self.way {
            Way::Socket(folder) => {
                let stream = registry::connect(folder).await;
                Ok(Box::pin(
                    stream.with_context(|| format!("no node is ready in {}", folder.display()))?,
                ))
            }
            Way::Stopped(target) => {
                let (ours, theirs) = tokio::io::duplex(64 << 10);
                tokio::spawn(admin::answer(
                    target.clone(),
                    Box::pin(theirs),
                    admin::Peer::this_user(),
                ));
                Ok(Box::pin(ours))
            }
            Way::Url(url) => {
                let connected = tokio::time::timeout(Duration::from_secs(10), self.dial(url)).await;
                connected
                    .unwrap_or_else(|_| Err(anyhow!("it does not answer")))
                    .with_context(|| format!("cannot reach {url}"))
            }
        }
    }

    async fn dial(&self, url: &Uri) -> Result<Pin<Box<dyn Connection>>> {
        let (host, is_plain) = (
            url.host().unwrap_or_default().trim_matches(['[', ']']),
            url.scheme_str() == Some("http"),
        );
        let addresses: Vec<_> = tokio::net::lookup_host((
            host,
            url.port_u16().unwrap_or(if is_plain { 80 } else { 443 }),
        ))
        .await?
        .collect();
        if is_plain && !addresses.iter().all(|address| address.ip().is_loopback()) {
            bail!("a token is not sent in the clear to another machine: use https://");
        }
        let stream = TcpStream::connect(&addresses[..]).await?;
        if is_plain {
            return Ok(Box::pin(stream));
        }
        let authorities = self.access.ca.as_ref().map(|file| {
            CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read {}", file.display()))
        });
        Ok(ClientTls::trusting(authorities.transpose()?).connect(host, stream).await?)
    }

    /// `route` is a method and a path, such as `GET /v1/status`.
    async fn send(&self, route: &str, query: &impl Serialize, body: Bytes) -> Result<Incoming> {
        let (method, path) = route.split_once(' ').expect("a route has a method");
        let (base, host) = match &self.way {
            Way::Url(url) => (
                url.path().trim_end_matches('/'),
                url.authority().map_or("", |authority| authority.as_str()),
            ),
            _ => ("", "weir"),
        };
        let uri = format!("{base}{path}?{}", serde_urlencoded::to_string(query)?);
        let mut request = Request::builder().method(method).uri(uri).header(header::HOST, host);
        if let Some(token) = self
            .access
            .token
            .as_ref()
            .filter(|token| !token.is_empty() && !matches!(self.way, Way::Stopped(_)))
        {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(self.connect().await?)).await?;
        tokio::spawn(connection);
        let response = sender.send_request(request.body(Full::new(body))?).await.map_err(
            |error| match error.is_parse() {
                true => anyhow!("the answer is not HTTP: a node with `tls` needs https://"),
                false => anyhow!(error).context("the node did not answer"),
            },
        )?;
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let refusal = serde_json::from_slice::<Refusal>(&body.collect().await?.to_bytes());
        Err(refusal
            .map_or_else(|_| anyhow!("the answer was {status}"), |refusal| anyhow!(refusal.error)))
    }

    /// Makes a call whose answer is one JSON value.
    pub async fn call<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
        body: Bytes,
    ) -> Result<T> {
        let answer = self.send(route, query, body).await?.collect().await?.to_bytes();
        serde_json::from_slice(&answer).context("the answer is not weir's")
    }

    /// Makes a call whose answer is JSON lines, and hands over each as it comes.
    pub async fn lines(
        &self,
        route: &str,
        query: &impl Serialize,
        mut take: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (mut body, mut buffer) = (self.send(route, query, Bytes::new()).await?, Vec::new());
        while let Some(frame) = body.frame().await {
            let data =
                frame.context("the node broke off its answer")?.into_data().unwrap_or_default();
            let end = data.iter().rposition(|&byte| byte == b'\n').map(|at| buffer.len() + at + 1);
            buffer.extend_from_slice(&data);
            str::from_utf8(buffer.drain(..end.unwrap_or(0)).as_slice())?
                .lines()
                .try_for_each(&mut take)?;
        }
        Ok(())
    }
}
