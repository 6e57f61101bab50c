//! Making communicators, which takes collectives on those that there are.

mod agree;
mod create;
mod inter;
