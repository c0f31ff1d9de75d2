//! Passes that visit each entry once.

use super::{Backend, Engine, View, ViewMut};
use crate::primitive::Norm;
use crate::{DeviceMat, Element, Float, Result, cpu};

impl Backend {
    pub fn fill<T: Element>(&self, target: ViewMut<T>, value: T) -> Result<()> {
        match self.engine() {
            Engine::Cpu(cpu) => cpu.update(target.placed(), |_| value),
            Engine::Cuda(cuda) => cuda.gpu().fill(target, value)?,
        }
        Ok(())
    }

    /// Multiplies by `factor`. A factor of zero gives zeros, whatever was there.
    pub fn scale<T: Float>(&self, target: ViewMut<T>, factor: T) -> Result<()> {
        match self.engine() {
            _ if factor.is_zero() => self.fill(target, T::zero())?,
            _ if factor.is_one() => {}
            Engine::Cpu(cpu) => cpu.update(target.placed(), |value| value * factor),
            Engine::Cuda(cuda) => cuda.gpu().scale(target, factor)?,
        }
        Ok(())
    }

    /// The norm of each column, as a column. A NaN is never lost.
    pub fn column_norms<T: Float>(&self, a: View<T>, norm: Norm) -> Result<DeviceMat<f64>> {
        let mut norms = self.allocate(a.cols(), 1)?;
        match self.engine() {
            Engine::Cpu(cpu) => cpu.column_norms(a.placed(), norm, norms.view_mut().placed()),
            Engine::Cuda(cuda) => cuda.gpu().column_norms(a, norm, norms.view_mut())?,
        }
        Ok(norms)
    }

    /// A row-major copy in f32, after dividing each column by its scale. A scale of zero counts as one.
    pub fn narrow(&self, a: View<f64>, scales: Option<View<f64>>) -> Result<DeviceMat<f32>> {
        let mut copy = self.allocate(a.rows(), a.cols())?;
        match self.engine() {
            Engine::Cpu(_) => cpu::combine(a.placed(), copy.view_mut().placed(), |col, value, _| {
                let scale = scales.map_or(0.0, |scales| scales.placed().at(col, 0));
                (if scale == 0.0 { value } else { value / scale }) as f32
            }),
            Engine::Cuda(cuda) => cuda.gpu().narrow(a, scales, copy.view_mut())?,
        }
        Ok(copy)
    }

    /// Adds each column of `a`, times its scale, to `sum`.
    pub fn add_widened(&self, a: View<f32>, scales: View<f64>, sum: ViewMut<f64>) -> Result<()> {
        match self.engine() {
            Engine::Cpu(_) => {
                cpu::combine(a.placed(), sum.placed(), |col, value, old| {
                    old + f64::from(value) * scales.placed().at(col, 0)
                });
            }
            Engine::Cuda(cuda) => cuda.gpu().add_widened(a, scales, sum)?,
        }
        Ok(())
    }
}
