use weir::{Event, Result, Verdict};

#[weir::filter(stateless)]
fn classify(event: &mut Event) -> Result<Verdict> {
    if event.str("path") == Some("/healthz") {
        return Ok(Verdict::Drop);
    }
    let status = event.require_int("status")?;
    event.set("status_class", format_args!("{}xx", status / 100));
    Ok(Verdict::Keep)
}
