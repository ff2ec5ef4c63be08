//! Writing Newick and NEXUS, in pieces.

use std::sync::Arc;

use ndarray::Array2;

use super::decimal::Decimal;
use super::text::byte_set;
use super::{Names, Tree};

const PIECE: usize = 1 << 18;
const BATCH: usize = 64;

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
    pub fn write_newick<E>(&self, comment: &str, sink: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut output = Output { text: Vec::new(), sink };
        self.write_nodes(&mut output, |text, node| {
            if node < self.n_tips() {
                push_tip(text, self.names(), node, &NEWICK_PUNCTUATION);
            } else if let Some(label) = self.labels().get(node) {
                push_name(text, label, &NEWICK_PUNCTUATION);
            }
        })?;
        output.finish(format!("{comment};").as_bytes())
    }

    pub fn write_nexus<E>(
        &self,
        comment: &str,
        annotations: &[Annotation],
        sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = format!("#NEXUS\n\nBEGIN TAXA;\n\tDIMENSIONS NTAX={};\n\tTAXLABELS", self.n_tips());
        let mut output = Output { text: start.into_bytes(), sink };
        for tip in 0..self.n_tips() {
            let text = output.text()?;
            text.extend_from_slice(b"\n\t\t");
            push_tip(text, self.names(), tip, &NEXUS_PUNCTUATION);
        }
        output.text.extend_from_slice(b"\n\t;\nEND;\n\nBEGIN TREES;\n\tTRANSLATE");
        for tip in 0..self.n_tips() {
            let text = output.text()?;
            text.extend_from_slice(if tip == 0 { b"\n\t\t" } else { b",\n\t\t" });
            push_number(text, tip + 1);
            text.push(b' ');
            push_tip(text, self.names(), tip, &NEXUS_PUNCTUATION);
        }
        output.text.extend_from_slice(b"\n\t;\n\tTREE tree1 = [&R] ");
        output.text.extend_from_slice(comment.as_bytes());
        self.write_nodes(&mut output, |text, node| {
            if node < self.n_tips() {
                push_number(text, node + 1);
            } else if let Some(label) = self.labels().get(node) {
                push_name(text, label, &NEXUS_PUNCTUATION);
            }
            push_annotations(text, annotations, node);
        })?;
        output.finish(b";\nEND;")
    }

    fn write_nodes<E>(
        &self,
        output: &mut Output<impl FnMut(&[u8]) -> Result<(), E>>,
        push_node: impl Fn(&mut Vec<u8>, usize),
    ) -> Result<(), E> {
        let (n_tips, root, (nodes, levels)) = (self.n_tips(), self.root(), self.postorder());
        let (mut lengths, mut decimals, mut opens) = ([0.0; BATCH], [Decimal::default(); BATCH], [0; BATCH]);
        let mut level = 0;
        // In short loops of their own, the processor overlaps many fetches, and then the digits of many lengths.
        for batch in nodes.chunks(BATCH) {
            for (place, &node) in batch.iter().enumerate() {
                lengths[place] = self.length(node as usize);
                opens[place] = levels[node as usize].saturating_sub(level);
                level = levels[node as usize];
            }
            for place in 0..batch.len() {
                decimals[place] = Decimal::new(lengths[place]);
            }
            let text = output.text()?;
            for (place, &node) in batch.iter().enumerate() {
                if node as usize >= n_tips {
                    text.push(b')');
                } else {
                    if node != nodes[0] {
                        text.push(b',');
                    }
                    push_opening(text, opens[place] as usize);
                }
                push_node(text, node as usize);
                if node as usize != root || lengths[place] > 0.0 {
                    text.push(b':');
                    decimals[place].push_to(text);
                }
            }
        }
        Ok(())
    }
}

struct Output<Sink> {
    text: Vec<u8>,
    sink: Sink,
}

impl<E, Sink: FnMut(&[u8]) -> Result<(), E>> Output<Sink> {
    /// The text to add to, handed on first if it has grown long.
    #[inline]
    fn text(&mut self) -> Result<&mut Vec<u8>, E> {
        if self.text.len() >= PIECE {
            (self.sink)(&self.text)?;
            self.text.clear();
        }
        Ok(&mut self.text)
    }

    fn finish(mut self, ending: &[u8]) -> Result<(), E> {
        self.text.extend_from_slice(ending);
        (self.sink)(&self.text)
    }
}

static NEWICK_PUNCTUATION: [bool; 256] = byte_set(b"()[]{}':;,\"=\\");
static NEXUS_PUNCTUATION: [bool; 256] = byte_set(b"()[]{}':;,\"=\\/*`+-<>");

/// Writes too many and takes the rest back, since the processor cannot guess the count.
#[inline]
fn push_opening(text: &mut Vec<u8>, count: usize) {
    let end = text.len() + count;
    text.extend_from_slice(&[b'('; 16]);
    text.resize(end, b'(');
}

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
fn push_name(text: &mut Vec<u8>, name: &str, punctuation: &[bool; 256]) {
    if name.bytes().any(|byte| byte <= b' ' || punctuation[byte as usize]) {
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
                    Decimal::new(number).push_to(text);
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
