//! Hints (MPI 4.1 §14.2.8), by the names that programs know from ROMIO.

/// The hints in force. A number is zero until it is given, or its default is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// Whether collective reads, and writes, go through aggregators.
    pub(crate) gathers: [Choice; 2],
    /// Whether a rank's own reads, and writes, take nearby pieces together.
    pub(crate) joins: [Choice; 2],
    pub(crate) aggregators: usize,
    pub(crate) aggregators_per_host: usize,
    /// The most that an aggregator holds of the file.
    pub(crate) window: usize,
    /// What windows are aligned to.
    pub(crate) stripe: usize,
    /// The most that is read at once for the sake of several pieces.
    pub(crate) sieve: usize,
    pub(crate) permissions: Option<u32>,
}

/// In rising order of weight, for when ranks differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    #[default]
    Automatic,
    Enable,
    Disable,
}

const CHOICES: [(Choice, &str); 3] =
    [(Choice::Automatic, "automatic"), (Choice::Enable, "enable"), (Choice::Disable, "disable")];

/// So that a place within a window fits 32 bits.
const MOST_BYTES: usize = 1 << 30;

impl Hints {
    /// Takes a hint, unless its key is unknown or its value makes no sense.
    pub fn set(&mut self, key: &str, value: &str) {
        let value = value.trim().to_ascii_lowercase();
        let number = |text: &str| text.parse().ok().filter(|&number| number > 0).map(|it| MOST_BYTES.min(it));
        let choice = CHOICES.iter().find(|(_, name)| *name == value).map(|(choice, _)| *choice);
        match (key, value.as_str(), number(&value), choice) {
            ("romio_cb_read", .., Some(choice)) => self.gathers[0] = choice,
            ("romio_cb_write", .., Some(choice)) => self.gathers[1] = choice,
            ("romio_ds_read", .., Some(choice)) => self.joins[0] = choice,
            ("romio_ds_write", .., Some(choice)) => self.joins[1] = choice,
            ("collective_buffering", "true", ..) if self.gathers == [Choice::Disable; 2] => {
                self.gathers = [Choice::Automatic; 2]
            }
            ("collective_buffering", "false", ..) => self.gathers = [Choice::Disable; 2],
            ("romio_no_indep_rw", "true", ..) => self.gathers = [Choice::Enable; 2],
            ("cb_nodes", _, Some(number), _) => self.aggregators = number,
            ("cb_buffer_size", _, Some(number), _) => self.window = number,
            ("striping_unit" | "cb_block_size", _, Some(number), _) => self.stripe = number,
            ("ind_rd_buffer_size", _, Some(number), _) => self.sieve = number,
            ("cb_config_list", "*:*", ..) => self.aggregators_per_host = usize::MAX,
            ("cb_config_list", list, ..) => {
                let each = list.strip_prefix("*:").and_then(number);
                self.aggregators_per_host = each.unwrap_or(self.aggregators_per_host);
            }
            ("file_perm", octal, ..) => self.permissions = u32::from_str_radix(octal, 8).ok(),
            _ => {}
        }
    }

    /// Takes those in the file that `ROMIO_HINTS` names: a key and a value on each line, the first
    /// of which counts. With it a user tunes a program that gives no hints, or poor ones.
    pub(crate) fn with_site_hints(mut self) -> Self {
        let text = std::env::var_os("ROMIO_HINTS").and_then(|path| std::fs::read_to_string(path).ok());
        let lines = text.iter().flat_map(|text| text.lines().rev());
        lines.filter_map(|line| line.trim().split_once([' ', '\t'])).for_each(|(key, it)| self.set(key, it));
        self
    }

    /// Fills in what was not given. On a local disk every rank aggregates, in windows that fit its
    /// cache. Elsewhere each request is dear, so one rank of a host makes few and large ones.
    pub(crate) fn with_defaults(mut self, is_local: bool, block: usize) -> Self {
        let or = |given: usize, default: usize| if given == 0 { default } else { given };
        self.aggregators_per_host = or(self.aggregators_per_host, if is_local { usize::MAX } else { 1 });
        self.window = or(self.window, if is_local { 1 << 20 } else { 16 << 20 });
        self.sieve = or(self.sieve, if is_local { 256 << 10 } else { 4 << 20 });
        self.stripe = or(self.stripe, block.clamp(1, MOST_BYTES));
        self
    }

    /// Each key with its value, given how many `aggregators` these hints come to.
    pub(crate) fn list(&self, aggregators: usize) -> Vec<(&'static str, String)> {
        let name = |choice: Choice| CHOICES[choice as usize].1.to_owned();
        let each = Some(self.aggregators_per_host).filter(|&each| each != usize::MAX);
        vec![
            ("cb_buffer_size", self.window.to_string()),
            ("cb_config_list", each.map_or("*:*".to_owned(), |each| format!("*:{each}"))),
            ("cb_nodes", aggregators.to_string()),
            ("collective_buffering", (self.gathers != [Choice::Disable; 2]).to_string()),
            ("ind_rd_buffer_size", self.sieve.to_string()),
            ("romio_cb_read", name(self.gathers[0])),
            ("romio_cb_write", name(self.gathers[1])),
            ("romio_ds_read", name(self.joins[0])),
            ("romio_ds_write", name(self.joins[1])),
            ("romio_no_indep_rw", (self.gathers == [Choice::Enable; 2]).to_string()),
            ("striping_unit", self.stripe.to_string()),
        ]
    }
}
