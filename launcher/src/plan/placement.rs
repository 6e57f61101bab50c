//! Deals ranks out to hosts.

use std::collections::HashMap;
use std::net::IpAddr;

use super::command_line::{CommandLine, Hosts};
use super::hosts::{Entry, read_host_file};
use super::{Host, MAX_RANKS};
use crate::meeting::{HOST, hardware, spawning};
use crate::tree;

/// Where every rank runs.
pub(super) struct Placement {
    /// Only those with a rank.
    pub hosts: Vec<Host>,
    pub host_of: Vec<usize>,
    /// For each program, the rank after its last.
    pub program_ends: Vec<usize>,
    pub universe_size: usize,
    /// Whether any entry in use [has a foreign setting](Entry::has_foreign).
    pub has_foreign: bool,
    /// Logins with their slots: the free ones, and then a few that are taken. Empty if all are local.
    pub spare: Vec<(String, usize)>,
}

/// The most hosts with free slots, and the most without, that ranks are told of in a variable.
const MOST_SPARE: (usize, usize) = (2048, 16);

/// Goes round and round the slots of a host list.
struct Dealer {
    entries: Vec<Entry>,
    /// Whether each entry takes one rank in turn, and not all its slots.
    by_host: bool,
    at: usize,
    /// By entry, its ranks so far. It has room for its slots once in each of the `rounds`.
    dealt: Vec<usize>,
    rounds: usize,
}

impl Dealer {
    fn new(mut entries: Vec<Entry>, line: &CommandLine) -> Self {
        if line.per_host.is_some() || line.mapping.by_host {
            let mut places = HashMap::new();
            for entry in std::mem::take(&mut entries) {
                let place = *places.entry((entry.user.clone(), entry.name.clone())).or_insert(entries.len());
                match entries.get_mut(place) {
                    Some(first) => first.slots += entry.slots,
                    None => entries.push(entry),
                }
            }
            entries.iter_mut().for_each(|entry| entry.slots = line.per_host.unwrap_or(entry.slots));
        }
        for entry in entries.iter_mut().filter(|_| line.mapping.is_capped) {
            entry.most = Some(entry.slots.min(entry.most.unwrap_or(usize::MAX)));
        }
        Self { by_host: line.mapping.by_host, at: 0, dealt: vec![0; entries.len()], rounds: 1, entries }
    }

    fn slots(&self) -> usize {
        self.entries.iter().map(|entry| entry.slots).sum()
    }

    fn room(&self, index: usize) -> usize {
        let Entry { slots, most, .. } = self.entries[index];
        (slots * self.rounds).min(most.unwrap_or(usize::MAX)) - self.dealt[index]
    }

    fn deal(&mut self) -> Result<&Entry, String> {
        let next = |it: &Self| (it.at..it.entries.len()).chain(0..it.at).find(|&index| it.room(index) > 0);
        let index = next(self).or_else(|| {
            (self.rounds, self.at) = (self.rounds + 1, 0);
            next(self)
        });
        let index = index.ok_or("the job has more ranks than max_slots or --nooversubscribe allows")?;
        self.dealt[index] += 1;
        self.at = index + usize::from(self.by_host);
        Ok(&self.entries[index])
    }
}

