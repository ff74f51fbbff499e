//! A plain program, which writes nothing until its input has ended. Its first argument says how it
//! changes each line. A line with `"fail"`, `"spin"`, `"flood"` or `"garble"` makes it do that.

use std::io::{self, BufWriter, Read, Write};
use std::process::ExitCode;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (mut input, mut out) = (Vec::new(), BufWriter::with_capacity(1 << 20, io::stdout().lock()));
    io::stdin().read_to_end(&mut input)?;
    let text = String::from_utf8_lossy(&input);
    eprintln!("read {} bytes", input.len());
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["replace", from, to] => out.write_all(text.replace(from, to).as_bytes())?,
        // A map with the one key `line`, for each line of under 256 bytes.
        ["pack"] => text.lines().try_for_each(|line| {
            out.write_all(&[b"\x81\xa4line\xd9", &[line.len() as u8][..], line.as_bytes()].concat())
        })?,
        _ => out.write_all(&input)?,
    }
    let has = |word: &str| text.contains(&format!("\"{word}\""));
    while std::hint::black_box(has("spin")) {}
    while has("flood") && out.write_all(&b"{}\n".repeat(10_000)).is_ok() {}
    if has("garble") {
        writeln!(out, "not a record")?;
    }
    let _ = out.flush();
    if has("fail") {
        eprintln!("it was told to fail");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
