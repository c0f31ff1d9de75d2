//! A call's engine, and the copies that bring operands to it and results back.

pub(crate) use crate::engine::transfer::written::overwriting;
use std::ops::Range;

use super::budget::{Placement, Streams};
use crate::core::primitive::{Above, Divisible, Norm, Sides};
use crate::core::view::Location;
use crate::core::{Views, ViewsMut};
use crate::engine::cuda::runtime::check_not_capturing;
use crate::engine::out_of_core::LEAST_STRIP;
use crate::engine::primitives::Engine;
use crate::engine::transfer::{Mover, Staged};
use crate::{DeviceMat, Element, Mat, Order, Place, Result, Scalar};

#[derive(Clone)]
pub(crate) struct Exec {
    pub mover: Mover,
    pub(super) placement: Placement,
}

/// Work on some matrices of a batch, which it is told, that writes `x` from the right sides.
type Transform<'a, T> = dyn Fn(&dyn Engine, Range<usize>, Sides<T>, ViewsMut<T>) -> Result<()> + 'a;

impl Exec {
    #[inline(never)]
    pub fn engine(&self) -> &dyn Engine {
        match &self.placement {
            Placement::Cpu | Placement::Rehearsal => &self.mover.cpu,
            Placement::Gpu(cuda) => cuda,
            Placement::Streamed(streamed) => &**streamed,
        }
    }

    pub fn location(&self) -> Location {
        self.engine().location()
    }

    /// Where results live for matrices that lived at `P`.
    pub fn location_for<P: Place>(&self) -> Location {
        if P::IS_HOST { Location::Host } else { self.location() }
    }

    /// Refuses a job that will wait for the device before any of it is captured in a graph.
    pub fn check_may_wait(&self) -> Result<()> {
        if self.location() == Location::Host { Ok(()) } else { check_not_capturing() }
    }

    pub fn on_cpu(&self) -> Self {
        Self { mover: self.mover.clone(), placement: Placement::Cpu }
    }

    /// For a short pass over data at `location`, which is not worth a copy.
    pub fn near(&self, location: Location) -> Self {
        if location == Location::Host { self.on_cpu() } else { self.clone() }
    }

    /// With one thread, if more would only pass `len` matrices of this shape from cache to cache as they are factored.
    pub fn for_factoring<T: Scalar>(&self, shape: (usize, usize), len: usize) -> Self {
        let is_one_on_cpu = len == 1 && !T::IS_COMPLEX && matches!(self.placement, Placement::Cpu);
        let cpu = is_one_on_cpu.then(|| self.mover.cpu.for_factoring::<T::Real>(shape)).flatten();
        cpu.map_or_else(|| self.clone(), |cpu| Self { mover: Mover { cpu, ..self.mover }, placement: Placement::Cpu })
    }

    /// Has `work` do a batch that takes `flops`, and tells it where its part starts. The CPU takes one matrix at a
    /// time, which then stays in one core's cache through all of the steps.
    pub fn in_parts<B: Divisible>(
        &self,
        batch: B,
        flops: f64,
        work: &(dyn Fn(usize, B) -> Result<()> + Sync),
    ) -> Result<()> {
        if matches!(self.placement, Placement::Cpu) {
            self.mover.cpu.deal_out(batch, flops, work)
        } else {
            work(0, batch)
        }
    }

    /// Copies the lower triangles of matrices that live anywhere.
    #[inline(never)]
    pub fn copy_lower<T: Scalar>(&self, source: Views<T>, mut target: ViewsMut<T>, above: Above) -> Result<()> {
        let locations = [source.location(), target.view().location()];
        if target.has_no_entries() {
            return Ok(());
        }
        if locations[0] == locations[1] {
            return self.near(locations[0]).engine().of().copy_lower(Some(source), target, above);
        }
        self.mover.copy_batch(source, target.view_mut())?;
        if above == Above::Copied {
            Ok(())
        } else {
            self.near(locations[1]).engine().of().copy_lower(None, target, above)
        }
    }

    /// Copies matrices that live anywhere.
    pub fn copy<T: Scalar>(&self, source: Views<T>, target: ViewsMut<T>) -> Result<()> {
        self.copy_lower(source, target, Above::Copied)
    }

