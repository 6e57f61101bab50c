//! Opens the transports between two groups, as if their members were a job that starts.

use std::sync::{Arc, OnceLock};

use shrimpi_core::transport::{Directory, Job, Transport};
use shrimpi_core::{Result, error};
use shrimpi_meeting::Card;
use shrimpi_shm::Socket;

use crate::settings::Settings;
use crate::start::plan::{Plan, Terms};

type Transports = Vec<Box<dyn Transport>>;

/// The members of both groups, by their seats: the first group's, and then the second's.
pub struct Seating {
    plan: Plan,
    seat: usize,
    /// The seat of the second group's first member.
    border: usize,
    /// Their cards for TCP.
    pub addresses: OnceLock<Vec<Vec<u8>>>,
}

impl Seating {
    pub fn new(cards: &[Card], seat: usize, border: usize, secret: [u8; 32]) -> Arc<Self> {
        let plan = Plan::new(cards, Terms { secret, ..Terms::default() });
        Arc::new(Self { plan, seat, border, addresses: OnceLock::new() })
    }

    /// Which of the transports that `open` gives reaches `seat`, if that is in the other group.
    pub fn route(&self, seat: usize, transports: usize) -> usize {
        if self.plan.share_memory(self.seat, seat) { 0 } else { transports - 1 }
    }

    /// Shared memory if both groups are on this host, and TCP if the other is on any other. Gives the
    /// card for TCP too. Every member calls it now.
    pub fn open(
        self: &Arc<Self>,
        settings: &Settings,
        socket: Option<Socket>,
    ) -> Result<(Transports, Vec<u8>)> {
        let (plan, size) = (&self.plan, self.plan.placement.len());
        let job = Job::new(self.seat, size, plan.terms.secret, self.clone());
        let (mut transports, mut others) =
            (Vec::new(), if self.seat < self.border { self.border..size } else { 0..self.border });
        let is_near = |seat: &usize| plan.share_memory(self.seat, *seat);
        if let (Some(socket), Some(first)) = (socket, plan.host_of(self.seat).shm)
            && others.clone().any(|seat| is_near(&seat))
        {
            let locals = Vec::from_iter((0..size).filter(is_near));
            transports.push(Box::new(shrimpi_shm::open(&job, &settings.shm, socket, &locals, first)?) as _);
        }
        let Some(far) = others.find(|seat| !is_near(seat)) else { return Ok((transports, Vec::new())) };
        if !plan.allows_network() {
            let (here, there, reason) =
                (self.host_name(self.seat), self.host_name(far), plan.reason(self.seat, far));
            return Err(error!(
                Other,
                "no transport joins {here} and {there}: {reason}; add tcp to SHRIMPI_TRANSPORTS in both jobs"
            ));
        }
        let (tcp, card) = shrimpi_tcp::open(&job, &settings.tcp, plan.host_count == 1)?;
        transports.push(Box::new(tcp));
        Ok((transports, card))
    }
}

impl Directory for Seating {
    fn card(&self, seat: usize, _: &str) -> Result<Vec<u8>> {
        Ok(self.addresses.get().and_then(|all| all.get(seat)).cloned().unwrap_or_default())
    }

    fn host_name(&self, seat: usize) -> String {
        self.plan.placement.get(seat).map_or_else(String::new, |_| self.plan.host_of(seat).name.clone())
    }

    fn is_local(&self, seat: usize) -> bool {
        self.plan.placement[seat] == self.plan.placement[self.seat]
    }
}
