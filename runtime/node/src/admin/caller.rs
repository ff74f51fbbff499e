//! Who is calling, and what they may do.

use super::{Target, tokens};
use crate::api::Refusal;
use crate::tenant::Tenant;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many calls a tenant may have under way, so that it cannot take every connection.
const MOST_CALLS: usize = 16;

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

/// The calls under way of each tenant, and under `None` those of the node's read-only tokens.
#[derive(Default)]
pub struct Calls(Mutex<HashMap<Option<String>, Arc<Semaphore>>>);

impl Calls {
    fn admit(&self, tenant: Option<String>) -> Result<OwnedSemaphorePermit, Refusal> {
        let mut all = self.0.lock();
        let places = all.entry(tenant).or_insert_with(|| Semaphore::new(MOST_CALLS).into());
        places.clone().try_acquire_owned().map_err(|_| {
            Refusal::new(429, format!("{MOST_CALLS} calls are under way already: end one first"))
        })
    }
}

/// The maker of one call, which counts as under way for as long as a copy of this exists.
#[derive(Clone)]
pub struct Caller {
    pub target: Arc<Target>,
    /// For the history of modules.
    pub name: String,
    /// The one tenant that its token acts for.
    pub tenant: Option<String>,
    pub read_only: bool,
    token: Option<String>,
    _place: Option<Arc<OwnedSemaphorePermit>>,
}

impl Caller {
    /// A token counts on the socket too, where it can only narrow what is allowed.
    pub fn identify(
        target: Arc<Target>,
        peer: Peer,
        token: Option<&str>,
    ) -> Result<Caller, Refusal> {
        let details = token.map(|token| tokens::verify(&target, token)).transpose()?;
        let (name, tenant, read_only) = match (details, peer) {
            (None, Peer::Local(user)) => (format!("user {user}"), None, false),
            (None, Peer::Remote(_)) => {
                let why = "a token is needed: set WEIR_TOKEN to one from `weir token create`";
                return Err(Refusal::new(401, why));
            }
            (Some(details), _) => {
                let mut name = format!("token {}", details.name.unwrap_or(details.id));
                if let Peer::Remote(address) = peer {
                    name += &format!(" from {address}");
                }
                (name, details.tenant, details.read_only)
            }
        };
        let place = (tenant.is_some() || read_only).then(|| target.calls.admit(tenant.clone()));
        let (token, _place) = (token.map(str::to_owned), place.transpose()?.map(Arc::new));
        Ok(Caller { target, name, tenant, read_only, token, _place })
    }

    /// Refuses if its token has expired, been revoked or got other rights since the call began.
    pub fn check_again(&self) -> Result<(), Refusal> {
        let Some(token) = &self.token else { return Ok(()) };
        let now = tokens::verify(&self.target, token)?;
        if (&now.tenant, now.read_only) != (&self.tenant, self.read_only) {
            return Err(Refusal::new(403, "a reload has changed what the token may do"));
        }
        Ok(())
    }

    /// The tenant that a call is about, given the one that it asks for.
    pub fn scope(&self, asked: Option<String>) -> Result<Option<String>, Refusal> {
        let scope = match (&self.tenant, asked) {
            (Some(own), Some(asked)) if *own != asked => {
                return Err(Refusal::new(403, "this token is for another tenant"));
            }
            (own, asked) => own.clone().or(asked),
        };
        if let (Some(name), Some(node)) = (&scope, &self.target.node) {
            node.tenant(name)?;
        }
        Ok(scope)
    }

    /// The tenant that pays for the call.
    pub fn payer(&self) -> Option<Arc<Tenant>> {
        self.target.node.as_ref()?.tenant(self.tenant.as_ref()?).ok()
    }

    /// For a call that changes something, or shows what events hold.
    pub fn trusted(&self) -> Result<(), Refusal> {
        let why = "a read-only token changes nothing, and sees nothing of any event";
        if self.read_only { Err(Refusal::new(403, why)) } else { Ok(()) }
    }
}
