//! The bytes that ranks exchange. Every decoder is pure, checks lengths before it allocates, and
//! answers `None` to anything that an encoder could not have written.

mod card;
mod control;

use bytemuck::{Pod, Zeroable};
pub use card::{Card, Endpoint, Kind, Lane};
pub use control::{Control, Fault, FaultKind, Place, Route, Terms};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

/// The most bytes of text in a card or a letter.
const MAX_TEXT: usize = 1500;

/// How a frame, which is what one send on a queue pair carries, starts. The engine's payload follows.
/// A frame with no bytes at all is no packet: with it, half a window of credits comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Prefix {
    /// The engine's header.
    pub header: [u64; 2],
    /// The credits that come back with the packet.
    pub credits: u32,
}

impl Prefix {
    /// Its number of bytes.
    pub const LEN: usize = size_of::<Self>();

    /// The prefix of `frame`, and the payload.
    pub fn decode(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (prefix, payload) = frame.split_first_chunk::<{ Self::LEN }>()?;
        Some((bytemuck::cast(*prefix), payload))
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be encoded")
}

/// Encoding again finds bytes that are left over, padded numbers, and text that is too long.
fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok().filter(|value| encode(value) == bytes)
}

/// Writes as much of `text` as fits in [`MAX_TEXT`] bytes.
fn cut<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let len = (0..=text.len().min(MAX_TEXT)).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0);
    serializer.serialize_str(&text[..len])
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn card() -> Card {
        let endpoint = Endpoint {
            device: "mlx5_0".into(),
            adapter: 1,
            port: 2,
            kind: Kind::RoceV2,
            managed: false,
            address: "::ffff:10.0.0.7".parse().unwrap(),
            gid_index: 3,
            lid: 0,
            mtu: 4096,
            speed: 100_000,
            lane: Lane { key: 0x8001, key_index: 2, traffic_class: 106, ..Lane::PLAIN },
        };
        Card { endpoints: vec![endpoint; 2], problems: "mlx5_1 port 1 is down".into() }
    }

    fn messages() -> Vec<Control> {
        let terms = Terms { window: 2, probe_len: 1, max_read: 1, queue_pair: 17, ..Terms::default() };
        vec![
            Control::Hello,
            Control::Propose(Route { ends: card().endpoints.try_into().unwrap(), mtu: 1024 }, terms),
            Control::Accept(terms),
            Control::Probed,
            Control::Failed(Fault { kind: FaultKind::LargeLost, text: "größe".into() }),
            Control::Abandon(Fault { kind: FaultKind::LockedMemory, text: "no route".into() }),
            Control::Broken(String::new()),
        ]
    }

    #[test]
    fn what_is_encoded_is_decoded() {
        assert_eq!(Card::decode(&card().encode()), Some(card()));
        for message in messages() {
            assert_eq!(Control::decode(&message.encode()), Some(message));
        }
        let prefix = Prefix { header: [1, u64::MAX], credits: 9 };
        assert_eq!(
            Prefix::decode(&[bytemuck::bytes_of(&prefix), b"body"].concat()),
            Some((prefix, &b"body"[..]))
        );
    }

    #[test]
    fn bytes_missing_or_left_over_are_refused() {
        let wrong = |bytes: Vec<u8>| {
            let longer = [&bytes[..], &[0]].concat();
            (0..bytes.len()).map(move |len| bytes[..len].to_vec()).chain([longer])
        };
        assert!(wrong(card().encode()).all(|bytes| Card::decode(&bytes).is_none()));
        for message in messages() {
            assert!(wrong(message.encode()).all(|bytes| Control::decode(&bytes).is_none()));
        }
        assert_eq!(Card::decode(&encode(&card())), None, "a card without its version");
        assert!((1..Prefix::LEN).all(|len| Prefix::decode(&vec![0; len]).is_none()));
    }

    #[test]
    fn whatever_decodes_encodes_to_the_same_bytes() {
        let mut random = fastrand::Rng::with_seed(3);
        let samples: Vec<_> = messages().iter().map(Control::encode).chain([card().encode()]).collect();
        for _ in 0..20_000 {
            let mut bytes = random.choice(&samples).unwrap().clone();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            assert!(Card::decode(&bytes).is_none_or(|card| card.encode() == bytes));
            assert!(Control::decode(&bytes).is_none_or(|message| message.encode() == bytes));
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let long = format!("x{}", "é".repeat(MAX_TEXT));
        let cut = Control::Broken(long[..MAX_TEXT - 1].into());
        assert_eq!(Control::decode(&Control::Broken(long).encode()), Some(cut));
    }
}
