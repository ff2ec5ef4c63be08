//! Writing Newick and NEXUS, in pieces.

use std::sync::Arc;

use ndarray::Array2;

use super::text::byte_set;
use super::{Names, Times, Tree};

const PIECE: usize = 1 << 18;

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

/// A node at its place in the text.
#[derive(Clone, Copy, Default)]
struct Entry {
    length: f64,
    node: u32,
    /// For a tip, the number of clades that begin with it.
    opens: u32,
}

/// What is known of an internal node's clade: at first its extent, and then its place.
#[derive(Clone, Copy)]
struct Span {
    first_tip: u32,
    size: u32,
    /// The number of children, and then the number of clades that begin where this one does.
    count: u32,
    start: u32,
}

impl Tree {
    /// The nodes as Newick lists them. Children go by their lowest tip, so a tree that was read keeps its order.
    pub fn postorder(&self) -> Vec<u32> {
        self.entries().iter().map(|entry| entry.node).collect()
    }

    /// Works out each node's place in two sweeps. A walk along the tree would wait on memory at every step.
    fn entries(&self) -> Vec<Entry> {
        let n_tips = self.n_tips();
        let mut spans =
            vec![Span { first_tip: u32::MAX, size: 1, count: 0, start: 0 }; self.n_nodes() - n_tips];
        let span_of = |spans: &[Span], node: usize| match node.checked_sub(n_tips) {
            Some(inner) => spans[inner],
            None => Span { first_tip: node as u32, size: 1, count: 0, start: 0 },
        };
        let mut has_polytomy = false;
        for (node, parent) in self.edges() {
            let (child, parent) = (span_of(&spans, node), &mut spans[parent - n_tips]);
            parent.first_tip = parent.first_tip.min(child.first_tip);
            parent.size += child.size;
            parent.count += 1;
            has_polytomy |= parent.count > 2;
        }

        // Without polytomies a child is first or last. With them, all children are put in order.
        let mut offsets = Vec::new();
        if has_polytomy {
            let key = |(node, parent)| (parent as u32, span_of(&spans, node).first_tip, node as u32);
            let mut children: Vec<_> = self.edges().map(key).collect();
            children.sort_unstable();
            offsets.resize(self.n_nodes(), 0);
            for pair in children.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
                let (before, node) = (pair[0].2 as usize, pair[1].2 as usize);
                offsets[node] = offsets[before] + span_of(&spans, before).size;
            }
        }

        let mut entries = vec![Entry::default(); self.n_nodes()];
        entries[self.root()] = Entry { length: self.root_edge(), node: self.root() as u32, opens: 0 };
        if let Some(root) = spans.last_mut() {
            root.count = 1;
        }
        for (node, parent) in self.edges().rev() {
            let (child, above) = (span_of(&spans, node), spans[parent - n_tips]);
            let is_later = u32::from(child.first_tip != above.first_tip);
            let start =
                above.start + offsets.get(node).map_or(is_later * (above.size - 1 - child.size), |&at| at);
            let opens = (1 - is_later) * above.count;
            if let Some(inner) = node.checked_sub(n_tips) {
                spans[inner] = Span { start, count: opens + 1, ..child };
            }
            let length = match self.times() {
                Times::Lengths(lengths) => lengths[node],
                Times::Ages { ages, .. } => ages[parent] - ages[node],
            };
            entries[(start + child.size - 1) as usize] = Entry { length, node: node as u32, opens };
        }
        entries
    }

    pub fn write_newick<E>(&self, sink: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut output = Output { text: Vec::new(), sink };
        self.write_nodes(&mut output, |text, node| {
            if node < self.n_tips() {
                push_tip(text, self.names(), node, &NEWICK_PUNCTUATION);
            } else if let Some(label) = self.labels().get(node) {
                push_name(text, label, &NEWICK_PUNCTUATION);
            }
        })?;
        output.finish(b"")
    }

    pub fn write_nexus<E>(
        &self,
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
        self.write_nodes(&mut output, |text, node| {
            if node < self.n_tips() {
                push_number(text, node + 1);
            } else if let Some(label) = self.labels().get(node) {
                push_name(text, label, &NEXUS_PUNCTUATION);
            }
            push_annotations(text, annotations, node);
        })?;
        output.finish(b"\nEND;")
    }

    fn write_nodes<E>(
        &self,
        output: &mut Output<impl FnMut(&[u8]) -> Result<(), E>>,
        push_node: impl Fn(&mut Vec<u8>, usize),
    ) -> Result<(), E> {
        let (n_tips, root, mut digits) = (self.n_tips(), self.root(), zmij::Buffer::new());
        for (place, entry) in self.entries().into_iter().enumerate() {
            let (text, node) = (output.text()?, entry.node as usize);
            if node >= n_tips {
                text.push(b')');
            } else if place > 0 {
                text.push(b',');
            }
            if node < n_tips {
                (0..entry.opens).for_each(|_| text.push(b'('));
            }
            push_node(text, node);
            if node != root || entry.length > 0.0 {
                text.push(b':');
                text.extend_from_slice(digits.format_finite(entry.length).as_bytes());
            }
        }
        output.text.push(b';');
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

#[inline]
fn push_number(text: &mut Vec<u8>, number: usize) {
    text.extend_from_slice(itoa::Buffer::new().format(number as u32).as_bytes());
}

#[inline]
fn push_tip(text: &mut Vec<u8>, names: &Names, tip: usize, punctuation: &[bool; 256]) {
    match names {
        Names::Numbered(_) => {
            text.push(b't');
            push_number(text, tip + 1);
        }
        Names::Given(names) => push_name(text, names.get(tip), punctuation),
    }
}

fn push_name(text: &mut Vec<u8>, name: &str, punctuation: &[bool; 256]) {
    if name.bytes().any(|byte| byte <= b' ' || punctuation[byte as usize]) {
        text.extend_from_slice(format!("'{}'", name.replace('\'', "''")).as_bytes());
    } else {
        text.extend_from_slice(name.as_bytes());
    }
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
                    text.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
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
