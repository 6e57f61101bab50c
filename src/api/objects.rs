//! Messages of whatever serde can serialise. They travel as MessagePack, which describes itself, and so suits
//! untagged enums and skipped fields too.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shrimpi_core::{Result, error};

use super::comm::locate;
use crate::{Comm, Source, Status, Tag};

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value)
        .map_err(|cause| locate(error!(Type, "cannot serialise a {}: {cause}", type_name::<T>())))
}

/// No value has no bytes, so a rank that could not serialise its own sends those, and the collective still ends.
fn decode<T: DeserializeOwned>(bytes: &[u8], from: usize) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| match bytes {
        [] => locate(error!(Type, "rank {from} has sent no {}", type_name::<T>())),
        _ => locate(error!(Type, "what rank {from} has sent is no {}: {cause}", type_name::<T>())),
    })
}

fn decode_all<T: DeserializeOwned>(all: Vec<Vec<u8>>) -> Result<Vec<T>> {
    all.iter().enumerate().map(|(rank, bytes)| decode(bytes, rank)).collect()
}

/// Objects: values of any size and shape. They cost a copy at each end, so numbers go quicker as [`Data`](crate::Data).
impl Comm {
    /// Sends `value`, as [`send`](Self::send) does.
    ///
    /// ```
    /// # let world = shrimpi::init()?;
    /// world.send_object(&("job", vec![Some(1), None]), 0, 5)?;
    /// let ((name, parts), _) = world.recv_object::<(String, Vec<Option<i32>>)>(0, 5)?;
    /// assert_eq!((&*name, parts.len()), ("job", 2));
    /// # Ok::<(), shrimpi::Error>(())
    /// ```
    pub fn send_object(
        &self,
        value: &(impl Serialize + ?Sized),
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.send(&encode(value)?, to, tag)
    }

    /// Receives what [`send_object`](Self::send_object) has sent. The status counts bytes.
    pub fn recv_object<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.recv_vec::<u8>(from, tag)?;
        Ok((decode(&bytes, status.source)?, status))
    }

    /// Makes `value` the root's.
    pub fn bcast_object<T: Serialize + DeserializeOwned>(&self, value: &mut T, root: usize) -> Result<()> {
        let own = if self.rank() == root { encode(value) } else { Ok(Vec::new()) };
        let mut bytes = own.clone().unwrap_or_default();
        self.bcast_vec(&mut bytes, root)?;
        if self.rank() == root { own.map(drop) } else { decode(&bytes, root).map(|new| *value = new) }
    }

    /// Gives the root every rank's `value`, in rank order. The others get none.
    pub fn gather_objects<T: Serialize + DeserializeOwned>(&self, value: &T, root: usize) -> Result<Vec<T>> {
        let own = encode(value);
        let all = self.gather_vecs(own.as_deref().unwrap_or_default(), root)?;
        own.and_then(|_| decode_all(all))
    }

    /// Every rank's `value`, in rank order.
    pub fn allgather_objects<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let own = encode(value);
        let all = self.allgather_vecs(own.as_deref().unwrap_or_default())?;
        own.and_then(|_| decode_all(all))
    }

    /// Gives each rank one of the root's `values`. Other ranks' are ignored.
    pub fn scatter_objects<T: Serialize + DeserializeOwned>(&self, values: &[T], root: usize) -> Result<T> {
        let parts = Vec::from_iter(values.iter().filter(|_| self.rank() == root).map(encode));
        let bytes = Vec::from_iter(parts.iter().map(|it| it.as_deref().unwrap_or_default()));
        let own = self.scatter_vecs(&bytes, root)?;
        parts.into_iter().try_for_each(|part| part.map(drop)).and_then(|()| decode(&own, root))
    }
}
