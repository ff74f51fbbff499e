//! The `allow-tcp` grant: connections to the listed hosts and ports, and nothing else.
//!
//! A look-up carries its name to a name server, so only the listed names may be looked up. The
//! addresses that one gives are the ones that the instance may then connect to.

use crate::host::Host;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use wasmtime::Result;
use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{self as lookup, ResolveAddressStream};
use wasmtime_wasi::p2::bindings::sockets::network::{self, ErrorCode, IpAddress};
use wasmtime_wasi::p2::{DynPollable, Network, SocketError};
use wasmtime_wasi::sockets::{SocketAddrUse, WasiSocketsCtxView};

/// What one instance may reach.
pub struct Peers {
    granted: Vec<(String, u16)>,
    addresses: Arc<Mutex<HashSet<SocketAddr>>>,
    /// The granted ports of each look-up, by its handle.
    lookups: HashMap<u32, Vec<u16>>,
}

impl Peers {
    pub fn grant(granted: &[(String, u16)], wasi: &mut WasiCtxBuilder) -> Peers {
        let literal =
            |(host, port): &(String, u16)| Some(SocketAddr::new(host.parse().ok()?, *port));
        let addresses = Arc::new(Mutex::new(granted.iter().filter_map(literal).collect()));
        let peers = Peers { granted: granted.into(), addresses, lookups: HashMap::new() };
        let addresses = peers.addresses.clone();
        wasi.allow_udp(false).allow_tcp(!granted.is_empty()).allow_ip_name_lookup(true);
        wasi.socket_addr_check(move |address, purpose| {
            Box::pin(std::future::ready(match purpose {
                SocketAddrUse::TcpConnect => addresses.lock().contains(&address),
                // Connecting asks for this first.
                SocketAddrUse::TcpBind => address.ip().is_unspecified() && address.port() == 0,
                _ => false,
            }))
        });
        peers
    }
}

/// Replaces WASI's look-up, which is all or nothing.
pub fn add_to_linker(linker: &mut Linker<Host>) -> Result<()> {
    linker.allow_shadowing(true);
    lookup::add_to_linker::<Host, Resolver<'static>>(linker, Host::resolver)?;
    linker.allow_shadowing(false);
    Ok(())
}

pub struct Resolver<'a> {
    pub peers: &'a mut Peers,
    pub wasi: WasiSocketsCtxView<'a>,
}

impl HasData for Resolver<'static> {
    type Data<'a> = Resolver<'a>;
}

type Lookup = Resource<ResolveAddressStream>;

impl lookup::Host for Resolver<'_> {
    fn resolve_addresses(
        &mut self,
        network: Resource<Network>,
        name: String,
    ) -> Result<Lookup, SocketError> {
        let pairs = self.peers.granted.iter().filter(|(host, _)| host.eq_ignore_ascii_case(&name));
        let ports: Vec<u16> = pairs.map(|(_, port)| *port).collect();
        if ports.is_empty() {
            return Err(ErrorCode::AccessDenied.into());
        }
        let lookup = self.wasi.resolve_addresses(network, name)?;
        self.peers.lookups.insert(lookup.rep(), ports);
        Ok(lookup)
    }
}

impl lookup::HostResolveAddressStream for Resolver<'_> {
    fn resolve_next_address(&mut self, lookup: Lookup) -> Result<Option<IpAddress>, SocketError> {
        let handle = lookup.rep();
        let address = self.wasi.resolve_next_address(lookup)?;
        let ip: IpAddr = match address {
            None => return Ok(None),
            Some(IpAddress::Ipv4(parts)) => <[u8; 4]>::from(parts).into(),
            Some(IpAddress::Ipv6(parts)) => Ipv6Addr::from(<[u16; 8]>::from(parts)).into(),
        };
        let ports = self.peers.lookups.get(&handle).into_iter().flatten();
        self.peers.addresses.lock().extend(ports.map(|port| SocketAddr::new(ip, *port)));
        Ok(address)
    }

    fn subscribe(&mut self, lookup: Lookup) -> Result<Resource<DynPollable>> {
        self.wasi.subscribe(lookup)
    }

    fn drop(&mut self, lookup: Lookup) -> Result<()> {
        self.peers.lookups.remove(&lookup.rep());
        lookup::HostResolveAddressStream::drop(&mut self.wasi, lookup)
    }
}

impl network::Host for Resolver<'_> {
    fn convert_error_code(&mut self, error: SocketError) -> Result<ErrorCode> {
        self.wasi.convert_error_code(error)
    }

    fn network_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> Result<Option<ErrorCode>> {
        self.wasi.network_error_code(error)
    }
}

impl network::HostNetwork for Resolver<'_> {
    fn drop(&mut self, network: Resource<Network>) -> Result<()> {
        network::HostNetwork::drop(&mut self.wasi, network)
    }
}
