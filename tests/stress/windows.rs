//! The conformance suite of windows: seeded epochs of every kind, checked against a serial model.
//!
//! ```text
//! stress_windows simulate SEEDS [FIRST]          one simulated job a seed, under chaos
//! mpiexec -n N stress_windows run SEEDS [FIRST]  real ranks, on any transports
//! ```
//!
//! All ranks draw the same plan, and apply all of it to a model of every rank's memory. In an epoch, each
//! zone of a window either belongs to one origin, so that every result is known, or takes sums from all.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use shrimpi::start::Process;
use shrimpi_core::collective::Barrier;
use shrimpi_core::datatype::{Basic, Datatype, Recipe, Unit};
use shrimpi_core::op::Builtin;
use shrimpi_core::{Buffer, Comm};
use shrimpi_sim::Simulator;
use shrimpi_window::{Action, LockKind, Memory, Target, Window};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Put,
    Get,
    Accumulate(Builtin),
    Fetch(Builtin),
    Swap(u64),
    /// A sum by a get and a put, under an exclusive lock.
    Increment,
}

#[derive(Debug)]
struct Access {
    origin: usize,
    target: usize,
    kind: Kind,
    /// The indices of its cells, and for each the operand and the value before, if that is known.
    cells: Vec<usize>,
    operands: Vec<u64>,
    before: Option<Vec<u64>>,
    /// Whether a flush follows it.
    is_flushed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sync {
    Fence,
    Groups,
    Locks(LockKind),
    LockAll,
}

/// The window at one rank, and the model of it at all.
struct Game {
    window: Window,
    element: Basic,
    model: Vec<Vec<u64>>,
    /// The displacement of each rank's first cell, and of one cell.
    starts: Vec<isize>,
    step: isize,
    memory: *mut u8,
    plan: Rng,
    own: Rng,
}

/// Cells in memory of the origin's, one after another or with gaps.
struct Local {
    bytes: Vec<u8>,
    stride: usize,
    buffer: Buffer,
}

impl Game {
    fn mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.element.size())
    }

    /// Some cells of `zone`: all, a run, evenly spaced ones, or any in any order.
    fn pick(&mut self, zone: std::ops::Range<usize>) -> Vec<usize> {
        let (start, plan) = (self.plan.usize(zone.clone()), &mut self.plan);
        match plan.u8(..6) {
            0 => zone.collect(),
            1 | 2 => vec![start],
            3 => (start..=plan.usize(start..zone.end)).collect(),
            4 => (start..zone.end).step_by(plan.usize(2..5)).collect(),
            _ => {
                let mut cells: Vec<_> = zone.filter(|&cell| cell == start || plan.bool()).collect();
                plan.shuffle(&mut cells);
                cells
            }
        }
    }

    /// Draws one access, and applies it to the model.
    fn draw(&mut self, (origin, target): (usize, usize), kind: Kind, zone: std::ops::Range<usize>) -> Access {
        let (mut cells, mask) = (self.pick(zone), self.mask());
        cells.truncate(if matches!(kind, Kind::Swap(_)) { 1 } else { usize::MAX });
        let operands: Vec<_> = cells.iter().map(|_| self.plan.u64(..) & mask).collect();
        let before: Vec<_> = cells.iter().map(|&cell| self.model[target][cell]).collect();
        let kind = if let Kind::Swap(miss) = kind { Kind::Swap(before[0] ^ miss) } else { kind };
        for (&cell, &operand) in cells.iter().zip(&operands) {
            let value = &mut self.model[target][cell];
            *value = match kind {
                Kind::Get | Kind::Fetch(Builtin::NoOp) => *value,
                Kind::Swap(expected) if expected != *value => *value,
                Kind::Increment | Kind::Accumulate(Builtin::Sum) | Kind::Fetch(Builtin::Sum) => {
                    value.wrapping_add(operand) & mask
                }
                Kind::Accumulate(Builtin::Max) | Kind::Fetch(Builtin::Max) => operand.max(*value),
                Kind::Accumulate(Builtin::Bxor) | Kind::Fetch(Builtin::Bxor) => operand ^ *value,
                _ => operand,
            };
        }
        Access { origin, target, kind, cells, operands, before: Some(before), is_flushed: false }
    }

    /// The accesses of all ranks in one epoch, in an order that each rank keeps.
    fn plan_epoch(&mut self, sync: Sync) -> Vec<Access> {
        let (ranks, mut accesses) = (self.model.len(), Vec::new());
        let is_passive = matches!(sync, Sync::Locks(_) | Sync::LockAll);
        for target in 0..ranks {
            let mut start = 0;
            while start < self.model[target].len() {
                let zone = start..self.plan.usize(start..self.model[target].len()) + 1;
                let (owner, style) = (self.plan.usize(..ranks), self.plan.u8(..6));
                for _ in 0..if style == 0 { 1 } else { self.plan.u8(..6) } {
                    let op =
                        [Builtin::Sum, Builtin::Max, Builtin::Bxor, Builtin::Replace][self.plan.usize(..4)];
                    let (miss, anyone) = (self.plan.u64(..2), self.plan.usize(..ranks));
                    let atomic =
                        [Kind::Accumulate(op), Kind::Fetch(op), Kind::Fetch(Builtin::NoOp), Kind::Swap(miss)];
                    let sums = [Kind::Accumulate(Builtin::Sum), Kind::Fetch(Builtin::Sum)];
                    let (origin, kinds): (_, &[_]) = match style {
                        0 => (owner, &[Kind::Put]),
                        1 => (anyone, &[Kind::Get]),
                        2 if is_passive => (owner, &[Kind::Put, Kind::Get, atomic[0], atomic[3]]),
                        2 | 3 => (owner, &atomic),
                        4 if sync == Sync::Locks(LockKind::Exclusive) => (anyone, &[Kind::Increment]),
                        _ => (anyone, &sums),
                    };
                    let kind = kinds[self.plan.usize(..kinds.len())];
                    let access = self.draw((origin, target), kind, zone.clone());
                    let (before, is_flushed) =
                        (access.before.filter(|_| style < 4), style == 2 && is_passive);
                    accesses.push(Access { before, is_flushed, ..access });
                }
                start = zone.end;
            }
        }
        accesses
    }

    fn local(&mut self, values: &[u64]) -> Local {
        let (size, stride) =
            (self.element.size(), if values.len() > 1 && self.own.u8(..4) == 0 { 2 } else { 1 });
        let mut bytes = vec![0xee; values.len() * size * stride];
        for (place, value) in bytes.chunks_mut(size * stride).zip(values) {
            place[..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        let datatype = Datatype::vector(values.len(), 1, stride as isize, &self.element.into()).unwrap();
        // SAFETY: the bytes stay where they are until the epoch has ended.
        Local { buffer: unsafe { Buffer::new(bytes.as_mut_ptr(), 1, &datatype) }.unwrap(), bytes, stride }
    }

    fn values(&self, bytes: &[u8], stride: usize) -> Vec<u64> {
        let size = self.element.size();
        let value = |place: &[u8]| {
            assert!(place[size..].iter().all(|&byte| byte == 0xee), "a gap was written");
            place[..size].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        bytes.chunks(size * stride).map(value).collect()
    }

    /// Starts `action` on the cells of `access`, and perhaps waits for it.
    fn start(&mut self, access: &Access, action: Action<'_>, waits: bool) {
        let (first, element) = (access.cells[0] as isize, Datatype::basic(self.element));
        let displacements: Vec<_> = access.cells.iter().map(|&cell| cell as isize - first).collect();
        let (count, datatype) = match displacements.iter().copied().eq(0..displacements.len() as isize) {
            true => (displacements.len(), element),
            false => {
                let recipe = Recipe::IndexedBlock { length: 1, displacements, unit: Unit::Items };
                (1, Datatype::new(recipe, vec![element]).unwrap())
            }
        };
        let displacement = self.starts[access.target] + first * self.step;
        let target = Target { rank: access.target, displacement, count, datatype: &datatype };
        if !waits {
            return self.window.access(target, action).unwrap();
        }
        let request = self.window.start_access(target, action).unwrap();
        drop(self.window.comm.runtime().wait(request).ok().unwrap());
    }

    /// Starts `access`, and gives its operand, its expected value and its result.
    fn perform(&mut self, access: &Access) -> [Local; 3] {
        let expected = if let Kind::Swap(expected) = access.kind { expected } else { 0 };
        let mut locals =
            [&access.operands[..], &[expected], &access.operands].map(|values| self.local(values));
        let ([operand, expected, result], waits) =
            (locals.each_ref().map(|it| it.buffer.clone()), self.own.u8(..5) == 0);
        match access.kind {
            Kind::Put => self.start(access, Action::Put(&operand), waits),
            Kind::Get => self.start(access, Action::Get(&result), waits),
            Kind::Accumulate(op) => self.start(access, Action::Accumulate(op, &operand, None), waits),
            Kind::Fetch(op) => self.start(access, Action::Accumulate(op, &operand, Some(&result)), waits),
            Kind::Swap(_) => self.start(access, Action::Swap(&operand, &expected, &result), waits),
            Kind::Increment => {
                self.start(access, Action::Get(&result), true);
                let old = self.values(&locals[2].bytes, locals[2].stride);
                let sums = old.iter().zip(&access.operands).map(|(a, b)| a.wrapping_add(*b));
                locals[0] = self.local(&Vec::from_iter(sums));
                self.start(access, Action::Put(&locals[0].buffer), false);
            }
        }
        if waits {
            // The operand is the program's again.
            locals[0]
                .bytes
                .iter_mut()
                .filter(|_| access.kind != Kind::Increment)
                .for_each(|byte| *byte = !*byte);
        }
        if access.is_flushed || access.kind == Kind::Increment {
            self.window.flush(self.own.bool().then_some(access.target), false).unwrap();
        }
        locals
    }

    fn play_epoch(&mut self, sync: Sync, is_continued: bool) {
        let (all, comm) = (self.plan_epoch(sync), self.window.comm.clone());
        let ours: Vec<_> = all.iter().filter(|access| access.origin == comm.rank()).collect();
        let group = |is_in: &dyn Fn(&Access, usize) -> bool| {
            comm.group()
                .include((0..comm.size()).filter(|&rank| all.iter().any(|it| is_in(it, rank))))
                .unwrap()
        };
        match sync {
            Sync::Groups => {
                self.window
                    .post(&group(&|it, rank| (it.origin, it.target) == (rank, comm.rank())), false)
                    .unwrap();
                self.window
                    .start(&group(&|it, rank| (it.origin, it.target) == (comm.rank(), rank)), false)
                    .unwrap();
            }
            Sync::LockAll => self.window.lock_all(self.own.bool()).unwrap(),
            Sync::Fence if !is_continued => self.window.fence(false).unwrap(),
            _ => {}
        }
        let mut started = Vec::new();
        for run in ours.chunk_by(|a, b| a.target == b.target) {
            let kind = if let Sync::Locks(kind) = sync { Some(kind) } else { None };
            kind.inspect(|_| self.window.lock(run[0].target, kind).unwrap());
            started.extend(run.iter().map(|access| self.perform(access)));
            kind.inspect(|_| self.window.unlock(run[0].target).unwrap());
        }
        match sync {
            Sync::Fence => self.window.fence(false).unwrap(),
            Sync::Groups => {
                self.window.complete().unwrap();
                while !self.window.wait(self.own.bool()).unwrap() {}
            }
            Sync::LockAll => self.window.unlock_all().unwrap(),
            Sync::Locks(_) => {}
        }
        for (access, [.., result]) in ours.iter().zip(&started) {
            if let (Kind::Get | Kind::Fetch(_) | Kind::Swap(_), Some(before)) = (access.kind, &access.before)
            {
                assert_eq!(&self.values(&result.bytes, result.stride), before, "{sync:?}: {access:?}");
            }
        }
    }

    /// Compares this rank's memory with the model, while no rank accesses it.
    fn check(&self) {
        let comm = &self.window.comm;
        comm.run(&Barrier).unwrap();
        let expected = &self.model[comm.rank()];
        if !expected.is_empty() {
            // SAFETY: it is this rank's part of the window, and nobody changes it until the next barrier.
            let bytes =
                unsafe { std::slice::from_raw_parts(self.memory, expected.len() * self.element.size()) };
            assert!(self.values(bytes, 1) == *expected, "rank {} has the wrong values", comm.rank());
        }
        comm.run(&Barrier).unwrap();
    }
}

/// Plays one window, whose members have at most 2 to the power of `scale` cells.
fn play(comm: &Comm, seed: u64, scale: u32) {
    let mut plan = Rng::with_seed(seed);
    let element = [Basic::Uint64, Basic::Uint64, Basic::Uint32, Basic::Uint16, Basic::Uint8][plan.usize(..5)];
    let lens: Vec<_> = (0..comm.size())
        .map(|_| (plan.u32(..=scale), plan.usize(..)))
        .map(|(power, any)| any % (1 << power))
        .collect();
    let (size, flavor, runtime) = (element.size(), plan.u8(..6), comm.runtime());
    let (len, mut own) = (lens[comm.rank()] * size, Rng::with_seed(!seed ^ (comm.rank() as u64) << 32));

    // The program's memory begins anywhere, and may be such that the host's other ranks can map it.
    let (mut private, lead) = (vec![0u8; len + 8], if own.bool() { own.usize(..8) } else { 0 });
    let shared = (flavor == 0 && own.bool()).then(|| runtime.allocate(len + 8, 8).unwrap());
    let start = shared.map_or(private.as_mut_ptr(), |start| start.as_ptr()).wrapping_add(lead);
    let memory = match flavor {
        0 | 1 => Memory::Own(start, len),
        2 => Memory::Dynamic,
        3 if runtime.host_count() == 1 => Memory::Shared(len, None),
        _ => Memory::New(len, 1),
    };
    // SAFETY: the memory is there until the window is dropped, and holds the regions.
    let window = unsafe {
        start.write_bytes(0, len);
        let window = Window::new(comm, memory, size).unwrap();
        let cut = own.usize(..=len);
        (flavor == 2)
            .then(|| window.attach(start, cut).and(window.attach(start.add(cut), len - cut)).unwrap());
        window
    };
    let (memory, step) = if flavor == 2 {
        (start, size as isize)
    } else {
        (window.memory(comm.rank()).unwrap().2.unwrap(), 1)
    };
    let starts = gather(comm, if flavor == 2 { start as isize } else { 0 });
    let model = lens.iter().map(|&len| vec![0; len]).collect();
    let mut game = Game { window, element, model, starts, step, memory, plan, own };

    for _ in 0..4 {
        let locks = [LockKind::Shared, LockKind::Exclusive].map(Sync::Locks);
        let sync = [Sync::Fence, Sync::Groups, Sync::LockAll, locks[0], locks[1]][game.plan.usize(..5)];
        // Active epochs follow each other with nothing between.
        let epochs = if matches!(sync, Sync::Fence | Sync::Groups) { game.plan.u8(1..4) } else { 1 };
        (0..epochs).for_each(|epoch| game.play_epoch(sync, epoch > 0));
        game.check();
    }
    game.window.free().unwrap();
    drop(game);
    // SAFETY: the window is gone.
    shared.inspect(|&start| unsafe { runtime.deallocate(start) });
}

fn gather(comm: &Comm, own: isize) -> Vec<isize> {
    use shrimpi_core::collective::{Allgather, Blocks};
    let mut all = vec![own; comm.size()];
    // SAFETY: the call ends before `all` is used again.
    let whole = unsafe { Buffer::bytes(all.as_mut_ptr().cast(), 8 * all.len()) };
    comm.run(&Allgather { send: None, receive: Blocks::even(whole, 8) }).map(|()| all).unwrap()
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments.get(index).map_or(0, |text| text.parse().expect("a number"));
    let seeds = number(2)..number(2) + number(1);
    if arguments.first().is_some_and(|mode| mode == "simulate") {
        for seed in seeds.clone() {
            let mut random = Rng::with_seed(!seed);
            let (ranks, hosts) = (random.usize(1..=5), random.usize(1..=3));
            let job = Simulator::new(ranks).hosts(|_| random.usize(..hosts)).chaos().seed(seed);
            job.run(|world| play(world, seed, if seed % 16 == 0 { 12 } else { 7 }));
        }
        return println!("passed {} seeds", seeds.count());
    }
    let process = Process::start_as(true).unwrap();
    for seed in seeds.clone() {
        let scale = if seed % 8 == 0 { 16 } else { 10 };
        if catch_unwind(AssertUnwindSafe(|| play(&process.world, seed, scale))).is_err() {
            eprintln!("rank {} failed with seed {seed}", process.world.rank());
            process.abort(1);
        }
    }
    if process.world.rank() == 0 {
        println!("passed {} seeds", seeds.count());
    }
    process.finalize().unwrap();
}
