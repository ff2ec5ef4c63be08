//! Finding the trees in a Newick or NEXUS text, so that each can be read when it is wanted.

use std::ops::Range;

use super::faults::{Checked, check};
use super::text::Cursor;
use super::{Distinct, Names, PackedNames, Times, Tree, newick};
use crate::error::{Error, Result};
use crate::pacing::pace;

const MAX_TREES: usize = 10_000_000;

/// The names that the tokens in NEXUS trees stand for.
#[derive(Default)]
struct Translation {
    tokens: Distinct,
    /// One for each token.
    names: PackedNames,
    /// Whether a translate table gave them. Otherwise they are the taxa of a TAXA block, by number.
    explicit: bool,
}

#[derive(Default)]
pub struct TreeFile {
    /// Where each tree lies, and how many translations came before it.
    trees: Vec<(Range<usize>, usize)>,
    translations: Vec<Translation>,
}

impl TreeFile {
    pub fn scan(text: &str) -> Result<Self> {
        let mut cursor = Cursor { text, at: 0 };
        let mut file = Self::default();
        cursor.peek()?;
        if cursor.rest().get(..6).is_some_and(|start| start.eq_ignore_ascii_case(b"#NEXUS")) {
            cursor.at += 6;
            file.scan_nexus(cursor)?;
        } else {
            while cursor.peek()?.is_some() {
                if !cursor.take(b';')? {
                    file.note_tree(&mut cursor)?;
                }
            }
        }
        if file.trees.is_empty() {
            return Err(Error::Input(
                "There is no tree here. Give Newick, or NEXUS with a TREES block.".into(),
            ));
        }
        Ok(file)
    }

    fn note_tree(&mut self, cursor: &mut Cursor) -> Result<()> {
        if cursor.peek()? != Some(b'(') {
            return Err(cursor.error(
                "expected a tree, which starts with '('. Give Newick, or NEXUS that starts with #NEXUS, and put any \
                 other text in [square brackets]",
            ));
        }
        if self.trees.len() == MAX_TREES {
            return Err(cursor.error(&format!("the limit is {MAX_TREES} trees in a file. Split it")));
        }
        let start = cursor.at;
        cursor.skip_statement()?;
        self.trees.push((start..cursor.at, self.translations.len()));
        Ok(())
    }

    fn scan_nexus(&mut self, mut cursor: Cursor) -> Result<()> {
        let mut block = String::new();
        let mut taxa = 0..0;
        while cursor.peek()?.is_some() {
            match (block.as_str(), cursor.word()?.to_ascii_lowercase().as_str()) {
                (_, "begin") => {
                    block = cursor.word()?.to_ascii_lowercase();
                    // A translate table holds for its own block only.
                    if block == "trees" {
                        let labels =
                            Cursor { text: &cursor.text[..taxa.end], at: std::mem::take(&mut taxa).start };
                        if !labels.rest().is_empty()
                            || self.translations.last().is_some_and(|last| last.explicit)
                        {
                            self.translations.push(taxa_by_number(labels)?);
                        }
                    }
                }
                (_, "end" | "endblock") => block.clear(),
                ("taxa", "taxlabels") => {
                    taxa.start = cursor.at;
                    cursor.skip_statement()?;
                    taxa.end = cursor.at;
                    continue;
                }
                ("trees", "translate") => self.translations.push(translate_table(&mut cursor)?),
                ("trees", "tree" | "utree") => {
                    while !cursor.take(b'=')? {
                        if cursor.word()?.is_empty() && !cursor.take(b'*')? && !cursor.take(b',')? {
                            return Err(cursor.error("expected '=' between the tree's name and the tree"));
                        }
                    }
                    self.note_tree(&mut cursor)?;
                    continue;
                }
                _ => {}
            }
            cursor.skip_statement()?;
        }
        Ok(())
    }

    pub fn n_trees(&self) -> usize {
        self.trees.len()
    }