    /// A row-major matrix in the engine's memory, whose entries are yet to be written.
    pub fn allocate<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        self.allocate_at(self.location(), (rows, cols), Order::RowMajor)
    }

    /// The same for a result that lives anywhere.
    pub fn allocate_at<T: Element, P: Place>(
        &self,
        location: Location,
        shape: (usize, usize),
        order: Order,
    ) -> Result<Mat<T, P>> {
        match location == Location::Host && !matches!(self.placement, Placement::Cpu) {
            true => self.mover.reserve(location, shape, order, true),
            false => self.mover.allocate(location, shape, order),
        }
    }

    /// Whether a panel can be factored straight from `source`, with no copy first.
    pub fn is_at_hand<T: Element>(&self, source: Views<T>) -> bool {
        source.location() == self.location() && !source.is_conjugated()
    }

    /// An operand where the engine can read it.
    pub fn read<'a, T: Element>(&self, batch: Views<'a, T>) -> Result<Staged<'a, T>> {
        self.mover.stage(batch, self.location())
    }

    /// The same, but any copy is row-major, and one is made wherever the operand lies if it `needs_copy` or is
    /// conjugated.
    pub fn read_in_rows<'a, T: Element>(&self, batch: Views<'a, T>, needs_copy: bool) -> Result<Staged<'a, T>> {
        match needs_copy || !self.is_at_hand(batch) {
            true => Staged::in_rows(&self.mover, batch, self.location()),
            false => Ok(Staged::InPlace(batch)),
        }
    }

    /// Lends `work` an output where the engine can write it: itself, or a copy in `order` that is then copied back. The
    /// copy has the output's values if it `is_read`.
    pub fn write<T: Element, R>(
        &self,
        target: ViewsMut<T>,
        (is_read, order): (bool, Order),
        work: impl FnOnce(ViewsMut<T>) -> Result<R>,
    ) -> Result<R> {
        if target.view().location() == self.location() {
            return work(target);
        }
        let (len, is_transposed) = (target.len(), order == Order::ColMajor);
        let target = if is_transposed { target.t() } else { target };
        let mut copy = match is_read {
            true => self.mover.stack_of(target.view(), self.location())?,
            false => self.allocate(target.shape().0.saturating_mul(len), target.shape().1)?,
        };
        let result = work(if is_transposed { copy.members_mut(len).t() } else { copy.members_mut(len) })?;
        self.mover.copy_batch(copy.members(len), target).map(|()| result)
    }

    /// Has `work` solve for right sides that may live anywhere, from `held` bytes of factors in the engine's memory.
    /// Those that do not fit beside the factors pass through in parts.
    #[inline(never)]
    pub fn transform<T: Scalar>(
        &self,
        held: usize,
        b: Sides<T>,
        mut x: ViewsMut<T>,
        work: &Transform<T>,
    ) -> Result<()> {
        let ((n, sides), len) = (x.shape(), x.len());
        // Each strip takes all the steps of a solve, which only a wide one has the arithmetic to hide.
        let streams = if len == 1 && sides >= 2 * LEAST_STRIP { Streams::ForSpeed } else { Streams::ForSize };
        let bytes = len as f64 * n as f64 * sides as f64 * size_of::<T>() as f64;
        let budgeted = (x.view().location() == Location::Host).then(|| self.within_budget(streams, bytes, held));
        let budgeted = budgeted.transpose()?.flatten();
        if let Some(Placement::Streamed(streamed)) = budgeted.as_ref().map(|exec| &exec.placement) {
            self.on_cpu().load(b, x.view_mut())?;
            return streamed.update_batch(x, &|members, x| work(streamed.inner(), members, Sides::InPlace, x));
        }
        let exec = budgeted.as_ref().unwrap_or(self);
        let order = if matches!(b, Sides::Identity) { x.view().nearest_order() } else { Order::RowMajor };
        exec.write(x, (matches!(b, Sides::InPlace), order), |mut x| match b {
            Sides::Given(given) if given.location() != exec.location() => {
                exec.load(b, x.view_mut()).and_then(|()| work(exec.engine(), 0..len, Sides::InPlace, x))
            }
            _ => work(exec.engine(), 0..len, b, x),
        })
    }

    /// Puts right sides in `x`, which is in the engine's memory.
    pub fn load<T: Scalar>(&self, b: Sides<T>, x: ViewsMut<T>) -> Result<()> {
        match b {
            Sides::InPlace => Ok(()),
            Sides::Given(b) => self.mover.copy_batch(b, x),
            Sides::Identity => self.engine().set_identity(x),
        }
    }

    /// A row for each matrix of a batch in the engine's memory, with a norm of each of its columns.
    #[inline(never)]
    pub fn column_norms<T: Scalar>(&self, a: Views<T>, norm: Norm) -> Result<DeviceMat<f64>> {
        let mut norms = self.allocate(a.len(), a.shape().1)?;
        if !norms.view().is_empty() {
            self.engine().of().column_norms(a, norm, norms.view_mut())?;
        }
        Ok(norms)
    }

    /// Waits for a matrix, and gives it in host memory.
    pub fn to_host<T: Element>(&self, matrix: DeviceMat<T>) -> Result<Mat<T>> {
        self.mover.moved_to(matrix, Location::Host)
    }
}
