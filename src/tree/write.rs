//! Writing Newick and NEXUS, in pieces.

use std::hint::select_unpredictable;
use std::sync::Arc;

use ndarray::Array2;

use super::decimal::{self, Decimals, push_decimal};
use super::text::byte_set;
use super::{Names, PackedNames, Tree};
use crate::pacing::Paced;

/// A file takes text a third faster in whole multiples of this, which fill large pages of its cache.
const PIECE: usize = 1 << 18;
const BATCH: usize = 64;
/// Most names, and most runs of opening brackets, are no longer.
const SHORT: usize = 32;

/// What FigTree and ggtree show at each node. Empty text, and numbers that are not finite, are left out.
pub struct Annotation {
    pub key: String,
    pub values: Values,
}

pub enum Values {
    /// A row for each node. Several columns make a list, such as an interval.
    Numbers(Array2<f64>),
    Texts(Arc<Names>),
}

impl Tree {
    /// `comment` has its brackets. It goes last, since some readers refuse one before the tree.
    pub fn write_newick<E>(
        &self,
        comment: &str,
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_bare = |names: &PackedNames| {
            !names.text().as_bytes().chunks(256).paced().any(|text| needs_quotes(text, &NEWICK_PUNCTUATION))
        };
        let bare = match self.names().as_ref() {
            Names::Given(names) if self.labels().nodes.is_empty() && is_bare(names) => Some(names),
            _ => None,
        };
        self.write_nodes(&mut sink, bare, |text, node| {
            if node < self.n_tips() {
                push_tip(text, self.names(), node, &NEWICK_PUNCTUATION);
            } else if let Some(label) = self.labels().get(node) {
                push_name(text, label, &NEWICK_PUNCTUATION);
            }
        })?;
        sink(format!("{comment};").as_bytes())
    }

    pub fn write_nexus<E>(
        &self,
        comment: &str,
        annotations: &[Annotation],
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        sink(format!("#NEXUS\n\nBEGIN TAXA;\n\tDIMENSIONS NTAX={};\n\tTAXLABELS", self.n_tips()).as_bytes())?;
        self.write_tips(&mut sink, |text, tip| {
            text.extend_from_slice(b"\n\t\t");
            push_tip(text, self.names(), tip, &NEXUS_PUNCTUATION);
        })?;
        sink(b"\n\t;\nEND;\n\nBEGIN TREES;\n\tTRANSLATE")?;
        self.write_tips(&mut sink, |text, tip| {
            text.extend_from_slice(if tip == 0 { b"\n\t\t" } else { b",\n\t\t" });
            push_number(text, tip + 1);
            text.push(b' ');
            push_tip(text, self.names(), tip, &NEXUS_PUNCTUATION);
        })?;
        sink(format!("\n\t;\n\tTREE tree1 = [&R] {comment}").as_bytes())?;
        self.write_nodes(&mut sink, None, |text, node| {
            if node < self.n_tips() {
                push_number(text, node + 1);
            } else if let Some(label) = self.labels().get(node) {
                push_name(text, label, &NEXUS_PUNCTUATION);
            }
            push_annotations(text, annotations, node);
        })?;
        sink(b";\nEND;")
    }

    fn write_tips<E>(
        &self,
        sink: &mut impl FnMut(&[u8]) -> Result<(), E>,
        push_line: impl Fn(&mut Vec<u8>, usize),
    ) -> Result<(), E> {
        let mut text = Vec::new();
        for tip in 0..self.n_tips() {
            if text.len() >= PIECE {
                sink(&text)?;
                text.clear();
            }
            push_line(&mut text, tip);
        }
        sink(&text)
    }

    /// `push_node` gives what stands before a node's length, unless there are `bare` names and nothing else.
    fn write_nodes<E>(
        &self,
        sink: &mut impl FnMut(&[u8]) -> Result<(), E>,
        bare: Option<&PackedNames>,
        push_node: impl Fn(&mut Vec<u8>, usize),
    ) -> Result<(), E> {
        let (n_tips, (nodes, opens)) = (self.n_tips(), self.postorder());
        let (mut items, mut lengths) = ([Item::default(); BATCH], [0.0; BATCH]);
        let (mut described, mut text, mut filled) = (Vec::new(), Vec::new(), 0);
        // Nothing stands before the first node.
        let (mut from, mut tip) = (1, 0);
        // In short loops of their own, the processor overlaps many fetches, and then the digits of many lengths.
        for batch in nodes.chunks(BATCH) {
            if filled > PIECE {
                let end = from + (filled - from) / PIECE * PIECE;
                sink(&text[from..end])?;
                text.copy_within(end..filled, 0);
                (from, filled) = (0, filled - end);
            }
            let items = &mut items[..batch.len()];
            for ((item, length), &node) in items.iter_mut().zip(&mut lengths).zip(batch) {
                let (node, is_tip) = (node as usize, (node as usize) < n_tips);
                *length = self.length(node);
                item.mark = select_unpredictable(is_tip, b',', b')');
                // Other nodes take nothing from the tip before them.
                tip = select_unpredictable(is_tip, node, tip);
                item.opens = select_unpredictable(is_tip, opens[tip] as usize, 0);
                if let Some(names) = bare {
                    let span = names.span(tip);
                    (item.start, item.size) = (span.start, select_unpredictable(is_tip, span.len(), 0));
                }
            }
            if bare.is_none() {
                described.clear();
                for (item, &node) in items.iter_mut().zip(batch) {
                    let start = described.len();
                    push_node(&mut described, node as usize);
                    (item.start, item.size) = (start, described.len() - start);
                }
                described.extend_from_slice(&[0; SHORT]);
            }
            let decimals = Decimals::new(lengths);
            let most = filled + items.iter().map(Item::most_bytes).sum::<usize>();
            text.resize(text.len().max(most), 0);
            let names = bare.map_or(&described[..], |names| names.text().as_bytes());
            for (index, item) in items.iter().enumerate() {
                filled += item.write(names, &mut text[filled..]);
                filled += decimals.write(index, text[filled..].first_chunk_mut().expect("there is room"));
            }
        }
        if self.root_edge() <= 0.0 {
            filled = memchr::memrchr(b':', &text[..filled]).expect("the root's length is last");
        }
        sink(&text[from..filled])
    }
}

