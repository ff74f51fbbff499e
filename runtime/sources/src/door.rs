//! What lets a listener's socket and connections outlast a change of its options.
//!
//! Each listener has a [`Door`] of its own, with a copy of the socket. When another takes over,
//! each connection stops between two reads and waits in the port's [`Lobby`] to be taken up again.

use crate::listener::Socket;
use anyhow::Context;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};
use tokio::sync::mpsc;
use weir_event::format::Framer;

/// A connection on its way from one listener to the next.
pub(crate) struct Passed {
    pub socket: Socket,
    pub address: SocketAddr,
    /// The name in its certificate.
    pub name: Option<String>,
    pub unread: Unread,
}

/// What has been read from a connection, and is no whole message yet.
#[derive(Default)]
pub(crate) struct Unread {
    pub bytes: Vec<u8>,
    /// For syslog, which may be in the middle of a frame that it skips.
    pub framer: Option<Framer>,
}

/// With the terms on which the connection was let in.
type Waiting = (Passed, Arc<[u8]>);

/// Where one port's connections wait for its next listener.
pub struct Lobby {
    entrance: mpsc::UnboundedSender<Waiting>,
    exit: tokio::sync::Mutex<mpsc::UnboundedReceiver<Waiting>>,
}

impl Default for Lobby {
    fn default() -> Lobby {
        let (entrance, exit) = mpsc::unbounded_channel();
        Lobby { entrance, exit: exit.into() }
    }
}

/// One listener's use of a port. The default has no socket, as a reader needs none.
#[derive(Default)]
pub struct Door {
    socket: Mutex<Option<OwnedFd>>,
    lobby: Arc<Lobby>,
    terms: Arc<[u8]>,
    /// Once there is a successor: whether it has the same terms.
    successor: OnceLock<bool>,
}

impl Door {
    /// Connections pass only between doors with the same `terms`, so that none outlives the key or
    /// the authority that let it in.
    pub fn new(socket: OwnedFd, lobby: Arc<Lobby>, terms: Vec<u8>) -> Door {
        Door { socket: Some(socket).into(), lobby, terms: terms.into(), successor: OnceLock::new() }
    }

    /// Says that the other door takes over at the stop. Does nothing unless it is on the same port.
    pub fn give_way_to(&self, next: &Door) {
        if Arc::ptr_eq(&self.lobby, &next.lobby) {
            self.successor.get_or_init(|| self.terms == next.terms);
        }
    }

    /// Whether another listener takes what still waits in the socket.
    pub(crate) fn has_successor(&self) -> bool {
        self.successor.get().is_some()
    }

    /// Whether another listener takes the connections.
    pub(crate) fn passes_on(&self) -> bool {
        self.successor.get() == Some(&true)
    }

    pub(crate) fn socket<T: From<OwnedFd>>(&self) -> anyhow::Result<T> {
        self.socket.lock().unwrap().take().map(T::from).context("the listener has no socket")
    }

    pub(crate) fn pass_on(&self, connection: Passed) {
        let _ = self.lobby.entrance.send((connection, self.terms.clone()));
    }

    /// The next connection that an earlier listener passes on. None is lost if this is dropped.
    pub(crate) async fn arrival(&self) -> Passed {
        let mut exit = self.lobby.exit.lock().await;
        loop {
            let (connection, terms) = exit.recv().await.expect("the lobby has a sender");
            if terms == self.terms {
                return connection;
            }
        }
    }
}
