//! The options by which two ends know each other.

use base64::prelude::{BASE64_STANDARD, Engine};
use weir_config::{FromNode, Options, Result};
use weir_event::forward::handshake::{Secrets, User};

/// So many random bytes, in base64.
pub fn random_text<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    BASE64_STANDARD.encode(bytes)
}

/// Reads a key or a token. An empty one is more likely an unset variable than a choice.
pub fn secret(text: &str) -> std::result::Result<String, &'static str> {
    if text.is_empty() { Err("this secret is empty") } else { Ok(text.to_owned()) }
}

/// Reads `shared-key`, `self-hostname` and any number of `user`s.
pub fn forward_secrets(options: &mut Options, hostname: &str) -> Result<Option<Secrets>> {
    let Some(shared_key) = options.parse("shared-key", secret)? else {
        return match options.all(&["self-hostname", "user"]).is_empty() {
            true => Ok(None),
            false => Err(options.missing("shared-key")),
        };
    };
    let user = |options: &mut Options| {
        let name = String::from_node(options.required("name")?)?;
        Ok(User { name, password: options.required("password")?.parse(secret)? })
    };
    Ok(Some(Secrets {
        shared_key,
        hostname: options.get("self-hostname")?.unwrap_or_else(|| hostname.to_owned()),
        users: options.all(&["user"]).iter().map(|node| node.read(user)).collect::<Result<_>>()?,
    }))
}
