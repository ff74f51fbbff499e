//! What every listener and client needs: an address, a socket and TLS.

mod client;
#[cfg(feature = "kafka")]
pub mod kafka;
mod pem;
mod secrets;
mod server;

pub use client::ClientTls;
pub use secrets::{forward_secrets, random_text, secret};
pub use server::{Tls, open};

use anyhow::Context;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use weir_config::{Node, Result};

/// Reads a `listen` option.
pub fn address(node: &Node) -> Result<SocketAddr> {
    node.parse(|text| {
        let address =
            text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        address.ok_or("an address and a port are needed here, such as \"127.0.0.1:5140\"")
    })
}

pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_keepalive(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

/// The next connection. Errors pass: a sender gave up, or there is no descriptor just now.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// A connection, with or without TLS.
pub trait Connection: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Connection for T {}

/// Writes all of the bytes, and leaves none in TLS's buffer.
pub async fn send(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> std::io::Result<()> {
    writer.write_all(bytes).await?;
    writer.flush().await
}

/// The cryptography of every TLS connection.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