/// A node as Newick shows it: `,((name:` or `)name:`, and then its length.
#[derive(Clone, Copy, Default)]
struct Item {
    mark: u8,
    opens: usize,
    /// Those of its name, within a text.
    start: usize,
    size: usize,
}

impl Item {
    fn most_bytes(&self) -> usize {
        2 + self.opens + self.size + 2 * SHORT + decimal::ROOM
    }

    /// Returns its size. Tips and other nodes take the same steps, since the processor cannot guess which comes
    /// next. Nor can it guess a count, so short parts are written in full and then partly overwritten.
    #[inline(always)]
    fn write(&self, names: &[u8], room: &mut [u8]) -> usize {
        let (name, size) = (&names[self.start..], self.size);
        match (name.first_chunk::<SHORT>(), room.first_chunk_mut::<{ 2 * SHORT }>()) {
            (Some(name), Some(room)) if self.opens | size < SHORT => {
                let (opens, size) = (self.opens % SHORT, size % SHORT);
                room[0] = self.mark;
                room[1..][..SHORT].fill(b'(');
                room[1 + opens..][..SHORT].copy_from_slice(name);
                room[1 + opens + size] = b':';
            }
            _ => self.write_long(&name[..size], room),
        }
        2 + self.opens + size
    }

    #[inline(never)]
    fn write_long(&self, name: &[u8], room: &mut [u8]) {
        room[0] = self.mark;
        room[1..][..self.opens].fill(b'(');
        room[1 + self.opens..][..name.len()].copy_from_slice(name);
        room[1 + self.opens + name.len()] = b':';
    }
}

static NEWICK_PUNCTUATION: [bool; 256] = byte_set(b"()[]{}':;,\"=\\");
static NEXUS_PUNCTUATION: [bool; 256] = byte_set(b"()[]{}':;,\"=\\/*`+-<>");

#[inline]
fn push_number(text: &mut Vec<u8>, number: usize) {
    text.extend_from_slice(itoa::Buffer::new().format(number as u32).as_bytes());
}

#[inline(always)]
fn push_tip(text: &mut Vec<u8>, names: &Names, tip: usize, punctuation: &[bool; 256]) {
    match names {
        Names::Numbered(_) => {
            text.push(b't');
            push_number(text, tip + 1);
        }
        Names::Given(names) => push_name(text, names.get(tip), punctuation),
    }
}

#[inline(always)]
fn needs_quotes(text: &[u8], punctuation: &[bool; 256]) -> bool {
    // With no early exit, the first test takes many bytes at once.
    text.iter().fold(false, |found, &byte| found | (byte <= b' '))
        | text.iter().fold(false, |found, &byte| found | punctuation[usize::from(byte)])
}

#[inline(always)]
fn push_name(text: &mut Vec<u8>, name: &str, punctuation: &[bool; 256]) {
    if needs_quotes(name.as_bytes(), punctuation) {
        push_quoted(text, name);
    } else {
        text.extend_from_slice(name.as_bytes());
    }
}

fn push_quoted(text: &mut Vec<u8>, name: &str) {
    text.extend_from_slice(format!("'{}'", name.replace('\'', "''")).as_bytes());
}

fn push_annotations(text: &mut Vec<u8>, annotations: &[Annotation], node: usize) {
    let start = text.len();
    for Annotation { key, values } in annotations {
        let begin = |text: &mut Vec<u8>| {
            text.extend_from_slice(if text.len() == start { b"[&" } else { b"," });
            text.extend_from_slice(key.as_bytes());
            text.push(b'=');
        };
        match values {
            Values::Numbers(numbers) if numbers.row(node).iter().all(|number| number.is_finite()) => {
                begin(text);
                let is_list = numbers.ncols() > 1;
                for (index, &number) in numbers.row(node).iter().enumerate() {
                    text.extend(is_list.then_some(if index == 0 { b'{' } else { b',' }));
                    push_decimal(text, number);
                }
                text.extend(is_list.then_some(b'}'));
            }
            Values::Texts(texts) if !texts.get(node).is_empty() => {
                begin(text);
                // These comments have no way to escape punctuation, and readers split on it even in quotes.
                let plain =
                    |byte: u8| if byte < b' ' || NEWICK_PUNCTUATION[byte as usize] { b'_' } else { byte };
                text.push(b'"');
                text.extend(texts.get(node).bytes().map(plain));
                text.push(b'"');
            }
            _ => {}
        }
    }
    text.extend((text.len() > start).then_some(b']'));
}
