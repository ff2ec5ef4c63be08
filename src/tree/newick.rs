//! Reading one Newick tree.

use super::text::Cursor;
use super::{Labels, MAX_NODES, MAX_TIPS, NO_PARENT, PackedNames};
use crate::error::{Error, Result};
use crate::pacing::{pace, pace_between};

/// A tree as written, before its faults are looked for. A missing length is NaN.
pub struct Parsed {
    pub parents: Vec<i32>,
    pub lengths: Vec<f64>,
    pub names: PackedNames,
    pub labels: Labels,
}

/// Reads the tree that runs from the cursor to `end`.
pub fn parse(mut cursor: Cursor, end: usize) -> Result<Parsed> {
    // Tips are numbered first, so their count must be known. There is one more than there are commas, unless
    // names or comments hold some.
    let statement = &cursor.text.as_bytes()[cursor.at..end];
    cursor.text = &cursor.text[..end];
    let (n_tips, n_inner) = count_plain_nodes(statement).map_or_else(|| count_nodes(cursor), Ok)?;
    if n_tips > MAX_TIPS || n_tips + n_inner > MAX_NODES {
        return Err(too_large(n_tips, n_tips + n_inner));
    }
    let mut tree = Parsed {
        parents: vec![0; n_tips + n_inner],
        lengths: vec![0.0; n_tips + n_inner],
        names: PackedNames::default(),
        labels: Labels::default(),
    };

    // Finished nodes wait here for their parent to close; `open` holds where each open node's children begin.
    let (mut waiting, mut open) = (Vec::<u32>::new(), Vec::<u32>::new());
    let mut next_inner = n_tips;
    loop {
        while cursor.take(b'(')? {
            pace(open.len());
            open.push(waiting.len() as u32);
        }
        let mut node = tree.names.len();
        tree.names.push(&cursor.name()?);
        loop {
            tree.lengths[node] = if cursor.take(b':')? { length(&mut cursor)? } else { f64::NAN };
            pace(node);
            waiting.push(node as u32);
            match (cursor.peek()?, open.last()) {
                (Some(b','), Some(_)) => break cursor.at += 1,
                (Some(b')'), Some(&first)) => {
                    cursor.at += 1;
                    open.pop();
                    (node, next_inner) = (next_inner, next_inner + 1);
                    waiting
                        .drain(first as usize..)
                        .for_each(|child| tree.parents[child as usize] = node as i32);
                    if cursor.peek()? != Some(b':') {
                        let label = cursor.name()?;
                        if !label.is_empty() {
                            tree.labels.push(node, &label);
                        }
                    }
                }
                (Some(b';') | None, None) => {
                    tree.parents[node] = NO_PARENT;
                    if tree.lengths[node].is_nan() {
                        tree.lengths[node] = 0.0;
                    }
                    return Ok(tree);
                }
                (next, _) => return Err(unexpected(cursor, next, open.len())),
            }
        }
    }
}

/// As `count_nodes`, if there is no quote or comment. Each part stays in the cache for its three sweeps.
fn count_plain_nodes(statement: &[u8]) -> Option<(usize, usize)> {
    const PART: usize = 1 << 16;
    statement.chunks(PART).try_fold((1, 0), |(n_tips, n_inner), part| {
        pace_between(0, part.len());
        let count = |mark| memchr::memchr_iter(mark, part).count();
        let is_plain = memchr::memchr3(b'[', b'\'', b'"', part).is_none();
        is_plain.then(|| (n_tips + count(b','), n_inner + count(b'(')))
    })
}

/// The numbers of tips and of internal nodes, leaving out the punctuation within names and comments.
fn count_nodes(mut cursor: Cursor) -> Result<(usize, usize)> {
    let (mut n_tips, mut n_inner) = (1, 0);
    loop {
        match cursor.peek()? {
            None | Some(b';') => return Ok((n_tips, n_inner)),
            Some(byte @ (b',' | b'(' | b')' | b':' | b']')) => {
                pace(n_tips + n_inner);
                n_tips += usize::from(byte == b',');
                n_inner += usize::from(byte == b'(');
                cursor.at += 1;
            }
            Some(_) => drop(cursor.name()?),
        }
    }
}

#[inline]
fn length(cursor: &mut Cursor) -> Result<f64> {
    cursor.peek()?;
    let rest = cursor.rest();
    if let Ok((value, used)) = fast_float2::parse_partial::<f64, _>(rest)
        && let Some(b',' | b')' | b'[') = rest.get(used)
    {
        cursor.at += used;
        return Ok(value);
    }
    let start = *cursor;
    match cursor.name()?.as_ref() {
        "" | "NA" => Ok(f64::NAN),
        word => word.trim().parse().map_err(|_| {
            start.error(
                "a branch length must be a number, followed by ',' or ')'. If the colon is part of a name, put \
                 the name in single quotes",
            )
        }),
    }
}

pub fn too_large(n_tips: usize, n_nodes: usize) -> Error {
    Error::Input(format!(
        "The tree has {n_tips} tips and {n_nodes} nodes, past the limits of {MAX_TIPS} tips and {MAX_NODES} \
         nodes. Split it into clades."
    ))
}

#[cold]
fn unexpected(cursor: Cursor, next: Option<u8>, unclosed: usize) -> Error {
    cursor.error(&match next {
        None | Some(b';') => format!(
            "the tree ends with {unclosed} '(' still open. The file may be cut short; otherwise add the missing ')'"
        ),
        Some(b')') => "this ')' closes nothing. Remove it, or add the missing '('".into(),
        Some(b',') => "this comma is outside all parentheses. Add the missing '(', or remove a ')'".into(),
        Some(_) if unclosed == 0 => "expected ';' at the end of the tree. End each tree with one".into(),
        Some(_) => "expected ',' or ')'. Add the missing comma; or, if a name holds any of ( ) [ ] : ; or a \
                    comma, put it in single quotes"
            .into(),
    })
}
