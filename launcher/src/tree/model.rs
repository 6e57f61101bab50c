//! A job of any size in one process: the real plan, briefs, nodes and offices, with queues for channels.
//! Every message is counted in the frame that it would travel in.

use std::collections::VecDeque;
use std::mem::take;

use serde::Serialize;

use super::{Node, Way};
use crate::link::{Down, Up};
use crate::meeting::{Card, Reply, Request};
use crate::office::Office;
use crate::plan::{CommandLine, Plan};

/// mpiexec's number among the stations. That of a host's agent is one more than the host's.
const HUB: usize = 0;

#[derive(Default)]
struct Station {
    node: Node,
    office: Office,
    /// With this station's number among that one's branches.
    parent: (usize, usize),
    children: Vec<usize>,
    ranks: Vec<usize>,
    /// The longest chain of messages that has led here.
    steps: usize,
    load: Load,
}

/// What has passed a station's channels, both ways.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Load {
    bytes: usize,
    messages: usize,
}

enum Letter {
    Up(usize, Up),
    Down(Down),
}

struct Model<'a> {
    plan: &'a Plan,
    stations: Vec<Station>,
    /// Each with its receiver and the length of its chain.
    mail: VecDeque<(usize, usize, Letter)>,
    /// Whether an agent can start the agent of a host.
    can_reach: fn(usize) -> bool,
    met: usize,
    found: usize,
    exits: usize,
}

fn plan(hosts: usize, ranks_each: usize) -> Plan {
    let list = Vec::from_iter((0..hosts).map(name)).join(",");
    let line = CommandLine::of(&format!("-fanout 32 -ppn {ranks_each} -hosts {list} ./program")).unwrap();
    Plan::new(line, |_| Ok(crate::HOST_TIMEOUT)).unwrap()
}

fn name(host: usize) -> String {
    format!("model{host:04}.invalid")
}

/// As long as a rank's with two IP addresses and one RDMA port, and as alike on one host.
fn addresses(host: usize, rank: usize) -> Vec<u8> {
    [&(rank as u16).wrapping_mul(7919).to_le_bytes()[..], &host.to_le_bytes().repeat(15)].concat()
}

fn frame(message: &impl Serialize) -> usize {
    4 + postcard::to_stdvec(message).unwrap().len()
}

impl<'a> Model<'a> {
    /// Runs a job until every rank has met the others and published its addresses.
    fn start(plan: &'a Plan, can_reach: fn(usize) -> bool) -> Self {
        let stations = (0..=plan.hosts.len()).map(|_| Station::default()).collect();
        let mut model = Self { plan, stations, mail: VecDeque::new(), can_reach, met: 0, found: 0, exits: 0 };
        plan.branches().into_iter().for_each(|hosts| model.log_in(HUB, plan.brief(hosts)));
        model.run();
        assert_eq!(model.met, plan.size());
        model
    }

    fn log_in(&mut self, from: usize, mut brief: super::Brief) {
        // The count should not depend on who runs the test.
        let job = std::sync::Arc::make_mut(&mut brief.job);
        brief.surroundings = Default::default();
        (job.id, job.shell.executable) = (u64::MAX, "/usr/local/bin/mpiexec".into());
        let (to, branch) = (brief.hosts.start + 1, self.stations[from].children.len());
        self.stations[from].node.add_branch(brief.hosts.clone());
        if from != HUB && !(self.can_reach)(to - 1) {
            self.stations[from].children.push(usize::MAX);
            let loss = Up::Unreachable { hosts: brief.hosts, cause: "cannot log in".into() };
            return self.stations[from].node.hear(Way::Branch(branch), loss);
        }
        self.stations[from].children.push(to);
        self.stations[to].parent = (from, branch);
        self.post(from, to, Letter::Down(Down::Brief { brief }));
    }

