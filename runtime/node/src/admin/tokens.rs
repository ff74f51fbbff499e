//! Tokens, which are kept only as their hashes.

use super::Target;
use crate::api::{NewToken, Refusal, Token, TokenOrder, token_hash};
use jiff::Timestamp;
use std::sync::Arc;
use weir_config::ListedToken;
use weir_store::Step;

const SPACE: &str = "tokens";
const ID_LEN: usize = 12;

fn listed(target: &Target) -> impl Iterator<Item = Token> {
    target.node.iter().flat_map(|node| node.graph().config.admin.tokens.clone()).map(
        |ListedToken { sha256, name, role, expires }| Token {
            id: sha256[..ID_LEN].into(),
            sha256,
            name,
            tenant: role.tenant,
            read_only: role.read_only,
            created: None,
            expires,
            revoked: false,
        },
    )
}

/// What is saved under a hash counts before what the configuration lists, so either can be revoked.
pub fn all(target: &Target) -> Vec<Token> {
    let saved = target.store.values(SPACE);
    let mut all: Vec<Token> =
        saved.values().filter_map(|value| serde_json::from_slice(value).ok()).collect();
    all.extend(listed(target).filter(|token| !saved.contains_key(token.sha256.as_bytes())));
    all.sort_by_key(|token| token.created);
    all
}

/// Only hashes are compared, so the time that this takes says nothing about any token.
pub fn verify(target: &Target, token: &str) -> Result<Token, Refusal> {
    let sha256 = token_hash(token);
    let found = match target.store.value(SPACE, sha256.as_bytes()) {
        Some(saved) => serde_json::from_slice(&saved).ok(),
        None => listed(target).find(|token| token.sha256 == sha256),
    };
    match found {
        None => Err(Refusal::new(401, "this node does not know the token")),
        Some(Token { revoked: true, .. }) => Err(Refusal::new(401, "the token has been revoked")),
        Some(Token { expires: Some(end), .. }) if end <= Timestamp::now() => {
            Err(Refusal::new(401, "the token has expired"))
        }
        Some(token) => Ok(token),
    }
}

async fn save(target: &Target, token: &Token) {
    let mut step = Step::overtaking();
    step.put(
        &Arc::from(SPACE),
        token.sha256.clone(),
        Some(serde_json::to_vec(token).expect("a token is plain data").into()),
    );
    target.store.commit(step).await;
}

pub async fn create(target: &Target, order: TokenOrder) -> Result<NewToken, Refusal> {
    let TokenOrder { tenant, admin, read_only, name, expires } = order;
    // A read-only token that names no tenant is for the whole node.
    if tenant.is_some() && admin || tenant.is_none() && !admin && !read_only {
        return Err(Refusal::new(400, "a token is either for one tenant or for an admin"));
    } else if !name.iter().chain(&tenant).all(|name| weir_config::is_name(name)) {
        return Err(Refusal::new(400, "a name is up to 64 letters, digits, `-`, `_` and `.`"));
    }
    if let (Some(tenant), Some(node)) = (&tenant, &target.node) {
        node.tenant(tenant)?;
    }
    let created = Timestamp::now();
    let expires = expires.map(|text| {
        let end = weir_config::parse_duration(&text)
            .map(|life| created + life)
            .or_else(|| text.parse().ok());
        let forms = "a duration such as 30d, or a future time such as 2040-01-01T00:00:00Z";
        end.filter(|end| *end > created)
            .ok_or_else(|| Refusal::new(400, format!("`expires` takes {forms}")))
    });
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| Refusal::new(500, error))?;
    let token = format!("weir_{}", hex::encode(secret));
    let sha256 = token_hash(&token);
    let details = Token {
        id: sha256[..ID_LEN].into(),
        sha256,
        name,
        tenant,
        read_only,
        created: Some(created),
        expires: expires.transpose()?,
        revoked: false,
    };
    save(target, &details).await;
    Ok(NewToken { token, details })
}

/// Revokes the token with this id, hash or name.
pub async fn revoke(target: &Target, wanted: &str) -> Result<Token, Refusal> {
    let fits = |token: &Token| {
        token.id == wanted
            || token.sha256 == wanted
            || token.name.as_deref() == Some(wanted) && !token.revoked
    };
    match &mut all(target).into_iter().filter(fits).collect::<Vec<_>>()[..] {
        [] => Err(Refusal::new(404, "there is no such token: see `weir token list`")),
        [token] => {
            token.revoked = true;
            save(target, token).await;
            Ok(token.clone())
        }
        _ => Err(Refusal::new(409, "several tokens have that name: give an id")),
    }
}
