//! Blocking sends and receives (MPI 4.1 §3).

use shrimpi_core::comm::{Incoming, Mode, Outgoing, Pattern, Swap};
use shrimpi_core::{Call, Comm as Core, Message, Result, ensure};

use super::address::{Source, Status, Tag};
use super::bools::Mender;
use super::data::zero;
use crate::{Buffer, BufferMut, Comm, Data, Value};

/// The status of a receive of `T`s.
#[inline(always)]
fn status<T: Data>(status: shrimpi_core::Status) -> Result<Status> {
    Status::new(status, Some(T::layout().size()))
}

/// Point-to-point. A destination is a rank, or `None` for nobody. Two messages from one rank to
/// another, which the same receive would accept, are received in the order in which they were sent.
impl Comm {
    /// Sends `data`, and returns when it may be changed again. That may or may not be before it is
    /// received: two ranks that both send first can deadlock, unless they use [`sendrecv`](Self::sendrecv).
    #[inline]
    pub fn send(&self, data: &(impl Buffer + ?Sized), to: impl Into<Option<usize>>, tag: i32) -> Result<()> {
        let Some(to) = to.into() else { return Ok(()) };
        // SAFETY: it is borrowed until the send is complete.
        self.call(&Call("MPI_Send"), |comm| comm.send(&unsafe { data.raw() }, to, tag))
    }

    /// Sends `data`, and returns only when a receive has matched it (`MPI_Ssend`).
    pub fn ssend(&self, data: &(impl Buffer + ?Sized), to: impl Into<Option<usize>>, tag: i32) -> Result<()> {
        // SAFETY: it is borrowed until the send is complete.
        let outgoing = Outgoing { buffer: unsafe { data.raw() }, to: to.into(), tag };
        self.call(&Call("MPI_Ssend"), |comm| outgoing.run(comm, &Mode::Synchronous))
    }

    /// Receives a message into the start of `data`. One that is too long fills `data`, and is an
    /// error of class [`Truncate`](crate::ErrorClass::Truncate).
    #[inline]
    pub fn recv<B: BufferMut + ?Sized>(
        &self,
        data: &mut B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (Source(Some(from)), Tag(tag)) = (from.into(), tag.into()) else { return Ok(Status::EMPTY) };
        let mut mender = Mender::default();
        // SAFETY: it is borrowed until the receive is complete.
        let receive = |comm: &Core| comm.recv(unsafe { mender.lend(data) }, from, tag);
        status::<B::Item>(self.call(&Call("MPI_Recv"), receive)?)
    }

    /// Receives a message of exactly one `T`.
    #[inline]
    pub fn recv_value<T: Value>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<(T, Status)> {
        let mut value = [zero::<T::Sent>()];
        let status = self.recv(&mut value, from, tag)?;
        let is_whole = status.count != 0 || T::Sent::layout().size() == 0;
        ensure!(is_whole, Count, "no whole {} was received", std::any::type_name::<T>());
        Ok((T::unpack(value[0]), status))
    }

    /// Receives a message of any length. No other thread can take it once it has been measured.
    pub fn recv_vec<T: Value>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let (Source(Some(from)), Tag(tag)) = (from.into(), tag.into()) else {
            return Ok((Vec::new(), Status::EMPTY));
        };
        self.call(&Call("MPI_Recv"), |comm| receive_all(comm, comm.mprobe(from, tag)?))
    }

    /// Likewise, but only if a message has begun to arrive.
    pub fn try_recv_vec<T: Value>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<(Vec<T>, Status)>> {
        let (Source(Some(from)), Tag(tag)) = (from.into(), tag.into()) else {
            return Ok(Some((Vec::new(), Status::EMPTY)));
        };
        self.call(&Call("MPI_Improbe"), |comm| {
            comm.improbe(from, tag)?.map(|message| receive_all(comm, message)).transpose()
        })
    }

    /// Sends `(data, to, tag)` while it receives `(data, from, tag)`, which cannot deadlock.
    #[inline]
    pub fn sendrecv<B: BufferMut + ?Sized>(
        &self,
        (outgoing, to, send_tag): (&(impl Buffer + ?Sized), impl Into<Option<usize>>, i32),
        (incoming, from, receive_tag): (&mut B, impl Into<Source>, impl Into<Tag>),
    ) -> Result<Status> {
        let (to, from, Tag(tag)) = (to.into(), from.into(), receive_tag.into());
        let (Some(to), Source(Some(from))) = (to, from) else {
            return self.send(outgoing, to, send_tag).and_then(|()| self.recv(incoming, from, Tag(tag)));
        };
        let mut mender = Mender::default();
        // SAFETY: both are borrowed until both operations are complete.
        let (outgoing, incoming) = unsafe { (outgoing.raw(), mender.lend(incoming)) };
        let both = |comm: &Core| comm.sendrecv((&outgoing, to, send_tag), (incoming, from, tag));
        status::<B::Item>(self.call(&Call("MPI_Sendrecv"), both)?)
    }

    /// Sends `data` to `(to, tag)`, and replaces it with a message from `(from, tag)`.
    pub fn sendrecv_replace<B: BufferMut + ?Sized>(
        &self,
        data: &mut B,
        (to, send_tag): (impl Into<Option<usize>>, i32),
        (from, receive_tag): (impl Into<Source>, impl Into<Tag>),
    ) -> Result<Status> {
        let (Source(from), Tag(tag)) = (from.into(), receive_tag.into());
        let mut mender = Mender::default();
        // SAFETY: it is borrowed until both operations are complete.
        let buffer = unsafe { mender.lend(data) };
        let outgoing = Outgoing { buffer: buffer.clone(), to: to.into(), tag: send_tag };
        let incoming = Incoming { buffer, pattern: from.map(|from| Pattern { from, tag }) };
        let swap = |comm: &Core| Swap::start(comm, outgoing, incoming, true).map(Swap::wait);
        Status::new(self.call(&Call("MPI_Sendrecv_replace"), swap)?, from.map(|_| B::Item::layout().size()))
    }

    /// Waits for a message, and tells of it as `T`s without receiving it.
    pub fn probe<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let (Source(Some(from)), Tag(tag)) = (from.into(), tag.into()) else { return Ok(Status::EMPTY) };
        status::<T>(self.call(&Call("MPI_Probe"), |comm| comm.probe(from, tag))?)
    }

    /// Likewise, but only if one has begun to arrive (`MPI_Iprobe`).
    pub fn try_probe<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let (Source(Some(from)), Tag(tag)) = (from.into(), tag.into()) else {
            return Ok(Some(Status::EMPTY));
        };
        self.call(&Call("MPI_Iprobe"), |comm| comm.iprobe(from, tag))?.map(status::<T>).transpose()
    }
}

/// A message that ends in part of an item is truncated.
fn receive_all<T: Value>(comm: &Core, message: Message) -> Result<(Vec<T>, Status)> {
    let mut items = vec![zero::<T::Sent>(); super::buffer::count::<T::Sent>(message.status().len)];
    // SAFETY: the vector is left alone until the receive is complete.
    let request = comm.runtime().receive_message(message, unsafe { items.raw_mut() });
    let status = status::<T::Sent>(comm.runtime().wait(request))?;
    Ok((items.into_iter().map(T::unpack).collect(), status))
}
