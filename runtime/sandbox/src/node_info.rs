//! What a module may know about the machine.

use crate::bindings::weir::plugin::host::NodeInfo;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

pub static NODE: LazyLock<NodeInfo> = LazyLock::new(|| {
    let now = jiff::ZonedDateTime::now();
    NodeInfo {
        name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        address: address().unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string(),
        time_zone: now
            .time_zone()
            .iana_name()
            .map_or_else(|| now.strftime("%:z").to_string(), str::to_owned),
    }
});

/// The first address of an interface that is up and reaches other machines, IPv4 before IPv6.
fn address() -> Option<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().ok()?.into_iter();
    let usable = interfaces.filter(|interface| {
        interface.is_oper_up() && !interface.is_loopback() && !interface.is_link_local()
    });
    usable.map(|interface| interface.ip()).min_by_key(IpAddr::is_ipv6)
}
