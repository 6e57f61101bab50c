//! What an access is, whether its arguments agree, and its form on each way to a target.

use std::ptr::NonNull;

use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Builtin;
use shrimpi_core::transport::remote::Deed;
use shrimpi_core::{Buffer, Result, ensure, error};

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
    pub target: Target<'a>,
    /// What asks for it, once that has its place. Any read has `MPI_NO_OP`.
    pub packet: Packet,
    /// The packed bytes that it touches.
    pub len: usize,
    /// The origin's data, or a get's buffer; and what takes the bytes that were there.
    pub operand: &'a Buffer,
    old: Option<&'a Buffer>,
    update: Update<'a>,
}

impl<'a> Plan<'a> {
    #[inline(always)]
    pub fn new(target: Target<'a>, action: Action<'a>, is_watched: bool) -> Result<Self> {
        let (datatype, room) = (target.datatype, target.count.saturating_mul(target.datatype.size()));
        let (code, op, operand, old) = match action {
            Action::Put(data) => (Code::Put, Builtin::Replace, data, None),
            Action::Get(into) => (Code::Get, Builtin::NoOp, into, Some(into)),
            Action::Accumulate(op, operand, None) if op != Builtin::NoOp => (Code::Update, op, operand, None),
            Action::Accumulate(op, operand, old) => (Code::Fetch, op, operand, old),
            Action::Swap(new, _, old) => (Code::Swap, Builtin::Replace, new, Some(old)),
        };
        let len = if op == Builtin::NoOp { room } else { fit(operand.len(), room)? };
        old.map_or(Ok(0), |old| fit(len, old.len()))?;
        let (element, update) = match action {
            Action::Swap(_, expected, _) => (swappable(datatype)?, Update::Swap(expected)),
            Action::Accumulate(..) if len != 0 => {
                for other in (op != Builtin::NoOp).then_some(operand).into_iter().chain(old) {
                    if other.datatype().element() != datatype.element() {
                        require_alike(other.datatype(), datatype)?;
                    }
                }
                let takes_bytes = matches!(op, Builtin::NoOp | Builtin::Replace);
                let element = datatype.element().or(takes_bytes.then_some(Basic::Byte));
                let update = element.and_then(|element| Some((element, Update::new(op, element)?)));
                update.ok_or_else(|| error!(Op, "{} is not defined on {datatype}", op.name()))?
            }
            _ => (Basic::Byte, Update::Keep),
        };
        let packet = Packet { op, element, is_watched, ..Packet::new(code, 0, 0) };
        Ok(Self { target, packet, len, operand, old, update })
    }

    /// Of a put or a get of one run, the `part` of its buffer that lies `offset` bytes in.
    pub fn part(self, offset: usize, part: &'a Buffer) -> Self {
        let packet = Packet { word: self.packet.word + offset as u64, ..self.packet };
        Self { packet, len: part.len(), operand: part, old: self.old.and(Some(part)), ..self }
    }

    /// Does it to as many bytes in this process.
    #[inline(always)]
    pub fn carry_out(self, site: &Site, there: &Buffer) {
        let Self { target, packet, operand, old, update, .. } = self;
        match packet.code {
            Code::Put => transfer(operand, there),
            Code::Get => transfer(there, operand),
            _ => update.apply(site.door(target.rank), packet.unit(), there, operand, old),
        }
    }

    /// The same as a deed, if there is one. An atomic one is for a `word` that the adapter may change.
    pub fn deed(self, is_word: bool) -> Option<Deed> {
        let Self { packet, len, operand, update, .. } = self;
        let region = |it: &Buffer| Some(NonNull::slice_from_raw_parts(NonNull::new(it.as_ptr()?)?, len));
        let old = || self.old.and_then(region).map(NonNull::cast);
        let value = |buffer: &Buffer| {
            let mut bytes = [0; 8];
            buffer.payload(0, 8).copy_to(&mut bytes);
            u64::from_ne_bytes(bytes)
        };
        Some(match update {
            _ if packet.code == Code::Put => Deed::Write(region(operand)?),
            _ if packet.code == Code::Get => Deed::Read(region(operand)?),
            _ if !is_word || len != 8 || packet.element.size() != 8 => return None,
            Update::Keep => Deed::Add { old: old()?, operand: 0 },
            Update::Add(_) => Deed::Add { old: old()?, operand: value(operand) },
            Update::Swap(it) => Deed::Swap { old: old()?, expected: value(it), new: value(operand) },
            _ => return None,
        })
    }

    /// The same as an order: its body, and where its answer goes.
    #[inline(always)]
    pub fn order(self) -> (Body, Option<Buffer>) {
        let body = match self.update {
            Update::Swap(expected) => {
                let mut both = Vec::new();
                [self.operand, expected].iter().for_each(|it| it.payload(0, self.len).append_to(&mut both));
                Body::of(&both)
            }
            _ if self.packet.op == Builtin::NoOp => Body::of(&self.len.to_ne_bytes()),
            _ => Body::Lent(self.operand.clone()),
        };
        (body, self.old.map(|old| old.slice(0, self.len)))
    }
}

#[inline(always)]
fn fit(len: usize, room: usize) -> Result<usize> {
    ensure!(len <= room, Truncate, "{len} bytes do not fit the {room} that are to take them");
    Ok(len)
}

#[inline(always)]
fn swappable(datatype: &Datatype) -> Result<Basic> {
    let takes = |it: &Basic| [Builtin::Band, Builtin::Land].iter().any(|op| op.kernel(*it).is_some());
    datatype.as_basic().filter(takes).ok_or_else(|| {
        error!(Type, "only integers, logical values and bytes can be compared and swapped, not {datatype}")
    })
}

/// Names for the same representation match, as in a message.
#[cold]
fn require_alike(ours: &Datatype, theirs: &Datatype) -> Result<()> {
    let signature = |it: &Datatype| it.element().and_then(|it| Datatype::basic(it).signature(it.size()));
    let alike = signature(ours) == signature(theirs);
    ensure!(alike, Type, "an accumulate needs the same elements at both ends, and has {ours} and {theirs}");
    Ok(())
}