    fn post(&mut self, from: usize, to: usize, letter: Letter) {
        let bytes = match &letter {
            Letter::Up(_, message) => frame(message),
            Letter::Down(message) => frame(message),
        };
        for end in [from, to] {
            let load = &mut self.stations[end].load;
            (load.bytes, load.messages) = (load.bytes + bytes, load.messages + 1);
        }
        self.mail.push_back((to, self.stations[from].steps + 1, letter));
    }

    fn run(&mut self) {
        while let Some((at, steps, letter)) = self.mail.pop_front() {
            let station = &mut self.stations[at];
            station.steps = station.steps.max(steps);
            match letter {
                Letter::Up(branch, message) => station.node.hear(Way::Branch(branch), message),
                Letter::Down(Down::Brief { brief }) => {
                    station.ranks = brief.job.layout.ranks_of(at - 1).collect();
                    assert_eq!(brief.name(), name(at - 1));
                    (station.node, station.office) =
                        (Node::new(at - 1), Office::new(at - 1, brief.job.layout.clone()));
                    brief.branches().into_iter().for_each(|brief| self.log_in(at, brief));
                    self.stations[at].node.hear(Way::Here, Up::Ready);
                }
                Letter::Down(order) => {
                    station.node.obey(&order);
                    match order {
                        Down::Start => self.show_cards(at),
                        Down::Release { sum } => station.office.release(&sum),
                        _ => {}
                    }
                }
            }
            self.dispatch(at);
        }
    }

    fn show_cards(&mut self, at: usize) {
        let Station { office, ranks, .. } = &mut self.stations[at];
        let card = Card { host_name: name(at - 1), kernel: format!("{at:037}"), ..Card::default() };
        for (local, &rank) in ranks.iter().enumerate() {
            let terms = if rank == 0 { vec![7; 48] } else { Vec::new() };
            let card = Card { cpus: vec![local], ..card.clone() };
            office.serve(local, Request::Attend { card, terms });
        }
    }

    /// Plays the ranks and mpiexec, and posts what the station has to say.
    fn dispatch(&mut self, at: usize) {
        let Station { node, office, ranks, .. } = &mut self.stations[at];
        office.confer(node);
        for (local, reply) in take(&mut office.replies) {
            match reply {
                Reply::Met(met) => {
                    let met = met.expect("the cards add up");
                    assert!(met.tally.terms == [7; 48] && !met.tally.is_crowded);
                    assert_eq!(met.layout.host_of(ranks[local]), Some(at - 1));
                    office.serve(local, Request::Publish { addresses: addresses(at - 1, ranks[local]) });
                    self.met += 1;
                }
                Reply::Found { peer, host_name, addresses: found } => {
                    let host = peer / ranks.len();
                    assert_eq!((host_name, found), (name(host), addresses(host, peer)));
                    self.found += 1;
                }
            }
        }
        office.confer(node);
        for message in take(&mut node.up) {
            let Station { node, parent: (parent, branch), .. } = &mut self.stations[at];
            match (message, *parent, *branch) {
                (message, parent, branch) if at != HUB => self.post(at, parent, Letter::Up(branch, message)),
                (Up::Ready, ..) => node.obey(&Down::Start),
                (Up::Arrived { sum }, ..) => node.obey(&Down::Release { sum: sum.conclude() }),
                (Up::Unreachable { hosts, .. }, ..) => {
                    hosts.for_each(|host| self.log_in(HUB, self.plan.brief(host..host + 1)))
                }
                (Up::Ended { .. }, ..) => self.exits += 1,
                (message, ..) => assert_eq!(message, Up::Waiting),
            }
        }
        for (branch, order) in take(&mut self.stations[at].node.down) {
            let to = self.stations[at].children[branch];
            if to != usize::MAX {
                self.post(at, to, Letter::Down(order));
            }
        }
    }

