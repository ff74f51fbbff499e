//! All that reaches the terminal goes through here, with other people's control characters escaped.

use crate::log;
use anyhow::Result;
use serde::Serialize;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;
use weir_event::text::printable;

/// Prints the error that ends the program.
pub fn failure(error: anyhow::Error) -> ExitCode {
    // Whoever reads the output, such as `head`, has had enough.
    if error.is::<Unread>() {
        return ExitCode::SUCCESS;
    }
    log::flush();
    if log::is_json() {
        tracing::error!("{error:#}");
    } else {
        format!("error: {error:#}").lines().for_each(|line| remark(line.replace('\t', "    ")));
    }
    ExitCode::FAILURE
}

#[derive(Debug)]
struct Unread;

impl Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

/// Prints a line of a result.
pub fn line(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", printable(&text.to_string())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(anyhow::Error::msg(Unread)),
        result => Ok(result?),
    }
}

/// Prints a line that is not part of the result.
pub fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string(value)?)
}

/// Prints rows in columns. The header has a tab between its names.
pub fn table(header: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let header = header.split('\t').map(str::to_owned).collect();
    let escaped =
        |row: Vec<String>| row.iter().map(|cell| printable(cell).into_owned()).collect::<Vec<_>>();
    let rows: Vec<Vec<String>> =
        [header].into_iter().chain(rows.into_iter().map(escaped)).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    rows.iter().try_for_each(|row| {
        // A width in a format string is limited to 16 bits, and a cell is not.
        let pad = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
        };
        let cells: String = row.iter().zip(&widths[..row.len() - 1]).map(pad).collect();
        let cells = cells + &row[row.len() - 1];
        line(cells.trim_end())
    })
}

/// Prints items as a table, or as one JSON object a line.
pub fn list<T: Serialize>(
    as_json: bool,
    items: &[T],
    header: &str,
    row: impl Fn(&T) -> Vec<String>,
) -> Result<()> {
    if as_json { items.iter().try_for_each(json) } else { table(header, items.iter().map(row)) }
}

/// The cells of a row.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// A count and its noun, which takes an `s` unless there is one.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

pub fn time(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// The start of a digest.
pub fn short(digest: &str) -> &str {
    digest.get(..12).unwrap_or(digest)
}
