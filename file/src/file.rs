//! An open file. A collective method takes its arguments as a `Result`, so that a rank whose own are
//! wrong still takes part, and all fail instead of waiting for it.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use shrimpi_core::collective::Scan;
use shrimpi_core::datatype::Datatype;
use shrimpi_core::op::Op;
use shrimpi_core::{Buffer, Comm, Error, Request, Result, ensure, error, lock};

use crate::disk::{self, Disk, Sharing};
use crate::gather::Plan;
use crate::lane::{self, Lane};
use crate::shared::SharedPointer;
use crate::team::{agree, all_give, all_succeed, first_does, on_words};
use crate::transfer::{Settings, Site, Transfer};
use crate::view::View;
use crate::{Access, Hints, Layout, Mode, Place, Way, gather};

/// What a seek counts from.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "as for `lseek`")]
pub enum Whence {
    Start,
    Current,
    End,
}

/// A file that the ranks of a communicator have opened together.
pub struct File {
    site: Arc<Site>,
    mode: Mode,
    settings: Mutex<Settings>,
    position: AtomicUsize,
    shared: SharedPointer,
    /// Apart, so that what a rank does alone never waits behind a call that waits for others.
    alone: Lane,
    together: Lane,
    /// The split call that has begun, and how it went.
    split: Mutex<Option<(Way, Result<usize>)>>,
}

/// The life cycle, and what is set and asked.
impl File {
    /// Collective.
    pub fn open(comm: &Comm, arguments: Result<(&Path, Mode, Hints)>) -> Result<Self> {
        comm.require_intra()?;
        let (comm, several_hosts) = (comm.dup()?, comm.host_count() > 1);
        let number = arguments.clone().and_then(|(_, mode, _)| mode.number());
        let (name, mode, hints) = all_give(&comm, number, "modes").and(arguments)?;
        let (hints, mut first) = (hints.with_site_hints(), None);
        let open = |mode| Disk::open(name, mode, hints.permissions, several_hosts);
        if mode.create {
            first_does(&comm, || open(mode).map(|disk| first = Some(disk)))?;
        }
        // The others may create it too, as their hosts may have cached that there is no such file.
        let disk = first.map_or_else(|| open(Mode { exclusive: false, ..mode }), Ok);
        let facts = |disk: &Disk| Ok([disk.sharing as usize, if mode.append { disk.size()? } else { 0 }]);
        let [sharing, position] = agree(&comm, disk.as_ref().map_err(Error::clone).and_then(facts))?;
        let (disk, is_local) = (disk?, sharing == Sharing::Local as usize);
        let is_cached = mode.writes && sharing == Sharing::Cached as usize;
        let hints = hints.with_defaults(is_local, disk.block);
        Ok(Self {
            mode,
            settings: Mutex::new(Settings { view: Arc::new(View::whole()), hints, is_atomic: false }),
            position: position.into(),
            shared: SharedPointer::new(&comm, position),
            site: Arc::new(Site { comm, disk, is_local, is_cached, has_gathered: false.into() }),
            alone: Lane::default(),
            together: Lane::default(),
            split: Mutex::default(),
        })
    }

    /// Collective. The file is closed even if this fails.
    pub fn close(self) -> Result<()> {
        self.drain();
        let Site { comm, disk, .. } = Arc::into_inner(self.site).expect("no transfer is left");
        let path = disk.path.clone();
        let closed = all_succeed(&comm, disk.close());
        // Not before all have closed it: NFS would keep it under another name.
        let delete = || first_does(&comm, || disk::delete(&path));
        closed.and(if self.mode.delete_on_close { delete() } else { Ok(()) })
    }

    /// Waits for the non-blocking calls, after which this thread may call collectives on the result.
    fn drain(&self) -> &Comm {
        [&self.alone, &self.together].into_iter().for_each(|lane| lane.drain(self.comm().runtime()));
        self.comm()
    }

    fn view(&self) -> Arc<View> {
        lock(&self.settings).view.clone()
    }

    /// Its ranks. Send nothing on it.
    pub fn comm(&self) -> &Comm {
        &self.site.comm
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.site.disk.path
    }

    /// Its size in bytes.
    pub fn size(&self) -> Result<usize> {
        self.site.disk.size()
    }

    /// Cuts or extends it. Collective.
    pub fn set_size(&self, size: i64) -> Result<()> {
        self.resize(size, Disk::set_size)
    }

