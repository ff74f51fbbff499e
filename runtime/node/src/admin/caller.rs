//! Who is calling, and what they may do.

use super::{Target, tokens};
use crate::api::Refusal;
use std::net::IpAddr;

/// The other end of a connection.
#[derive(Clone, Copy)]
pub enum Peer {
    /// The user id of someone who can read the data folder anyway.
    Local(u32),
    Remote(IpAddr),
}

impl Peer {
    pub fn this_user() -> Peer {
        Peer::Local(rustix::process::geteuid().as_raw())
    }
}

#[derive(Clone)]
pub struct Caller {
    /// For the history of modules.
    pub name: String,
    tenant: Option<String>,
    read_only: bool,
    peer: Peer,
    token: Option<String>,
}

impl Caller {
    /// A token counts on the socket too, where it can only narrow what is allowed.
    pub fn identify(target: &Target, peer: Peer, token: Option<&str>) -> Result<Caller, Refusal> {
        let (details, token) = (
            token.map(|token| tokens::verify(target, token)).transpose()?,
            token.map(str::to_owned),
        );
        match (details, peer) {
            (None, Peer::Local(user)) => Ok(Caller {
                name: format!("user {user}"),
                tenant: None,
                read_only: false,
                peer,
                token,
            }),
            (None, Peer::Remote(_)) => Err(Refusal::new(
                401,
                "a token is needed: set WEIR_TOKEN to one from `weir token create`",
            )),
            (Some(details), _) => {
                let from = if let Peer::Remote(address) = peer {
                    format!(" from {address}")
                } else {
                    String::new()
                };
                let name = format!("token {}{from}", details.name.unwrap_or(details.id));
                Ok(Caller {
                    name,
                    tenant: details.tenant,
                    read_only: details.read_only,
                    peer,
                    token,
                })
            }
        }
    }

    /// Whether its token has not expired or been revoked since.
    pub fn is_still_valid(&self, target: &Target) -> bool {
        Caller::identify(target, self.peer, self.token.as_deref()).is_ok()
    }

    /// The tenant that a call is about, given the one that it asks for.
    pub fn scope(&self, asked: Option<String>) -> Result<Option<String>, Refusal> {
        match (&self.tenant, asked) {
            (Some(own), Some(asked)) if *own != asked => {
                Err(Refusal::new(403, "this token is for another tenant"))
            }
            (own, asked) => Ok(own.clone().or(asked)),
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// For a call that changes something, or shows what events hold.
    pub fn trusted(&self) -> Result<&Caller, Refusal> {
        if self.read_only {
            Err(Refusal::new(
                403,
                "a read-only token changes nothing, and sees nothing of any event",
            ))
        } else {
            Ok(self)
        }
    }

    /// For a call that no tenant may make.
    pub fn operator(&self) -> Result<&Caller, Refusal> {
        if self.tenant.is_some() {
            Err(Refusal::new(403, "this needs an admin token"))
        } else {
            Ok(self)
        }
    }
}
