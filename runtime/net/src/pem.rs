//! The PEM files that options name.

use std::path::PathBuf;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use weir_config::{FromNode, Node, Result};

/// The content of the file that an option names.
fn pem(node: &Node) -> Result<Vec<u8>> {
    let path = PathBuf::from_node(node)?;
    let bytes = std::fs::read(&path)
        .map_err(|error| node.place().error(format!("cannot read {}: {error}", path.display())))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

pub fn certificates(node: &Node) -> Result<Vec<CertificateDer<'static>>> {
    let all =
        CertificateDer::pem_slice_iter(&pem(node)?).collect::<std::result::Result<Vec<_>, _>>();
    match all {
        Ok(all) if all.is_empty() => Err(node.place().error("this file has no PEM certificate")),
        all => all
            .map_err(|error| node.place().error(format!("cannot read PEM certificates: {error}"))),
    }
}

pub fn private_key(node: &Node) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&pem(node)?)
        .map_err(|error| node.place().error(format!("cannot read a PEM key: {error}")))
}
