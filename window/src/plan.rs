//! What an access is, whether its arguments agree, and its form on each way to a target.

use std::ptr::NonNull;

use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Builtin;
use shrimpi_core::transport::remote::Deed;
use shrimpi_core::{Buffer, Result, error};

use crate::link::Body;
use crate::packet::{Code, Packet};
use crate::site::Site;
use crate::update::{Update, transfer};

/// Items in the memory of a member.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The member.
    pub rank: usize,
    /// Where the items begin, in the member's units; in a dynamic window, their address.
    pub displacement: isize,
    /// How many there are.
    pub count: usize,
    /// What they are.
    pub datatype: &'a Datatype,
}

/// What to do to a [`Target`]. The buffers are in use until the access is complete at this rank.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Stores this there.
    Put(&'a Buffer),
    /// Fills this from there.
    Get(&'a Buffer),
    /// Combines each element there with one of the first buffer, atomically. The second gets what they were.
    Accumulate(Builtin, &'a Buffer, Option<&'a Buffer>),
    /// Replaces the one element there by the first buffer if it equals the second. The third gets what it was.
    Swap(&'a Buffer, &'a Buffer, &'a Buffer),
}

/// An access whose arguments agree.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub action: Action<'a>,
    /// The packed bytes that it touches.
    pub len: usize,
    pub element: Basic,
    pub update: Update<'a>,
}

impl<'a> Plan<'a> {
    #[inline(always)]
    pub fn new(target: Target<'_>, action: Action<'a>) -> Result<Self> {
        let (datatype, room) = (target.datatype, target.count.saturating_mul(target.datatype.size()));
        let plain = |len| Self { action, len, element: Basic::Byte, update: Update::Keep };
        let (op, operand, old) = match action {
            Action::Put(data) => return fit(data.len(), room).map(plain),
            Action::Get(into) => return fit(room, into.len()).map(plain),
            Action::Accumulate(op, operand, old) => (op, operand, old),
            Action::Swap(_, expected, _) => {
                let takes =
                    |it: &Basic| [Builtin::Band, Builtin::Land].iter().any(|op| op.kernel(*it).is_some());
                let element = datatype.as_basic().filter(takes);
                let element = element.ok_or_else(|| {
                    error!(
                        Type,
                        "only integers, logical values and bytes can be compared and swapped, not {datatype}"
                    )
                })?;
                return Ok(Self { element, update: Update::Swap(expected), ..plain(room) });
            }
        };
        let len = if op == Builtin::NoOp { room } else { fit(operand.len(), room)? };
        old.map_or(Ok(0), |old| fit(len, old.len()))?;
        for other in (op != Builtin::NoOp).then_some(operand).into_iter().chain(old) {
            if other.datatype().element() != datatype.element() && len != 0 {
                require_alike(other.datatype(), datatype)?;
            }
        }
        let element = datatype.element();
        let update = match (op, element) {
            _ if len == 0 => Some(Update::Keep),
            (_, Some(element)) => Update::new(op, element),
            (Builtin::NoOp | Builtin::Replace, None) => Update::new(op, Basic::Byte),
            _ => None,
        };
        let update = update.ok_or_else(|| error!(Op, "{} is not defined on {datatype}", op.name()))?;
        Ok(Self { action, len, element: element.unwrap_or(Basic::Byte), update })
    }

    /// Does it to as many bytes in this process.
    #[inline(always)]
    pub fn carry_out(self, site: &Site, rank: usize, there: &Buffer) {
        let (operand, old) = match self.action {
            Action::Put(data) => return transfer(data, there),
            Action::Get(into) => return transfer(there, into),
            Action::Accumulate(_, operand, old) => (operand, old),
            Action::Swap(new, _, old) => (new, Some(old)),
        };
        self.update.apply(site.door(rank), Datatype::basic(self.element).size(), there, operand, old)
    }

    /// The same as a deed, if there is one. An atomic one is for a `word` that the adapter may change.
    pub fn deed(self, is_word: bool) -> Option<Deed> {
        let region = |it: &Buffer| Some(NonNull::slice_from_raw_parts(NonNull::new(it.as_ptr()?)?, self.len));
        let value = |buffer: &Buffer| {
            let mut bytes = [0; 8];
            buffer.payload(0, 8).copy_to(&mut bytes);
            u64::from_ne_bytes(bytes)
        };
        Some(match (self.action, self.update) {
            (Action::Put(data), _) => Deed::Write(region(data)?),
            (Action::Get(into), _) => Deed::Read(region(into)?),
            _ if !is_word || self.len != 8 || self.element.size() != 8 => return None,
            (Action::Accumulate(_, _, Some(old)), Update::Keep) => {
                Deed::Add { operand: 0, old: region(old)?.cast() }
            }
            (Action::Accumulate(_, operand, Some(old)), Update::Add(_)) => {
                Deed::Add { operand: value(operand), old: region(old)?.cast() }
            }
            (Action::Swap(new, expected, old), _) => {
                Deed::Swap { expected: value(expected), new: value(new), old: region(old)?.cast() }
            }
            _ => return None,
        })
    }

    /// The same as an order: its packet at no place yet, its body, and where its answer goes.
    #[inline(always)]
    pub fn order(self) -> (Packet, Body, Option<Buffer>) {
        let packet = |code, op| Packet { op, element: self.element, ..Packet::new(code, 0, 0) };
        let (plain, fill) =
            (|code| packet(code, Builtin::Replace), |it: &Buffer| Some(it.slice(0, self.len)));
        match self.action {
            Action::Put(data) => (plain(Code::Put), Body::Lent(data.clone()), None),
            Action::Get(into) => (plain(Code::Get), Body::of(&self.len.to_ne_bytes()), fill(into)),
            Action::Accumulate(Builtin::NoOp, _, old) => {
                (packet(Code::Fetch, Builtin::NoOp), Body::of(&self.len.to_ne_bytes()), old.and_then(fill))
            }
            Action::Accumulate(op, operand, old) => {
                let code = if old.is_some() { Code::Fetch } else { Code::Update };
                (packet(code, op), Body::Lent(operand.clone()), old.and_then(fill))
            }
            Action::Swap(new, expected, old) => {
                let mut both = Vec::new();
                [new, expected].iter().for_each(|it| it.payload(0, self.len).append_to(&mut both));
                (plain(Code::Swap), Body::of(&both), fill(old))
            }
        }
    }
}

#[inline(always)]
fn fit(len: usize, room: usize) -> Result<usize> {
    if len <= room {
        Ok(len)
    } else {
        Err(error!(Truncate, "{len} bytes do not fit the {room} that are to take them"))
    }
}

/// Names for the same representation match, as in a message.
#[cold]
fn require_alike(ours: &Datatype, theirs: &Datatype) -> Result<()> {
    let signature = |it: &Datatype| it.element().and_then(|it| Datatype::basic(it).signature(it.size()));
    if signature(ours) == signature(theirs) {
        return Ok(());
    }
    Err(error!(Type, "an accumulate needs the same elements at both ends, and has {ours} and {theirs}"))
}
