//! What the admin API takes and returns. docs/admin-api.md describes it for other clients.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
pub use weir_sandbox::Line as LogLine;
pub use weir_store::Counts;

/// Why a call was refused.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub error: String,
    #[serde(skip)]
    pub status: u16,
}

impl Refusal {
    pub fn new(status: u16, error: impl std::fmt::Display) -> Refusal {
        Refusal { status, error: format!("{error:#}") }
    }
}

/// A route, and whether it is open to tenants' tokens and to read-only ones.
#[derive(Serialize, Deserialize)]
pub struct Route {
    pub method: String,
    pub path: String,
    pub tenants: bool,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Source,
    Filter,
    Block,
    Output,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["source", "filter", "block", "output"][self as usize]
    }

    /// The role is part of the name, so that no edit of an id can send events past their filters.
    pub(crate) fn queue_name(self, id: &str) -> String {
        format!("{}/{id}", self.name())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub ready: bool,
    pub version: String,
    pub started: Timestamp,
    /// Where the admin API listens, apart from its socket.
    pub admin_address: Option<String>,
    /// Those that are not one stage's.
    pub problems: Vec<String>,
    /// Whether the data folder takes no writes.
    #[serde(default)]
    pub paused: bool,
    /// Not in a tenant's part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reloads: Option<Reloads>,
    pub stages: Vec<StageStatus>,
    pub tenants: Vec<TenantStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct Reloads {
    pub done: u64,
    pub refused: u64,
    pub latest_refused: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StageStatus {
    pub id: String,
    pub role: Role,
    pub kind: String,
    pub tenant: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    /// The events in its queue, and their bytes.
    pub held: u64,
    pub held_bytes: u64,
    /// Those of `dropped` that it had taken by then. If it delivers them, they move to `out`.
    #[serde(default)]
    pub dropped_in_flight: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<QueueUse>,
    /// The dead letters that it has now, from any run.
    pub dead_letters_kept: u64,
    #[serde(default)]
    pub dead_letters_bytes: u64,
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<FilesStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct QueueUse {
    pub max_bytes: u64,
    /// How long its oldest event has waited.
    pub age_seconds: f64,
}

/// How far a tail has got.
#[derive(Serialize, Deserialize)]
pub struct FilesStatus {
    pub count: u64,
    /// Since the start.
    pub bytes_read: u64,
    /// In all of its files. A gzip file counts with its packed size until it is through.
    pub bytes_left: u64,
    /// The bytes left by path, for the [`FilesStatus::MOST_LISTED`] files that have the most.
    pub lag: BTreeMap<String, u64>,
}

impl FilesStatus {
    pub const MOST_LISTED: usize = 100;
}

#[derive(Serialize, Deserialize)]
pub struct ModuleStatus {
    pub digest: Option<String>,
    pub cpu_seconds: f64,
    pub memory_bytes: u64,
    pub state_bytes: u64,
    /// Its calls that have trapped, timed out or given a bad reply.
    #[serde(default)]
    pub failures: u64,
    /// Whether its events wait for it to work again.
    #[serde(default)]
    pub suspended: bool,
    pub metrics: BTreeMap<String, Option<f64>>,
    /// Which of `metrics` are gauges.
    #[serde(default)]
    pub gauges: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TenantStatus {
    pub name: String,
    pub cpu: f64,
    pub cpu_seconds: f64,
    pub memory: u64,
    pub memory_bytes: u64,
    pub disk: u64,
    pub disk_bytes: u64,
    /// Those of its modules together.
    #[serde(default)]
    pub failures: u64,
}

/// Whose modules or dead letters a call is about. A tenant's token needs none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub tenant: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    pub tenant: Option<String>,
    pub stage: Option<String>,
    pub kind: Option<String>,
    /// A pattern.
    pub tag: Option<String>,
    /// A time, or a duration before now.
    pub since: Option<String>,
    /// One or more, with commas between them.
    pub id: Option<String>,
    pub all: bool,
    /// The most to list.
    pub limit: Option<usize>,
}

/// The dead letters of one stage and kind.
#[derive(Serialize, Deserialize)]
pub struct LetterGroup {
    pub stage: String,
    pub kind: String,
    pub count: u64,
    pub oldest: Timestamp,
    pub newest: Timestamp,
    /// The newest one's.
    pub reason: Option<String>,
}

/// How many events a call moved or deleted.
#[derive(Serialize, Deserialize)]
pub struct Affected {
    pub events: u64,
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct QueueEntry {
    pub id: String,
    /// That of the stage that reads it.
    pub role: String,
    /// Whether that stage is in the running configuration. Unknown on a stopped node.
    pub owned: Option<bool>,
    pub events: u64,
    pub bytes: u64,
    pub full: bool,
    pub dropped: u64,
    pub lost: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueueOrder {
    pub id: String,
    /// The queue that adopts its events.
    pub into: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ModuleEntry {
    pub name: String,
    pub tenant: Option<String>,
    /// The ids of the filters that use it.
    pub uses: Vec<String>,
    pub digest: Option<String>,
    /// The bytes that a push may have.
    pub max_size: u64,
    /// Oldest first.
    pub versions: Vec<Version>,
}

impl ModuleEntry {
    /// Why a push of more than `max_size` is refused.
    pub fn too_large(&self) -> String {
        let share =
            if self.tenant.is_some() { " and its share of the tenant's `disk`" } else { "" };
        format!(
            "the module is larger than the {} bytes allowed by `max-upload-size`{share}",
            self.max_size
        )
    }
}

/// One push. Versions are saved in this form.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub digest: String,
    pub size: u64,
    pub pushed_by: String,
    pub pushed_at: Timestamp,
    /// The version that it replaced.
    pub previous: Option<String>,
    /// Who last rolled it back, if anyone has.
    pub rolled_back_by: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PushOrder {
    pub tenant: Option<String>,
    pub force: bool,
    pub dry_run: bool,
    pub probation: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pushed {
    pub digest: String,
    pub previous: Option<String>,
    /// On how many recent events it was tried, and on how many of those it differs in a dry run.
    pub tried: u64,
    pub differing: u64,
    /// The first of those.
    pub differences: Vec<Difference>,
    /// The recent events that there was no time for.
    pub untried: u64,
}

/// What two versions make of one event, a line for each result.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub event: String,
    pub current: Vec<String>,
    pub new: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RollbackOrder {
    pub tenant: Option<String>,
    /// A digest, or its start.
    pub to: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogOrder {
    pub tenant: Option<String>,
    pub follow: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TokenOrder {
    pub tenant: Option<String>,
    pub admin: bool,
    pub read_only: bool,
    pub name: Option<String>,
    /// A time, or a duration from now.
    pub expires: Option<String>,
}

/// A token, without the token itself. Tokens are saved in this form.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub sha256: String,
    pub name: Option<String>,
    pub tenant: Option<String>,
    pub read_only: bool,
    /// `None` for one that the configuration lists.
    pub created: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub revoked: bool,
}

#[derive(Serialize, Deserialize)]
pub struct NewToken {
    pub token: String,
    #[serde(flatten)]
    pub details: Token,
}

/// The SHA-256 of a token, in hex.
pub fn token_hash(token: &str) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(token))
}
