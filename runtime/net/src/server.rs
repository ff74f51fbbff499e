//! TLS for listeners.

use crate::pem::{certificates, private_key};
use crate::{Connection, crypto};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use weir_config::{FromNode, Node, Result};
use x509_parser::extensions::GeneralName;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// A server's `tls` block.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl FromNode for Tls {
    fn from_node(node: &Node) -> Result<Tls> {
        node.read(|options| {
            let chain = certificates(options.required("cert")?)?;
            let key_node = options.required("key")?;
            let key = private_key(key_node)?;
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
