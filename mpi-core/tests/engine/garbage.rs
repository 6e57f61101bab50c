//! Packets that no engine sends, as scripts. All but the random ones are what fuzzing has found.

use crate::script::play;

#[test]
fn random_scripts_do_no_harm() {
    for seed in 0..2000 {
        let mut script = [0; 8 * 40];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        play(&script);
    }
}
