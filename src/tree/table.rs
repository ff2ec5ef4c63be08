//! Splitting a delimited text into columns, and joining columns into one.

use ndarray::ArrayView1;

use super::{Names, PackedNames};
use crate::error::{Error, Result};
use crate::pacing::pace_between;

const MAX_CELLS: usize = 200_000_000;

/// Trimmed cells. Empty rows are left out, and short ones are filled with empty cells.
#[derive(Default)]
pub struct Table {
    pub columns: Vec<PackedNames>,
    /// The line on which each row starts.
    pub lines: Vec<u32>,
}

/// Lines must end in `\n`.
pub fn split_table(text: &str, delimiter: u8) -> Result<Table> {
    let refuse = |message: String| Err(Error::Input(message));
    let most_cells = memchr::memchr2_iter(delimiter, b'\n', text.as_bytes()).count() + 1;
    if most_cells > MAX_CELLS {
        return refuse(format!(
            "The table is past the limit of {MAX_CELLS} cells. Keep the columns that you need."
        ));
    }
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut table, mut record) = (Table::default(), csv::StringRecord::new());
    loop {
        let start = reader.position().clone();
        if !reader.read_record(&mut record).map_err(|error| Error::Input(error.to_string()))? {
            return Ok(table);
        }
        let raw = &text.as_bytes()[start.byte() as usize..reader.position().byte() as usize];
        pace_between(start.byte() as usize, reader.position().byte() as usize);
        let line = start.line() as usize + raw.iter().take_while(|&&byte| byte == b'\n').count();
        if record.as_slice().contains('\n') && !quotes_close(raw, delimiter) {
            return refuse(format!("A quote on line {line} is never closed. Close it, or remove it."));
        }
        let Some(last) = (0..record.len()).rfind(|&cell| !record[cell].trim().is_empty()) else { continue };
        let rows = table.lines.len();
        if (last + 1).max(table.columns.len()) * rows > (20 * most_cells).clamp(1 << 20, MAX_CELLS) {
            return refuse(format!(
                "The rows up to line {line} differ widely in length, so this is not a table."
            ));
        }
        while table.columns.len() <= last {
            table.columns.push(std::iter::repeat_n("", rows).collect());
        }
        for (cell, column) in table.columns.iter_mut().enumerate() {
            column.push(record.get(cell).unwrap_or_default().trim());
        }
        table.lines.push(line as u32);
    }
}

/// Whether each quoted stretch ends where a cell does. Two stray quotes would otherwise swallow the rows between.
fn quotes_close(raw: &[u8], delimiter: u8) -> bool {
    let quotes: Vec<usize> = memchr::memchr_iter(b'"', raw).collect();
    let ends_cell =
        |at: usize| raw.get(at + 1).is_none_or(|next| [delimiter, b'\n', b'"', b' '].contains(next));
    quotes.chunks(2).all(|pair| pair.get(1).is_some_and(|&closing| ends_cell(closing)))
}

pub enum Column<'a> {
    Numbers(ArrayView1<'a, f64>),
    Integers(ArrayView1<'a, i64>),
    /// Already quoted.
    Cells(&'a Names),
}

impl Column<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Integers(integers) => integers.len(),
            Self::Cells(cells) => cells.len(),
        }
    }
}

/// Rows of CSV, as many as the shortest column has. NaN is an empty cell.
pub fn join_table(columns: &[Column]) -> String {
    let mut text = String::new();
    for row in 0..columns.iter().map(Column::len).min().unwrap_or(0) {
        for (place, column) in columns.iter().enumerate() {
            match column {
                Column::Numbers(numbers) if numbers[row].is_nan() => text.push_str("\"\""),
                Column::Numbers(numbers) => text.push_str(zmij::Buffer::new().format(numbers[row])),
                Column::Integers(integers) => text.push_str(itoa::Buffer::new().format(integers[row])),
                Column::Cells(cells) => text.push_str(&cells.get(row)),
            }
            text.push(if place + 1 < columns.len() { ',' } else { '\n' });
        }
    }
    text
}
