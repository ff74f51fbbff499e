//! Drops health checks, hides the last octet of the client's address, and adds a status class.

use weir::{Event, Result, Verdict};

#[weir::filter(stateless)]
fn redact(event: &mut Event) -> Result<Verdict> {
    if event.str("path") == Some("/healthz") {
        return Ok(Verdict::Drop);
    }
    let address = event.require_str("remote_addr")?;
    let Some((network, _)) = address.rsplit_once('.') else {
        return Ok(Verdict::Reject("remote_addr is not an IPv4 address".into()));
    };
    event.set("remote_addr", format_args!("{network}.0"));
    let status = event.require_int("status")?;
    event.set("status_class", format_args!("{}xx", status / 100));
    Ok(Verdict::Keep)
}
