//! Turns what a compiler made into a component.

use crate::Kind;
use anyhow::{Context, Result};
use std::path::Path;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

/// A component from a core module, a reactor that may import WASI preview 1. It implements `world`,
/// of the package in the folder `wit`.
pub fn from_core(mut core: Vec<u8>, wit: &Path, world: &str) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_path(wit)?;
    let id = resolve.select_world(&[package], Some(world))?;
    embed_component_metadata(&mut core, &resolve, id, StringEncoding::UTF8)?;
    let encode = || {
        let mut encoder = ComponentEncoder::default();
        encoder.validate(true).module(&core)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()
    };
    encode().with_context(|| format!("the module is no {world}"))
}

/// The kinds whose interfaces a module exports.
pub(crate) fn kinds(module: &[u8]) -> Result<Vec<Kind>> {
    let mut kinds = Vec::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload.context("what was built is not WebAssembly")?;
        let Payload::ComponentExportSection(exports) = payload else { continue };
        for export in exports {
            kinds.extend(match export?.name.name.split('@').next() {
                Some("weir:plugin/filtering") => Some(Kind::Filter),
                Some("weir:plugin/delivering") => Some(Kind::Output),
                Some("weir:plugin/polling") => Some(Kind::Source),
                _ => None,
            });
        }
    }
    Ok(kinds)
}
