//! What every listener needs: an address, a socket and TLS.

use anyhow::Context;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use weir_config::{FromNode, Node, Result};
use x509_parser::extensions::GeneralName;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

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

/// The cryptography of every TLS connection.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// A server's `tls` block.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl FromNode for Tls {
    fn from_node(node: &Node) -> Result<Tls> {
        node.read(|options| {
            let chain = certificates(options.required("cert")?)?;
            let key_node = options.required("key")?;
            let key = PrivateKeyDer::from_pem_slice(&pem(key_node)?);
            let key = key.map_err(|error| {
                key_node.place().error(format!("cannot read a PEM key: {error}"))
            })?;
            let is_optional =
                options.choice("client-cert", &[("required", false), ("optional", true)])?;
            let provider = crypto();
            let builder = ServerConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions();
            let builder = builder.expect("ring supports the default versions");
            let builder = match options.node("client-ca")? {
                None if is_optional.is_some() => return Err(options.missing("client-ca")),
                None => builder.with_no_client_auth(),
                Some(authority) => {
                    let mut roots = RootCertStore::empty();
                    roots.add_parsable_certificates(certificates(authority)?);
                    let mut verifier =
                        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider);
                    if is_optional == Some(true) {
                        verifier = verifier.allow_unauthenticated();
                    }
                    let verifier =
                        verifier.build().map_err(|error| authority.place().error(error))?;
                    builder.with_client_cert_verifier(verifier)
                }
            };
            let config = builder.with_single_cert(chain, key);
            let mut config = config.map_err(|error| {
                key_node.place().error(format!("the key does not fit: {error}"))
            })?;
            // A sender that closes without reading the tickets resets the connection, and with it
            // whatever it had sent that was not yet read.
            config.send_tls13_tickets = 0;
            Ok(Tls(Arc::new(config).into()))
        })
    }
}

/// The content of the file that an option names.
fn pem(node: &Node) -> Result<Vec<u8>> {
    let path = PathBuf::from_node(node)?;
    let bytes = std::fs::read(&path)
        .map_err(|error| node.place().error(format!("cannot read {}: {error}", path.display())))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

fn certificates(node: &Node) -> Result<Vec<CertificateDer<'static>>> {
    let all =
        CertificateDer::pem_slice_iter(&pem(node)?).collect::<std::result::Result<Vec<_>, _>>();
    match all {
        Ok(all) if all.is_empty() => Err(node.place().error("this file has no PEM certificate")),
        all => all
            .map_err(|error| node.place().error(format!("cannot read PEM certificates: {error}"))),
    }
}

/// Shakes hands if there is TLS. Also returns the name in the client's certificate, if it has one.
pub async fn open(
    tls: Option<&Tls>,
    stream: TcpStream,
) -> io::Result<(Pin<Box<dyn Connection>>, Option<String>)> {
    let Some(Tls(acceptor)) = tls else { return Ok((Box::pin(stream), None)) };
    let stream = tokio::time::timeout(HANDSHAKE_TIME, acceptor.accept(stream)).await??;
    let name = stream.get_ref().1.peer_certificates().and_then(|chain| name_in(chain.first()?));
    Ok((Box::pin(stream), name))
}

/// The common name, or else the first DNS name.
fn name_in(certificate: &CertificateDer) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let common = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok());
    let alternative = || {
        let mut names = parsed.subject_alternative_name().ok()??.value.general_names.iter();
        names
            .find_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None })
    };
    common.or_else(alternative).map(str::to_owned)
}