    /// Reserves room for its first `size` bytes. Collective.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.resize(size, Disk::allocate)
    }

    fn resize(&self, size: i64, change: fn(&Disk, usize) -> Result<()>) -> Result<()> {
        let allowed = self.mode.allow(Way::Write, self.path()).and(self.mode.allow_seeking());
        let size = all_give(self.drain(), allowed.and(natural(size, "size")), "sizes")?;
        let settle = || if self.site.is_cached { self.site.settle() } else { Ok(()) };
        settle()?;
        first_does(self.comm(), || change(&self.site.disk, size))?;
        settle()
    }

    /// Stores this rank's writes, and has it see those that others have stored. Collective.
    pub fn sync(&self) -> Result<()> {
        self.drain();
        if self.site.has_gathered.swap(false, Relaxed) {
            return self.site.settle();
        }
        self.site.disk.flush().and(self.site.disk.forget())
    }

    /// Changes the view, and puts both pointers at its start. Collective.
    pub fn set_view(&self, layout: Result<Layout>) -> Result<()> {
        let comm = self.drain();
        // The shared pointer stands still only once all have come.
        let layout = if self.mode.sequential { all_succeed(comm, layout) } else { layout };
        let view = layout.and_then(|layout| {
            let displacement = match layout.displacement {
                Some(displacement) => natural(displacement, "displacement")?,
                None if self.mode.sequential => self.offset_of(self.shared_position()? as i64)?,
                None => return Err(error!(Arg, "MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL")),
            };
            View::new(&layout, displacement, self.mode.writes)
        });
        let view = Arc::new(all_succeed(comm, view)?);
        lock(&self.settings).view = view;
        self.position.store(0, Relaxed);
        self.shared.set(0);
        Ok(())
    }

    /// The offset at which the view begins.
    pub fn displacement(&self) -> usize {
        self.view().displacement
    }

    /// The offset of a position of the view.
    pub fn offset_of(&self, position: i64) -> Result<usize> {
        let view = self.view();
        Ok(view.offset_of(view.bytes_at(natural(position, "offset")?, 1)?.start))
    }

    /// The extent of `datatype` in the view's representation.
    pub fn extent_of(&self, datatype: &Datatype) -> Result<isize> {
        Ok(self.view().stored(datatype)?.extent())
    }

    /// The hints in force.
    pub fn hints(&self) -> Vec<(&'static str, String)> {
        let hints = lock(&self.settings).hints;
        hints.list(gather::aggregators(self.comm(), &hints).len())
    }

    /// Lets `change` set hints.
    pub fn set_hints(&self, change: impl FnOnce(&mut Hints)) {
        change(&mut lock(&self.settings).hints);
    }

    /// Whether each read sees all of a write or none of it.
    pub fn is_atomic(&self) -> bool {
        lock(&self.settings).is_atomic
    }

    /// Collective.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        all_give(self.drain(), Ok(is_atomic.into()), "flags")?;
        lock(&self.settings).is_atomic = is_atomic;
        Ok(())
    }
}

/// The pointers.
impl File {
    /// Of this rank's own pointer.
    pub fn position(&self) -> Result<usize> {
        self.mode.allow_seeking().map(|()| self.position.load(Relaxed))
    }

    /// Of the shared pointer.
    pub fn shared_position(&self) -> Result<usize> {
        self.shared.advance(0)
    }

    /// Moves this rank's own pointer.
    pub fn seek(&self, step: i64, whence: Whence) -> Result<()> {
        self.aim(step, whence, self.position()?).map(|position| self.position.store(position, Relaxed))
    }

    /// Moves the shared pointer. Collective.
    pub fn seek_shared(&self, step: i64, whence: Result<Whence>) -> Result<()> {
        let whence = self.mode.allow_seeking().and(whence);
        let whence = all_give(self.drain(), whence.clone().and(Ok(step as usize)), "offsets").and(whence)?;
        let position = first_does(self.comm(), || self.aim(step, whence, self.shared_position()?))?;
        self.shared.set(position);
        Ok(())
    }

    fn aim(&self, step: i64, whence: Whence, current: usize) -> Result<usize> {
        let from = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?),
        };
        natural(step.wrapping_add(from as i64), "new position")
    }
}

/// Reading and writing. The results are bytes of memory, which are fewer than asked only for a read
/// that meets the file's end.
impl File {
    /// Reads or writes.
    pub fn run(&self, access: Access) -> Result<usize> {
        let transfer = self.place(self.prepare(access)?)?;
        self.give_back(&transfer, transfer.run(&self.site.disk))
    }

    /// The same, collectively.
    pub fn run_all(&self, access: Result<Access>) -> Result<usize> {
        self.together.drain(self.comm().runtime());
        let transfer = match access.and_then(|access| self.prepare(access)) {
            Ok(transfer) if transfer.access.place == Place::Shared => self.place_in_order(transfer)?,
            transfer => transfer.and_then(|transfer| self.place(transfer)),
        };
        let outcome = Transfer::run_all(transfer.as_ref().map_err(Error::clone), &self.site);
        self.give_back(&transfer?, outcome)
    }