/// Places the ranks of `line`. Parts that name no hosts share the job's list, or else the
/// `allocation`, or else the first part's list, or else this host, which is called `own_name`.
pub(super) fn place(
    line: &CommandLine,
    allocation: Option<Vec<Entry>>,
    own_name: &str,
    is_this_host: fn(&Entry, &str) -> bool,
) -> Result<Placement, String> {
    let is_local = |entry: &Entry| is_this_host(entry, own_name);
    let load = |hosts: &Hosts| match hosts {
        Hosts::List(entries) => Ok(entries.clone()),
        Hosts::File(path) => read_host_file(path),
    };
    let shares_first = line.hosts.is_none() && allocation.is_none();
    let shared = line.hosts.as_ref().or(line.parts[0].hosts.as_ref().filter(|_| shares_first));
    let slots_here = || if line.mapping.is_capped { hardware::cpus().len() } else { 1 };
    let here = || vec![Entry::new(own_name.into(), slots_here())];
    let has_slots = shared.is_some() || allocation.is_some() || line.per_host.is_some();
    let mut shared = Dealer::new(shared.map(load).transpose()?.or(allocation).unwrap_or_else(here), line);

    let (mut hosts, mut host_of, mut program_ends) = (Vec::<Host>::new(), Vec::new(), Vec::new());
    let (mut known, mut has_foreign) = (HashMap::new(), false);
    for (program, part) in line.parts.iter().enumerate() {
        let own = part.hosts.as_ref().filter(|_| program > 0 || !shares_first).map(load).transpose()?;
        let mut own = own.map(|entries| Dealer::new(entries, line));
        let dealer = own.as_mut().unwrap_or(&mut shared);
        let ranks = part.ranks.unwrap_or_else(|| dealer.slots());
        ensure!(host_of.len() + ranks <= MAX_RANKS, "the job has more ranks than the limit of {MAX_RANKS}");
        for _ in 0..ranks {
            let entry = dealer.deal()?;
            has_foreign |= entry.has_foreign;
            let index = *known.entry((entry.user.clone(), entry.name.clone())).or_insert_with(|| {
                // However many names this host goes by, it gets one agent.
                let is_local = line.local_only || is_local(entry);
                let same = if is_local { hosts.iter().position(|host| host.is_local) } else { None };
                same.unwrap_or_else(|| {
                    let name = if line.local_only { own_name.into() } else { entry.name.clone() };
                    hosts.push(Host { name, user: entry.user.clone(), is_local });
                    hosts.len() - 1
                })
            });
            host_of.push(index);
        }
        if let Some(by_host) = line.mapping.hosts_take_turns {
            renumber(&mut host_of[program_ends.last().copied().unwrap_or(0)..], by_host);
        }
        program_ends.push(host_of.len());
    }
    // Other hosts know this one only by its own name.
    let is_loopback = |name: &str| name.starts_with("localhost") || matches!(name, "127.0.0.1" | "::1");
    let login = |entry: &Entry| match is_loopback(&entry.name) && is_local(entry) {
        true => own_name.into(),
        false => tree::login(entry.user.as_deref(), &entry.name),
    };
    let entries = &shared.entries;
    let free =
        (0..entries.len()).map(|index| (&entries[index], shared.room(index))).filter(|&(_, room)| room > 0);
    let all = entries.iter().take(MOST_SPARE.1).map(|entry| (entry, entry.slots));
    let is_alone = line.local_only || entries.iter().all(is_local);
    let spare =
        free.take(MOST_SPARE.0).chain(all).filter(|_| !is_alone).map(|(entry, room)| (login(entry), room));
    let room = if has_slots { shared.slots() } else { spawning::room_here(host_of.len()) };
    let universe_size = line.universe_size.unwrap_or(room).clamp(host_of.len(), MAX_RANKS);
    Ok(Placement { spare: spare.collect(), universe_size, hosts, host_of, program_ends, has_foreign })
}

/// Has the hosts of `line` be those of its model, and every rank run here.
pub(super) fn model_hosts(line: &mut CommandLine) -> Result<(), String> {
    let is_named = line.hosts.is_some() || line.parts.iter().any(|part| part.hosts.is_some());
    let Placement { hosts, mut host_of, .. } = place(line, None, "", |_, _| false)?;
    let mut names = Vec::from_iter(hosts.into_iter().map(|host| host.name));
    if !is_named {
        host_of = (0..host_of.len()).map(|rank| rank / line.per_host.unwrap_or(1)).collect();
        names = (0..=host_of[host_of.len() - 1]).map(|host| format!("host{host}")).collect();
    }
    (line.model.host_of, line.model.names, line.local_only) = (host_of, names, true);
    Ok(())
}

/// Gives each host's ranks numbers in a row, or one number to each host in turn.
fn renumber(host_of: &mut [usize], by_host: bool) {
    let mut counts = HashMap::new();
    let mut turn = |host| *counts.entry(host).and_modify(|count| *count += usize::from(by_host)).or_insert(0);
    let mut order = Vec::from_iter(host_of.iter().map(|&host| (turn(host), host)));
    order.sort_unstable();
    host_of.iter_mut().zip(order).for_each(|(place, (_, host))| *place = host);
}

/// A line for each host, with its ranks.
pub(super) fn describe(hosts: &[Host], host_of: &[usize]) -> Vec<String> {
    let mut ranks = vec![Vec::new(); hosts.len()];
    host_of.iter().enumerate().for_each(|(rank, &host)| ranks[host].push(rank));
    let line =
        |(host, ranks): (&Host, Vec<usize>)| format!("{} has ranks {}", host.name, hardware::list(&ranks));
    hosts.iter().zip(ranks).map(line).collect()
}

