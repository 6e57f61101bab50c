//! The tree of agents. mpiexec starts a few, and each of those starts a few more.
//!
//! Hosts are numbered in the order of their first ranks. An agent heads a range of them, of which its
//! own is the first, and splits the rest among its *branches*. So a number alone tells the way to a host.
//!
//! ```text
//! mpiexec ─┬─ 0 ─┬─ 1 ─┬─ 2
//!          │     │     └─ 3
//!          │     └─ 4 ─── 5
//!          └─ 6 ─ ...
//! ```
//!
//! | Module | Its job |
//! | --- | --- |
//! | `brief` | What an agent is told, and how it splits that among its branches |
//! | `names` | Host names, as runs of numbers |
//! | `node` | What is passed on, summed up or answered. No I/O |
//! | `branches`, `contact` | The processes and channels that lead down |
//! | `shell` | The command that reaches another host |

mod branches;
mod brief;
mod contact;
#[cfg(test)]
mod model;
mod names;
mod node;
mod shell;

pub(crate) use branches::Branches;
pub(crate) use brief::{Brief, Job, Program, Surroundings, degree, login, split};
pub(crate) use names::Names;
pub(crate) use node::{Node, Way};
pub(crate) use shell::{Launcher, Origin, Shell};
