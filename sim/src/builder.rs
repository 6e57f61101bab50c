//! The methods that describe a job and run it, which the Rust API's simulator has too.

/// Defines them for a [`Simulator`](crate::Simulator), or for a type that has one in the field `$core`.
/// Either has a `try_run` for such a `$rank`.
#[doc(hidden)]
#[macro_export]
macro_rules! builder {
    ($rank:ty $(, $core:ident)?) => {
        /// Places each rank on the host that `host_of(rank)` names, such as `|rank| rank / 8`.
        pub fn hosts(mut self, mut host_of: impl FnMut(usize) -> usize) -> Self {
            let mut numbers = std::collections::HashMap::new();
            let number = |rank| {
                let next = numbers.len() as u32;
                *numbers.entry(host_of(rank)).or_insert(next)
            };
            self$(.$core)?.hosts = (0..self$(.$core)?.hosts.len()).map(number).collect();
            self
        }

        /// The link between hosts, whose bandwidth a host's ranks share in each direction; by default
        /// [`Link::NETWORK`].
        pub fn network(mut self, link: Link) -> Self {
            self$(.$core)?.network = link;
            self
        }

        /// The link between the ranks of a host; by default [`Link::MEMORY`].
        pub fn memory(mut self, link: Link) -> Self {
            self$(.$core)?.memory = link;
            self
        }

        /// Makes a message of more than `bytes` wait for its receive, which costs a round trip. By
        /// default none does.
        pub fn eager_limit(mut self, bytes: usize) -> Self {
            self$(.$core)?.eager_limit = Some(bytes);
            self
        }

        /// The seed of every random choice: the order of ranks that are ready at the same time, the
        /// links' [`jitter`](Link::jitter), and [`chaos`](Self::chaos). By default 0.
        pub fn seed(mut self, seed: u64) -> Self {
            self$(.$core)?.seed = seed;
            self
        }

        /// Makes the network as awkward as the rules allow, to find bugs. The seed chooses its limits,
        /// its ways of moving bulk data, how much is buffered (perhaps nothing), long delays, and times
        /// when it is full. The modelled times and rounds then mean nothing.
        pub fn chaos(mut self) -> Self {
            self$(.$core)?.chaos = true;
            self
        }

        /// The size of each rank's stack; by default 1 MiB. Only what is used takes memory.
        pub fn stack_size(mut self, bytes: usize) -> Self {
            self$(.$core)?.stack_size = bytes;
            self
        }

        /// Runs `main` on every rank, until all have returned.
        ///
        /// # Panics
        /// If a rank does, or the ranks deadlock: with the [`Failure`] that [`try_run`](Self::try_run) gives.
        #[track_caller]
        pub fn run<T>(&self, main: impl Fn(&$rank) -> T) -> Outcome<T> {
            match self.try_run(main) {
                Ok(outcome) => outcome,
                Err(failure) => panic!("{failure}"),
            }
        }
    };
}
