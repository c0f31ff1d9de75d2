//! Windows and stencils.

use super::{Backend, Engine, View, ViewMut};
use crate::primitive::{Reduction, Slide};
use crate::{Element, Float, Result};

impl Backend {
    /// Slides a window down each column of `input`, which has some. A mean has the type `T::Mean`, a sum of i32 may
    /// be i64, and all else is `T`.
    pub fn reduce_windows<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        slide: Slide,
        input: View<T>,
        output: ViewMut<U>,
    ) -> Result<()> {
        if let Some(card) = self.card() {
            return card.slide(slide, input.placed(), output.placed(), &|slide, input, output| {
                card.backend.reduce_windows(reduction, slide, input, output)
            });
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.reduce_windows(reduction, slide, input.placed(), output.placed()),
            Engine::Cuda(cuda) => cuda.reduce_windows(reduction, slide, input, output),
        }
    }

    /// The same for a sum that is weighted by the column `weights`.
    pub fn correlate<T: Float>(
        &self,
        weights: View<T>,
        slide: Slide,
        input: View<T>,
        output: ViewMut<T>,
    ) -> Result<()> {
        if let Some(card) = self.card() {
            let (card, weights) = card.holding(weights)?;
            return card.slide(slide, input.placed(), output.placed(), &|slide, input, output| {
                card.backend.correlate(weights.view(), slide, input, output)
            });
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.correlate(weights.placed(), slide, input.placed(), output.placed()),
            Engine::Cuda(cuda) => cuda.correlate(weights, slide, input, output),
        }
    }
}
