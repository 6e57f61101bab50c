//! What surrounds the engine: its lock, waiting, tasks, and the helper thread.

mod access;
mod call;
mod duty;
mod helper;
mod home;
mod idle;
mod lock;
mod memory;
mod rank;
mod setup;
mod task;

pub use access::Locked;
pub use call::Span;
pub use helper::Helper;
pub use rank::Runtime;
pub use setup::Setup;
