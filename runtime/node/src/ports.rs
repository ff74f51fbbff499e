//! The sockets that the node listens on. Each stays open for as long as the configuration names its
//! address, whatever listens there.

use anyhow::{Context, Result, anyhow};
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::watch;
use weir_config::{Component, Config, Errors, FromNode, Node};
use weir_sources::{Door, Lobby};

/// Who listens.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    Source(String),
    Admin,
    Metrics,
}

impl Owner {
    fn name(&self) -> &str {
        match self {
            Owner::Source(id) => id,
            Owner::Admin => "admin",
            Owner::Metrics => "metrics",
        }
    }
}

/// A `listen` option that can be read.
pub struct Listen<'a> {
    owner: Owner,
    pub node: &'a Node,
    pub address: SocketAddr,
    is_udp: bool,
}

/// The address that a source listens on, and whether that is for UDP. A module's options are its own.
pub fn of_source(source: &Component) -> Option<Listen<'_>> {
    let node = source.name().and(source.options.member("listen"))?;
    let transport = source.options.member("transport").and_then(|it| String::from_node(it).ok());
    let (owner, is_udp) = (Owner::Source(source.id.clone()), transport.as_deref() == Some("udp"));
    Some(Listen { owner, node, address: weir_net::address(node).ok()?, is_udp })
}

pub fn wanted(config: &Config) -> Vec<Listen<'_>> {
    let own = [(Owner::Admin, &config.admin.listen), (Owner::Metrics, &config.metrics.listen)];
    let own = own.into_iter().filter_map(|(owner, node)| {
        let node = node.as_ref()?;
        Some(Listen { owner, node, address: weir_net::address(node).ok()?, is_udp: false })
    });
    config.sources.iter().filter_map(|source| of_source(&source.component)).chain(own).collect()
}

impl Listen<'_> {
    fn clashes(&self, other: SocketAddr, is_udp: bool) -> bool {
        // `[::]` takes IPv4 as well.
        let covers =
            |a: IpAddr, b: IpAddr| a == b || a.is_unspecified() && (a.is_ipv6() || b.is_ipv4());
        let own = self.address;
        own.port() != 0
            && (own.port(), self.is_udp) == (other.port(), is_udp)
            && (covers(own.ip(), other.ip()) || covers(other.ip(), own.ip()))
    }
}

pub fn find_shared(config: &Config, errors: &mut Errors) {
    let all = wanted(config);
    for (index, own) in all.iter().enumerate() {
        if let Some(first) = all[..index].iter().find(|it| own.clashes(it.address, it.is_udp)) {
            let taken = format!("port {} is taken at {}", own.address.port(), first.node.place());
            errors.keep::<()>(Err(own.node.place().error(taken)));
        }
    }
}

pub struct Port {
    /// The address that was asked for, whose port may be 0, and the one that it got.
    asked: SocketAddr,
    pub address: SocketAddr,
    pub is_udp: bool,
    socket: OwnedFd,
    lobby: Arc<Lobby>,
}

impl Port {
    fn bind(&Listen { address: asked, is_udp, .. }: &Listen) -> Result<Port> {
        let (address, socket) = if is_udp {
            let socket =
                UdpSocket::bind(asked).with_context(|| format!("cannot listen on {asked}"))?;
            (socket.local_addr()?, socket.into())
        } else {
            let socket = weir_net::listen(asked)?.into_std()?;
            (socket.local_addr()?, socket.into())
        };
        Ok(Port { asked, address, is_udp, socket, lobby: Arc::default() })
    }

    fn fits(&self, listen: &Listen) -> bool {
        self.is_udp == listen.is_udp && [self.asked, self.address].contains(&listen.address)
    }

    pub fn door(&self, source: &Component) -> io::Result<Door> {
        Ok(Door::new(self.socket.try_clone()?, self.lobby.clone(), source.admission()))
    }

    fn listener(&self) -> io::Result<TcpListener> {
        TcpListener::from_std(self.socket.try_clone()?.into())
    }
}

#[derive(Clone, Default)]
pub struct Ports(HashMap<Owner, Arc<Port>>);

impl Ports {
    pub fn get(&self, owner: &Owner) -> Option<&Arc<Port>> {
        self.0.get(owner)
    }

    /// The ports of a configuration: those of these that it still names, and new ones.
    pub fn for_config(&self, config: &Config) -> Result<Ports> {
        let (mut free, mut ports, mut rest) = (self.0.clone(), HashMap::new(), Vec::new());
        for listen in wanted(config) {
            match free.get(&listen.owner).is_some_and(|port| port.fits(&listen)) {
                true => ports.extend(free.remove_entry(&listen.owner)),
                false => rest.push(listen),
            }
        }
        for listen in rest {
            // A source may only have changed its id. Nobody else inherits a port by chance.
            let is_source = |owner: &Owner| matches!(owner, Owner::Source(_));
            let is_meant = |owner: &Owner| {
                listen.address.port() != 0 || is_source(owner) && is_source(&listen.owner)
            };
            let kept = free.extract_if(|owner, port| port.fits(&listen) && is_meant(owner)).next();
            let port = match kept {
                Some((_, port)) => port,
                None => self.bind(&listen).with_context(|| listen.owner.name().to_owned())?.into(),
            };
            ports.insert(listen.owner, port);
        }
        Ok(Ports(ports))
    }

    fn bind(&self, listen: &Listen) -> Result<Port> {
        match self.0.values().find(|port| listen.clashes(port.address, port.is_udp)) {
            None => Port::bind(listen),
            Some(port) => Err(anyhow!(
                "cannot listen on {} while the node listens on {}: take that listener out in one \
                 reload and add this one in the next, or restart the node",
                listen.address,
                port.address
            )),
        }
    }
}

/// Serves on whichever port the owner has, until this is dropped.
pub async fn serve<F: Future<Output = ()>>(
    mut ports: watch::Receiver<Ports>,
    owner: Owner,
    server: impl Fn(TcpListener) -> F,
) {
    loop {
        let port = ports.borrow_and_update().get(&owner).cloned();
        let serving = async {
            match port.as_ref().map(|port| port.listener()) {
                Some(Ok(listener)) => server(listener).await,
                Some(Err(error)) => {
                    tracing::error!("{}: cannot listen: {error}", owner.name());
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
                None => std::future::pending().await,
            }
        };
        let has_moved = |now: &Ports| match (now.get(&owner), &port) {
            (Some(now), Some(port)) => !Arc::ptr_eq(now, port),
            (now, port) => now.is_some() != port.is_some(),
        };
        tokio::select! {
            () = serving => {}
            is_closed = async { ports.wait_for(has_moved).await.is_err() } => if is_closed { return },
        }
    }
}