    /// Has each rank ask for the `peers` that go with its number, and checks the answers.
    fn look_up<P: IntoIterator<Item = usize>>(&mut self, peers: impl Fn(usize) -> P) {
        let mut asked = self.found;
        for at in 1..self.stations.len() {
            let Station { office, ranks, .. } = &mut self.stations[at];
            for (local, &rank) in ranks.iter().enumerate() {
                for peer in peers(rank) {
                    office.serve(local, Request::Ask { peer });
                    asked += 1;
                }
            }
            self.dispatch(at);
        }
        self.run();
        assert_eq!(self.found, asked);
    }

    /// Takes every rank through the barrier of `MPI_Finalize`, and lets it exit.
    fn finish(&mut self) {
        for is_exit in [false, true] {
            for at in 1..self.stations.len() {
                let Station { node, office, ranks, .. } = &mut self.stations[at];
                assert!(!office.is_full(), "the ranks still wait");
                for (local, &rank) in ranks.iter().enumerate() {
                    match is_exit {
                        false => office.enter(local, None),
                        true => node.hear(Way::Here, Up::Ended { rank, fault: None }),
                    }
                }
                self.dispatch(at);
            }
            self.run();
        }
        assert_eq!(self.exits, 1);
    }

    /// The load of the busiest station, mpiexec included, and the longest chain, since the last call.
    fn count(&mut self, what: &str) -> (Load, usize) {
        let all =
            Vec::from_iter(self.stations.iter_mut().map(|it| (take(&mut it.load), take(&mut it.steps))));
        let most = |part: fn(&(Load, usize)) -> usize| all.iter().map(part).max().unwrap();
        let (load, steps) =
            (Load { bytes: most(|it| it.0.bytes), messages: most(|it| it.0.messages) }, most(|it| it.1));
        println!(
            "{} hosts, {what}: the busiest has {load:?}, mpiexec {:?}; {steps} steps",
            all.len() - 1,
            all[HUB].0
        );
        (load, steps)
    }
}

/// 16, 256 and 4,096 hosts make one, two and three levels of 16 branches.
#[test]
fn no_host_of_4096_with_128_ranks_has_more_than_a_logarithmic_share() {
    for (hosts, levels) in [(16, 1), (256, 2), (4096, 3)] {
        let (plan, size) = (plan(hosts, 128), hosts * 128);
        let mut model = Model::start(&plan, |_| true);
        let (load, steps) = model.count("start-up");
        // Six messages on each of 17 channels, in five waves. One host's own addresses are 15 KiB.
        assert!(load.messages <= 6 * 17 && load.bytes <= 12 << 10, "{hosts} hosts: {load:?}");
        assert_eq!(steps, 5 * levels);

        model.look_up(|rank| [(rank + 1) % size, (rank + size - 1) % size]);
        let (load, _) = model.count("a ring's first messages");
        assert!(load.messages <= 8 * 17 && load.bytes <= 64 << 10, "{hosts} hosts: {load:?}");

        // Half of these cross the root, which is the price of having no channels but the tree's.
        let partners = |rank: usize| (0..hosts.ilog2()).map(move |bit| rank ^ (128 << bit));
        model.look_up(|rank| partners(rank).filter(move |_| rank % 128 == 0));
        let (load, _) = model.count("recursive doubling among the hosts");
        assert!(load.messages <= 2 * 5 * hosts, "{hosts} hosts: {load:?}");

        model.finish();
        let (load, steps) = model.count("the end");
        assert!(load.messages <= 4 * 17 && steps <= 3 * levels, "{hosts} hosts: {load:?} in {steps} steps");
    }
}

#[test]
fn every_rank_is_found_whichever_hosts_mpiexec_has_to_start_itself() {
    let plan = plan(1100, 2);
    for can_reach in [|_| false, |host| host % 7 != 3, |host| host != 1099] as [fn(usize) -> bool; 3] {
        let mut model = Model::start(&plan, can_reach);
        assert!(model.stations[HUB].children.len() > plan.branches().len());
        model.look_up(|rank| [0, 1, 2, 29, 1000].map(|step| (rank + step) % 2200));
        model.finish();
    }
}
