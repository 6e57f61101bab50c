//! Packets that no engine sends, as scripts. What the fuzz target `engine` finds belongs here.

use crate::script::play;

const POLL: [u8; 8] = [24, 0, 0, 0, 0, 0, 0, 0];
const RECEIVE_64: [u8; 8] = [16, 0, 5, 0, 0, 0, 0, 0];
const DONE_WITH_FIRST: [u8; 8] = [8, 2, 0, 0, 12, 0, 0, 0];

#[test]
fn a_receive_keeps_its_buffer_while_a_distrusted_peers_packet_lands() {
    let (begins_to_land, has_landed) = ([0, 4, 5, 0, 0, 0, 0, 0], [13, 0, 0, 0, 0, 0, 0, 0]);
    play([RECEIVE_64, DONE_WITH_FIRST, begins_to_land, POLL, has_landed, POLL].as_flattened());
}

#[test]
fn a_stream_does_not_outlive_its_send() {
    let [send_1024, send_64] = [10, 5].map(|len| [22, 0, len, 0, 0, 0, 0, 0]);
    let [full, has_room] = [4, 0].map(|flags| [15, flags, 0, 0, 0, 0, 0, 0]);
    let clear = [6, 2, 4, 0, 12, 0, 10, 0];
    play([send_1024, full, send_64, clear, DONE_WITH_FIRST, POLL, send_64, has_room, POLL].as_flattened());
}

#[test]
fn random_scripts_do_no_harm() {
    for seed in 0..2000 {
        let mut script = [0; 8 * 40];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        play(&script);
    }
}
