//! The links to all peers, and which of them are busy.

use shrimpi_core::engine::{Requests, Wire};

use crate::link::Link;

#[derive(Default)]
pub struct Links {
    all: Vec<Option<Box<Link>>>,
    /// Every peer whose link is busy, and perhaps others.
    listed: Vec<usize>,
}

impl Links {
    #[inline(always)]
    pub fn at(&mut self, peer: usize) -> &mut Link {
        if peer >= self.all.len() {
            self.all.resize_with(peer + 1, || None);
        }
        self.all[peer].get_or_insert_default()
    }

    /// The link, which is about to be given work.
    #[inline(always)]
    pub fn engage(&mut self, peer: usize) -> &mut Link {
        if !std::mem::replace(&mut self.at(peer).is_listed, true) {
            self.listed.push(peer);
        }
        self.at(peer)
    }

    pub fn is_busy(&self) -> bool {
        self.listed.iter().any(|&peer| self.all[peer].as_ref().is_some_and(|link| link.is_busy()))
    }

    /// Sends what is queued for any peer, and knocks for those that are to answer.
    #[cold]
    pub fn rouse(&mut self, wire: &mut Wire, requests: &mut Requests) {
        self.serve(|peer, link| {
            let has_orders = link.has_orders();
            link.pump(wire, requests, peer, true);
            has_orders.then(|| wire.knock(peer));
        });
    }

    /// The link, if there has been one.
    pub fn find(&mut self, peer: usize) -> Option<&mut Link> {
        self.all.get_mut(peer)?.as_deref_mut()
    }

    /// Shows each listed link to `serve`, and forgets those that are then idle.
    #[inline(always)]
    pub fn serve(&mut self, mut serve: impl FnMut(usize, &mut Link)) {
        let mut index = 0;
        while let Some(&peer) = self.listed.get(index) {
            let link = self.all[peer].as_mut().expect("it is listed");
            serve(peer, link);
            link.is_listed = link.is_busy();
            if link.is_listed { index += 1 } else { _ = self.listed.swap_remove(index) }
        }
    }

    /// Drops all that is under way with `peer`, and the link itself: jobs may come and go without end.
    pub fn lose(&mut self, requests: &mut Requests, peer: usize, error: &shrimpi_core::Error) {
        self.listed.retain(|&other| other != peer);
        if let Some(mut link) = self.all.get_mut(peer).and_then(Option::take) {
            link.lose(requests, error);
        }
    }
}