    /// What a comment right before a tree, or at its very end, says about the present. Most say nothing.
    pub fn comment_on_present<'a>(&self, text: &'a str, index: usize) -> &'a str {
        let span = &self.trees[index].0;
        let closing = |part: &'a str| Some(part.trim_ascii_end().strip_suffix(']')?.rsplit_once('[')?.1);
        let parts = [text[span.clone()].trim_end_matches(';'), &text[..span.start]];
        parts.into_iter().filter_map(closing).find(|comment| comment.starts_with("&youngest_")).unwrap_or("")
    }

    /// Reads one tree from the text that was scanned.
    pub fn read(&self, text: &str, index: usize) -> Result<Checked> {
        let (span, translations) = &self.trees[index];
        let mut parsed = newick::parse(Cursor { text, at: span.start }, span.end)?;
        if let Some(translation) = self.translations[..*translations].last() {
            parsed.names = translation.apply(&parsed.names, text.len())?;
        }
        let names = if parsed.names.iter().all(str::is_empty) {
            Names::Numbered(parsed.names.len())
        } else {
            Names::Given(parsed.names)
        };
        Ok(check(Tree::new(parsed.parents, Times::Lengths(parsed.lengths), names, parsed.labels)))
    }
}

fn taxa_by_number(mut cursor: Cursor) -> Result<Translation> {
    let mut table = Translation::default();
    loop {
        let name = cursor.word()?;
        if name.is_empty() {
            return Ok(table);
        }
        table.add(itoa::Buffer::new().format(table.names.len() + 1), &name);
    }
}

fn translate_table(cursor: &mut Cursor) -> Result<Translation> {
    let mut table = Translation { explicit: true, ..Translation::default() };
    while !matches!(cursor.peek()?, Some(b';') | None) {
        let entry = *cursor;
        let (token, name) = (cursor.word()?, cursor.name()?);
        // A missing comma would otherwise join two entries into one name.
        let spans_lines = cursor.text[entry.at..cursor.at].trim_ascii_end().contains(['\r', '\n'])
            && !cursor.text[..cursor.at].ends_with(['\'', '"'])
            && name.contains([' ', '\t']);
        if token.is_empty()
            || name.is_empty()
            || spans_lines
            || !(cursor.take(b',')? || cursor.peek()? == Some(b';'))
        {
            return Err(entry
                .error("each entry of a translate table is a token, a name, and a comma or the final ';'"));
        }
        if table.add(&token, &name) != name {
            return Err(entry.error("the translate table gives this token two names. Remove one"));
        }
    }
    Ok(table)
}

impl Translation {
    /// Returns the token's name, which is the earlier one if it had any.
    fn add(&mut self, token: &str, name: &str) -> &str {
        let (number, is_new) = self.tokens.insert(token);
        if is_new {
            self.names.push(name);
        }
        pace(number);
        self.names.get(number)
    }

    fn apply(&self, tokens: &PackedNames, file_size: usize) -> Result<PackedNames> {
        let is_number = |token: &str| token.parse::<u64>().is_ok();
        let mut strays =
            tokens.iter().filter(|&token| is_number(token) && self.tokens.find(token).is_none()).peekable();
        if !self.explicit || strays.peek().is_some() {
            let known: Distinct = self.names.iter().collect();
            // Taxa may themselves be named by numbers, and a name comes before a position.
            if !self.explicit && tokens.iter().all(|token| known.find(token).is_some()) {
                return Ok(tokens.clone());
            }
            if let Some(stray) = strays.find(|token| self.explicit && known.find(token).is_none()) {
                return Err(Error::Input(format!(
                    "Tip {stray} is not in the translate table. Add its name there."
                )));
            }
        }
        let (mut names, mut size) = (PackedNames::default(), 0);
        for token in tokens.iter() {
            let name = self.tokens.find(token).map_or(token, |number| self.names.get(number));
            // Only repeats can outgrow the file, and they could do so without bound.
            size += name.len();
            if size > file_size {
                let repeat = tokens.repeats().first().map_or(token, |&tip| tokens.get(tip));
                return Err(Error::Input(format!(
                    "Many tips have a duplicate name, such as that of token {repeat}. Use each token of the \
                     translate table once."
                )));
            }
            names.push(name);
        }
        Ok(names)
    }
}
