//! A partial result that is sent on while the next operand is folded in.

use super::{Operands, Scratch, Side, Team};
use crate::Buffer;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Input,
    Output,
    Spare,
}

/// A vector that starts as the input and ends in the output. It moves between the output and spare
/// memory only when a send is still reading it.
pub(super) struct Partial<'a> {
    team: Team<'a>,
    operands: Operands<'a>,
    home: Home,
    spare: Option<Scratch<'a>>,
}

impl<'a> Partial<'a> {
    #[inline(always)]
    pub fn new(team: Team<'a>, operands: Operands<'a>) -> Self {
        let home = if operands.is_in_place() { Home::Output } else { Home::Input };
        Self { team, operands, home, spare: None }
    }

    #[inline(always)]
    fn at(&self, home: Home) -> &Buffer {
        match (home, &self.spare) {
            (Home::Input, _) => self.operands.input,
            (Home::Spare, Some(spare)) => spare,
            _ => self.operands.output,
        }
    }

    /// Where it is now.
    #[inline(always)]
    pub fn buffer(&self) -> &Buffer {
        self.at(self.home)
    }

    /// Gives it a home that may be written, and returns the old one.
    #[inline(always)]
    fn make_room(&mut self, being_sent: bool) -> Home {
        let old = std::mem::replace(&mut self.home, Home::Output);
        if old == Home::Output && being_sent {
            self.spare.get_or_insert_with(|| self.team.scratch(self.operands.len()));
            self.home = Home::Spare;
        }
        old
    }

    /// Folds a message in. Of the sends from it, only the latest may be incomplete.
    #[inline(always)]
    pub fn fold(&mut self, from: (usize, Side), being_sent: bool) -> impl Future<Output = ()> {
        let old = self.make_room(being_sent);
        self.team.fold(from, self.operands.reducer, self.at(old), self.buffer())
    }

    /// Likewise, but the message takes its place.
    #[inline(always)]
    pub fn replace(&mut self, from: usize, being_sent: bool) -> impl Future<Output = ()> {
        self.make_room(being_sent);
        self.team.receive(from, self.buffer().clone())
    }

    /// Brings it to the output.
    #[inline(always)]
    pub fn settle(&mut self) {
        if self.home != Home::Output {
            self.team.copy(self.buffer(), self.operands.output);
            self.home = Home::Output;
        }
    }
}
