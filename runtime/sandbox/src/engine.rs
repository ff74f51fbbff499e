use crate::cache::Cache;
use crate::clock::Ticker;
use crate::compiler::{self, CompileLimits};
use crate::host::Host;
use crate::{CpuMeter, World, bindings};
use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Engine, WasmFeatures};
use weir_event::text;

const COMPONENT_HEADER: &[u8] = b"\0asm\x0d\0\x01\0";

/// The SHA-256 of a module, in hex.
pub type Digest = String;

/// A compiled module whose imports weir provides.
pub struct Module {
    pub digest: Digest,
    /// At least one.
    pub(crate) worlds: Vec<World>,
    pub(crate) pre: InstancePre<Host>,
    pub(crate) ticker: Arc<Ticker>,
}

impl Module {
    /// What it can be used as, or the first of those if it has several uses.
    pub fn world(&self) -> World {
        self.worlds[0]
    }

    /// The digest that these bytes have.
    pub fn digest_of(bytes: &[u8]) -> Digest {
        hex::encode(Sha256::digest(bytes))
    }
}

/// Compiles modules, and keeps one copy of each.
pub struct Sandbox {
    linker: Linker<Host>,
    ticker: Arc<Ticker>,
    cache: Cache,
    limits: Mutex<CompileLimits>,
    loaded: Mutex<HashMap<Digest, Weak<Module>>>,
    compiling: tokio::sync::Mutex<()>,
}

/// Every feature is set here, so that a new wasmtime turns none on by itself.
pub(crate) fn engine() -> Result<Engine> {
    let allowed = WasmFeatures::WASM2.difference(WasmFeatures::GC_TYPES)
        | WasmFeatures::COMPONENT_MODEL
        | WasmFeatures::EXTENDED_CONST
        | WasmFeatures::TAIL_CALL
        | WasmFeatures::MULTI_MEMORY;
    let mut config = Config::new();
    config
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(allowed, true)
        .epoch_interruption(true)
        .max_wasm_stack(1 << 20)
        .async_stack_size(2 << 20)
        .generate_address_map(false)
        .native_unwind_info(false)
        .wasm_backtrace_max_frames(std::num::NonZero::new(24));
    Ok(Engine::new(&config)?)
}

impl Sandbox {
    /// A sandbox that keeps compiled code in the folder, which must be private to this user.
    pub fn new(cache: PathBuf, limits: CompileLimits) -> Result<Sandbox> {
        let engine = engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        crate::network::add_to_linker(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        crate::text::add_to_linker(&mut linker)?;
        bindings::Any::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        let (cache, ticker) = (Cache::new(cache, &engine), Ticker::start(&engine)?);
        Ok(Sandbox {
            linker,
            ticker,
            cache,
            limits: Mutex::new(limits),
            loaded: Mutex::default(),
            compiling: Default::default(),
        })
    }

    /// Sets the limits of later compilations.
    pub fn limit(&self, limits: CompileLimits) {
        *self.limits.lock() = limits;
    }

    /// Compiles a module, unless that has been done. The time that it takes is charged to `meter`.
    pub async fn load(
        &self,
        bytes: Bytes,
        digest: Digest,
        meter: Option<&CpuMeter>,
    ) -> Result<Arc<Module>> {
        if let Some(module) = self.loaded.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(module);
        }
        if !bytes.starts_with(COMPONENT_HEADER) && !bytes.starts_with(compiler::CORE_HEADER) {
            bail!("this is not a WebAssembly component");
        }
        let engine = self.linker.engine();
        let component = match self.cache.get(engine, &digest) {
            Some(component) => component,
            None => self.compile(bytes, &digest, meter).await?,
        };
        // The message may quote the module's names.
        let quoted =
            |error| anyhow!("{}", text::printable(&text::shortened(&format!("{error}"), 1000)));
        let (worlds, pre) = self.link(&component).map_err(quoted)?;
        let module = Arc::new(Module { worlds, pre, digest, ticker: self.ticker.clone() });
        let mut loaded = self.loaded.lock();
        loaded.retain(|_, module| module.strong_count() > 0);
        loaded.insert(module.digest.clone(), Arc::downgrade(&module));
        Ok(module)
    }

    async fn compile(
        &self,
        bytes: Bytes,
        digest: &str,
        meter: Option<&CpuMeter>,
    ) -> Result<Component> {
        let _alone = self.compiling.lock().await;
        // Whoever had the compiler before may have wanted the same module.
        if let Some(component) = self.cache.get(self.linker.engine(), digest) {
            return Ok(component);
        }
        let file = self.cache.new_file()?;
        let limits = *self.limits.lock();
        compiler::compile(bytes, file.reopen()?, limits, meter).await?;
        self.cache.put(digest, file).await?;
        self.cache.get(self.linker.engine(), digest).context("the compiled module cannot be loaded")
    }

    fn link(&self, component: &Component) -> Result<(Vec<World>, InstancePre<Host>)> {
        let kind = component.component_type();
        let exports: Vec<String> =
            kind.exports(self.linker.engine()).map(|(name, _)| name.into()).take(20).collect();
        let worlds = World::all_of(&exports);
        if worlds.is_empty() {
            let exports = if exports.is_empty() { "nothing".into() } else { exports.join(", ") };
            bail!(
                "this component is not a filter, output, source or program: it exports {exports}"
            );
        }
        let unprovided =
            |error| anyhow!("the module needs something that weir does not provide: {error:#}");
        Ok((worlds, self.linker.instantiate_pre(component).map_err(unprovided)?))
    }
}
