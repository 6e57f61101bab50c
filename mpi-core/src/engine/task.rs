//! Where tasks rest between the requests that they await. The runtime runs them, outside the engine.

use std::mem;

use super::request::{Owned, Stage, Task, Then};
use super::{Engine, Request};

impl Engine {
    /// Has `task` go on when `request`, which is incomplete, completes.
    pub(crate) fn resume_after(&mut self, request: Request, task: Request) {
        self.operations[request.0].then = Then::Resume(task.0);
    }

    #[inline(always)]
    pub(crate) fn has_runnable(&self) -> bool {
        !self.runnable.is_empty()
    }

    /// Takes out a task that can go on.
    pub(crate) fn next_runnable(&mut self) -> Option<(Request, Task)> {
        while let Some(id) = self.runnable.pop_front() {
            if self.operations.stage(id) == Stage::External {
                match mem::replace(&mut self.operations[id].owned, Owned::Nothing) {
                    Owned::Task(task) => return Some((Request(id), task)),
                    _ => self.operations[id].owned = Owned::Reminder,
                }
            }
        }
        None
    }

    /// Puts back a task that has to wait.
    pub(crate) fn suspend(&mut self, request: Request, task: Task) {
        if let Owned::Reminder = mem::replace(&mut self.operations[request.0].owned, Owned::Task(task)) {
            self.runnable.push_back(request.0);
        }
    }
}
