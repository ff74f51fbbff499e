//! A plain program, which buffers its output: it passes on the lines that do not hold its argument.

use std::io::{self, BufWriter, Write};

fn main() -> io::Result<()> {
    let unwanted = std::env::args().nth(1).unwrap_or_else(|| "secret".into());
    let mut out = BufWriter::new(io::stdout().lock());
    for line in io::stdin().lines() {
        let line = line?;
        if !line.contains(&unwanted) {
            writeln!(out, "{line}")?;
        }
    }
    out.flush()
}
