//! The least that a program for `filter exec` can do, so that weir's own cost is measured.

fn main() -> std::io::Result<()> {
    use std::io::{Read, Write};
    let mut batch = Vec::new();
    std::io::stdin().read_to_end(&mut batch)?;
    std::io::stdout().write_all(&batch)
}
