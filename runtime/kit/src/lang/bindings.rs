//! The bindings of the C and Go SDKs, which are generated from the interface when they are needed.

use crate::job::read;
use crate::{Job, Kind, component, sdk};
use anyhow::{Context, Result};
use std::path::PathBuf;
use wit_bindgen_core::wit_parser::{Resolve, TypeDefKind};
use wit_bindgen_core::{Files, WorldGenerator};

const WORLDS: &str = include_str!("sdk.wit");

/// The worlds of `sdk.wit`, in a build's scratch folder.
pub struct Worlds {
    folder: PathBuf,
}

impl Worlds {
    pub fn new(job: &Job) -> Result<Worlds> {
        let folder = job.scratch.join("wit");
        sdk::write(&folder.join("sdk.wit"), WORLDS.as_bytes())?;
        sdk::write(&folder.join("deps/plugin.wit"), &read(&job.wit.join("plugin.wit"))?)?;
        Ok(Worlds { folder })
    }

    /// A name for what a recipe makes of the job's SDK. The SDK's own folder is named by its content.
    pub fn version(job: &Job, recipe: &str) -> String {
        let sdk = job.sdk.as_os_str().as_encoded_bytes();
        sdk::fingerprint([sdk, WORLDS.as_bytes(), recipe.as_bytes()])
    }

    /// The names and texts of a world's bindings.
    pub fn generate(
        &self,
        kind: Kind,
        mut generator: Box<dyn WorldGenerator>,
    ) -> Result<Vec<(String, String)>> {
        let (mut resolve, mut files) = (Resolve::default(), Files::default());
        let (package, _) = resolve.push_path(&self.folder)?;
        let world = resolve.select_world(&[package], Some(kind.name()))?;
        generator.generate(&mut resolve, world, &mut files)?;
        let text = |(name, bytes): (&str, &[u8])| Ok((name.into(), str::from_utf8(bytes)?.into()));
        files.iter().map(text).collect()
    }

    /// WASI's errors for HTTP and for sockets in words, by number: `"DNS timeout", "DNS error", …`.
    /// Neither generator keeps their names.
    pub fn error_names(&self) -> Result<[String; 2]> {
        let mut resolve = Resolve::default();
        resolve.push_path(&self.folder)?;
        let of = |interface: &str| {
            let (_, found) = resolve.interfaces.iter().find(|(id, _)| {
                resolve.id_of(*id).is_some_and(|name| name.starts_with(interface))
            })?;
            let names: Vec<_> = match &resolve.types[*found.types.get("error-code")?].kind {
                TypeDefKind::Variant(code) => code.cases.iter().map(|case| &case.name).collect(),
                TypeDefKind::Enum(code) => code.cases.iter().map(|case| &case.name).collect(),
                _ => return None,
            };
            let quoted = names.iter().map(|name| format!("\"{}\"", name.replace('-', " ")));
            Some(quoted.collect::<Vec<_>>().join(", "))
        };
        let both = of("wasi:http/types@").zip(of("wasi:sockets/network@"));
        both.map(Into::into).context("WASI's error codes are not declared")
    }

    /// The component of a core module. It imports only what the module calls.
    pub fn component(&self, core: Vec<u8>, kind: Kind) -> Result<Vec<u8>> {
        component::from_core(core, &self.folder, kind.name())
    }
}