    /// Starts to read or write.
    pub fn start(&self, access: Access) -> Result<Request> {
        let transfer = self.place(self.prepare(access)?)?;
        let (site, runtime) = (self.site.clone(), self.comm().runtime());
        if transfer.is_quick(&site.disk) || transfer.calls_back() {
            return Ok(runtime.finished(lane::status(transfer.run(&site.disk))));
        }
        Ok(self.alone.start(runtime, move || transfer.run(&site.disk)))
    }

    /// The same, collectively, and not at the shared pointer.
    pub fn start_all(&self, access: Result<Access>) -> Result<Request> {
        let transfer = access.and_then(|access| self.place(self.prepare(access)?));
        let (site, runtime) = (self.site.clone(), self.comm().runtime());
        let refusal = transfer.as_ref().err().cloned();
        let calls_back = transfer.as_ref().is_ok_and(Transfer::calls_back);
        let work = move || Transfer::run_all(transfer.as_ref().map_err(Error::clone), &site);
        if calls_back {
            self.together.drain(runtime);
            return Ok(runtime.finished(lane::status(work())));
        }
        let request = self.together.start(runtime, work);
        refusal.map_or(Ok(request), Err).inspect_err(|_| runtime.lock().requests.release(request))
    }

    /// Begins a split collective call, and does all its work.
    pub fn begin(&self, access: Result<Access>) -> Result<()> {
        let is_free = lock(&self.split).as_ref().is_none_or(|(_, outcome)| outcome.is_err());
        let path = self.path().display();
        ensure!(is_free, Io, "a split collective call on {path} has not ended; end it first");
        let way = access.as_ref().ok().map(|access| access.way);
        let outcome = self.run_all(access);
        *lock(&self.split) = way.map(|way| (way, outcome.clone()));
        outcome.map(drop)
    }

    /// Ends it.
    pub fn end(&self, way: Way) -> Result<usize> {
        let (begun, path) = (lock(&self.split).take_if(|(begun, _)| *begun == way), self.path().display());
        begun.ok_or_else(|| error!(Io, "no such split collective call has begun on {path}"))?.1
    }

    fn prepare(&self, access: Access) -> Result<Transfer> {
        self.mode.allow(access.way, self.path())?;
        if access.place != Place::Shared {
            self.mode.allow_seeking()?;
        }
        let settings = lock(&self.settings).clone();
        Transfer::new(access, settings)
    }

    /// Finds the place of an access, and moves its pointer past it.
    fn place(&self, transfer: Transfer) -> Result<Transfer> {
        let step = transfer.positions().len();
        match transfer.access.place {
            Place::At(position) => transfer.at(natural(position, "offset")?),
            Place::Own => {
                let placed = transfer.at(self.position.fetch_add(step, Relaxed));
                placed.inspect_err(|_| _ = self.position.fetch_sub(step, Relaxed))
            }
            Place::Shared => transfer.at(self.shared.advance(step)?),
        }
    }

    /// The last rank learns the sum, and moves the shared pointer past all. A rank with wrong arguments
    /// has gone on to plan the transfer, and the first step here meets that.
    fn place_in_order(&self, transfer: Transfer) -> Result<Result<Transfer>> {
        let comm = self.comm();
        Plan::decline(comm, None)?;
        let (step, mut sum) = (transfer.positions().len(), [transfer.positions().len()]);
        // SAFETY: the call ends before `sum` is used again.
        let receive = unsafe { Buffer::of(&raw mut sum[..]) };
        comm.run(&Scan { send: None, receive, reducer: on_words(Op::SUM), exclusive: false })?;
        let first = if comm.rank() + 1 == comm.size() { self.shared.advance(sum[0]) } else { Ok(0) };
        Ok(transfer.at(agree(comm, first)?.saturating_add(sum[0] - step)))
    }

    /// Leaves the rank's own pointer after what was really moved, unless another thread has moved it on.
    fn give_back(&self, transfer: &Transfer, outcome: Result<usize>) -> Result<usize> {
        if transfer.access.place == Place::Own {
            let reached = transfer.position_after(*outcome.as_ref().unwrap_or(&0));
            let _ = self.position.compare_exchange(transfer.positions().end, reached, Relaxed, Relaxed);
        }
        outcome
    }
}

fn natural(number: i64, what: &str) -> Result<usize> {
    usize::try_from(number).map_err(|_| error!(Arg, "the {what} is {number}, and must be from 0 to 2⁶³ − 1"))
}
