//! The commonest accesses, in as few instructions as they can take: predefined elements in one run, and a
//! member that loads and stores reach. Anything else is declined, mistakes too, and left to `access`.

use shrimpi_core::datatype::Datatype;
use shrimpi_core::op::Builtin;

use crate::site::{Site, Way};
use crate::update::{Update, copy, is_word};
use crate::window::Window;

impl Site {
    /// The address of `len` bytes of a member, if they may be accessed now.
    #[inline(always)]
    fn reach(&mut self, rank: usize, displacement: isize, len: usize) -> Option<*mut u8> {
        let member = self.members.get(rank)?;
        let Way::Direct(memory) = member.way else { return None };
        let offset = (displacement as usize).checked_mul(member.unit)?;
        let is_inside = len <= member.size.checked_sub(offset)?;
        (is_inside && (member.right.is_open() || self.epoch.use_fence())).then(|| memory.wrapping_add(offset))
    }
}

impl Window {
    /// Copies `len` bytes, one or more, from `local` to a member if it `is_put`, and else back; or declines.
    ///
    /// # Safety
    /// `local` is valid for that.
    #[inline(always)]
    pub unsafe fn try_copy(
        &self,
        (rank, displacement): (usize, isize),
        local: *mut u8,
        len: usize,
        is_put: bool,
    ) -> bool {
        let mut engine = self.comm.runtime().lock();
        let is_done = match self.site(&mut engine).reach(rank, displacement, len) {
            Some(there) => {
                let (from, to) = if is_put { (local, there) } else { (there, local) };
                // SAFETY: the caller's promise; and a member's memory is mapped while the window lasts.
                unsafe { copy(from, to, len) }.is_some()
            }
            None => false,
        };
        drop(engine);
        is_done
    }

    /// Accumulates one element of `datatype`, or declines. `old` gets what it was, unless that is null.
    ///
    /// # Safety
    /// `old` is valid for one, or null; and so is `operand`, which is not null unless `op` ignores it.
    #[inline(always)]
    pub unsafe fn try_update(
        &self,
        (rank, displacement): (usize, isize),
        (op, datatype): (Builtin, &Datatype),
        operand: *const u8,
        old: *mut u8,
    ) -> bool {
        let element = datatype.as_basic().filter(|_| datatype.dense(1).is_some());
        let (Some(update), unit) = (element.and_then(|it| Update::new(op, it)), datatype.size()) else {
            return false;
        };
        let mut engine = self.comm.runtime().lock();
        let site = self.site(&mut engine);
        let Some(place) = site.reach(rank, displacement, unit).filter(|&place| is_word(place, unit)) else {
            return false;
        };
        let visit = site.door(rank).gate.visit(site.place);
        // SAFETY: the caller's promise; and behind the gate the element is only changed atomically.
        unsafe {
            let load = |bytes: &mut [u8]| operand.copy_to(bytes.as_mut_ptr(), bytes.len());
            let store = |bytes: &[u8]| {
                if !old.is_null() {
                    old.copy_from(bytes.as_ptr(), bytes.len())
                }
            };
            update.word(place, unit, load, store);
        }
        drop(visit);
        drop(engine);
        true
    }
}
