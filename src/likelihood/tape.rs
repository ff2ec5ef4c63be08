//! The vectors that the pass up through a block leaves behind.

use std::any::Any;
use std::sync::Mutex;

use super::schedule::Block;
use crate::vector::{MOST_PARTS, Space};

/// By task. The last bundle of a batch spills into the next batch, or past the last task.
pub struct Tape<S: Space> {
    pub cells: Vec<u32>,
    /// The vector at the node, and the factor that normalised it.
    pub below: Vec<S::Lanes>,
    pub factors: Vec<S::Real>,
    /// The same vector at the older end of its cell, or at the top of its edge if it took the direct action.
    pub fallen: Vec<S::Lanes>,
    /// Whether the vector was taken from the node: for the direct action, or for another block.
    pub is_direct: Vec<bool>,
}

/// Used tapes. Fresh memory from the system would cost as much as the pass that fills it.
/// Nobody waits for the lock, so a forked child cannot hang on it.
static SPARE: Mutex<Vec<Box<dyn Any + Send>>> = Mutex::new(Vec::new());
const MOST_SPARE: usize = 256;

pub fn make_room<T: Copy>(list: &mut Vec<T>, length: usize, filler: T) {
    if list.len() < length {
        list.resize(length, filler);
    }
}

impl<S: Space> Tape<S> {
    pub fn new(space: S, tasks: usize) -> Box<Self> {
        let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.pop()?.downcast::<Self>().ok());
        let empty = || {
            Box::new(Self {
                cells: Vec::new(),
                below: Vec::new(),
                factors: Vec::new(),
                fallen: Vec::new(),
                is_direct: Vec::new(),
            })
        };
        let mut tape = spare.unwrap_or_else(empty);
        let tasks = tasks + MOST_PARTS;
        make_room(&mut tape.cells, tasks, 0);
        make_room(&mut tape.below, tasks * space.lanes(), space.zero());
        make_room(&mut tape.factors, tasks, 1.0.into());
        make_room(&mut tape.fallen, tasks * space.lanes(), space.zero());
        tape
    }

    /// Brings the tape and its block into the cache. The processor foresees reads in order, but not those of
    /// the pass back.
    pub fn fetch(&self, space: S, block: &Block) {
        fn each_line<T: Copy>(list: &[T]) {
            for &entry in list.iter().step_by((64 / size_of::<T>()).max(1)) {
                std::hint::black_box(entry);
            }
        }
        each_line(&block.ages);
        each_line(&block.ports);
        each_line(&self.cells[..block.tasks()]);
        each_line(&self.factors[..block.tasks()]);
        each_line(&self.is_direct);
        each_line(&self.below[..block.tasks() * space.lanes()]);
        each_line(&self.fallen[..block.tasks() * space.lanes()]);
    }

    pub fn release(self: Box<Self>) {
        if let Some(mut spare) = SPARE.try_lock().ok().filter(|spare| spare.len() < MOST_SPARE) {
            spare.push(self);
        }
    }
}
