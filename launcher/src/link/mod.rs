//! The channel between the hub and an agent.
//!
//! The agent first writes a [greeting](Greeting), so that the hub can skip whatever a login script
//! printed. After it, each side writes frames: a 4-byte length, then one [`Up`] or [`Down`].

mod channel;
mod codec;
mod greeting;
mod messages;

pub(crate) use channel::{Channel, Loss, Waiter};
pub use codec::{Frames, MAX_FRAME};
pub use greeting::Greeting;
pub use messages::*;
