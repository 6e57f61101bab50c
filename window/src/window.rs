//! A window's handle, and what a window knows of itself.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use shrimpi_core::collective::Barrier;
use shrimpi_core::engine::Parts;
use shrimpi_core::{Comm, Engine, Result};

use crate::links::Links;
use crate::protocol::Windows;
use crate::quick::Shortcut;
use crate::site::{Guarded, Site, Wait};

/// The slot of a window that leaves its site to the engine.
const LEFT: u32 = u32::MAX;

/// How a window has got its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// From the program.
    Create,
    /// Of its own.
    Allocate,
    /// Of its own, and all its members can load and store all of it.
    Shared,
    /// From the program, piece by piece.
    Dynamic,
}

/// Memory that the ranks of a group have opened to each other. Any thread may use it.
///
/// Dropping it closes this rank's memory at once. So [`free`](Self::free) it first, or use
/// [`abandon`](Self::abandon).
pub struct Window {
    /// Its members, with a channel that is the window's own.
    pub comm: Comm,
    pub(crate) slot: u32,
    /// How it has got its memory.
    pub flavor: Flavor,
    pub(crate) guarded: Arc<Guarded>,
    /// By member.
    pub(crate) shortcuts: Box<[Shortcut]>,
    /// Flushes and the like since the last poll, roughly.
    pub(crate) idle_calls: AtomicU8,
}

/// A window's state, with all that its calls need.
pub(crate) struct Desk<'a> {
    pub site: &'a mut Site,
    pub links: &'a mut Links,
    pub parts: Parts<'a>,
}

impl Window {
    #[inline(always)]
    pub(crate) fn desk<'a>(&self, engine: &'a mut Engine) -> Desk<'a> {
        let (windows, parts) = Windows::of(engine);
        // SAFETY: its engine is borrowed, and a desk has no other way to a site.
        Desk { site: unsafe { self.guarded.open() }, links: &mut windows.links, parts }
    }

    /// Its site, given its own engine.
    #[inline(always)]
    pub(crate) fn site<'a>(&'a self, _: &'a mut Engine) -> &'a mut Site {
        // SAFETY: its engine is borrowed.
        unsafe { self.guarded.open() }
    }

    /// Runs `work` under the engine's lock.
    #[inline(always)]
    pub(crate) fn at_desk<T>(&self, work: impl FnOnce(&mut Desk<'_>) -> T) -> T {
        work(&mut self.desk(&mut self.comm.runtime().lock()))
    }

    /// The same, for work that needs no link.
    #[inline(always)]
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Site) -> T) -> T {
        work(self.site(&mut self.comm.runtime().lock()))
    }

    /// The size of a member's memory, the unit of its displacements, and its address here if loads and
    /// stores reach it.
    pub fn memory(&self, rank: usize) -> Result<(usize, usize, Option<*mut u8>)> {
        self.with(|site| site.member(rank).map(|member| (member.size, member.unit, member.view)))
    }

    /// Has reports call it `name`.
    pub fn set_name(&self, name: &str) {
        self.with(|site| site.name = (!name.is_empty()).then(|| name.into()));
    }

    /// Opens `len` more bytes of a dynamic window.
    ///
    /// # Safety
    /// They stay valid until they are detached and no access to them is under way, or the window is dropped.
    pub unsafe fn attach(&self, start: *mut u8, len: usize) -> Result<()> {
        self.with(|site| site.regions.attach(start.expose_provenance(), len))
    }

    /// Closes the bytes that were attached at `start`.
    pub fn detach(&self, start: *const u8) -> Result<()> {
        self.with(|site| site.regions.detach(start.addr()))
    }

    /// Fails if any epoch is open here.
    pub fn require_idle(&self) -> Result<()> {
        self.with(|site| site.epoch.require_none().and(site.require_unexposed()))
    }

    /// Waits until every member has called this, so that none needs this rank's memory any more.
    pub fn free(&self) -> Result<()> {
        self.require_idle()?;
        self.barrier(Wait::Free)
    }

    /// Stands for [`free`](Self::free), but returns at once. The memory stays open until the others are done.
    /// In the simulator it stays until the job ends, which would leave the task below undone.
    pub fn abandon(mut self) {
        if self.comm.runtime().is_simulated() {
            return self.slot = LEFT;
        }
        let Ok(barrier) = self.comm.start(Barrier) else { return };
        self.comm.runtime().clone().detach(false, async move {
            drop((self.comm.runtime().completion(barrier).await, self));
        });
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if self.slot == LEFT {
            return;
        }
        let mut engine = self.comm.runtime().lock();
        let (windows, parts) = Windows::of(&mut engine);
        windows.close(self.slot, parts);
    }
}
