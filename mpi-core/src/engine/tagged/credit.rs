//! Bounds the memory of messages that come before their receives. A rank divides it in three:
//!
//! - an even share for each sender, which eager messages spend and receives give back;
//! - in a job so large that those are small, grants to the senders that turn out to need more;
//! - a spare, for taking in announced messages when the rank has nothing else to do.

use super::packet::CREDIT;
use crate::engine::packet::header;
use crate::engine::wire::{Account, Lanes};

/// A share that is enough to stream at full speed. Grants stop here.
const AMPLE: usize = 256 << 10;

/// The credit that an eager message of `len` bytes takes: the receiver also keeps a record of it.
#[inline(always)]
pub fn price(len: usize) -> usize {
    len.saturating_add(64)
}

#[derive(Default)]
pub struct Credit {
    /// What each lane begins with.
    pub(in crate::engine) opening: Account,
    grants: usize,
    /// What is left of the spare, and all of it.
    pub spare: usize,
    pub whole_spare: usize,
}

impl Credit {
    /// Every rank of the job divides `bytes` alike.
    pub fn new(bytes: usize, size: usize) -> Self {
        let (grants, spare) = if bytes / size >= AMPLE { (0, bytes / 16) } else { (bytes / 4, bytes / 4) };
        let share = (bytes - grants - spare) / size;
        Self { opening: Account { balance: share, share, owed: 0 }, grants, spare, whole_spare: spare }
    }

    /// Notes that a message which `peer` has paid for takes no more memory here.
    #[inline(always)]
    pub fn refund(&mut self, lanes: &mut Lanes, peer: usize, len: usize) {
        let account = &mut lanes.all[peer].credit;
        account.owed += price(len);
        if account.owed > account.share / 4 {
            self.repay(lanes, peer);
        }
    }

    /// Raises the share of a peer that had no credit for `len` bytes, if there is any to give.
    pub fn grant(&mut self, lanes: &mut Lanes, peer: usize, len: usize) {
        let account = &mut lanes.all[peer].credit;
        let extra = price(len).saturating_mul(4).max(account.share).min(AMPLE.saturating_sub(account.share));
        if (1..=self.grants).contains(&extra) {
            (self.grants, account.share, account.owed) =
                (self.grants - extra, account.share + extra, account.owed + extra);
            self.repay(lanes, peer);
        }
    }

    #[cold]
    fn repay(&mut self, lanes: &mut Lanes, peer: usize) {
        let owed = std::mem::take(&mut lanes.all[peer].credit.owed);
        lanes.post(peer, header(CREDIT, owed as u64, 0), &[]);
    }
}
