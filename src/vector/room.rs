//! Room for a result in an inner loop.

use std::ops::{Deref, DerefMut};

use super::Space;

/// In a small space this is an array of `N` lanes, which the compiler keeps in registers.
pub struct Room<S: Space, const N: usize = 1> {
    small: [S::Lanes; N],
    large: Vec<S::Lanes>,
}

impl<S: Space, const N: usize> Room<S, N> {
    #[inline(always)]
    pub fn new(space: S, vectors: usize) -> Self {
        Self { small: [space.zero(); N], large: if S::SMALL { Vec::new() } else { space.zeros(vectors) } }
    }
}

impl<S: Space, const N: usize> Deref for Room<S, N> {
    type Target = [S::Lanes];

    #[inline(always)]
    fn deref(&self) -> &[S::Lanes] {
        if S::SMALL { &self.small } else { &self.large }
    }
}

impl<S: Space, const N: usize> DerefMut for Room<S, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [S::Lanes] {
        if S::SMALL { &mut self.small } else { &mut self.large }
    }
}
