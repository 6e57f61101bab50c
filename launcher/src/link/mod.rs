//! The channel between an agent and its parent, which is the hub or another agent.
//!
//! The agent first writes a [greeting](Greeting), so that its parent can skip whatever a login script
//! printed. After it, each side writes frames: a 4-byte length, then one [`Up`] or [`Down`].

mod channel;
mod greeting;
mod messages;

pub(crate) use channel::{Channel, Loss, Ready, Waiter};
pub use greeting::Greeting;
pub use messages::*;
pub use shrimpi_meeting::codec::Frames;