/// Whether `entry` means this host and this user. No name is looked up.
pub(super) fn is_this_host(entry: &Entry, own_name: &str) -> bool {
    let variable_is = |name: &str, value: &str| std::env::var_os(name).is_some_and(|actual| actual == value);
    if entry.user.as_ref().is_some_and(|user| !variable_is("USER", user)) {
        return false;
    }
    if let Ok(address) = entry.name.parse::<IpAddr>() {
        let interfaces = || if_addrs::get_if_addrs().unwrap_or_default();
        return matches!(&*entry.name, "127.0.0.1" | "::1")
            || interfaces().iter().any(|own| own.ip() == address);
    }
    let short = own_name.split('.').next().unwrap_or_default();
    ["localhost", own_name, short].iter().any(|own| own.eq_ignore_ascii_case(&entry.name))
        || ["SLURMD_NODENAME", HOST].iter().any(|name| variable_is(name, &entry.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rank as its host and the number of its program.
    fn placed(arguments: &str) -> Result<String, String> {
        let line = CommandLine::of(arguments)?;
        let placement = place(&line, None, "me", |entry, _| matches!(&*entry.name, "me" | "localhost"))?;
        let rank = |(rank, &host): (usize, &usize)| {
            let program = placement.program_ends.partition_point(|&end| end <= rank);
            format!("{}/{program}", placement.hosts[host].login())
        };
        Ok(placement.host_of.iter().enumerate().map(rank).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn command_lines_of_other_launchers_are_placed_as_written() {
        let cases = [
            ("p", "me/0"),
            ("--np=2 --oversubscribe --allow-run-as-root p -n 9", "me/0 me/0"),
            ("-l -n 2 -ppn 1 -host ann@a,bo@b -genv I_MPI_DEBUG=1 ./p Sendrecv", "ann@a/0 bo@b/0"),
            ("-genv I_MPI_DEBUG=10 -n 2 -ppn 1 -hosts b,a ./p", "b/0 a/0"),
            ("-l -genv K 9 : -n 1 -host a ./p x : -n 1 -host b ./p y : -n 1 -host a ./q", "a/0 b/1 a/2"),
            ("-localonly -hosts a,b -n 3 ./p", "me/0 me/0 me/0"),
            ("-H a:2,b p", "a/0 a/0 b/0"),
            ("-n 5 -hosts a:2,b p", "a/0 a/0 b/0 a/0 a/0"),
            ("-ppn 2 -hosts a,a,b:7 p", "a/0 a/0 b/0 b/0"),
            ("-hosts a,b,c -n 1 p : -n 1 -host z q : -n 2 r", "a/0 z/1 b/2 c/2"),
            ("-host a,b -n 1 p : -n 1 q", "a/0 b/1"),
            ("--map-by node -H a:3,b:1,a p", "a/0 b/0 a/0 a/0 a/0"),
            ("--map-by ppr:2:node:PE=4 --mca btl self -H a,b p", "a/0 a/0 b/0 b/0"),
            ("--rank-by node -H a:3,b:2 p", "a/0 b/0 a/0 b/0 a/0"),
            ("--map-by node --rank-by slot -n 3 -H a:3,b:3 p", "a/0 a/0 b/0"),
            ("-rr -n 3 -hosts a:4,b:4 p", "a/0 b/0 a/0"),
            ("-hosts localhost,a,me p", "localhost/0 a/0 localhost/0"),
        ];
        for (arguments, expected) in cases {
            assert_eq!(placed(arguments).as_deref(), Ok(expected), "{arguments}");
        }
    }

    #[test]
    fn a_bad_command_line_is_explained() {
        let cases = [
            ("-hostfle h p", "Did you mean -hostfile?"),
            ("--frobnicate p", "--help"),
            ("-n 0 p", "-n: \"0\""),
            ("-n p", "-n: \"p\""),
            ("-n", "needs a value"),
            ("-hosts : p", "needs a value"),
            ("-n 2", "no program"),
            ("p :", "after a colon"),
            ("-genv K", "NAME=VALUE"),
            ("-fanout 0 p", "-fanout: \"0\""),
            ("-logfile x p", "--help"),
            ("-z p", "--help"),
            ("-outfile o.%x p", "%r"),
            ("--output xml p", "xml"),
            ("--nooversubscribe -n 3 -H a:2 p", "--nooversubscribe"),
            ("-f /nonexistent/hosts p", "/nonexistent/hosts"),
            ("-n 1048576 p : q", "limit"),
        ];
        for (arguments, expected) in cases {
            let message = placed(arguments).unwrap_err();
            assert!(message.contains(expected), "{arguments}: {message}");
        }
    }
}
