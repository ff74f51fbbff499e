//! The `script` interface. It grants nothing: each function goes through the import that it mirrors.

use super::bindings::weir::plugin::script::{self, Request, Response};
use crate::bindings::weir::plugin::state::Host as State;
use crate::host::Host;
use bytes::Bytes;
use wasmtime::Result;
use wasmtime_wasi::WasiView;
use wasmtime_wasi::cli::WasiCliCtxView;
use wasmtime_wasi::p2::bindings::cli::stdout::Host as _;
use wasmtime_wasi::p2::bindings::random::random::Host as _;

const KEYS_AT_ONCE: u32 = 256;

fn to_http(request: Request) -> Result<hyper::Request<Bytes>, String> {
    let body = match request.is_hex {
        true => hex::decode(request.body).map_err(|error| error.to_string())?,
        false => request.body.into(),
    };
    let start = hyper::Request::builder().method(request.method.as_str()).uri(request.url);
    let head =
        request.headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
    head.body(body.into()).map_err(|error| format!("the request is not valid: {error}"))
}

fn from_http(response: hyper::Response<Bytes>) -> Response {
    let headers = response.headers().iter().map(|(name, value)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    let (status, headers) = (response.status().as_u16(), headers.collect());
    Response { status, headers, body: response.into_body().into() }
}

impl script::Host for Host {
    fn load(&mut self, key: String) -> Result<Option<String>> {
        Ok(State::get(self, key.into()).map(|value| String::from_utf8_lossy(&value).into_owned()))
    }

    fn save(&mut self, key: String, value: Option<String>) -> Result<Result<(), String>> {
        let Some(value) = value else {
            State::delete(self, key.into());
            return Ok(Ok(()));
        };
        Ok(State::set(self, key.into(), value.into()))
    }

    fn keys(&mut self, start: String) -> Result<Vec<String>> {
        let mut start = start.into_bytes();
        loop {
            let page = State::scan(self, start, KEYS_AT_ONCE);
            let Some((last, _)) = page.last() else { return Ok(Vec::new()) };
            start = [&last[..], &[0]].concat();
            let keys: Vec<_> =
                page.into_iter().filter_map(|(key, _)| String::from_utf8(key).ok()).collect();
            if !keys.is_empty() {
                return Ok(keys);
            }
        }
    }

    async fn print(&mut self, text: String) -> Result<()> {
        let wasi = self.ctx();
        let handle =
            WasiCliCtxView { ctx: wasi.ctx.cli(), table: &mut *wasi.table }.get_stdout()?;
        let mut stream = wasi.table.delete(handle)?;
        Ok(stream.blocking_write_and_flush(text.into()).await?)
    }

    fn random(&mut self, count: u32) -> Result<Vec<u8>> {
        self.ctx().ctx.random().get_random_bytes(count.into())
    }

    async fn fetch(&mut self, request: Request) -> Result<Result<Response, String>> {
        Ok(match to_http(request) {
            Ok(request) => Host::fetch(self, request).await.map(from_http),
            Err(why) => Err(why),
        })
    }
}
