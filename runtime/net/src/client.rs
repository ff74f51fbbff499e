//! TLS for clients.

use crate::pem::{certificates, private_key};
use crate::{Connection, crypto};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::WantsClientCert;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore};
use weir_config::{FromNode, Node, Result};

/// A client's `tls` block: `ca`, `cert`, `key` and `server-name`, all optional.
#[derive(Clone)]
pub struct ClientTls {
    config: Arc<ClientConfig>,
    server_name: Option<String>,
}

/// With no authorities of its own, a client trusts the system's.
fn builder(
    authorities: Option<Vec<CertificateDer<'static>>>,
) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        authorities.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
    );
    ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots)
}

impl FromNode for ClientTls {
    fn from_node(node: &Node) -> Result<ClientTls> {
        node.read(|options| {
            let builder = builder(options.node("ca")?.map(certificates).transpose()?);
            let config = match (options.node("cert")?, options.node("key")?) {
                (None, None) => builder.with_no_client_auth(),
                (Some(_), None) => return Err(options.missing("key")),
                (None, Some(_)) => return Err(options.missing("cert")),
                (Some(cert), Some(key)) => builder
                    .with_client_auth_cert(certificates(cert)?, private_key(key)?)
                    .map_err(|error| key.place().error(format!("the key does not fit: {error}")))?,
            };
            let server_name = options.node("server-name")?.map(String::from_node).transpose()?;
            Ok(ClientTls { config: config.into(), server_name })
        })
    }
}

impl ClientTls {
    /// A client with no certificate that trusts these authorities, or else the system's.
    pub fn trusting(authorities: Option<Vec<CertificateDer<'static>>>) -> ClientTls {
        ClientTls { config: builder(authorities).with_no_client_auth().into(), server_name: None }
    }

    /// Shakes hands with a server, which must prove that it is `host` or the `server-name`.
    pub async fn connect(
        &self,
        host: &str,
        stream: TcpStream,
    ) -> io::Result<Pin<Box<dyn Connection>>> {
        let name = self.server_name.as_deref().unwrap_or(host).trim_matches(['[', ']']);
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        Ok(Box::pin(TlsConnector::from(self.config.clone()).connect(name, stream).await?))
    }
}
