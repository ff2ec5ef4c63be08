//! Choosing, at run time, the instruction set and the space that a kernel runs in.

use fearless_simd::prelude::*;
use fearless_simd::{Level, f64x2, f64x4, f64x8};

use super::{Large, Small, Space, Wide};

/// A computation that can run in any space.
pub trait Kernel {
    type Output;
    fn run<S: Space>(&self, space: S) -> Self::Output;

    fn run_wide(&self, states: usize) -> Self::Output {
        self.run(Large::new(Wide::ZERO, states))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstructionSet {
    /// What every processor of the architecture has: SSE2 or NEON.
    Baseline,
    Avx2,
    Avx512,
}

impl InstructionSet {
    /// Those that this processor runs, the fastest last.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let (avx2, avx512) = (Level::new().as_avx2().is_some(), Level::new().as_avx512().is_some());
        #[cfg(not(target_arch = "x86_64"))]
        let (avx2, avx512) = (false, false);
        let sets = [(Self::Baseline, true), (Self::Avx2, avx2), (Self::Avx512, avx512)];
        sets.into_iter().filter_map(|(set, present)| present.then_some(set)).collect()
    }

    pub fn fastest() -> Self {
        Self::available().pop().unwrap_or(Self::Baseline)
    }

    /// Runs `kernel` on floats. A set that the processor lacks falls back to the baseline.
    pub fn run<K: Kernel>(self, states: usize, kernel: &K) -> K::Output {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let baseline = match (self, level.as_avx2(), level.as_avx512()) {
            (Self::Avx512, _, Some(simd)) => return run_sized(simd, states, kernel),
            (Self::Avx2, Some(simd), _) => return run_sized(simd, states, kernel),
            _ => level.as_sse2(),
        };
        #[cfg(target_arch = "aarch64")]
        let baseline = level.as_neon();
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(simd) = baseline {
            return run_sized(simd, states, kernel);
        }
        kernel.run_wide(states)
    }
}

fn run_sized<I: Simd, K: Kernel>(simd: I, states: usize, kernel: &K) -> K::Output {
    match states {
        ..=2 => kernel.run(Small(f64x2::splat(simd, 0.0))),
        3..=4 => kernel.run(Small(f64x4::splat(simd, 0.0))),
        5..=8 => kernel.run(Small(f64x8::splat(simd, 0.0))),
        _ => kernel.run(Large::new(f64x8::splat(simd, 0.0), states)),
    }
}
