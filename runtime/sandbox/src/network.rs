//! The `allow-tcp` grant: connections to the listed hosts and ports, and nothing else.
//!
//! A look-up carries its name to a name server, so only the listed names may be looked up. The
//! addresses that one gives are the ones that the instance may then connect to, if the name
//! [may stand for](may_stand_for) them.

use crate::host::Host;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wasmtime::Result;
use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{self as lookup, ResolveAddressStream};
use wasmtime_wasi::p2::bindings::sockets::network::{self, ErrorCode, IpAddress};
use wasmtime_wasi::p2::{DynPollable, Network, SocketError};
use wasmtime_wasi::sockets::{SocketAddrUse, WasiSocketsCtxView};

/// Keeps an instance off the network until it has been configured, and throughout a trial, so
/// that neither `check` nor a push has any effect outside.
#[derive(Clone)]
pub struct Gate {
    is_open: Arc<AtomicBool>,
    trial: Option<Arc<AtomicBool>>,
}

impl Gate {
    pub fn new(trial: Option<Arc<AtomicBool>>) -> Gate {
        Gate { is_open: Arc::default(), trial }
    }

    pub fn open(&self) {
        self.is_open.store(self.trial.is_none(), Relaxed);
    }

    /// Whether something that is granted may be done now.
    pub fn admits(&self) -> bool {
        self.trial.iter().for_each(|has_asked| has_asked.store(true, Relaxed));
        self.is_open.load(Relaxed)
    }
}

/// Whoever controls a granted name must not be able to point it at this machine's own services, or
/// at a cloud's metadata service. Those are granted by address, or as `localhost`.
pub fn may_stand_for(name: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    if name.parse::<IpAddr>().is_ok() {
        return true;
    } else if name == "localhost" || name.ends_with(".localhost") {
        return address.is_loopback();
    }
    let is_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_unspecified(),
    };
    !(is_local || address.is_loopback())
}

/// What one instance may reach.
pub struct Peers {
    gate: Gate,
    granted: Vec<(String, u16)>,
    addresses: Arc<Mutex<HashSet<SocketAddr>>>,
    /// The name and the granted ports of each look-up, by its handle.
    lookups: HashMap<u32, (String, Vec<u16>)>,
}

impl Peers {
    pub fn grant(granted: &[(String, u16)], gate: &Gate, wasi: &mut WasiCtxBuilder) -> Peers {
        let literal =
            |(host, port): &(String, u16)| Some(SocketAddr::new(host.parse().ok()?, *port));
        let addresses = Arc::new(Mutex::new(granted.iter().filter_map(literal).collect()));
        let peers = Peers {
            gate: gate.clone(),
            granted: granted.into(),
            addresses,
            lookups: HashMap::new(),
        };
        let (addresses, gate) = (peers.addresses.clone(), gate.clone());
        wasi.allow_udp(false).allow_tcp(!granted.is_empty()).allow_ip_name_lookup(true);
        wasi.socket_addr_check(move |address, purpose| {
            Box::pin(std::future::ready(match purpose {
                SocketAddrUse::TcpConnect => addresses.lock().contains(&address) && gate.admits(),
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
        if ports.is_empty() || !self.peers.gate.admits() {
            return Err(ErrorCode::AccessDenied.into());
        }
        let lookup = self.wasi.resolve_addresses(network, name.clone())?;
        self.peers.lookups.insert(lookup.rep(), (name.to_ascii_lowercase(), ports));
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
        let lookup = self.peers.lookups.get(&handle).filter(|(name, _)| may_stand_for(name, ip));
        let ports = lookup.into_iter().flat_map(|(_, ports)| ports);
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

#[cfg(test)]
mod tests {
    use super::may_stand_for;

    #[test]
    fn a_name_cannot_stand_for_this_machine_or_its_link() {
        for (name, address, expected) in [
            ("logs.example", "192.0.2.1", true),
            ("logs.example", "10.0.0.1", true),
            ("logs.example", "2001:db8::1", true),
            ("logs.example", "127.0.0.2", false),
            ("logs.example", "::1", false),
            ("logs.example", "::ffff:127.0.0.1", false),
            ("logs.example", "0.0.0.0", false),
            ("logs.example", "169.254.0.1", false),
            ("logs.example", "fe80::1", false),
            ("localhost", "127.0.0.1", true),
            ("localhost", "192.0.2.1", false),
            ("127.0.0.1", "127.0.0.1", true),
        ] {
            assert_eq!(may_stand_for(name, address.parse().unwrap()), expected, "{name} {address}");
        }
    }
}
