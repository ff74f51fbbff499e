use weir::{Events, Result};

/// After an error, the same events are offered again.
#[weir::output]
fn print(events: &Events) -> Result<()> {
    for (index, event) in events.iter().enumerate() {
        match event.str("message") {
            Some(message) => println!("{} {}", event.tag(), message.escape_debug()),
            None => events.refuse(index, "it has no message"),
        }
    }
    Ok(())
}
