//! A board's posts, their reuse, and sleeping for them. These types stand in for the core's.

use std::ptr::NonNull;
use std::rc::Rc;

use loom::sync::Notify;
use shrimpi_core::collective::Kind;
use shrimpi_core::comm::Ticket;
use shrimpi_core::{Buffer, Error, Result};

use crate::board::Board;
use crate::sync::Ordering::SeqCst;
use crate::sync::{bounded_model, fence, needs_its_ordering, note_read};
use crate::turn::{Call, Seat};

pub trait Plot {
    fn start(&self) -> NonNull<u8>;
    fn touch(&self, _offset: usize, _len: usize, _is_write: bool) {}
    fn discard(&self) {}
}

impl Plot for NonNull<u8> {
    fn start(&self) -> NonNull<u8> {
        *self
    }
}

pub struct Tree {
    pub me: usize,
    pub members: [usize; 2],
}

impl Tree {
    pub fn size(&self) -> usize {
        self.members.len()
    }
}

/// It is its own exchange, communicator and runtime, and sleeps at once.
#[derive(Clone, Copy)]
pub struct Team<'a>(usize, &'a [Notify; 2]);

impl Team<'_> {
    pub fn exchange(self) -> Self {
        self
    }

    pub fn comm(self) -> Self {
        self
    }

    pub fn runtime(self) -> Self {
        self
    }

    pub fn ticket(self) -> Ticket {
        Ticket(0)
    }

    pub fn try_once(self, _: impl Fn(()) -> Option<()>) {}

    pub fn has_failed(self) -> bool {
        false
    }

    pub fn is_at_odds(self) -> bool {
        false
    }

    pub fn fail(self, error: Error) {
        panic!("{error}")
    }

    pub fn job_rank(self, rank: usize) -> usize {
        rank
    }

    pub fn wait_briefly(self, _: impl Fn() -> bool) -> bool {
        false
    }

    pub fn wait_for_nudge<T>(self, _: usize, mut look: impl FnMut(bool) -> Option<T>) -> Result<T> {
        loop {
            // A rank looks for a millisecond before it sleeps, which is as good as a fence.
            match look(false).or_else(|| (fence(SeqCst), look(false)).1) {
                Some(found) => return Ok(found),
                None => self.1[self.0].wait(),
            }
        }
    }

    pub fn nudge(self, rank: usize) {
        self.1[rank].notify();
    }
}

/// Seat 0 posts once more than it has slots, and seat 1 reads.
fn broadcast(me: usize, memory: NonNull<u8>, bells: &[Notify; 2]) {
    const STEPS: usize = 3;
    // SAFETY: the memory has room for all but the bodies, which short posts do not use.
    let mut seat = Seat::new(unsafe { Board::new(memory, 2) }, Tree { me, members: [0, 1] }, Vec::new());
    seat.take_turn(Team(me, bells), Call::new(Kind::Bcast, Some(0), 1), STEPS, |turn| {
        for step in 0..STEPS {
            let byte = step as u8 + 1;
            if me == 0 {
                // SAFETY: the byte outlasts the copy.
                turn.post(step, &unsafe { Buffer::bytes(&byte, 1) }, [1].into_iter())?;
            } else {
                // SAFETY: the post is there until it is passed.
                let read = unsafe { std::slice::from_raw_parts(turn.read(0, step, 1)?.as_ptr().unwrap(), 1) };
                note_read(read);
                assert_eq!(read, [byte]);
                turn.pass(step + 1);
            }
        }
        Ok(())
    });
}

#[test]
fn a_post_is_read_whole_before_its_slot_is_used_again_and_no_sleeper_is_forgotten() {
    needs_its_ordering(|| {
        bounded_model(Some(2), |memory| {
            let bells = Rc::new([Notify::new(), Notify::new()]);
            let theirs = bells.clone();
            let reader = loom::thread::spawn(move || broadcast(1, memory, &theirs));
            broadcast(0, memory, &bells);
            reader.join().unwrap();
        })
    });
}
