//! All that `ring` and `mailbox` order memory with. `tests/models` compiles those files and `cells`
//! again, over its own version of this one.

pub use std::sync::atomic::{AtomicU32, AtomicU64, compiler_fence, fence};
