//! The `admin` node.

use crate::{FromNode, Node, Result, Size, component};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The settings of the admin API.
#[derive(Clone, Debug)]
pub struct Admin {
    /// The `listen` node, if the API is also served over TCP.
    pub listen: Option<Node>,
    pub tls: Option<Node>,
    pub max_upload_size: u64,
    pub compile_timeout: Duration,
    pub compile_memory: u64,
    pub tokens: Vec<ListedToken>,
}

/// What a token may do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    /// The one tenant that it acts for, or `None` for the whole node.
    pub tenant: Option<String>,
    pub read_only: bool,
}

/// A token that the configuration accepts.
#[derive(Clone, Debug)]
pub struct ListedToken {
    pub sha256: String,
    pub name: Option<String>,
    pub role: Role,
    pub expires: Option<jiff::Timestamp>,
}

impl Default for Admin {
    fn default() -> Admin {
        Admin {
            listen: None,
            tls: None,
            max_upload_size: 64 << 20,
            compile_timeout: Duration::from_secs(120),
            compile_memory: 2 << 30,
            tokens: Vec::new(),
        }
    }
}

impl FromNode for Admin {
    fn from_node(node: &Node) -> Result<Admin> {
        let default = Admin::default();
        node.read(|options| {
            Ok(Admin {
                listen: options.node("listen")?.cloned(),
                tls: options.node("tls")?.cloned(),
                max_upload_size: options
                    .get("max-upload-size")?
                    .map_or(default.max_upload_size, |Size(size)| size),
                compile_timeout: options.get("compile-timeout")?.unwrap_or(default.compile_timeout),
                compile_memory: options
                    .get("compile-memory")?
                    .map_or(default.compile_memory, |Size(size)| size),
                tokens: options.all(&["token"]).into_iter().map(token).collect::<Result<_>>()?,
            })
        })
    }
}

fn token(node: &Node) -> Result<ListedToken> {
    node.read(|options| {
        let sha256 = options.required("sha256")?.parse(|text| {
            let fits = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
            if fits {
                Ok(text.to_ascii_lowercase())
            } else {
                Err("a SHA-256 hash is 64 hex digits")
            }
        })?;
        let tenant = options.parse("tenant", component::name)?;
        if tenant.is_some() == options.get("admin")?.unwrap_or(false) {
            return Err(node.place.error("a token needs either tenant=NAME or admin=#true"));
        }
        let role = Role { tenant, read_only: options.get("read-only")?.unwrap_or(false) };
        Ok(ListedToken {
            sha256,
            role,
            name: options.get("name")?,
            expires: options.parse("expires", str::parse)?,
        })
    })
}
